#include "runtimes/python/line_table.h"

#define CODE_UNIT_BYTES 2
#define NO_LINE_STEP (-128)

/* Of an entry from 3.11. Those below the first keep the line. */
enum {
	KIND_ONE_LINE = 10, /* and the two after it, which step by 1 and 2 */
	KIND_NO_COLUMNS = 13,
	KIND_LONG = 14,
	KIND_NO_LINE = 15,
};

#define STARTS_ENTRY 0x80
#define CONTINUES_NUMBER 0x40

/* 3.9: pairs that say how far on the line next changes, and by how much. */
static int64_t line_by_changes(struct bytes table, int64_t line, int64_t offset_bytes)
{
	for (size_t at = 0; at + 1 < table.size; at += 2) {
		offset_bytes -= table.data[at];
		if (offset_bytes < 0)
			break;
		line += (int8_t)table.data[at + 1];
	}
	return line;
}

/* 3.10: pairs of a range's length and its step. */
static int64_t line_by_ranges(struct bytes table, int64_t line, int64_t offset_bytes)
{
	for (size_t at = 0; at + 1 < table.size; at += 2) {
		int8_t step = (int8_t)table.data[at + 1];
		line += step == NO_LINE_STEP ? 0 : step;
		offset_bytes -= table.data[at];
		if (offset_bytes < 0)
			return step == NO_LINE_STEP ? 0 : line;
	}
	return 0;
}

/* Six bits to a byte, the lowest first, and the sign in the lowest of all. */
static bool read_step(struct bytes table, size_t at, int64_t *step)
{
	uint64_t number = 0;

	for (unsigned shift = 0; at < table.size && shift < 36; at++, shift += 6) {
		number |= (uint64_t)(table.data[at] & (CONTINUES_NUMBER - 1)) << shift;
		if (!(table.data[at] & CONTINUES_NUMBER)) {
			*step = number & 1 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
			return true;
		}
	}
	return false;
}

/* From 3.11. Only an entry's first byte has the top bit, so its columns need not be decoded. */
static int64_t line_by_locations(struct bytes table, int64_t line, int64_t offset_bytes)
{
	for (size_t at = 0; at < table.size; at++) {
		uint8_t first = table.data[at];
		if (!(first & STARTS_ENTRY))
			continue;

		int kind = first >> 3 & 15;
		int64_t step =
			kind >= KIND_ONE_LINE && kind < KIND_NO_COLUMNS ? kind - KIND_ONE_LINE : 0;
		if ((kind == KIND_NO_COLUMNS || kind == KIND_LONG) &&
		    !read_step(table, at + 1, &step))
			return 0;
		line += step;
		offset_bytes -= (int64_t)((first & 7) + 1) * CODE_UNIT_BYTES;
		if (offset_bytes < 0)
			return kind == KIND_NO_LINE ? 0 : line;
	}
	return 0;
}

uint32_t python_line_of(int minor, struct bytes table, int32_t first_line, int32_t offset_bytes)
{
	int64_t line = offset_bytes < 0 ? first_line
		       : minor == 9	? line_by_changes(table, first_line, offset_bytes)
		       : minor == 10	? line_by_ranges(table, first_line, offset_bytes)
					: line_by_locations(table, first_line, offset_bytes);
	return line > 0 && line <= INT32_MAX ? line : 0;
}
