/* unwind/rule_cache.h: user space's side of the table that BPF unwinds from.
 * One thread writes it, while BPF reads. */
#pragma once
#include "heapwatch/unwind.h"

/* `cache` has 2^HW_RULE_BUCKET_BITS buckets. `space` is from hw_space(). */
struct hw_rule rule_cache_find(const struct hw_rule_bucket *cache, __u64 space, __u64 pc);
void rule_cache_add(struct hw_rule_bucket *cache, __u64 space, __u64 pc, struct hw_rule rule);
