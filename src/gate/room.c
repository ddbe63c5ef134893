#include "gate/room.h"

#include "base/collections.h"
#include "gate/jump.h"
#include "gate/layout.h"
#include "memory/spans.h"
#include "proc/maps_parser.h"

#define LOWEST_ADDRESS 0x10000
/* The kernel leaves the stack at least this, whatever its limit, and a random amount more. */
#define STACK_GAP_BYTES (128ULL << 20)
#define TRIES_PER_GAP 3

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static int compare_distances(const void *left, const void *right, void *near)
{
	const uint64_t *a = left, *b = right, *from = near;
	return COMPARE(distance(*a, *from), distance(*b, *from));
}

/* The heap grows from the bottom of its gap, and the stack from the top of its own. */
GArray *room_for_gate(const GArray *maps, uint64_t near)
{
	GArray *addresses = ARRAY_OF(uint64_t);
	uint64_t bottom = LOWEST_ADDRESS;

	FOR_EACH(const struct map_entry, above, maps) {
		bool is_stack = above->is_main_stack;

		for (uint64_t try = 0; try < TRIES_PER_GAP; try++) {
			uint64_t used = (try + 1) * GATE_CODE_BYTES;
			uint64_t address =
				is_stack ? bottom + used - GATE_CODE_BYTES : above->start - used;
			if (bottom + used + (is_stack ? STACK_GAP_BYTES : 0) <= above->start &&
			    distance(address, near) < JUMP_REACH_BYTES)
				g_array_append_val(addresses, address);
		}
		bottom = MAX(bottom, above->end);
	}
	g_array_sort_with_data(addresses, compare_distances, &near);
	return addresses;
}

void room_take(GArray *maps, uint64_t address)
{
	struct map_entry taken = { .start = address, .end = address + GATE_CODE_BYTES };
	g_array_sort(g_array_append_val(maps, taken), spans_compare);
}
