/* base/bits.h: an array of bits. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline bool bit_is_set(const uint8_t *bits, size_t index)
{
	return bits[index / 8] >> index % 8 & 1;
}

static inline void bit_set(uint8_t *bits, size_t index)
{
	bits[index / 8] |= 1 << index % 8;
}
