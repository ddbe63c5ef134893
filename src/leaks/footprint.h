/* leaks/footprint.h: the memory that has held a tracked block since it was mapped.
 * If every allocation is tracked, whatever part of it holds no live block is free, and the
 * pointers left there are stale. Not thread-safe. */
#pragma once
#include "base/allowance.h"
#include "base/cleanup.h"
#include "profile/event.h"

struct footprint;

/* `calls_under_way`: a thread may have been inside the allocator when the probes went live. Its
 * block is untracked, and may lie where an early tracked one did. */
struct footprint *footprint_new(struct allowance *allowance, bool calls_under_way);
void footprint_free(struct footprint *footprint); /* accepts NULL */
DEFINE_AUTO(struct footprint, footprint_free)

void footprint_see(struct footprint *footprint, const struct event *event);
bool footprint_has(const struct footprint *footprint, uint64_t address);

/* Another thread may read it while the process is stopped, and calls this before it lets the
 * process go. Otherwise only the kernel would order those reads before the next event. */
void footprint_hand_back(const struct footprint *footprint); /* accepts NULL */
