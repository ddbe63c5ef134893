#include "symbols/line_cost.h"

#include <dwarf.h>
#include <glib.h>

#include "symbols/byte_reader.h"

/* libdw collects the rows in a list, sorts pointers to them, and copies them into an array. */
#define ROW_KEPT_BYTES 48
#define ROW_PASSING_BYTES 96
/* A file takes a few bytes of the header, and libdw keeps a record and the whole path. */
#define BYTES_PER_HEADER_BYTE 32

static uint64_t count_rows(struct bytes program, uint8_t opcode_base, struct bytes operand_counts)
{
	struct byte_reader reader = { .rest = program };
	uint64_t rows = 0;

	while (reader.rest.size && !reader.failed) {
		uint8_t opcode = read_fixed(&reader, 1);
		if (opcode >= opcode_base || opcode == DW_LNS_copy) {
			rows++;
		} else if (opcode == 0) {
			struct bytes extended = read_bytes(&reader, read_uleb(&reader));
			rows += extended.size && (extended.data[0] == DW_LNE_end_sequence ||
						  extended.data[0] == DW_LNE_define_file);
		} else if (opcode == DW_LNS_fixed_advance_pc) {
			read_fixed(&reader, 2);
		} else if (operand_counts.data) {
			for (uint8_t i = operand_counts.data[opcode - 1]; i > 0; i--)
				read_uleb(&reader);
		}
	}
	return rows;
}

struct line_cost line_cost_of(struct bytes table)
{
	struct byte_reader reader = { .rest = table };
	uint64_t length = read_fixed(&reader, 4);
	size_t offset_bytes = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
	if (offset_bytes == 8)
		length = read_fixed(&reader, 8);
	reader.rest.size = MIN(reader.rest.size, length);

	uint16_t version = read_fixed(&reader, 2);
	if (version >= 5)
		read_fixed(&reader, 2); /* the sizes of an address and a segment */
	struct bytes header = read_bytes(&reader, read_fixed(&reader, offset_bytes));

	struct byte_reader fields = { .rest = header };
	read_bytes(&fields, version >= 4 ? 5 : 4); /* how addresses and lines advance */
	uint8_t opcode_base = read_fixed(&fields, 1);
	struct bytes operand_counts = read_bytes(&fields, MAX(opcode_base, 1) - 1);
	if (reader.failed || fields.failed)
		return (struct line_cost){ 0 };

	uint64_t rows = count_rows(reader.rest, opcode_base, operand_counts);
	return (struct line_cost){ rows * ROW_KEPT_BYTES + header.size * BYTES_PER_HEADER_BYTE,
				   rows * ROW_PASSING_BYTES };
}
