#include "unwind/rule_cache.h"

struct hw_rule rule_cache_find(struct rule_cache cache, __u64 space, __u64 pc)
{
	__u64 tag = hw_rule_tag(space, pc);
	return hw_rule_find(&cache.buckets[hw_rule_bucket_index(tag, cache.bucket_count)], tag);
}

/* The newest goes first, where BPF looks first, and the oldest drops out. */
void rule_cache_add(struct rule_cache cache, __u64 space, __u64 pc, struct hw_rule rule)
{
	__u64 tag = hw_rule_tag(space, pc);
	volatile struct hw_rule_entry *ways =
		cache.buckets[hw_rule_bucket_index(tag, cache.bucket_count)].ways;
	__u64 word = (union hw_rule_word){ .rule = rule }.word;

	for (int way = HW_RULE_WAYS - 1; way > 0; way--)
		ways[way] = ways[way - 1];
	ways[0] = (struct hw_rule_entry){ tag ^ word, word };
}
