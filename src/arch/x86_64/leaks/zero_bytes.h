/* leaks/zero_bytes.h: the vector instruction in the leak scan's inner loop. */
#pragma once
#include <emmintrin.h>
#include <stdint.h>

/* A bit for each of 16 bytes, from the lowest bit up, that is set if the byte is zero. */
static inline uint64_t zero_bytes(const uint8_t *at)
{
	__m128i bytes = _mm_loadu_si128((const void *)at);
	return (uint16_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128()));
}
