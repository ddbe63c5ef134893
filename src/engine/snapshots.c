#include "engine/snapshots.h"

#include "base/clock.h"
#include "engine/facts.h"
#include "engine/forget.h"
#include "engine/leak_report.h"
#include "engine/modules.h"
#include "engine/resolver.h"
#include "model/name_pool.h"
#include "model/warnings.h"
#include "symbols/names.h"

static const struct code_module *code_module_of(struct entry *entry, struct module *module)
{
	const struct code_module *known = g_hash_table_lookup(entry->code_modules, module);
	if (!known) {
		const struct names *names = module_names(module);
		struct code_module described = { module->file.path,
						 names ? names_build_id(names) : NULL };
		known = name_pool_add_module(entry->names, &described);
		g_hash_table_insert(entry->code_modules, module, (void *)known);
	}
	return known;
}

/* Java writes its perf map only when asked, so an address may get its name long after. */
static const char *jit_name(struct perf_map *map, uint64_t offset)
{
	uint32_t number = offset & JIT_NAMED ? (uint32_t)offset : perf_map_find(map, offset);
	return number ? perf_map_name(map, number) : NULL;
}

static const struct location *name_frame(struct entry *entry, struct module *module,
					 const struct frame *frame)
{
	struct symbol symbol = { 0 };
	struct location location = { .offset = frame->offset,
				     .symbol_count = 1,
				     .symbols = &symbol };

	if (module->jit) {
		location.offset = frame->address;
		symbol.function = jit_name(module->jit, frame->offset);
	} else if (module_names(module) && module_is_intact(module)) {
		location = names_lookup(module->names, frame->offset);
	}
	location.module = code_module_of(entry, module);
	return name_pool_add_location(entry->names, &location);
}

static void name_frames(struct engine *engine, struct entry *entry, const GArray *frames,
			struct process_snapshot *process)
{
	g_ptr_array_set_size(entry->locations, (int)frames->len);

	for (guint i = 0; i < frames->len; i++) {
		const struct location *known = entry->locations->pdata[i];
		if (known && known->symbols[0].function)
			continue;

		const struct frame *frame = &g_array_index(frames, struct frame, i);
		struct module *module = modules_get(engine->modules, frame->module);
		if (!known || (module->jit && jit_name(module->jit, frame->offset)))
			entry->locations->pdata[i] = (void *)name_frame(entry, module, frame);
	}
	g_ptr_array_extend(process->locations, entry->locations, NULL, NULL);
	process->names = name_pool_ref(entry->names);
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

static struct process_snapshot *take_entry(struct engine *engine, const struct entry_facts *facts)
{
	struct entry *entry = facts->entry;
	if (entry->last)
		return process_snapshot_ref(entry->last);

	struct survey_job job = { entry, facts->final, NULL };
	drain_call(engine->drain, step_survey, &job);

	g_autoptr(GArray) frames = NULL;
	struct process_snapshot *process = survey_finish(job.survey, &frames);
	facts_apply(facts->facts, process);
	name_frames(engine, entry, frames, process);
	if (facts->leak_outcomes)
		leak_report_add(facts->leak_outcomes, engine->options->suppressions, process);
	warnings_add(process);
	if (facts->final)
		entry->last = process_snapshot_ref(process);
	return process;
}

struct snapshot *snapshots_take(struct engine *engine, enum take take)
{
	g_autoptr(GArray) entries = control_facts(engine->control);
	struct snapshot *snapshot = snapshot_new();
	snapshot->wall_time_ns = g_get_real_time() * 1000;

	/* So that every allocation until now has its stack. */
	drain_call(engine->drain, NULL, NULL);
	resolver_sync(engine->resolver);

	g_autoptr(GPtrArray) ended = g_ptr_array_new();
	for (guint i = 0; i < entries->len; i++) {
		const struct entry_facts *facts = &g_array_index(entries, struct entry_facts, i);
		if (!facts->entry->discarded && (facts->final || take == TAKE_ALL))
			g_ptr_array_add(snapshot->processes, take_entry(engine, facts));
		if (facts->final && engine->options->resident)
			g_ptr_array_add(ended, facts->entry->images->pdata[0]);
	}
	if (ended->len)
		forget_images(engine, ended);
	return snapshot;
}
