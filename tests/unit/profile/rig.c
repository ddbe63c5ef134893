#include "rig.h"

struct rig *rig_new(struct coverage coverage)
{
	struct rig *rig = g_new(struct rig, 1);
	*rig = (struct rig){ .allowance.limit_bytes = UINT64_MAX, .pid = 100, .tid = 100 };
	rig->profile = profile_new(&coverage, RIG_START_NS, &rig->allowance);
	return rig;
}

static void drop_snapshot(struct rig *rig)
{
	g_clear_pointer(&rig->process, process_snapshot_unref);
	g_clear_pointer(&rig->frames, g_array_unref);
}

void rig_destroy(struct rig *rig)
{
	drop_snapshot(rig);
	profile_free(rig->profile);
	cr_expect_eq(rig->allowance.used_bytes, 0);
	g_free(rig);
}

void rig_send(struct rig *rig, struct event event)
{
	struct sink *sink = profile_sink(rig->profile);

	event.pid = event.pid ?: rig->pid;
	event.tid = event.tid ?: rig->tid;
	event.cpu = event.cpu ?: rig->cpu;
	event.time_ns = event.time_ns ?: RIG_START_NS + rig->now_ns++;
	sink->deliver(sink, &event);
}

void rig_block(struct rig *rig, enum event_kind kind, uint64_t address, uint64_t size_bytes,
	       uint64_t stack_id)
{
	rig_send(rig,
		 (struct event){ .kind = kind, .block = { address, size_bytes, stack_id, 0 } });
}

void rig_alloc(struct rig *rig, uint64_t address, uint64_t size_bytes, uint64_t stack_id)
{
	rig_block(rig, EVENT_ALLOC, address, size_bytes, stack_id);
}

void rig_free(struct rig *rig, uint64_t address)
{
	rig_block(rig, EVENT_FREE, address, 0, 0);
}

void rig_defer_free(struct rig *rig, uint64_t address, uint64_t time_ns)
{
	rig_send(rig, (struct event){ .kind = EVENT_DEFERRED_FREE,
				      .time_ns = RIG_START_NS + time_ns,
				      .block.address = address });
}

void rig_name(struct rig *rig, uint64_t stack_id, uint64_t site)
{
	const struct frame frames[] = { { 1, site, 0 }, { 2, site / 16, 0 }, { 3, 0, 0 } };
	rig_send(rig, (struct event){ .kind = EVENT_STACK,
				      .stack = { .id = stack_id, .depth = 3, .frames = frames } });
}

void rig_name_sites(struct rig *rig, uint64_t count)
{
	for (uint64_t site = 1; site <= count; site++)
		rig_name(rig, site, site);
}

void rig_tick(struct rig *rig, uint64_t anon_bytes)
{
	rig_send(rig, (struct event){ .kind = EVENT_TICK,
				      .memory = { anon_bytes * 2, .anon_bytes = anon_bytes } });
}

void rig_lose_frees(struct rig *rig)
{
	rig_send(rig,
		 (struct event){ .kind = EVENT_LOSS,
				 .loss = { .dropped_frees = 1,
					   .uncertain_before_ns = RIG_START_NS + rig->now_ns } });
}

void rig_end(struct rig *rig)
{
	rig_send(rig, (struct event){ .kind = EVENT_END });
}

static void check_consistency(const struct process_snapshot *process, int64_t departed_blocks)
{
	const struct usage *totals = &process->totals;
	int64_t class_allocs = 0;
	int64_t class_blocks = 0;
	int64_t thread_bytes = 0;
	int64_t highest = 0;

	for (size_t i = 0; i < SIZE_CLASSES; i++) {
		class_allocs += process->size_classes[i].allocs;
		class_blocks += process->size_classes[i].live_blocks;
	}
	for (guint i = 0; i < process->threads->len; i++)
		thread_bytes += g_array_index(process->threads, struct thread_stats, i).alloc_bytes;
	for (guint i = 0; i < process->timeline->len; i++)
		highest =
			MAX(highest,
			    g_array_index(process->timeline, struct timeline_point, i).live_bytes);

	cr_assert_eq(class_allocs + process->reallocs, totals->allocs);
	cr_assert_eq(class_blocks, totals->live_blocks);
	cr_assert_eq(thread_bytes, totals->alloc_bytes);
	cr_assert_eq(highest, totals->peak_bytes);
	if (!process->coverage.older_than_ns)
		cr_assert_eq(totals->allocs - totals->frees,
			     totals->live_blocks + process->quality.uncertain_blocks +
				     departed_blocks);
}

const struct process_snapshot *rig_finish(struct rig *rig, struct survey *survey)
{
	drop_snapshot(rig);
	rig->process = survey_finish(survey, &rig->frames);
	check_consistency(rig->process, rig->departed_blocks);
	return rig->process;
}

const struct process_snapshot *rig_survey(struct rig *rig)
{
	struct survey *survey = survey_begin(rig->profile, RIG_START_NS + rig->now_ns);
	while (!survey_step(survey))
		continue;
	return rig_finish(rig, survey);
}

uint64_t rig_site(const struct rig *rig, uint32_t node)
{
	if (node == NO_NODE)
		return 0;
	uint32_t location = process_node(rig->process, node)->location;
	return g_array_index(rig->frames, struct frame, location).offset;
}

const struct stack_stats *rig_stack(const struct rig *rig, uint64_t site)
{
	for (guint i = 0; i < rig->process->stacks->len; i++) {
		if (rig_site(rig, process_stack(rig->process, i)->node) == site)
			return process_stack(rig->process, i);
	}
	return NULL;
}

const struct mapping_stats *rig_mapping(const struct rig *rig, uint64_t site)
{
	for (guint i = 0; i < rig->process->mappings->len; i++) {
		if (rig_site(rig, process_mapping(rig->process, i)->node) == site)
			return process_mapping(rig->process, i);
	}
	return NULL;
}

const struct thread_stats *rig_thread(const struct rig *rig, uint32_t tid)
{
	for (guint i = 0; i < rig->process->threads->len; i++) {
		if (g_array_index(rig->process->threads, struct thread_stats, i).tid == tid)
			return &g_array_index(rig->process->threads, struct thread_stats, i);
	}
	return NULL;
}

void rig_look(struct rig *rig, const GArray *seen)
{
	struct block_list list = { .is_running = true, .most_blocks = SIZE_MAX };
	while (!block_list_step(&list, rig->profile, rig->pid, RIG_START_NS + rig->now_ns))
		continue;

	g_autoptr(GHashTable) tracked = g_hash_table_new(NULL, NULL);
	for (size_t i = 0; i < list.count; i++)
		g_hash_table_insert(tracked, GSIZE_TO_POINTER(list.blocks[i].address),
				    &list.blocks[i]);

	struct kind_count *count = kind_count_new(&list);
	count->previous_ns = rig->looked_ns;
	FOR_EACH(const struct rig_seen, one, seen) {
		struct counted_block block = one->block;
		block.tracked = g_hash_table_lookup(tracked, GSIZE_TO_POINTER(one->address));
		kind_count_add(count, block);
	}
	kind_count_finish(count);
	profile_add_kinds(rig->profile, rig->pid, count);
	block_list_clear(&list);
	rig->looked_ns = rig->now_ns++;
}
