/* base/bits.h: arrays of bits, and the bits of a word. */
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

/* Where the processor need not have an instruction for it, the compiler would call a function. */
static inline uint32_t bits_count(uint32_t bits)
{
	bits -= bits >> 1 & 0x55555555;
	bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
	return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}
