#include "shape_run.h"

#include <math.h>

#include "profile/kind_history.h"
#include "profile/pace.h"
#include "shape_heap.h"

#define TICK_NS (NS_PER_S / 10)
#define SHARED_HOLDER (ROLES + 1)
#define OTHER_ANON_BYTES (200 << 10) /* stacks and variables */

struct run {
	struct shape *shape;
	struct shape_settings settings;
	struct shape_heap heap;
	GRand *random;
	struct rig *rigs[TRACKINGS][LOOKINGS];
	uintptr_t *slots_at_look[ROLES];
	bool is_attached;
	struct hw_pace pace_as_set;
	struct hw_pace pace;
	uint64_t live_samples; /* that it took */
};

static uint64_t site_of(enum role role)
{
	return role + 1;
}

static void send(struct run *run, enum tracking tracking, struct event event)
{
	for (enum looking looking = 0; looking < LOOKINGS; looking++)
		rig_send(run->rigs[tracking][looking], event);
}

static void send_to_all(struct run *run, struct event event)
{
	for (enum tracking tracking = 0; tracking < TRACKINGS; tracking++)
		send(run, tracking, event);
}

static bool is_sampled(struct run *run, uint64_t size_bytes, uint64_t interval_bytes)
{
	return g_rand_double(run->random) > exp(-(double)size_bytes / (double)interval_bytes);
}

/* False if the block is not tracked. */
static bool track(struct run *run, enum tracking tracking, struct event event)
{
	if (tracking == TRACKING_FIXED &&
	    !is_sampled(run, event.block.size_bytes, run->settings.fixed_sample_bytes))
		return false;
	if (tracking == TRACKING_AUTO) {
		if (!is_sampled(run, event.block.size_bytes, 1ULL << run->pace.shift))
			return false;
		event.block.sample_shift = run->pace.shift;
		hw_pace_spend(&run->pace);
		run->live_samples++;
	}
	send(run, tracking, event);
	return true;
}

/* `old` and `new` are the blocks before and after the call, or NULL. */
static void report_call(struct run *run, enum tracking tracking, const struct shape_call *call,
			const struct shape_block *old, struct shape_block *new)
{
	bool was_tracked = old && old->tracked_by & 1U << tracking;

	run->live_samples -= was_tracked && tracking == TRACKING_AUTO;
	if (was_tracked || (old && tracking == TRACKING_EXACT))
		send(run, tracking,
		     (struct event){ .kind = new ? EVENT_RELEASE : EVENT_FREE,
				     .block.address = old->address });
	if (!new)
		return;

	struct event event = { .kind = old ? EVENT_RESIZED : EVENT_ALLOC,
			       .block = { .address = new->address,
					  .size_bytes = call->size_bytes,
					  .stack_id = site_of(call->role) } };
	if (track(run, tracking, event))
		new->tracked_by |= 1U << tracking;
	else if (was_tracked)
		send(run, tracking, (struct event){ .kind = EVENT_RESIZED_AWAY });
}

static void make_call(struct run *run, const struct shape_call *call)
{
	struct shape_block *block = shape_heap_find(&run->heap, call->address);
	struct shape_block old = block ? *block : (struct shape_block){ 0 };
	struct shape_block *new = NULL;

	g_assert(call->address == old.address);
	if (!block)
		new = shape_heap_allocate(&run->heap, call->size_bytes, call->is_written);
	else if (call->kind == SHAPE_RESIZE)
		new = shape_heap_resize(&run->heap, block, call->size_bytes);
	else
		shape_heap_free(&run->heap, block);

	if (new)
		new->tracked_by = 0;
	if (new && call->result)
		*call->result = new->address;
	for (enum tracking tracking = 0; run->is_attached && tracking < TRACKINGS; tracking++)
		report_call(run, tracking, call, old.address ? &old : NULL, new);
}

static void play_step(struct run *run)
{
	for (struct shape_call call; shape_next(run->shape, &call);)
		make_call(run, &call);
}

/* As a look does, it reads the words, and cannot know which of them are stale. */
static void find_holders(struct run *run, const GPtrArray *blocks)
{
	for (guint i = 0; i < blocks->len; i++) {
		struct shape_block *block = blocks->pdata[i];
		block->holder = 0;
		block->has_new_pointer = block->has_old_pointer = false;
	}
	for (enum role role = 0; role < ROLES; role++) {
		const struct part *part = &run->shape->parts[role];
		for (size_t i = 0; i < part->used_slots; i++) {
			uintptr_t word = part->slots[i];
			struct shape_block *block = word ? shape_heap_find(&run->heap, word) : NULL;
			if (block && !block->holder)
				block->holder = part->shares_holder ? SHARED_HOLDER : role + 1;
			if (block && word != run->slots_at_look[role][i])
				block->has_new_pointer = true;
			else if (block)
				block->has_old_pointer = true;
			run->slots_at_look[role][i] = word;
		}
	}
}

static void look(struct run *run)
{
	g_autoptr(GPtrArray) blocks = g_ptr_array_new();
	g_autoptr(GArray) seen = ARRAY_OF(struct rig_seen);
	GHashTableIter each;

	g_hash_table_iter_init(&each, run->heap.blocks);
	for (void *block; g_hash_table_iter_next(&each, NULL, &block);)
		g_ptr_array_add(blocks, block);
	find_holders(run, blocks);
	FOR_EACH_POINTER(const struct shape_block, block, blocks) {
		struct counted_block counted = { .family = block->holder,
						 .usable_bytes = block->usable_bytes,
						 .has_old_pointer = block->has_old_pointer,
						 .has_new_pointer = block->has_new_pointer };
		g_array_append_val(seen, ((struct rig_seen){ block->address, counted }));
	}
	for (enum tracking tracking = 0; tracking < TRACKINGS; tracking++)
		rig_look(run->rigs[tracking][WITH_LOOKS], seen);
}

static void set_time(struct run *run, uint64_t now_ns)
{
	for (enum tracking tracking = 0; tracking < TRACKINGS; tracking++) {
		for (enum looking looking = 0; looking < LOOKINGS; looking++) {
			struct rig *rig = run->rigs[tracking][looking];
			rig->now_ns = MAX(rig->now_ns, now_ns);
		}
	}
}

static void tick(struct run *run)
{
	uint64_t anon_bytes = run->heap.resident_bytes + OTHER_ANON_BYTES;

	send_to_all(run, (struct event){ .kind = EVENT_TICK,
					 .memory = { .rss_bytes = anon_bytes + (2 << 20),
						     .anon_bytes = anon_bytes } });
	run->pace = run->pace_as_set = pace_next(&(struct pace_period){
		run->pace_as_set, run->pace, TICK_NS, run->live_samples, PACE_MOST_ROOM, 0 });
}

static void watch(struct run *run)
{
	uint64_t step_ns = run->settings.run_ns / SHAPE_STEPS;
	uint64_t tick_ns = 0;
	uint64_t look_ns = 0;

	run->is_attached = true;
	for (uint64_t now_ns = 0; run->shape->step < SHAPE_STEPS; now_ns += step_ns) {
		for (; tick_ns <= now_ns; tick_ns += TICK_NS) {
			set_time(run, tick_ns);
			tick(run);
		}
		set_time(run, now_ns);
		if (look_ns <= now_ns) {
			look(run);
			look_ns = now_ns + look_gap_within_ns(now_ns, UINT64_MAX);
		}
		play_step(run);
	}
	set_time(run, run->settings.run_ns);
	tick(run);

	/* The last look comes after the detach, and the program does not wait for it. */
	run->is_attached = false;
	if (step_ns < TICK_NS)
		play_step(run);
	look(run);
	send_to_all(run, (struct event){ .kind = EVENT_END, .end = { END_DETACHED, -1 } });
}

static struct rig *rig_for(const struct run *run, enum tracking tracking)
{
	struct coverage coverage = RIG_EXACT;

	coverage.from_start = run->shape->first_step == 0;
	if (tracking == TRACKING_FIXED)
		coverage.sample_bytes = run->settings.fixed_sample_bytes;
	if (tracking == TRACKING_AUTO)
		coverage.sample_bytes = coverage.max_sample_bytes = 1ULL << HW_COARSEST_SHIFT;

	struct rig *rig = rig_new(coverage);
	rig_name_sites(rig, ROLES);
	return rig;
}

static void read_findings(struct rig *rig, struct role_finding findings[ROLES])
{
	rig_survey(rig);
	for (enum role role = 0; role < ROLES; role++) {
		const struct stack_stats *stack = rig_stack(rig, site_of(role));
		findings[role] = stack ? (struct role_finding){ true, stack->trend, stack->doubt,
								stack->blocks_out_per_hour }
				       : (struct role_finding){ .trend = UNKNOWN_TREND };
	}
}

struct shape_findings shape_run(struct shape *shape, struct shape_settings settings)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(settings.seed);
	g_autofree uintptr_t *words = g_new0(uintptr_t, (size_t)2 * ROLES * SHAPE_SLOTS);
	struct run run = { shape, settings, .random = random, .pace_as_set = PACE_FIRST,
			   .pace = PACE_FIRST };
	struct shape_findings findings;

	shape_heap_init(&run.heap);
	for (size_t role = 0; role < ROLES; role++) {
		shape->parts[role].slots = &words[role * SHAPE_SLOTS];
		run.slots_at_look[role] = &words[(ROLES + role) * SHAPE_SLOTS];
	}
	for (enum tracking tracking = 0; tracking < TRACKINGS; tracking++) {
		for (enum looking looking = 0; looking < LOOKINGS; looking++)
			run.rigs[tracking][looking] = rig_for(&run, tracking);
	}

	while (shape->step < 0)
		play_step(&run);
	watch(&run);

	for (enum tracking tracking = 0; tracking < TRACKINGS; tracking++) {
		for (enum looking looking = 0; looking < LOOKINGS; looking++) {
			read_findings(run.rigs[tracking][looking], findings.of[tracking][looking]);
			rig_destroy(run.rigs[tracking][looking]);
		}
	}
	shape_heap_clear(&run.heap);
	return findings;
}
