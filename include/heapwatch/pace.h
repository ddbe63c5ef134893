/* heapwatch/pace.h: the interval of --sample-bytes auto, which follows a process's allocations.
 *
 * Each sample spends a credit, and whoever samples doubles the interval as the debt grows. Only
 * heapwatch gives credit and lowers the interval, so a process backs off with no clock and no help.
 * A race does no harm, since a block is weighed by the interval that its gap was drawn at. */
#pragma once
#include "heapwatch/hash.h"

#define HW_FINEST_SHIFT 1
#define HW_COARSEST_SHIFT 19
#define HW_SAMPLES_PER_DOUBLING 64
/* So many can be saved up, so that a short burst is sampled like the calls around it. */
#define HW_FULL_CREDIT 1000

struct hw_pace {
	__u32 shift; /* the interval is 2^this bytes; 0 where it is fixed */
	__s32 credit;
};

/* What a program begins with. */
#define PACE_FIRST ((struct hw_pace){ HW_FINEST_SHIFT, HW_FULL_CREDIT })

/* The interval that governs a block's chance; 0 if every block is tracked. */
HW_INLINE __u64 hw_interval(__u64 fixed_bytes, __u32 shift)
{
	return fixed_bytes && shift ? 1ULL << shift : fixed_bytes;
}

/* For each sample. With nothing left to spend it only reads, so busy threads share no writes. */
HW_INLINE void hw_pace_spend(volatile struct hw_pace *pace)
{
	__u32 shift = pace->shift;
	if (!shift || (shift >= HW_COARSEST_SHIFT && pace->credit <= 0))
		return;

	__u32 debt = -(__u32)__sync_fetch_and_add(&pace->credit, -1);
	if ((__s32)debt >= 0 && debt % HW_SAMPLES_PER_DOUBLING == 0 && shift < HW_COARSEST_SHIFT)
		pace->shift = shift + 1;
}
