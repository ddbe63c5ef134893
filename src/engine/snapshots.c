#include "engine/snapshots.h"

#include "assembly/frame_names.h"
#include "assembly/leak_report.h"
#include "base/clock.h"
#include "engine/control/facts.h"
#include "engine/forget.h"
#include "engine/resolver/resolver.h"
#include "snapshot/figure_warnings.h"
#include "snapshot/snapshot_size.h"

/* A frame of an entry that has yet to be looked up. */
struct unnamed {
	struct frame frame;
	struct entry *entry;
	guint index;
};

/* A process of the snapshot that lacks its names and what follows from them. */
struct surveyed {
	const struct entry_facts *facts;
	struct process_snapshot *process;
};

static void list_unnamed(struct engine *engine, struct entry *entry, const GArray *frames,
			 GArray *unnamed)
{
	if (!entry->names)
		entry->names = engine->names ? frame_names_ref(engine->names) : frame_names_new();
	g_ptr_array_set_size(entry->locations, (int)frames->len);

	for (guint i = 0; i < frames->len; i++) {
		const struct location *known = entry->locations->pdata[i];
		const struct frame *frame = &g_array_index(frames, struct frame, i);

		if (!known ||
		    (!known->symbols[0].function &&
		     frame_has_jit_name(modules_get(engine->modules, frame->module), frame)))
			g_array_append_val(unnamed, ((struct unnamed){ *frame, entry, i }));
	}
}

static int compare_places(const void *left, const void *right)
{
	const struct frame *a = &((const struct unnamed *)left)->frame;
	const struct frame *b = &((const struct unnamed *)right)->frame;

	if (a->module != b->module)
		return a->module < b->module ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

/* In order, so that only one unit of one module's debug information has to fit in memory. */
static void name_frames(struct engine *engine, GArray *unnamed)
{
	g_array_sort(unnamed, compare_places);
	for (guint i = 0; i < unnamed->len; i++) {
		const struct unnamed *next = &g_array_index(unnamed, struct unnamed, i);
		struct frame_names *names = next->entry->names;
		const struct location *location = frame_names_find(names, &next->frame);

		if (!location)
			location = frame_names_add(names,
						   modules_get(engine->modules, next->frame.module),
						   &next->frame);
		next->entry->locations->pdata[next->index] = (void *)location;
	}
}

struct survey_job {
	struct entry *entry;
	bool final;
	struct survey *survey;
};

static bool step_survey(void *argument)
{
	struct survey_job *job = argument;

	if (!job->survey)
		job->survey = survey_begin(job->entry->profile, clock_now_ns());
	if (!survey_step(job->survey))
		return false;
	if (job->final)
		profile_free(MOVE(job->entry->profile));
	return true;
}

static struct process_snapshot *survey_entry(struct engine *engine, const struct entry_facts *facts,
					     GArray *unnamed)
{
	struct survey_job job = { facts->entry, facts->final, NULL };
	drain_call(engine->drain, step_survey, &job);

	g_autoptr(GArray) frames = NULL;
	struct process_snapshot *process = survey_finish(job.survey, &frames);
	facts_apply(facts->facts, process);
	list_unnamed(engine, facts->entry, frames, unnamed);
	return process;
}

static void complete(struct engine *engine, const struct entry_facts *facts,
		     struct process_snapshot *process)
{
	struct entry *entry = facts->entry;

	g_ptr_array_extend(process->locations, entry->locations, NULL, NULL);
	process->names = name_pool_ref(frame_names_pool(entry->names));
	if (facts->leak_outcomes)
		leak_report_add(facts->leak_outcomes, engine->options->suppressions, process);
	figure_warnings_add(process);
	/* Not sooner: children that were left out make none of its own figures inexact. */
	process->quality.hit_memory_limit |= facts->facts->quality.hit_memory_limit;

	uint64_t bytes = frame_names_take_growth(entry->names);
	if (facts->final) {
		entry->last = process_snapshot_ref(process);
		g_ptr_array_unref(entry->locations);
		entry->locations = g_ptr_array_new();
		bytes += process_snapshot_bytes(process);
	}
	entry->snapshot_bytes += (int64_t)bytes;
	if (bytes)
		memory_use_charge(engine, (int64_t)bytes);
}

static void forget_ended(struct engine *engine, const GArray *entries)
{
	g_autoptr(GPtrArray) ended = g_ptr_array_new();

	for (guint i = 0; i < entries->len; i++) {
		const struct entry_facts *facts = &g_array_index(entries, struct entry_facts, i);
		if (!facts->final)
			continue;
		struct image *image = facts->entry->images->pdata[0];
		memory_use_charge(engine, -(facts->entry->snapshot_bytes + image->charged_bytes));
		g_ptr_array_add(ended, image);
	}
	if (ended->len)
		forget_images(engine, ended);
}

struct snapshot *snapshots_take(struct engine *engine, enum take take)
{
	g_autoptr(GArray) entries = control_facts(engine->control);
	g_autoptr(GArray) surveyed = g_array_new(FALSE, FALSE, sizeof(struct surveyed));
	g_autoptr(GArray) unnamed = g_array_new(FALSE, FALSE, sizeof(struct unnamed));
	struct snapshot *snapshot = snapshot_new();
	snapshot->wall_time_ns = g_get_real_time() * 1000;

	/* So that every allocation until now has its stack. */
	drain_call(engine->drain, NULL, NULL);
	resolver_sync(engine->resolver);

	for (guint i = 0; i < entries->len; i++) {
		const struct entry_facts *facts = &g_array_index(entries, struct entry_facts, i);
		if (facts->entry->last) {
			g_ptr_array_add(snapshot->processes,
					process_snapshot_ref(facts->entry->last));
		} else if (!facts->entry->discarded && (facts->final || take == TAKE_ALL)) {
			struct surveyed one = { facts, survey_entry(engine, facts, unnamed) };
			g_array_append_val(surveyed, one);
			g_ptr_array_add(snapshot->processes, one.process);
		}
	}

	memory_use_begin_naming(engine);
	name_frames(engine, unnamed);
	for (guint i = 0; i < surveyed->len; i++) {
		const struct surveyed *one = &g_array_index(surveyed, struct surveyed, i);
		complete(engine, one->facts, one->process);
	}
	memory_use_end_naming(engine);

	if (engine->options->resident)
		forget_ended(engine, entries);
	return snapshot;
}
