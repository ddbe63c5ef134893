#include "cli/recorder.h"

#include <errno.h>

#include "base/atomic_file.h"
#include "base/log.h"
#include "capture/writer.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "collect/memory_shares.h"
#include "snapshot/figures.h"
#include "snapshot/filter.h"

struct capture_file {
	const char *path;
	struct capture_writer *writer;
	struct error failure; /* of the latest snapshot; its code is 0 if that was written */
};

bool recorder_writes(const char *path)
{
	return output_has_format(path, "capture") && !atomic_file_is_stream(path);
}

/* Every snapshot has the totals of the whole run, so only earlier moments are lost. */
static int restore(struct capture_file *capture)
{
	if (!capture_writer_lost_file(capture->writer))
		return 0;
	if (g_file_test(capture->path, G_FILE_TEST_EXISTS))
		return error_set(&capture->failure, -EEXIST,
				 "another file has replaced %s; move that away", capture->path);

	log_notice("%s was deleted; starting it again, without the earlier snapshots",
		   capture->path);
	capture_writer_close(capture->writer);
	capture->writer = capture_writer_new(capture->path);
	return 0;
}

/* The run goes on, as space may come back and the other reports are still wanted. */
static void append(struct capture_file *capture, const struct snapshot *snapshot, bool is_last)
{
	bool was_failing = capture->failure.code;

	if (restore(capture) == 0 &&
	    capture_writer_append(capture->writer, snapshot, &capture->failure) == 0)
		capture->failure.code = 0;
	else if (!was_failing && !is_last)
		log_notice("%s. Trying again at each snapshot.", capture->failure.text);
}

static int take_snapshot(struct source *source, struct error *err, struct snapshot **out)
{
	struct recorder *recorder = (struct recorder *)source;
	if (recorder->last) {
		*out = snapshot_ref(recorder->last);
		return 0;
	}

	bool is_last = source_has_ended(source, 0);
	struct snapshot *whole;
	int rc = recorder->inner->snapshot(recorder->inner, err, &whole);
	if (rc < 0)
		return rc;

	*out = snapshot_filter(whole, recorder->options->focus, recorder->options->ignore);
	snapshot_unref(whole);
	FOR_EACH(struct capture_file, capture, recorder->captures)
		append(capture, *out, is_last);
	if (recorder->keeps_history)
		history_add(recorder->history, *out);
	if (is_last)
		recorder->last = snapshot_ref(*out);
	return 0;
}

static void pass_command(struct source *source, enum source_command command)
{
	struct source *inner = ((struct recorder *)source)->inner;
	inner->command(inner, command);
}

static GPtrArray *history_of(struct source *source, const struct snapshot *snapshot)
{
	const struct recorder *recorder = (struct recorder *)source;
	return snapshot_is_difference(snapshot) ? NULL
						: history_before(recorder->history, snapshot);
}

/* Through links, though the file may not exist yet. */
static char *resolved(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *real_folder = realpath(folder, NULL);
	g_autofree char *name = g_path_get_basename(path);
	return realpath(path, NULL) ?: g_build_filename(real_folder ?: folder, name, NULL);
}

/* Two writers of one file would each replace the other's. */
static bool has_capture(const struct recorder *recorder, const char *path)
{
	g_autofree char *wanted = resolved(path);

	FOR_EACH(const struct capture_file, capture, recorder->captures) {
		g_autofree char *known = resolved(capture->path);
		if (strcmp(known, wanted) == 0)
			return true;
	}
	return false;
}

struct recorder *recorder_new(struct source *inner, const struct options *options)
{
	struct memory_shares shares = memory_shares_of(options->engine.max_memory_bytes,
						       options->engine.coverage.sample_bytes);
	struct recorder *recorder =
		NEW(struct recorder,
		    .source = { take_snapshot, pass_command, inner->ended_fd, history_of },
		    .history = history_new(shares.working_bytes), .inner = inner,
		    .options = options, .captures = ARRAY_OF(struct capture_file));

	recorder->keeps_history =
		options->top || (!options->quiet && options->format->wants_history);
	FOR_EACH_POINTER(const char, path, options->output_paths) {
		if (!recorder_writes(path)) {
			recorder->keeps_history |= output_format(path)->wants_history;
		} else if (!has_capture(recorder, path)) {
			struct capture_file capture = { path, .writer = capture_writer_new(path) };
			g_array_append_val(recorder->captures, capture);
		}
	}
	recorder->is_active = recorder->captures->len || recorder->keeps_history;
	return recorder;
}

bool recorder_finish(struct recorder *recorder)
{
	bool ok = true;

	FOR_EACH(struct capture_file, capture, recorder->captures) {
		AUTO(progress_end)
		struct progress *progress = progress_begin("compacting %s", capture->path);
		capture_writer_close(capture->writer);
		if (capture->failure.code)
			log_notice("%s. The capture lacks the end of the run.",
				   capture->failure.text);
		ok &= !capture->failure.code;
	}
	g_array_set_size(recorder->captures, 0);
	return ok;
}

void recorder_free(struct recorder *recorder)
{
	recorder_finish(recorder);
	g_array_unref(recorder->captures);
	history_free(recorder->history);
	snapshot_unref(recorder->last);
	g_free(recorder);
}
