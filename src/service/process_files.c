#include "service/process_files.h"

#include <syslog.h>

#include "base/atomic_file.h"
#include "base/log.h"
#include "report/report.h"
#include "service/journal.h"

struct dossier *dossier_new(const char *directory, const char *watch, const char *stem)
{
	struct dossier *dossier = g_new(struct dossier, 1);
	*dossier = (struct dossier){ .watch = g_strdup(watch),
				     .stem = g_strdup(stem),
				     .base_path = g_build_filename(directory, stem, NULL),
				     .warned = g_hash_table_new(NULL, NULL) };
	return dossier;
}

void dossier_close_capture(struct dossier *dossier)
{
	capture_writer_close(MOVE(dossier->writer));
}

void dossier_free(struct dossier *dossier)
{
	dossier_close_capture(dossier);
	snapshot_unref(dossier->unsaved);
	g_hash_table_unref(dossier->warned);
	g_free(dossier->base_path);
	g_free(dossier->stem);
	g_free(dossier->watch);
	g_free(dossier);
}

static char *path_of(const struct dossier *dossier, const char *ending)
{
	return g_strconcat(dossier->base_path, ending, NULL);
}

static int write_report(const struct dossier *dossier, const char *ending,
			const struct snapshot *snapshot, struct error *err)
{
	g_autofree char *path = path_of(dossier, ending);
	const struct report_format *format;
	AUTO(atomic_file_discard) struct atomic_file *draft = NULL;

	int rc = report_format_by_path(path, err, &format);
	if (rc == 0)
		rc = atomic_file_begin(path, err, &draft);
	if (rc == 0)
		rc = format->write(draft->file, snapshot, &(struct report_options){ 0 }, err);
	return rc < 0 ? rc : atomic_file_publish(draft, err);
}

static int append(struct dossier *dossier, const struct snapshot *snapshot, struct error *err)
{
	g_autofree char *path = path_of(dossier, ".hw");

	/* Every snapshot has the totals of the whole run, so only earlier moments are lost. */
	if (dossier->writer && capture_writer_lost_file(dossier->writer)) {
		log_notice("%s was deleted; starting it again, without the earlier snapshots",
			   path);
		dossier_close_capture(dossier);
	}
	if (!dossier->writer)
		dossier->writer = capture_writer_new(path);
	return capture_writer_append(dossier->writer, snapshot, err);
}

/* The smallest and most wanted file goes first, in case there is room for only one. */
static int save_missing(struct dossier *dossier, struct error *err)
{
	const struct snapshot *last = dossier->unsaved;

	dossier->has_text = dossier->has_text || write_report(dossier, ".txt", last, err) == 0;
	dossier->has_capture = dossier->has_capture || append(dossier, last, err) == 0;
	if (dossier->has_capture)
		dossier_close_capture(dossier);
	dossier->has_page = dossier->has_page || write_report(dossier, ".html", last, err) == 0;

	if (!dossier->has_text || !dossier->has_capture || !dossier->has_page)
		return err->code;
	snapshot_unref(MOVE(dossier->unsaved));
	return 0;
}

static int conclude(struct dossier *dossier, struct snapshot *snapshot, struct error *err)
{
	dossier->unsaved = snapshot_ref(snapshot);
	int rc = save_missing(dossier, err);

	g_autofree char *report = dossier->has_text ? path_of(dossier, ".txt") : NULL;
	journal_ending(dossier->watch, snapshot->processes->pdata[0], report);
	return rc;
}

int dossier_save_again(struct dossier *dossier, struct error *err)
{
	AUTO(snapshot_unref) struct snapshot *last = snapshot_ref(dossier->unsaved);
	const struct process_snapshot *process = last->processes->pdata[0];

	int rc = save_missing(dossier, err);
	if (rc == 0)
		journal_say(LOG_INFO, "saved",
			    &(struct subject){ dossier->watch, process->pid, process->comm },
			    "has its files now; report: %s.txt", dossier->base_path);
	return rc;
}

int dossier_add(struct dossier *dossier, struct process_snapshot *process, int64_t wall_time_ns,
		struct error *err)
{
	AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new();
	snapshot->wall_time_ns = wall_time_ns;
	g_ptr_array_add(snapshot->processes, process_snapshot_ref(process));

	if (process->end.reason != END_RUNNING)
		return conclude(dossier, snapshot, err);
	journal_growth(dossier->watch, process, dossier->warned);
	return append(dossier, snapshot, err);
}
