#include <criterion/criterion.h>
#include <glib.h>

#include "symbols/address_map.h"
#include "symbols/jit_ranges.h"

#define SPACE 200

Test(ranges, both_kinds_of_map_agree_with_painting_an_array)
{
	for (uint32_t seed = 0; seed < 200; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct address_map *sealed = address_map_new();
		struct jit_ranges *growing = jit_ranges_new();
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
			faults += jit_ranges_put(growing, start, end, value) != overlaps;
		}
		address_map_seal(sealed);

		for (int at = 0; at < SPACE; at++) {
			faults += address_map_find(sealed, at) != (painted[at] ?: ADDRESS_UNMAPPED);
			faults += jit_ranges_find(growing, at) != painted[at];
		}
		cr_expect_eq(faults, 0, "seed %u", seed);
		address_map_free(sealed);
		jit_ranges_free(growing);
	}
}
