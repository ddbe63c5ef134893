/* sent.h: the stacks and Python code that user space has. Forgetting one only means sending it
 * again. */
#pragma once
#include "ring.h"

#define SENT_WAYS 4

/* Of this cache and that of rules: a power of two, which the loader also sizes them by. */
const volatile __u32 cache_buckets;

struct sent_bucket {
	__u64 ids[SENT_WAYS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sent_bucket);
} sent_stacks SEC(".maps");

static __always_inline struct sent_bucket *sent_bucket_of(__u64 id)
{
	__u32 index = id & (cache_buckets - 1);
	return bpf_map_lookup_elem(&sent_stacks, &index);
}

static __always_inline bool was_sent(__u64 id)
{
	const struct sent_bucket *sent = sent_bucket_of(id);

	for (int way = 0; sent && way < SENT_WAYS; way++) {
		if (sent->ids[way] == id)
			return true;
	}
	return false;
}

static __always_inline void note_sent(__u64 id)
{
	struct sent_bucket *sent = sent_bucket_of(id);
	if (!sent)
		return;
	for (int way = SENT_WAYS - 1; way > 0; way--)
		sent->ids[way] = sent->ids[way - 1];
	sent->ids[0] = id;
}
