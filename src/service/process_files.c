#include "service/process_files.h"

#include <syslog.h>

#include "base/log.h"
#include "report/formats/format_table.h"
#include "service/journal.h"

struct process_files *process_files_new(const char *directory, const char *watch, const char *stem)
{
	return NEW(struct process_files, .watch = g_strdup(watch), .stem = g_strdup(stem),
		   .base_path = g_build_filename(directory, stem, NULL),
		   .alarms = growth_alarms_new());
}

void process_files_close_capture(struct process_files *files)
{
	g_clear_pointer(&files->writer, capture_writer_close);
}

void process_files_free(struct process_files *files)
{
	process_files_close_capture(files);
	snapshot_unref(files->unsaved);
	growth_alarms_free(files->alarms);
	g_free(files->base_path);
	g_free(files->stem);
	g_free(files->watch);
	g_free(files);
}

static char *path_of(const struct process_files *files, const char *ending)
{
	return g_strconcat(files->base_path, ending, NULL);
}

static int write_report(const struct process_files *files, const char *ending,
			const struct snapshot *snapshot, struct error *err)
{
	g_autofree char *path = path_of(files, ending);
	return report_write_file(path, snapshot, &(struct report_options){ 0 }, err);
}

static int append(struct process_files *files, const struct snapshot *snapshot, struct error *err)
{
	g_autofree char *path = path_of(files, ".hw");

	/* Every snapshot has the totals of the whole run, so only earlier moments are lost. */
	if (files->writer && capture_writer_lost_file(files->writer)) {
		log_notice("%s was deleted; starting it again, without the earlier snapshots",
			   path);
		process_files_close_capture(files);
	}
	if (!files->writer)
		files->writer = capture_writer_new(path);
	return capture_writer_append(files->writer, snapshot, err);
}

/* The smallest and most wanted file goes first, in case there is room for only one. */
static int save_missing(struct process_files *files, struct error *err)
{
	const struct snapshot *last = files->unsaved;

	files->has_text = files->has_text || write_report(files, ".txt", last, err) == 0;
	files->has_capture = files->has_capture || append(files, last, err) == 0;
	if (files->has_capture)
		process_files_close_capture(files);
	files->has_page = files->has_page || write_report(files, ".html", last, err) == 0;

	if (!files->has_text || !files->has_capture || !files->has_page)
		return err->code;
	snapshot_unref(MOVE(files->unsaved));
	return 0;
}

int process_files_save_again(struct process_files *files, struct error *err)
{
	AUTO(snapshot_unref) struct snapshot *last = snapshot_ref(files->unsaved);
	const struct process_snapshot *process = last->processes->pdata[0];

	int rc = save_missing(files, err);
	if (rc == 0)
		journal_say(LOG_INFO, "saved",
			    &(struct subject){ files->watch, process->pid, process->comm },
			    "has its files now; report: %s.txt", files->base_path);
	return rc;
}

int process_files_add(struct process_files *files, struct process_snapshot *process,
		      int64_t wall_time_ns, struct error *err)
{
	AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new();
	snapshot->wall_time_ns = wall_time_ns;
	g_ptr_array_add(snapshot->processes, process_snapshot_ref(process));

	if (process->end.reason == END_RUNNING) {
		growth_alarms_advance(files->alarms, files->watch, process, 1);
		return append(files, snapshot, err);
	}
	files->unsaved = snapshot_ref(snapshot);
	int rc = save_missing(files, err);
	g_autofree char *report = files->has_text ? path_of(files, ".txt") : NULL;
	journal_ending(files->watch, snapshot, report);
	return rc;
}
