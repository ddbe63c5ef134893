#include <criterion/criterion.h>
#include <glib.h>

#include "base/span_tree.h"
#include "symbols/address_map.h"

#define SPACE 200

struct stroke {
	uint64_t start;
	uint64_t end;
	uint32_t value;
};

/* Returns whether it covered some of an earlier one. */
static bool paint(GTree *tree, struct stroke stroke)
{
	bool overlapped = false;

	for (void *old; (old = span_tree_first(tree, stroke.start, stroke.end)); overlapped = true)
		span_tree_cut(tree, old, sizeof(stroke), stroke.start, stroke.end);
	span_tree_insert(tree, &stroke, sizeof(stroke));
	return overlapped;
}

Test(ranges, both_kinds_of_map_agree_with_painting_an_array)
{
	for (uint32_t seed = 0; seed < 200; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct address_map *sealed = address_map_new();
		g_autoptr(GTree) growing = span_tree_new();
		uint32_t painted[SPACE] = { 0 };
		size_t faults = 0;

		for (uint32_t value = 1; value <= seed % 50; value++) {
			int start = g_rand_int_range(random, 0, SPACE - 40);
			int end = start + g_rand_int_range(random, 1, 40);
			bool overlaps = false;
			for (int at = start; at < end; at++) {
				overlaps |= painted[at] != 0;
				painted[at] = value;
			}
			address_map_add(sealed, start, end, value);
			faults += paint(growing, (struct stroke){ start, end, value }) != overlaps;
		}
		address_map_seal(sealed);

		for (int at = 0; at < SPACE; at++) {
			faults += address_map_find(sealed, at) != (painted[at] ?: ADDRESS_UNMAPPED);
			const struct stroke *found = span_tree_first(growing, at, at + 1);
			faults += (found ? found->value : 0) != painted[at];
		}
		cr_expect_eq(faults, 0, "seed %u", seed);
		address_map_free(sealed);
	}
}
