#include "service/dossier.h"

#include "report/report.h"
#include "service/journal.h"
#include "store/draft.h"

struct dossier *dossier_new(const char *directory, const char *watch, const char *stem)
{
	struct dossier *dossier = g_new(struct dossier, 1);
	*dossier = (struct dossier){ g_strdup(watch),
				     g_strdup(stem),
				     g_build_filename(directory, stem, NULL),
				     NULL,
				     g_hash_table_new(NULL, NULL),
				     false };
	return dossier;
}

void dossier_close_capture(struct dossier *dossier)
{
	store_writer_close(MOVE(dossier->writer));
}

void dossier_free(struct dossier *dossier)
{
	dossier_close_capture(dossier);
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
	AUTO(draft_discard) struct draft *draft = NULL;

	int rc = report_format_by_path(path, err, &format);
	if (rc == 0)
		rc = draft_begin(path, err, &draft);
	if (rc == 0)
		rc = format->write(draft->file, snapshot, &(struct report_options){ 0 }, err);
	return rc < 0 ? rc : draft_publish(draft, err);
}

static int append(struct dossier *dossier, const struct snapshot *snapshot, struct error *err)
{
	g_autofree char *path = path_of(dossier, ".hw");
	if (!dossier->writer)
		dossier->writer = store_writer_new(path);
	return store_writer_append(dossier->writer, snapshot, err);
}

/* The smallest and most wanted file goes first, in case there is room for only one. */
static int conclude(struct dossier *dossier, const struct snapshot *snapshot, struct error *err)
{
	int text_rc = write_report(dossier, ".txt", snapshot, err);
	int capture_rc = append(dossier, snapshot, err);
	dossier_close_capture(dossier);
	int page_rc = write_report(dossier, ".html", snapshot, err);

	g_autofree char *report = text_rc == 0 ? path_of(dossier, ".txt") : NULL;
	journal_ending(dossier->watch, snapshot->processes->pdata[0], report);
	return page_rc ?: capture_rc ?: text_rc;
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
