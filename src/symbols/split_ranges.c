#include "symbols/split_ranges.h"

#include <dwarf.h>

#define ADDRESS_BYTES 8

/* A table of offsets follows the header, and they count from there. */
static struct bytes list_by_index(const struct split_ranges *ranges, uint64_t index)
{
	size_t header_bytes = (ranges->offset_bytes == 8 ? 12 : 4) + 8;
	struct bytes table = bytes_from(ranges->lists, header_bytes);
	struct byte_reader slot = { .rest = bytes_from(table, index * ranges->offset_bytes) };
	uint64_t offset = read_fixed(&slot, ranges->offset_bytes);

	return slot.failed ? (struct bytes){ 0 } : bytes_from(table, offset);
}

bool split_ranges_begin(const struct split_ranges *ranges, Dwarf_Die *entry,
			struct range_cursor *out)
{
	Dwarf_Attribute attribute;
	if (!dwarf_attr(entry, DW_AT_ranges, &attribute))
		return false;

	/* dwarf_formudata would look for the list, and fail. */
	struct byte_reader value = { .rest = bytes_from(ranges->entries,
							attribute.valp - ranges->entries.data) };
	*out = (struct range_cursor){ ranges, .base_address = ranges->base_address };
	if (attribute.form == DW_FORM_rnglistx)
		out->list.rest = list_by_index(ranges, read_uleb(&value));
	else if (attribute.form == DW_FORM_sec_offset)
		out->list.rest =
			bytes_from(ranges->lists, read_fixed(&value, ranges->offset_bytes));
	return true;
}

static uint64_t read_address(struct range_cursor *cursor)
{
	return read_fixed(&cursor->list, ADDRESS_BYTES);
}

static uint64_t read_indexed_address(struct range_cursor *cursor)
{
	uint64_t address = 0;

	cursor->list.failed |=
		!bytes_copy(cursor->ranges->addresses, read_uleb(&cursor->list) * ADDRESS_BYTES,
			    &address, ADDRESS_BYTES);
	return address;
}

static bool next_pair(struct range_cursor *cursor, Dwarf_Addr *start, Dwarf_Addr *end)
{
	uint64_t first = read_address(cursor);
	uint64_t second = read_address(cursor);

	if (first == UINT64_MAX) {
		cursor->base_address = second;
	} else {
		*start = cursor->base_address + first;
		*end = cursor->base_address + second;
	}
	return first || second;
}

static bool next_item(struct range_cursor *cursor, Dwarf_Addr *start, Dwarf_Addr *end)
{
	switch (read_fixed(&cursor->list, 1)) {
	case DW_RLE_base_addressx:
		cursor->base_address = read_indexed_address(cursor);
		return true;
	case DW_RLE_base_address:
		cursor->base_address = read_address(cursor);
		return true;
	case DW_RLE_offset_pair:
		*start = cursor->base_address + read_uleb(&cursor->list);
		*end = cursor->base_address + read_uleb(&cursor->list);
		return true;
	case DW_RLE_startx_endx:
		*start = read_indexed_address(cursor);
		*end = read_indexed_address(cursor);
		return true;
	case DW_RLE_startx_length:
		*start = read_indexed_address(cursor);
		*end = *start + read_uleb(&cursor->list);
		return true;
	case DW_RLE_start_end:
		*start = read_address(cursor);
		*end = read_address(cursor);
		return true;
	case DW_RLE_start_length:
		*start = read_address(cursor);
		*end = *start + read_uleb(&cursor->list);
		return true;
	default:
		return false;
	}
}

bool split_ranges_next(struct range_cursor *cursor, Dwarf_Addr *start, Dwarf_Addr *end)
{
	*start = *end = 0;
	return (cursor->ranges->version < 5 ? next_pair : next_item)(cursor, start, end) &&
	       !cursor->list.failed;
}
