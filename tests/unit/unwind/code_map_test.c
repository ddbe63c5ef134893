#include <criterion/criterion.h>

#include "unwind/code_map.h"

static char modules[2];
#define FIRST ((struct module *)&modules[0])
#define SECOND ((struct module *)&modules[1])

static enum code_change add(struct code_map *map, struct code_range range)
{
	return code_map_add(map, &range);
}

Test(code_map, unmapping_the_middle_keeps_both_ends_and_their_offsets)
{
	AUTO(code_map_free) struct code_map *map = code_map_new();
	cr_expect_eq(add(map, (struct code_range){ 0x1000, 0x5000, 0x200, 1, FIRST }), CODE_ADDED);
	code_map_remove(map, 0x2000, 0x4000, 2);

	cr_expect_null(code_map_find(map, 0xfff));
	cr_expect_eq(code_map_find(map, 0x1fff)->file_offset, 0x200);
	cr_expect_null(code_map_find(map, 0x2000));
	cr_expect_null(code_map_find(map, 0x3fff));
	cr_expect_eq(code_map_find(map, 0x4000)->file_offset, 0x3200);
	cr_expect_null(code_map_find(map, 0x5000));
}

Test(code_map, the_later_mapping_wins_in_either_order)
{
	const struct code_range older = { 0x1000, 0x2000, 0, 1, FIRST };
	const struct code_range newer = { 0x1000, 0x2000, 0, 2, SECOND };
	AUTO(code_map_free) struct code_map *in_order = code_map_new();
	AUTO(code_map_free) struct code_map *reversed = code_map_new();

	add(in_order, older);
	cr_expect_eq(add(in_order, newer), CODE_REPLACED);
	add(reversed, newer);
	cr_expect_eq(add(reversed, older), CODE_KNOWN);

	cr_expect_eq(code_map_find(in_order, 0x1800)->module, SECOND);
	cr_expect_eq(code_map_find(reversed, 0x1800)->module, SECOND);
}

Test(code_map, a_late_unmap_spares_what_was_mapped_after_it)
{
	AUTO(code_map_free) struct code_map *map = code_map_new();
	add(map, (struct code_range){ 0x1000, 0x2000, 0, 1, FIRST });
	cr_expect_eq(add(map, (struct code_range){ 0x1000, 0x2000, 0, 5, FIRST }), CODE_KNOWN);

	code_map_remove(map, 0x1000, 0x2000, 3);
	cr_expect_not_null(code_map_find(map, 0x1000));
}
