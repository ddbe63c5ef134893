/* made_run FILE [scanned|grouped]: writes a capture of a made-up service, at 20, 40 and 60 s.
 *
 * A real run's verdicts depend on the clock, and these are for the tests of how they are shown.
 */
#include "base/clock.h"
#include "capture/writer.h"
#include "snapshot/figures.h"
#include "snapshot/leaks.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"

#define KIB (INT64_C(1) << 10)
#define MIB (INT64_C(1) << 20)
#define SNAPSHOTS 3
#define CALLERS " < serve@server.cc:88 < main@main.cc:12"
#define LONG_NAME "orders::storage::ReplicatedWriteAheadJournal::append_pending_transaction"

static void set_flow(struct stack_stats *stack, struct trend trend, int64_t in, int64_t out)
{
	stack->trend = trend;
	stack->blocks_in_per_hour = in * 3600;
	stack->blocks_out_per_hour = out * 3600;
}

static void add_stacks(struct process_snapshot *process, int64_t step)
{
	set_flow(build_stack(process, "cache_put@cache.cc:20" CALLERS,
			     held(4000 * step, 4 * MIB * step)),
		 (struct trend){ VERDICT_REPLACING, 0 }, 100, 100);
	set_flow(build_stack(process, "enqueue@queue.cc:31" CALLERS,
			     held(200 * step, 200 * KIB * step)),
		 (struct trend){ VERDICT_GROWING, 20 * MIB }, 100, 90);
	build_stack(process, LONG_NAME "@replicated_write_ahead_journal.cc:1234" CALLERS,
		    held(10 * step, MIB * step))
		->doubt = DOUBT_UNSETTLED;
	build_stack(process, "parse@request.cc:7" CALLERS,
		    (struct usage){
			    .allocs = 900 * step, .frees = 900 * step, .alloc_bytes = MIB * step })
		->trend = (struct trend){ VERDICT_CHURN, 0 };
	/* 1.25 KiB lies halfway between two roundings. */
	build_stack(process, "load@config.cc:5 < load@config.cc:9 < main@main.cc:10", held(1, 1280))
		->trend = (struct trend){ VERDICT_STEADY, 0 };
}

static void add_pages(struct process_snapshot *process, int64_t step)
{
	struct mapping_stats *mapping =
		build_mapping(process, "open_ring@ring.cc:14" CALLERS, step, 8 * MIB * step);

	mapping->kind = MAPPING_MEMFD;
	mapping->resident_bytes = MIB * step;
	mapping->trend = (struct trend){ VERDICT_GROWING, 8 * MIB };
	build_mapping(process, "reserve@pool.cc:3 < main@main.cc:9", 1, 64 * MIB)->resident_bytes =
		0;
	build_touch(process, "fill@table.cc:40" CALLERS, 2 * MIB * step)->trend =
		(struct trend){ VERDICT_GROWING, 5 * MIB };
}

/* One cause in three stacks. */
static void add_group(struct process_snapshot *process, int64_t step)
{
	static const char *const stacks[] = {
		"operator new < copy_tree@plan.cc:5 < prepare@plan.cc:30" CALLERS,
		"copy_text@plan.cc:9 < prepare@plan.cc:30" CALLERS,
		"copy_args@plan.cc:14 < prepare@plan.cc:30" CALLERS,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++)
		build_stack(process, stacks[i], held(100 * step, 100 * KIB * step))->trend =
			(struct trend){ VERDICT_GROWING, 18 * MIB };
}

static void add_scan(struct process_snapshot *process)
{
	struct stack_leaks leaks = { .node = process_stack(process, 2)->node,
				     .leaked = { .blocks = 2, .bytes = 200 * KIB },
				     .holder.via_node = NO_NODE };

	process->leaks = leak_scan_new();
	process->leaks->processes = 1;
	process->leaks->time_ns = process->duration_ns;
	g_array_append_val(process->leaks->stacks, leaks);
}

static struct snapshot *snapshot_at(int64_t step, const char *variant)
{
	struct snapshot *snapshot = snapshot_new();
	struct process_snapshot *process = build_process(snapshot, 4242, "orders");

	process->duration_ns = step * 20 * NS_PER_S;
	snapshot->wall_time_ns = (int64_t)process->duration_ns;
	add_stacks(process, step);
	add_pages(process, step);
	if (g_strcmp0(variant, "grouped") == 0)
		add_group(process, step);
	process->memory.rss_bytes = 1444 * MIB;
	process->memory.rss_trend = (struct trend){ VERDICT_GROWING, 64 * MIB };
	build_thread(process, (struct thread_stats){ 4242, "orders", process->totals.allocs,
						     process->totals.alloc_bytes, MIB * step });
	if (step < SNAPSHOTS)
		return snapshot;

	process->end = (struct process_end){ END_DETACHED, -1 };
	if (g_strcmp0(variant, "scanned") == 0)
		add_scan(process);
	made_sample_look(process);
	return snapshot;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;

	struct capture_writer *writer = capture_writer_new(argv[1]);
	struct error err;
	int rc = 0;

	for (int64_t step = 1; rc == 0 && step <= SNAPSHOTS; step++) {
		AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_at(step, argv[2]);
		rc = capture_writer_append(writer, snapshot, &err);
	}
	capture_writer_close(writer);
	if (rc < 0)
		fprintf(stderr, "%s\n", err.text);
	return rc < 0;
}
