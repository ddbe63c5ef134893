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

struct hw_pace {
	__u32 shift; /* the interval is 2^this bytes; 0 where it is fixed */
	__s32 credit;
};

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
