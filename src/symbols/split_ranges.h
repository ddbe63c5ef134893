/* symbols/split_ranges.h: the address ranges of an entry in a split unit.
 * They depend on the unit's skeleton, which libdw knows only if it has opened the file itself. */
#pragma once
#include <elfutils/libdw.h>

#include "symbols/byte_reader.h"

struct split_ranges {
	struct bytes entries; /* the unit's .debug_info.dwo */
	/* DWARF 5: the unit's own .debug_rnglists.dwo. Before: the module's .debug_ranges, from the
	 * skeleton's base. */
	struct bytes lists;
	struct bytes addresses; /* the module's .debug_addr, from the skeleton's base */
	uint64_t base_address;
	Dwarf_Half version;
	uint8_t offset_bytes;
};

struct range_cursor {
	const struct split_ranges *ranges;
	struct byte_reader list;
	uint64_t base_address;
};

/* False if the entry has no list of ranges. */
bool split_ranges_begin(const struct split_ranges *ranges, Dwarf_Die *entry,
			struct range_cursor *out);

/* False at the end of the list, or at damage. An item that only sets the base gives an empty
 * range. */
bool split_ranges_next(struct range_cursor *cursor, Dwarf_Addr *start, Dwarf_Addr *end);
