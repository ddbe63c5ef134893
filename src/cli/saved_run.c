#include "cli/saved_run.h"

#include <errno.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/progress.h"
#include "cli/recording.h"
#include "proc/match.h"
#include "snapshot/comparison.h"
#include "snapshot/difference.h"
#include "snapshot/figures.h"
#include "snapshot/filter.h"

/* A snapshot this close to what was asked for needs no notice. */
#define CLOSE_SHARE 0.01

/* What -p and --name ask for. With neither, it is every process. */
struct choice {
	const GArray *pids;
	const GArray *names; /* struct selection */
};

static struct choice choice_of(const struct options *options)
{
	return (struct choice){ options->pids, options->selections };
}

static bool is_all(struct choice choice)
{
	return !choice.pids->len && !choice.names->len;
}

static bool has_name(const struct process_snapshot *process, const char *name)
{
	/* A saved run does not have the executable's path, and the first argument is closest. */
	const char *executable = process->cmdline ? process->cmdline[0] : NULL;
	return process->comm && match_name(name, process->comm, executable, process->cmdline);
}

static bool is_chosen(const struct process_snapshot *process, struct choice choice)
{
	bool chosen = is_all(choice);

	FOR_EACH(const uint32_t, pid, choice.pids)
		chosen |= *pid == process->pid;
	FOR_EACH(const struct selection, name, choice.names)
		chosen |= has_name(process, name->wanted);
	return chosen;
}

static void replace(struct snapshot **snapshot, struct snapshot *with)
{
	snapshot_unref(*snapshot);
	*snapshot = with;
}

static void keep_chosen(struct snapshot **snapshot, struct choice choice)
{
	const struct snapshot *all = *snapshot;
	struct snapshot *chosen = snapshot_new();

	chosen->wall_time_ns = all->wall_time_ns;
	FOR_EACH_POINTER(struct process_snapshot, process, all->processes) {
		if (is_chosen(process, choice))
			g_ptr_array_add(chosen->processes, process_snapshot_ref(process));
	}
	replace(snapshot, chosen);
}

static int outline_last(struct recording *recording, struct error *err, struct snapshot **out)
{
	return recording_load(recording, recording->moments->len - 1, SNAPSHOT_OUTLINE, err, out);
}

static int find_fullest(struct recording *recording, struct choice choice, struct error *err,
			size_t *index)
{
	AUTO(progress_end) struct progress *progress = progress_begin("finding the peak");
	const GArray *moments = recording->moments;
	size_t fullest_in_all = moments_fullest(moments);
	int64_t most_bytes = INT64_MIN, peak_bytes = 0;

	for (guint at = 0; at < moments->len; at++) {
		/* The last snapshot has the true peaks. */
		if (is_all(choice) && at != fullest_in_all && at + 1 < moments->len)
			continue;
		AUTO(snapshot_unref) struct snapshot *outline = NULL;
		int rc = recording_load(recording, at, SNAPSHOT_OUTLINE, err, &outline);
		if (rc < 0)
			return rc;

		int64_t live_bytes = 0;
		keep_chosen(&outline, choice);
		FOR_EACH_POINTER(const struct process_snapshot, process, outline->processes) {
			live_bytes += process->totals.live_bytes;
			peak_bytes = MAX(peak_bytes, process->totals.peak_bytes);
		}
		if (live_bytes >= most_bytes) {
			most_bytes = live_bytes;
			*index = at;
		}
	}
	/* A peak can come and go between two snapshots. */
	if ((double)most_bytes < (1 - CLOSE_SHARE) * (double)peak_bytes)
		log_notice("the fullest snapshot of %s, at %s, holds %s, but the peak between "
			   "snapshots was %s; --sort peak without --at ranks the stacks as they "
			   "were then",
			   recording->name, units_time(moment_at(moments, *index)->time_ns).text,
			   units_size(most_bytes).text, units_size(peak_bytes).text);
	return 0;
}

static int find(struct recording *recording, struct when when, struct choice choice,
		struct error *err, size_t *index)
{
	const GArray *moments = recording->moments;
	uint64_t end_ns = moment_at(moments, moments->len - 1)->time_ns;

	if (when.kind == WHEN_PEAK)
		return find_fullest(recording, choice, err, index);
	*index = when.kind == WHEN_TIME ? moments_nearest(moments, when.time_ns) : moments->len - 1;
	if (when.kind == WHEN_UNSET)
		return 0;

	uint64_t found_ns = moment_at(moments, *index)->time_ns;
	bool is_close = (double)(MAX(found_ns, when.time_ns) - MIN(found_ns, when.time_ns)) <=
			CLOSE_SHARE * (double)end_ns;
	if (!is_close && when.time_ns > end_ns)
		return error_set(err, -ERANGE, "%s ends at %s, before %s; give an earlier time",
				 recording->name, units_time(end_ns).text,
				 units_time(when.time_ns).text);
	if (!is_close)
		log_notice("%s has no snapshot at %s; using the nearest, at %s", recording->name,
			   units_time(when.time_ns).text, units_time(found_ns).text);
	return 0;
}

/* Nothing else tells a run that was killed, or a copy made too early, from a whole one. */
static void mention_if_unfinished(const struct recording *recording, size_t index,
				  const struct snapshot *snapshot)
{
	const GArray *moments = recording->moments;
	bool is_unfinished = false;

	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes)
		is_unfinished |= process->end.reason == END_RUNNING &&
				 process->coverage.collection != NOT_COLLECTED;
	if (is_unfinished && index + 1 == moments->len)
		log_notice("%s stops at %s, while the run was still going on", recording->name,
			   units_time(moment_at(moments, index)->time_ns).text);
}

/* The snapshot that --at names, with all its processes. */
static int load_at(struct recording *recording, const struct options *options, struct choice choice,
		   struct error *err, size_t *index, struct snapshot **out)
{
	int rc = find(recording, options->at, choice, err, index);
	if (rc == 0)
		rc = recording_load(recording, *index, SNAPSHOT_WHOLE, err, out);
	if (rc != 0)
		return rc;

	if ((options->base || options->since.kind != WHEN_UNSET) && snapshot_is_difference(*out))
		return error_set(err, -EINVAL,
				 "%s is a difference already; compare the original files",
				 recording->name);
	mention_if_unfinished(recording, *index, *out);
	return 0;
}

static bool has_process(const struct snapshot *snapshot, uint32_t pid, const char *name)
{
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		if (name ? has_name(process, name) : process->pid == pid)
			return true;
	}
	return false;
}

/* By its name, or by its pid if that is NULL. */
static int require_process(struct recording *recording, const struct snapshot *shown, uint32_t pid,
			   const char *name, struct error *err)
{
	if (has_process(shown, pid, name))
		return 0;

	AUTO(snapshot_unref) struct snapshot *last = NULL;
	int rc = outline_last(recording, err, &last);
	if (rc < 0)
		return rc;

	g_autofree char *wanted = name ? g_strdup(name) : g_strdup_printf("%u", pid);
	if (has_process(last, pid, name))
		return error_set(err, -ESRCH,
				 "in %s, process %s had not started by then; give a later --at",
				 recording->name, wanted);
	return error_set(err, -ESRCH,
			 "%s has no process %s; --view processes lists those that it has",
			 recording->name, wanted);
}

static int require_chosen(struct recording *recording, const struct snapshot *shown,
			  struct choice choice, struct error *err)
{
	int rc = 0;

	FOR_EACH(const uint32_t, pid, choice.pids)
		rc = rc ?: require_process(recording, shown, *pid, NULL, err);
	FOR_EACH(const struct selection, name, choice.names)
		rc = rc ?: require_process(recording, shown, 0, name->wanted, err);
	return rc;
}

static int subtract_earlier(struct recording *recording, size_t index,
			    const struct options *options, struct error *err,
			    struct snapshot **snapshot)
{
	AUTO(snapshot_unref) struct snapshot *then = NULL;
	size_t since = 0;
	int rc = find(recording, options->since, choice_of(options), err, &since);
	if (rc < 0)
		return rc;
	if (since >= index)
		return error_set(err, -ERANGE,
				 "--since finds no snapshot before the one shown, at %s; "
				 "give an earlier time, or record with a shorter -i",
				 units_time(moment_at(recording->moments, index)->time_ns).text);

	rc = recording_load(recording, since, SNAPSHOT_WHOLE, err, &then);
	if (rc == 0)
		replace(snapshot, snapshot_since(*snapshot, then));
	return rc;
}

/* The other run has other pids: these are of the processes that the chosen ones pair up with. */
static int find_partners(struct recording *base, const struct snapshot *now, struct choice choice,
			 struct error *err, GArray *pids)
{
	AUTO(snapshot_unref) struct snapshot *last = NULL;
	int rc = outline_last(base, err, &last);

	for (guint i = 0; rc == 0 && i < now->processes->len; i++) {
		if (!is_chosen(snapshot_process(now, i), choice))
			continue;
		const struct process_snapshot *partner = snapshot_partner(now, i, last);
		if (partner)
			g_array_append_val(pids, partner->pid);
	}
	return rc;
}

static int subtract_base(const struct options *options, struct error *err,
			 struct snapshot **snapshot)
{
	AUTO(recording_close) struct recording *recording = NULL;
	AUTO(snapshot_unref) struct snapshot *base = NULL;
	g_autoptr(GArray) partners = ARRAY_OF(uint32_t);
	size_t index = 0;

	int rc = recording_open(&options->base, 1, options, false, err, &recording);
	if (rc == 0 && options->pids->len)
		rc = find_partners(recording, *snapshot, choice_of(options), err, partners);
	if (rc == 0)
		rc = load_at(recording, options, (struct choice){ partners, options->selections },
			     err, &index, &base);
	if (rc == 0)
		replace(snapshot, snapshot_compare(*snapshot, base));
	return rc;
}

int saved_run_load_base(const struct options *options, struct error *err, struct snapshot **out)
{
	AUTO(recording_close) struct recording *recording = NULL;
	size_t index = 0;

	int rc = recording_open(&options->base, 1, options, false, err, &recording);
	return rc ?: load_at(recording, options, choice_of(options), err, &index, out);
}

static int load_history(struct recording *recording, size_t index, const struct options *options,
			struct error *err, struct saved_run *run)
{
	const GArray *moments = recording->moments;
	g_autoptr(GArray) kept = ARRAY_OF(struct moment);

	g_array_append_vals(kept, moments->data, index + 1);
	while (kept->len > moments_affordable(run->snapshot, options->engine.max_memory_bytes))
		g_array_remove_index(kept, moments_most_dispensable(kept));

	for (size_t i = 0, next = 0; i < index; i++) {
		if (moment_at(moments, i)->id != moment_at(kept, next)->id)
			continue;
		next++;
		AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
		int rc = recording_load(recording, i, SNAPSHOT_WHOLE, err, &snapshot);
		if (rc < 0)
			return rc;
		keep_chosen(&snapshot, choice_of(options));
		if (snapshot->processes->len || is_all(choice_of(options)))
			g_ptr_array_add(run->history,
					snapshot_filter(snapshot, options->focus, options->ignore));
	}
	return 0;
}

int saved_run_load(const struct options *options, bool with_history, struct error *err,
		   struct saved_run **out)
{
	AUTO(recording_close) struct recording *recording = NULL;
	AUTO(saved_run_free) struct saved_run *run = g_new0(struct saved_run, 1);
	bool subtracts = options->base || options->since.kind != WHEN_UNSET;
	size_t index = 0;

	run->history = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
	int rc = recording_open((const char *const *)options->files->pdata, options->files->len,
				options, with_history && !subtracts, err, &recording);
	if (rc == 0)
		rc = load_at(recording, options, choice_of(options), err, &index, &run->snapshot);
	if (rc == 0)
		rc = require_chosen(recording, run->snapshot, choice_of(options), err);
	if (rc != 0)
		return rc;

	if (options->base)
		rc = subtract_base(options, err, &run->snapshot);
	else if (subtracts)
		rc = subtract_earlier(recording, index, options, err, &run->snapshot);
	/* Only now, so that the choice does not change which processes pair up. */
	keep_chosen(&run->snapshot, choice_of(options));
	if (with_history && !subtracts)
		rc = load_history(recording, index, options, err, run);
	if (rc < 0)
		return rc;

	replace(&run->snapshot, snapshot_filter(run->snapshot, options->focus, options->ignore));
	*out = MOVE(run);
	return 0;
}

void saved_run_free(struct saved_run *run)
{
	snapshot_unref(run->snapshot);
	g_ptr_array_unref(run->history);
	g_free(run);
}
