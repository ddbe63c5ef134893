/* How far an allocator's function extends, in code and on the stack. That tells a call that it
 * makes from one that another fiber or a signal handler makes meanwhile. */
#include "allocators/placement.h"

#define MAX_CALL_LEVELS 3
#define MAX_FUNCTION_BYTES 4096
#define MAX_INSTRUCTIONS 20000
#define MAX_SHIFT 7
#define SPARE_BYTES (HW_NEAR_BYTES / 2) /* for frames that are not counted */

struct depth_search {
	struct flow_graph *graph;
	const struct module_code *code;
	unsigned instructions_left;
};

/* The function's frame and the deepest below it, or 0 if it calls nothing. */
static uint64_t depth_from(struct depth_search *search, uint64_t start, unsigned levels)
{
	uint64_t frame = WORD_BYTES, below = 0;
	bool calls = false;

	for (uint64_t at = start; at - start < MAX_FUNCTION_BYTES && search->instructions_left &&
				  flow_graph_spend(search->graph);) {
		struct instruction insn = code_decode(search->code, at);
		if (!insn.length || (at != start && code_starts_function(search->code, at)))
			break;
		search->instructions_left--;
		at += insn.length;
		frame += MAX(insn.stack_growth, 0);
		if (insn.flow != FLOW_CALL && insn.flow != FLOW_JUMP)
			continue;

		uint64_t callee = code_destination(search->code, &insn).address;
		calls = true;
		if (levels && callee != start && code_starts_function(search->code, callee)) {
			uint64_t depth = depth_from(search, callee, levels - 1);
			below = MAX(below, depth);
		}
	}
	return calls ? frame + below : 0;
}

static unsigned shift_to_cover(uint64_t bytes, uint64_t unit, unsigned shift)
{
	while (shift < MAX_SHIFT && bytes > unit << shift)
		shift++;
	return shift;
}

void measure_entry(struct flow_graph *graph, const struct module_code *code,
		   struct placed_probe *probe)
{
	const struct allocator_entry *entry = probe->entry;
	struct depth_search search = { graph, code, MAX_INSTRUCTIONS };
	uint64_t depth = depth_from(&search, entry->address, MAX_CALL_LEVELS) + SPARE_BYTES;

	probe->site.form = shift_to_cover(depth, HW_NEAR_BYTES, 0);
	if (entry_holds(entry, probe->node->address))
		probe->site.length = shift_to_cover(
			entry->address + entry->size - probe->node->address, HW_SHORT_BYTES, 1);
}
