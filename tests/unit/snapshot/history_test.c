#include <criterion/criterion.h>

#include "snapshot/figures.h"
#include "snapshot/history.h"
#include "snapshot/snapshot_size.h"
#include "support/snapshot_builder.h"

#define STACKS 999

/* How many of 50 snapshots a report would get. */
static guint kept_within(uint64_t max_memory_bytes)
{
	AUTO(history_free) struct history *history = history_new(max_memory_bytes);

	for (int i = 0; i < 50; i++) {
		AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new();
		g_array_set_size(build_process(snapshot, 42, "svc")->stacks, STACKS);
		snapshot->wall_time_ns = i;
		history_add(history, snapshot);
	}
	g_autoptr(GPtrArray) kept =
		history_before(history, &(struct snapshot){ .wall_time_ns = 50 });
	return kept->len;
}

Test(history, takes_a_quarter_of_the_memory_cap_within_its_bounds)
{
	AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new();
	g_array_set_size(build_process(snapshot, 42, "svc")->stacks, STACKS);
	uint64_t snapshot_bytes = process_snapshot_bytes(snapshot_process(snapshot, 0)) + 1;

	cr_expect_gt(snapshot_bytes, STACKS * sizeof(struct stack_stats));
	cr_expect_eq(kept_within(UINT64_MAX), 32);
	cr_expect_eq(kept_within(40 * snapshot_bytes), 10);
	cr_expect_eq(kept_within(1), 4);
}
