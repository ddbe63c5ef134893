#include "symbols/address_map.h"

#include <glib.h>
#include <stdlib.h>

#include "base/collections.h"

#define MAX_RANGES (16U << 20)

struct added_range {
	uint64_t start;
	uint64_t end;
	uint32_t value;
};

/* Sealing cuts the address space into cells at every start and end. The last cell is unmapped. */
struct address_map {
	GArray *ranges; /* until sealed */
	uint64_t *cell_starts;
	uint32_t *cell_values;
	uint32_t cell_count;
};

struct address_map *address_map_new(void)
{
	return NEW(struct address_map, .ranges = ARRAY_OF(struct added_range));
}

void address_map_free(struct address_map *map)
{
	if (!map)
		return;
	g_clear_pointer(&map->ranges, g_array_unref);
	g_free(map->cell_starts);
	g_free(map->cell_values);
	g_free(map);
}

void address_map_add(struct address_map *map, uint64_t start, uint64_t end, uint32_t value)
{
	struct added_range range = { start, end, value };
	if (start < end && map->ranges->len < MAX_RANGES)
		g_array_append_val(map->ranges, range);
}

static void cut_cells(struct address_map *map, const GArray *ranges)
{
	size_t count = (size_t)ranges->len * 2;
	uint64_t *cuts = g_new(uint64_t, count);

	for (size_t i = 0; i < ranges->len; i++) {
		cuts[2 * i] = g_array_index(ranges, struct added_range, i).start;
		cuts[2 * i + 1] = g_array_index(ranges, struct added_range, i).end;
	}
	qsort(cuts, count, sizeof(*cuts), compare_leading_u64);
	for (size_t i = 0; i < count; i++) {
		if (map->cell_count == 0 || cuts[i] != cuts[map->cell_count - 1])
			cuts[map->cell_count++] = cuts[i];
	}
	map->cell_starts = g_renew(uint64_t, cuts, map->cell_count);
}

/* The address must not be below the first cell. */
static uint32_t cell_of(const struct address_map *map, uint64_t address)
{
	uint32_t low = 0;
	uint32_t high = map->cell_count;

	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;
		if (map->cell_starts[middle] <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static uint32_t first_unclaimed(uint32_t *skip, uint32_t cell)
{
	while (skip[cell] != cell) {
		skip[cell] = skip[skip[cell]];
		cell = skip[cell];
	}
	return cell;
}

/* The latest range claims its cells first. Claimed cells are skipped in runs, so that heavy
 * overlap does not take quadratic time. */
void address_map_seal(struct address_map *map)
{
	g_autoptr(GArray) ranges = g_steal_pointer(&map->ranges);
	if (ranges->len == 0)
		return;

	cut_cells(map, ranges);
	map->cell_values = g_new(uint32_t, map->cell_count);
	g_autofree uint32_t *skip = g_new(uint32_t, map->cell_count);
	for (uint32_t cell = 0; cell < map->cell_count; cell++) {
		map->cell_values[cell] = ADDRESS_UNMAPPED;
		skip[cell] = cell;
	}

	for (size_t i = ranges->len; i-- > 0;) {
		const struct added_range *range = &g_array_index(ranges, struct added_range, i);
		for (uint32_t cell = first_unclaimed(skip, cell_of(map, range->start));
		     map->cell_starts[cell] < range->end; cell = first_unclaimed(skip, cell)) {
			map->cell_values[cell] = range->value;
			skip[cell] = cell + 1;
		}
	}
}

uint32_t address_map_find(const struct address_map *map, uint64_t address)
{
	if (map->cell_count == 0 || address < map->cell_starts[0])
		return ADDRESS_UNMAPPED;
	return map->cell_values[cell_of(map, address)];
}
