#include "profile/heaps.h"
#include "rig.h"

#define A 0x10000
#define B 0x20000
#define ARENA 5

static void pass_on(void *rig, struct event *event)
{
	rig_send(rig, *event);
}

static void change(struct rig *rig, struct heaps *heaps, enum hw_heap_change what, uint64_t heap,
		   uint64_t other)
{
	heaps_change(heaps, &(struct heap_event){ what, rig->tid, 0, RIG_START_NS + rig->now_ns++,
						  heap, other });
}

static void allocate(struct rig *rig, struct heaps *heaps, uint64_t heap, uint64_t address,
		     uint64_t size_bytes)
{
	change(rig, heaps, HW_HEAP_HOLDS, heap, address);
	struct event event = { EVENT_ALLOC, .tid = rig->tid,
			       .time_ns = RIG_START_NS + rig->now_ns++,
			       .block = { address, size_bytes, 1, 0 } };
	heaps_see(heaps, &event);
	rig_send(rig, event);
}

static struct heaps *with_arena(struct rig *rig)
{
	struct heaps *heaps = heaps_new(&RIG_EXACT, &rig->allowance, pass_on, rig);
	rig_name_sites(rig, 1);
	change(rig, heaps, HW_HEAP_MADE, ARENA, 0);
	allocate(rig, heaps, ARENA, A, 100);
	return heaps;
}

Test(heaps, an_address_that_another_thread_gets_during_a_reset_stays_live)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	AUTO(heaps_free) struct heaps *heaps = with_arena(rig);
	change(rig, heaps, HW_HEAP_EMPTYING, ARENA, 0);
	rig->tid++;
	allocate(rig, heaps, ARENA, A, 7);
	rig->tid--;
	change(rig, heaps, HW_HEAP_EMPTIED, ARENA, 0);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 7);
}

Test(heaps, a_scan_during_a_reset_leaves_out_that_arenas_blocks)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	AUTO(heaps_free) struct heaps *heaps = with_arena(rig);
	allocate(rig, heaps, ARENA + 1, B, 7);
	change(rig, heaps, HW_HEAP_EMPTYING, ARENA, 0);

	struct listed_block blocks[] = { { .address = A }, { .address = B } };
	struct block_list list = { .blocks = blocks, .count = 2 };
	heaps_leave_out_emptying(heaps, &list);
	cr_expect(list.count == 1 && list.left_out == 1 && blocks[0].address == B);
}

Test(heaps, a_block_that_may_be_in_any_heap_becomes_uncertain_alone)
{
	AUTO(rig_destroy) struct rig *rig = rig_new(RIG_EXACT);
	AUTO(heaps_free) struct heaps *heaps = with_arena(rig);
	allocate(rig, heaps, HW_ANY_HEAP, B, 7);
	allocate(rig, heaps, 0, B + 16, 3);
	change(rig, heaps, HW_HEAP_DESTROYED, ARENA, 0);
	cr_expect_eq(rig_survey(rig)->totals.live_bytes, 3);
	cr_expect_eq(rig->process->quality.uncertain_bytes, 7);
}
