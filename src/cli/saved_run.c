#include "cli/saved_run.h"

#include <errno.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/recording.h"
#include "model/comparison.h"
#include "model/difference.h"
#include "model/figures.h"
#include "model/filter.h"

/* A snapshot this close to what was asked for needs no notice. */
#define CLOSE_SHARE 0.01

static bool is_chosen(const struct process_snapshot *process, const struct options *options)
{
	bool chosen = !options->pids->len && !options->selections->len;

	for (guint i = 0; i < options->pids->len; i++)
		chosen |= g_array_index(options->pids, uint32_t, i) == process->pid;
	for (guint i = 0; i < options->selections->len && process->comm; i++) {
		const char *name = g_array_index(options->selections, struct selection, i).wanted;
		/* The kernel keeps the first 15 bytes of a name. */
		chosen |= strncmp(name, process->comm, 15) == 0 ||
			  g_pattern_match_simple(name, process->comm);
	}
	return chosen;
}

/* Takes the reference. */
static struct snapshot *choose_processes(struct snapshot *all, const struct options *options)
{
	struct snapshot *chosen = snapshot_new();

	chosen->wall_time_ns = all->wall_time_ns;
	for (guint i = 0; i < all->processes->len; i++) {
		if (is_chosen(snapshot_process(all, i), options))
			g_ptr_array_add(chosen->processes,
					process_snapshot_ref(all->processes->pdata[i]));
	}
	snapshot_unref(all);
	return chosen;
}

static int load(struct recording *recording, size_t index, const struct options *options,
		struct error *err, struct snapshot **out)
{
	int rc = recording_load(recording, index, err, out);
	if (rc == 0 && options)
		*out = choose_processes(*out, options);
	return rc;
}

/* A peak can come and go between two snapshots. */
static int mention_missed_peak(struct recording *recording, const struct moment *fullest,
			       struct error *err)
{
	AUTO(snapshot_unref) struct snapshot *last = NULL;
	int rc = recording_load(recording, recording_moments(recording)->len - 1, err, &last);
	int64_t peak_bytes = 0;

	for (guint i = 0; rc == 0 && i < last->processes->len; i++)
		peak_bytes = MAX(peak_bytes, snapshot_process(last, i)->totals.peak_bytes);
	if ((double)fullest->live_bytes < (1 - CLOSE_SHARE) * (double)peak_bytes)
		log_notice(
			"the fullest snapshot of %s, at %s, holds %s, but the peak between "
			"snapshots was %s; --sort peak without --at ranks the stacks as they were "
			"then",
			recording_name(recording), units_time(fullest->time_ns).text,
			units_size(fullest->live_bytes).text, units_size(peak_bytes).text);
	return rc;
}

static int find(struct recording *recording, struct when when, struct error *err, size_t *index)
{
	const GArray *moments = recording_moments(recording);
	uint64_t end_ns = moment_at(moments, moments->len - 1)->time_ns;

	if (when.kind == WHEN_PEAK) {
		*index = moments_fullest(moments);
		return mention_missed_peak(recording, moment_at(moments, *index), err);
	}
	*index = when.kind == WHEN_TIME ? moments_nearest(moments, when.time_ns) : moments->len - 1;
	if (when.kind == WHEN_UNSET)
		return 0;

	uint64_t found_ns = moment_at(moments, *index)->time_ns;
	bool is_close = (double)(MAX(found_ns, when.time_ns) - MIN(found_ns, when.time_ns)) <=
			CLOSE_SHARE * (double)end_ns;
	if (!is_close && when.time_ns > end_ns)
		return error_set(err, -ERANGE, "%s ends at %s, before %s; give an earlier time",
				 recording_name(recording), units_time(end_ns).text,
				 units_time(when.time_ns).text);
	if (!is_close)
		log_notice("%s has no snapshot at %s; using the nearest, at %s",
			   recording_name(recording), units_time(when.time_ns).text,
			   units_time(found_ns).text);
	return 0;
}

static int refuse_difference(const struct recording *recording, const struct snapshot *snapshot,
			     struct error *err)
{
	if (!snapshot->processes->len || !snapshot_process(snapshot, 0)->is_difference)
		return 0;
	return error_set(err, -EINVAL, "%s is a difference already; compare the original files",
			 recording_name(recording));
}

static void replace(struct snapshot **snapshot, struct snapshot *with)
{
	snapshot_unref(*snapshot);
	*snapshot = with;
}

static int subtract_earlier(struct recording *recording, size_t index,
			    const struct options *options, struct error *err,
			    struct snapshot **snapshot)
{
	AUTO(snapshot_unref) struct snapshot *then = NULL;
	size_t since = 0;
	int rc = find(recording, options->since, err, &since);
	if (rc < 0)
		return rc;
	if (since >= index)
		return error_set(
			err, -ERANGE,
			"--since finds no snapshot before the one shown, at %s; give an earlier "
			"time, or record with a shorter -i",
			units_time(moment_at(recording_moments(recording), index)->time_ns).text);

	rc = load(recording, since, options, err, &then);
	if (rc == 0)
		replace(snapshot, snapshot_since(*snapshot, then));
	return rc;
}

/* The other run has other pids, so with -p it goes by the names of the processes chosen. */
static void keep_namesakes(struct snapshot *base, const struct snapshot *chosen)
{
	for (guint i = base->processes->len; i-- > 0;) {
		bool has_namesake = false;
		for (guint k = 0; k < chosen->processes->len; k++)
			has_namesake |= g_strcmp0(snapshot_process(chosen, k)->comm,
						  snapshot_process(base, i)->comm) == 0;
		if (!has_namesake)
			g_ptr_array_remove_index(base->processes, i);
	}
}

static int subtract_base(const struct options *options, struct error *err,
			 struct snapshot **snapshot)
{
	AUTO(recording_close) struct recording *recording = NULL;
	AUTO(snapshot_unref) struct snapshot *base = NULL;
	size_t index = 0;

	int rc = recording_open(&options->base, 1, options, false, err, &recording);
	if (rc == 0)
		rc = find(recording, options->at, err, &index);
	if (rc == 0)
		rc = load(recording, index, NULL, err, &base);
	if (rc == 0)
		rc = refuse_difference(recording, base, err);
	if (rc < 0)
		return rc;

	if (options->pids->len || options->selections->len)
		keep_namesakes(base, *snapshot);
	replace(snapshot, snapshot_compare(*snapshot, base));
	return 0;
}

static int load_history(struct recording *recording, size_t index, const struct options *options,
			struct error *err, struct saved_run *run)
{
	const GArray *moments = recording_moments(recording);
	g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(struct moment));

	g_array_append_vals(kept, moments->data, index + 1);
	while (kept->len > moments_affordable(run->snapshot))
		g_array_remove_index(kept, moments_most_dispensable(kept));

	for (size_t i = 0; i < index; i++) {
		if (moment_at(moments, i)->id != moment_at(kept, run->history->len)->id)
			continue;
		AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
		int rc = load(recording, i, options, err, &snapshot);
		if (rc < 0)
			return rc;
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
		rc = find(recording, options->at, err, &index);
	if (rc == 0)
		rc = load(recording, index, options, err, &run->snapshot);
	if (rc == 0 && !run->snapshot->processes->len &&
	    (options->pids->len || options->selections->len))
		rc = error_set(err, -ESRCH,
			       "%s has no such process; --view processes lists those that it has",
			       recording_name(recording));
	if (rc == 0 && subtracts)
		rc = refuse_difference(recording, run->snapshot, err);
	if (rc < 0)
		return rc;

	if (options->base)
		rc = subtract_base(options, err, &run->snapshot);
	else if (subtracts)
		rc = subtract_earlier(recording, index, options, err, &run->snapshot);
	else if (with_history)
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
