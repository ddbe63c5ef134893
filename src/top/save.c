#include "top/save.h"

#include "base/log.h"
#include "report/formats/format_table.h"
#include "top/prompt.h"

struct saving {
	struct source *source;
	struct report_options report;
	struct snapshot *snapshot;
	char *path;
	GThread *thread;
	int is_done; /* atomic */
};

static void *write_file(void *data)
{
	struct saving *saving = data;
	struct source *source = saving->source;
	g_autoptr(GPtrArray) history =
		source->history ? source->history(source, saving->snapshot) : NULL;
	struct error err;

	saving->report.history = history;
	int rc = report_write_file(saving->path, saving->snapshot, &saving->report, &err);

	g_atomic_int_set(&saving->is_done, true);
	if (rc < 0)
		log_notice("not saved: %s", err.text);
	else
		log_notice("saved %s", saving->path);
	return NULL;
}

void save_finish(struct screen *screen)
{
	struct saving *saving = MOVE(screen->saving);
	if (!saving)
		return;

	g_thread_join(saving->thread);
	snapshot_unref(saving->snapshot);
	g_free(saving->path);
	g_free(saving);
}

static void start(struct screen *screen, const char *path)
{
	const struct listing *listing = screen_listing(screen);

	save_finish(screen);
	struct saving *saving = screen->saving =
		NEW(struct saving, screen->source, listing->request.options,
		    snapshot_ref(listing->snapshot), .path = g_strdup(path));
	saving->report.color = saving->report.shows_peeks = false;
	screen_say(screen, "Saving.");
	saving->thread = g_thread_new("top-save", write_file, saving);
}

static bool accepted(struct screen *screen)
{
	const char *path = screen->input->str;
	const struct report_format *format;
	struct error err;

	if (!screen_listing(screen))
		return true;
	if (report_format_by_path(path, &err, &format) < 0) {
		screen_say(screen, CAUTION "%s", err.text);
		return false;
	}
	if (!screen->may_overwrite && g_file_test(path, G_FILE_TEST_EXISTS)) {
		screen_say(screen, CAUTION "That file exists. Press Enter again to replace it.");
		screen->may_overwrite = true;
		return false;
	}
	start(screen, path);
	return true;
}

static void edited(struct screen *screen)
{
	screen->may_overwrite = false;
}

void save_ask(struct screen *screen)
{
	static const struct prompt prompt = { "Save as: ", edited, accepted, NULL };
	const struct listing *listing = screen_listing(screen);

	if (!listing) {
		screen_say(screen, "There is nothing to save yet.");
	} else if (screen->saving && !g_atomic_int_get(&screen->saving->is_done)) {
		screen_say(screen, "The last file is still being written.");
	} else {
		g_autoptr(GDateTime) now = g_date_time_new_now_local();
		g_autofree char *time = g_date_time_format(now, "%H%M%S");
		g_autofree char *path =
			g_strdup_printf("heapwatch-%u-%s.txt", listing->process->pid, time);
		screen->may_overwrite = false;
		prompt_open(screen, &prompt, path);
		screen_say(screen, DIM "The ending chooses the format. Enter saves, Esc cancels.");
	}
}
