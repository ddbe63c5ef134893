#include "unwind/code_map.h"

#include <glib.h>

struct code_map {
	GArray *ranges; /* struct code_range, in address order; no two overlap */
};

struct code_map *code_map_new(void)
{
	struct code_map *map = g_new(struct code_map, 1);
	map->ranges = g_array_new(FALSE, FALSE, sizeof(struct code_range));
	return map;
}

void code_map_free(struct code_map *map)
{
	g_array_unref(map->ranges);
	g_free(map);
}

static struct code_range *range_at(const struct code_map *map, guint index)
{
	return &g_array_index(map->ranges, struct code_range, index);
}

static guint first_ending_after(const struct code_map *map, uint64_t address)
{
	guint low = 0;
	for (guint high = map->ranges->len; low < high;) {
		guint middle = low + (high - low) / 2;
		if (range_at(map, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool starts_before(const struct code_map *map, guint index, uint64_t end)
{
	return index < map->ranges->len && range_at(map, index)->start < end;
}

const struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
	guint index = first_ending_after(map, address);
	return starts_before(map, index, address + 1) ? range_at(map, index) : NULL;
}

void code_map_remove(struct code_map *map, uint64_t start, uint64_t end, uint64_t time_ns)
{
	for (guint i = first_ending_after(map, start); starts_before(map, i, end);) {
		struct code_range old = *range_at(map, i);
		if (old.time_ns > time_ns) {
			i++;
			continue;
		}

		g_array_remove_index(map->ranges, i);
		if (old.start < start) {
			struct code_range below = old;
			below.end = start;
			g_array_insert_val(map->ranges, i++, below);
		}
		if (old.end > end) {
			old.file_offset += end - old.start;
			old.start = end;
			g_array_insert_val(map->ranges, i++, old);
		}
	}
}

static bool same_code(const struct code_range *a, const struct code_range *b)
{
	return a->module == b->module && a->start - a->file_offset == b->start - b->file_offset;
}

enum code_change code_map_add(struct code_map *map, const struct code_range *range)
{
	enum code_change change = CODE_ADDED;
	uint64_t time_ns = range->time_ns;

	for (guint i = first_ending_after(map, range->start); starts_before(map, i, range->end);
	     i++) {
		const struct code_range *old = range_at(map, i);
		if (same_code(old, range)) {
			time_ns = MAX(time_ns, old->time_ns);
			if (old->start <= range->start && old->end >= range->end)
				change = CODE_KNOWN;
		} else if (old->time_ns > range->time_ns) {
			return CODE_KNOWN;
		} else {
			change = CODE_REPLACED;
		}
	}

	struct code_range added = *range;
	added.time_ns = time_ns;
	code_map_remove(map, added.start, added.end, time_ns);
	g_array_insert_val(map->ranges, first_ending_after(map, added.start), added);
	return change;
}
