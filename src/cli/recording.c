#include "cli/recording.h"

#include <errno.h>

#include "capture/reader.h"
#include "cli/progress.h"
#include "event_log/log_file.h"
#include "event_log/replay.h"

#define REPLAY_STEPS 15

static int check_capture_options(const char *path, const struct options *options, struct error *err)
{
	const struct engine_options *engine = &options->engine;
	const char *reason = NULL;

	if (engine->coverage.older_than_ns)
		reason = "does not know each block's age, so --older-than cannot apply";
	else if (coverage_limits_sizes(&engine->coverage))
		reason = "does not know each block's size, so --min-size and --max-size cannot "
			 "apply";
	else if (engine->merge)
		reason = "does not know the peak of its processes' sum, so --merge cannot apply";
	else if (engine->debug.directories || engine->debug.debuginfod)
		reason = "has its names already, so --debug-dir and --debuginfod cannot apply";
	if (!reason)
		return 0;
	return error_set(err, -EINVAL, "the capture %s %s; give that when recording", path, reason);
}

static int open_capture(struct recording *recording, size_t count, const struct options *options,
			struct error *err)
{
	AUTO(progress_end)
	struct progress *progress = progress_begin("opening %s", recording->name);

	int rc = capture_reader_open(recording->name, err, &recording->reader);
	if (rc < 0)
		return rc;
	if (count > 1)
		return error_set(err, -EINVAL,
				 "%s is a capture, which is read alone; to compare two, use --base",
				 recording->name);
	const GArray *moments = capture_reader_moments(recording->reader);
	g_array_append_vals(recording->moments, moments->data, moments->len);
	return check_capture_options(recording->name, options, err);
}

static void show_share(void *progress, double share)
{
	progress_set(progress, share);
}

static int open_logs(struct recording *recording, const char *const *paths, size_t count,
		     const struct options *options, bool with_history, struct error *err)
{
	AUTO(progress_end) struct progress *progress = progress_begin("replaying %s", paths[0]);
	bool seeks_peak = options->at.kind == WHEN_PEAK || options->since.kind == WHEN_PEAK;
	struct replay_options replay = {
		.coverage = options->engine.coverage,
		.merge = options->engine.merge,
		.max_memory_bytes = options->engine.max_memory_bytes,
		.debug = options->engine.debug,
		.stops_ns = { options->at.time_ns, options->since.time_ns },
		.steps = with_history || seeks_peak ? REPLAY_STEPS : 0,
		.progress = show_share,
		.context = progress,
	};
	struct symbol_memory symbols = { .quota.limit_bytes = replay.max_memory_bytes / 2 };

	replay.debug.memory = &symbols;
	return replay_logs(paths, count, &replay, err, recording->snapshots, recording->moments);
}

int recording_open(const char *const *paths, size_t count, const struct options *options,
		   bool with_history, struct error *err, struct recording **out)
{
	AUTO(recording_close) struct recording *recording = g_new0(struct recording, 1);
	size_t logs = 0;
	while (logs < count && log_file_recognises(paths[logs]))
		logs++;
	recording->name = paths[logs < count ? logs : 0];
	recording->snapshots = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
	recording->moments = ARRAY_OF(struct moment);

	int rc = logs == count ? open_logs(recording, paths, count, options, with_history, err)
			       : open_capture(recording, count, options, err);
	if (rc == 0)
		*out = MOVE(recording);
	return rc;
}

void recording_close(struct recording *recording)
{
	g_clear_pointer(&recording->reader, capture_reader_close);
	g_ptr_array_unref(recording->snapshots);
	g_array_unref(recording->moments);
	g_free(recording);
}

int recording_load(struct recording *recording, size_t index, enum snapshot_detail detail,
		   struct error *err, struct snapshot **out)
{
	if (!recording->reader) {
		*out = snapshot_ref(recording->snapshots->pdata[index]);
		return 0;
	}
	/* Outlines are quick, and are loaded under the progress line of the search for the peak. */
	AUTO(progress_end)
	struct progress *progress =
		detail == SNAPSHOT_WHOLE ? progress_begin("loading %s", recording->name) : NULL;
	return capture_reader_load(recording->reader, index, detail, err, out);
}
