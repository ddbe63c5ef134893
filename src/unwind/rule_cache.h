/* unwind/rule_cache.h: user space's side of the table that BPF unwinds from.
 * One thread writes it, while BPF reads. */
#pragma once
#include "heapwatch/rule_cache.h"

struct rule_cache {
	struct hw_rule_bucket *buckets;
	__u32 bucket_count; /* a power of two */
};

/* `space` is from hw_space(). */
struct hw_rule rule_cache_find(struct rule_cache cache, __u64 space, __u64 pc);
void rule_cache_add(struct rule_cache cache, __u64 space, __u64 pc, struct hw_rule rule);
