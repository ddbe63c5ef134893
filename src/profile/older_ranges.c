#include "profile/older_ranges.h"

static void insert(struct profile *profile, struct process_state *process,
		   struct mapped_range range)
{
	if (range.start >= range.end || allowance_is_spent(profile->allowance) ||
	    span_tree_first(process->older_ranges, range.start, range.end))
		return;
	profile->allowance->used_bytes += RANGE_COST_BYTES;
	span_tree_insert(process->older_ranges, &range, sizeof(range));
}

void older_ranges_add(struct profile *profile, struct process_state *process,
		      struct mapped_range range)
{
	for (const struct mapped_range *tracked;
	     (tracked = span_tree_first(process->ranges, range.start, range.end));) {
		struct mapped_range below = range;
		below.end = tracked->start;
		insert(profile, process, below);
		range.start = tracked->end;
	}
	insert(profile, process, range);
}

/* There is one for each kind and, of anonymous memory, for each power of two. */
static struct outflow *outflow_for(GArray *outflows, enum mapping_kind kind, uint64_t size_bytes)
{
	FOR_EACH(struct outflow, outflow, outflows) {
		if (outflow_is_of_kind(outflow, kind) &&
		    (kind != MAPPING_ANONYMOUS ||
		     g_bit_storage(outflow->min_size_bytes) == g_bit_storage(size_bytes)))
			return outflow;
	}
	g_array_append_val(outflows, ((struct outflow){ kind, .min_size_bytes = size_bytes }));
	return &g_array_index(outflows, struct outflow, outflows->len - 1);
}

enum mapping_kind older_ranges_unmap(struct profile *profile, struct process_state *process,
				     const struct mapped_range *hole, uint64_t time_ns)
{
	uint64_t size_bytes = hole->end - hole->start;
	enum mapping_kind kind = MAPPING_KINDS;

	for (struct mapped_range *range;
	     (range = span_tree_first(process->older_ranges, hole->start, hole->end));) {
		struct outflow *outflow = outflow_for(profile->outflows, range->kind, size_bytes);
		uint64_t bytes = MIN(range->end, hole->end) - MAX(range->start, hole->start);

		kind = range->kind;
		outflow->min_size_bytes = MIN(outflow->min_size_bytes, size_bytes);
		outflow->max_size_bytes = MAX(outflow->max_size_bytes, size_bytes);
		series_change(&outflow->gone, (int64_t)bytes, time_ns);
		if (range->start < hole->start)
			profile->allowance->used_bytes += RANGE_COST_BYTES;
		if (!span_tree_cut(process->older_ranges, range, sizeof(*range), hole->start,
				   hole->end))
			profile->allowance->used_bytes -= RANGE_COST_BYTES;
	}
	return kind;
}
