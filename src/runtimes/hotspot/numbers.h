/* runtimes/hotspot/numbers.h: the packed numbers of HotSpot's scopes and line tables. */
#pragma once
#include "runtimes/hotspot/layout.h"
#include "symbols/byte_reader.h"

#define HOTSPOT_NUMBER_BYTES 5

/* Digits in base 64, the least first; a byte under 192 is the last. From JDK 20 each is stored
 * plus one, so that none is 0. */
static inline uint32_t hotspot_next_number(const struct hotspot_layout *layout,
					   struct byte_reader *reader)
{
	uint32_t bias = layout->version >= 20;
	uint32_t sum = 0;

	for (unsigned i = 0; i < HOTSPOT_NUMBER_BYTES; i++) {
		uint32_t byte = read_fixed(reader, 1);
		sum += (byte - bias) << (6 * i);
		if (byte < 192)
			break;
	}
	return sum;
}

/* The sign is in the lowest bit. The result wraps, to be added to an unsigned sum. */
static inline uint32_t hotspot_next_change(const struct hotspot_layout *layout,
					   struct byte_reader *reader)
{
	uint32_t number = hotspot_next_number(layout, reader);
	return (number >> 1) ^ -(number & 1);
}
