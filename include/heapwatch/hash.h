/* heapwatch/hash.h: the mixing that BPF and user space must agree on. */
#pragma once
#include <linux/types.h>

#define HW_INLINE static inline __attribute__((always_inline, unused))

#define HW_GOLDEN 0x9e3779b97f4a7c15ULL /* 2^64 over the golden ratio; odd */

/* A bijection in which every bit of the input reaches every bit of the output. */
HW_INLINE __u64 hw_mix(__u64 x)
{
	x = (x ^ x >> 32) * HW_GOLDEN;
	x = (x ^ x >> 29) * HW_GOLDEN;
	return x ^ x >> 32;
}

/* Adds a word to the hash of a sequence, which hw_mix finishes. */
HW_INLINE __u64 hw_chain(__u64 hash, __u64 word)
{
	return (hash ^ hash >> 32 ^ word) * HW_GOLDEN;
}
