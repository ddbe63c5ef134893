/* heapwatch/rule_cache.h: the unwind rules that BPF has, by address space and program counter.
 * The cache is an array that user space maps and fills, so a lookup calls no helper and an update
 * makes no system call. Entries of past generations are simply written over. */
#pragma once
#include "heapwatch/hash.h"
#include "heapwatch/rule.h"

#define HW_RULE_BUCKET_BITS 17 /* at most */
#define HW_RULE_WAYS 4

struct hw_rule_entry {
	__u64 check; /* tag ^ rule, so that an entry caught half written matches nothing */
	__u64 rule;
};

struct hw_rule_bucket {
	struct hw_rule_entry ways[HW_RULE_WAYS];
};

union hw_rule_word {
	struct hw_rule rule;
	__u64 word;
};

HW_INLINE __u64 hw_rule_tag(__u64 space, __u64 pc)
{
	return (space ^ pc) * HW_GOLDEN;
}

HW_INLINE __u32 hw_rule_bucket_index(__u64 tag, __u32 bucket_count)
{
	return tag >> (64 - HW_RULE_BUCKET_BITS) & (bucket_count - 1);
}

HW_INLINE struct hw_rule hw_rule_find(const volatile struct hw_rule_bucket *bucket, __u64 tag)
{
	union hw_rule_word found;
	for (int way = 0; way < HW_RULE_WAYS; way++) {
		found.word = bucket->ways[way].rule;
		if ((bucket->ways[way].check ^ found.word) == tag)
			return found.rule;
	}
	found.word = 0;
	return found.rule;
}
