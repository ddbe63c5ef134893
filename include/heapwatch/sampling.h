/* heapwatch/sampling.h: Poisson sampling by bytes, in the integers that BPF has. */
#pragma once
#include "heapwatch/hash.h"

#define HW_MAX_SAMPLE_BYTES (1ULL << 30)

/* An exponentially distributed gap with the given mean: -ln(u) * mean, for u = random / 2^32.
 * It has no branch in its long loop, which keeps the verifier's work small. */
HW_INLINE __u64 hw_sample_gap(__u32 random, __u64 mean_bytes)
{
	enum {
		BITS = 24,
		LN_2 = 11629080, /* times 2^BITS */
	};
	__u64 x = random | 1;
	__u64 whole = 1;
	__u64 fraction = 0;

	for (int shift = 16; shift; shift /= 2) {
		if (x >> (32 - shift) == 0) {
			x <<= shift;
			whole += shift;
		}
	}
	/* x is now from 1 to 2, times 2^31. Each squaring yields a bit of its logarithm. */
	for (int i = 0; i < BITS; i++) {
		x = x * x >> 31;
		__u64 bit = x >> 32;
		x >>= bit;
		fraction = fraction << 1 | bit;
	}
	return (((whole << BITS) - fraction) * LN_2 >> BITS) * mean_bytes >> BITS;
}
