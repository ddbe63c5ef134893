/* symbols/byte_reader.h: DWARF's numbers, from bytes that cannot be trusted.
 * Reading past the end yields zeros and sets `failed`, so one check at the end is enough. */
#pragma once
#include "symbols/file_view.h"

struct byte_reader {
	struct bytes rest;
	bool failed;
};

static inline struct bytes read_bytes(struct byte_reader *reader, uint64_t size)
{
	struct bytes taken = bytes_slice(reader->rest, 0, size);
	reader->failed |= taken.size != size;
	reader->rest = bytes_from(reader->rest, size);
	return taken;
}

static inline uint64_t read_fixed(struct byte_reader *reader, size_t size)
{
	uint64_t value = 0;
	bytes_copy(read_bytes(reader, size), 0, &value, size);
	return value;
}

static inline uint64_t read_leb128(struct byte_reader *reader, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint64_t byte = read_fixed(reader, 1);
		value |= (byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return is_signed && (byte & 0x40) ? value | (~0x7fULL << shift) : value;
	}
	reader->failed = true;
	return 0;
}

static inline uint64_t read_uleb(struct byte_reader *reader)
{
	return read_leb128(reader, false);
}
