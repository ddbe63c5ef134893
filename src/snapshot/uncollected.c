#include "snapshot/uncollected.h"

#include "snapshot/figures.h"
#include "snapshot/look.h"

#define FOLLOWING_SHARE 0.25   /* of a stack's rate, for memory to be following it */
#define BOOKKEEPING_SHARE 0.01 /* of the fastest garbage */
#define MOST_ROUNDING 1.25     /* of a block's size, by an allocator */
#define MOST_PADDING_BYTES 32

/* What a function whose name starts so allocates belongs to an object, and is freed when a garbage
 * collector finds that dead. */
static const char *const collected_allocators[] = {
	"node::NodeArrayBufferAllocator::",
	"node::Buffer::",
	"v8::internal::BackingStore::",
	"v8::internal::Heap::AllocateExternalBackingStore",
	"v8::ArrayBuffer::",
	"v8::internal::Builtin_ArrayBufferConstructor",
	"Unsafe_AllocateMemory0",
	"ruby_xmalloc",
	"ruby_xcalloc",
	"ruby_xrealloc",
	"objspace_xmalloc",
	"luaM_",
};

static bool is_collected_allocator(const char *function)
{
	for (size_t i = 0; function && i < G_N_ELEMENTS(collected_allocators); i++) {
		if (g_str_has_prefix(function, collected_allocators[i]))
			return true;
	}
	return false;
}

bool collector_frees(const struct process_snapshot *process, uint32_t node)
{
	for (; node != NO_NODE; node = process_node(process, node)->caller) {
		const struct location *location =
			process_location(process, process_node(process, node)->location);
		for (uint32_t i = 0;
		     i < location->symbol_count && !location_is_interpreted(location); i++) {
			if (is_collected_allocator(location->symbols[i].function))
				return true;
		}
	}
	return false;
}

static bool outruns_memory(const struct process_snapshot *process, const struct stack_stats *stack)
{
	/* A collector's own heap makes memory rise too unevenly for a verdict. */
	if (process_rss_trend(process).verdict == VERDICT_UNKNOWN &&
	    (double)process_anon_change(process) >=
		    FOLLOWING_SHARE * (double)stack->usage.live_bytes)
		return false;
	return (double)memory_growth_rate(process) <
	       FOLLOWING_SHARE * (double)trend_growth(stack->trend);
}

static int64_t fastest_garbage(const struct process_snapshot *process)
{
	int64_t fastest = 0;

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (trend_growth(stack->trend) > fastest && outruns_memory(process, stack) &&
		    collector_frees(process, stack->node))
			fastest = stack->trend.bytes_per_hour;
	}
	return fastest;
}

/* Each buffer comes with small blocks that describe it, which any rise of memory would cover. */
static bool awaits_collector(const struct process_snapshot *process,
			     const struct stack_stats *stack, int64_t fastest)
{
	return stack->trend.verdict == VERDICT_GROWING &&
	       (outruns_memory(process, stack) ||
		(double)stack->trend.bytes_per_hour < BOOKKEEPING_SHARE * (double)fastest) &&
	       collector_frees(process, stack->node);
}

static bool has_sizes_of_garbage(const struct process_snapshot *process, int64_t blocks,
				 int64_t bytes)
{
	double size = (double)bytes / (double)MAX(blocks, 1);

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (stack->doubt == DOUBT_UNCOLLECTED && size >= (double)stack->min_size_bytes &&
		    size <= MOST_ROUNDING * (double)stack->max_size_bytes + MOST_PADDING_BYTES)
			return true;
	}
	return false;
}

static void withdraw_if_mostly(struct trend *trend, double garbage_per_hour)
{
	if (trend->verdict == VERDICT_GROWING &&
	    garbage_per_hour > (double)trend->bytes_per_hour / 2)
		*trend = UNKNOWN_TREND;
}

/* Other snapshots share the look, so this one gets a copy. */
static void withdraw_from_look(struct process_snapshot *process, double garbage_per_hour)
{
	struct look *look = look_copy(process->look);

	withdraw_if_mostly(&look->growth.trend, garbage_per_hour);
	FOR_EACH(struct type_stats, type, look->types) {
		if (trend_growth(type->growth.trend) &&
		    has_sizes_of_garbage(process, type->blocks, type->bytes))
			withdraw_if_mostly(&type->growth.trend, garbage_per_hour);
	}
	FOR_EACH(struct holding, holding, look->holdings) {
		if (!trend_growth(holding->growth.trend) ||
		    !has_sizes_of_garbage(process, holding->blocks, holding->bytes))
			continue;
		withdraw_if_mostly(&holding->growth.trend, garbage_per_hour);
		if (holding->holder != NO_HOLDER)
			withdraw_if_mostly(&look_holder(look, holding->holder)->growth.trend,
					   garbage_per_hour);
	}
	look_unref(process->look);
	process->look = look;
}

void uncollected_withdraw_growth(struct process_snapshot *process)
{
	int64_t fastest = fastest_garbage(process);
	double garbage_per_hour = 0, others_per_hour = 0;

	if (!fastest || process->memory.rss_bytes == NOT_MEASURED)
		return;
	FOR_EACH(struct stack_stats, stack, process->stacks) {
		if (!awaits_collector(process, stack, fastest)) {
			others_per_hour += (double)trend_growth(stack->trend);
			continue;
		}
		garbage_per_hour += (double)stack->trend.bytes_per_hour;
		stack->trend = UNKNOWN_TREND;
		stack->doubt = DOUBT_UNCOLLECTED;
		stack->wait_ns = (int64_t)process->duration_ns;
		stack->blocks_in_per_hour = stack->blocks_out_per_hour = NOT_MEASURED;
	}

	/* The difference of the two rates would be mostly noise. */
	if (process->trend.verdict == VERDICT_GROWING)
		process->trend = others_per_hour > 0
					 ? (struct trend){ VERDICT_GROWING,
							   (int64_t)MIN(others_per_hour, 0x1p62) }
					 : UNKNOWN_TREND;
	if (process->look)
		withdraw_from_look(process, garbage_per_hour);
}
