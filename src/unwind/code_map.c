#include "unwind/code_map.h"

#include "base/span_tree.h"

struct code_map {
	GTree *ranges; /* struct code_range */
};

struct code_map *code_map_new(void)
{
	return NEW(struct code_map, span_tree_new());
}

void code_map_free(struct code_map *map)
{
	g_tree_unref(map->ranges);
	g_free(map);
}

const struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
	return span_tree_first(map->ranges, address, address + 1);
}

void code_map_remove(struct code_map *map, uint64_t start, uint64_t end, uint64_t time_ns)
{
	struct code_range *old;

	for (uint64_t from = start; (old = span_tree_first(map->ranges, from, end));) {
		uint64_t old_start = old->start;
		from = old->end;
		if (old->time_ns <= time_ns &&
		    span_tree_cut(map->ranges, old, sizeof(*old), start, end))
			old->file_offset += end - old_start;
	}
}

static bool same_code(const struct code_range *a, const struct code_range *b)
{
	return a->module == b->module && a->start - a->file_offset == b->start - b->file_offset;
}

enum code_change code_map_add(struct code_map *map, const struct code_range *range)
{
	enum code_change change = CODE_ADDED;
	struct code_range added = *range;

	for (const struct code_range *old = span_tree_first(map->ranges, range->start, range->end);
	     old; old = span_tree_first(map->ranges, old->end, range->end)) {
		if (same_code(old, range)) {
			added.time_ns = MAX(added.time_ns, old->time_ns);
			if (old->start <= range->start && old->end >= range->end)
				change = CODE_KNOWN;
		} else if (old->time_ns > range->time_ns) {
			return CODE_KNOWN;
		} else {
			change = CODE_REPLACED;
		}
	}

	code_map_remove(map, added.start, added.end, added.time_ns);
	span_tree_insert(map->ranges, &added, sizeof(added));
	return change;
}
