#include "service/unprobed_looks.h"

#include <errno.h>

#include "look/look_snapshot.h"
#include "look/probable.h"
#include "snapshot/snapshot_size.h"

static void drop(struct unprobed_looks *looks)
{
	if (looks->kept)
		looks->kept->bytes -= looks->bytes;
	looks->bytes = 0;
	process_snapshot_unref(MOVE(looks->latest));
	look_series_free(MOVE(looks->series));
	g_free(MOVE(looks->failure));
}

void unprobed_looks_clear(struct unprobed_looks *looks)
{
	drop(looks);
	growth_alarms_free(looks->alarms);
	*looks = (struct unprobed_looks){ 0 };
}

static void keep(struct unprobed_looks *looks, struct inspector_job *job, struct looks_kept *kept)
{
	struct process_snapshot *found = MOVE(job->who);

	looks->start_ns = looks->start_ns ?: job->began_ns;
	job->look->time_ns = job->began_ns - looks->start_ns;
	looks->series = looks->series ?: look_series_new();
	look_series_add(looks->series, job->look);
	look_snapshot_fill(found, MOVE(job->look));
	process_snapshot_unref(looks->latest);
	looks->latest = found;

	looks->kept = kept;
	kept->bytes -= looks->bytes;
	looks->bytes = process_snapshot_bytes(found) + look_series_bytes(looks->series);
	kept->bytes += looks->bytes;
}

/* After a failure the earlier look goes too, or the metrics would go on showing it. */
void unprobed_looks_add(struct unprobed_looks *looks, struct inspector_job *job,
			struct looks_kept *kept)
{
	g_free(MOVE(looks->failure));
	if (job->look) {
		looks->program = job->program;
		keep(looks, job, kept);
		if (kept->bytes <= kept->most_bytes)
			return;
		error_set(&job->failure, -ENOBUFS,
			  "the service has no memory to keep another look; raise max_memory");
	}
	drop(looks);
	if (job->failure.code != -ESRCH)
		looks->failure = g_strdup(job->failure.text);
}

struct process_snapshot *profile_with_later_look(const struct process_snapshot *profile,
						 const struct process_snapshot *later)
{
	struct process_snapshot *both = process_snapshot_derive(profile);

	g_array_append_vals(both->stacks, profile->stacks->data, profile->stacks->len);
	g_array_append_vals(both->mappings, profile->mappings->data, profile->mappings->len);
	g_array_append_vals(both->touches, profile->touches->data, profile->touches->len);
	warnings_remove(both->warnings, WARNING_NO_LOOK);
	for (guint i = 0; profile->look && i < profile->look->warnings->len; i++)
		warnings_remove(both->warnings, warning_at(profile->look->warnings, i)->kind);

	look_unref(both->look);
	both->look = look_copy(later->look);
	both->look->time_ns += profile->duration_ns;
	both->look->first_look_ns += profile->duration_ns;
	if (profile->look)
		probable_inherit(both->look, profile->look);
	WARN(both->warnings, WARNING_LOOKS_ALONE,
	     .numbers = { profile->duration_ns, both->look->time_ns });
	warnings_add_all(both->warnings, later->look->warnings);
	return both;
}
