/* sampler.h: decides which blocks are tracked. */
#pragma once
#include "heapwatch/sampling.h"
#include "ring.h"

/* Under sampling, the blocks whose free is worth a record. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, HW_MAX_SAMPLED_BLOCKS);
	__type(key, struct hw_block_key);
	__type(value, __u8);
} sampled_blocks SEC(".maps");

__u64 sampling_threads;

/* Global, so that it is verified once. */
__noinline __u64 sample_gap(__u64 random, __u64 mean_bytes)
{
	return hw_sample_gap(hw_mix(random) >> 32, mean_bytes);
}

static __always_inline void draw_gap(struct thread_scratch *thread)
{
	thread->random += HW_GOLDEN;
	thread->bytes_to_sample =
		sample_gap(thread->random, hw_interval(sample_bytes, thread->sample_shift));
}

static __always_inline bool is_wanted(const struct caller *caller, struct thread_scratch *thread,
				      __u64 size_bytes)
{
	if (size_bytes < min_size_bytes || size_bytes > max_size_bytes)
		return false;
	if (!sample_bytes)
		return true;

	/* Gaps have no memory, so dropping the rest of one for another interval favours nothing. */
	__u32 shift = paces ? caller->target->pace.shift % 32 : 0;
	if (!thread->random || thread->sample_shift != shift) {
		if (!thread->random)
			thread->random =
				hw_mix(sample_seed + __sync_fetch_and_add(&sampling_threads, 1));
		thread->sample_shift = shift;
		draw_gap(thread);
	}
	if (!size_bytes)
		size_bytes = 1;
	if (size_bytes <= thread->bytes_to_sample) {
		thread->bytes_to_sample -= size_bytes;
		return false;
	}
	if (paces)
		hw_pace_spend(&caller->target->pace);
	draw_gap(thread);
	return true;
}

static __always_inline void count_live_samples(const struct caller *caller, __s64 change)
{
	if (paces)
		__sync_fetch_and_add(&caller->target->live_samples, change);
}

/* False if the block's free could not be recognised, in which case it must not be reported. */
static __always_inline bool remember_block(const struct caller *caller, __u64 address)
{
	if (!sample_bytes)
		return true;
	struct hw_block_key key = block_key(caller, address);
	__u8 nothing = 0;
	if (bpf_map_update_elem(&sampled_blocks, &key, &nothing, BPF_NOEXIST))
		return bpf_map_lookup_elem(&sampled_blocks, &key) != NULL;
	count_live_samples(caller, 1);
	return true;
}

/* False if the block is certainly not tracked. */
static __always_inline bool forget_block(const struct caller *caller, __u64 address)
{
	if (!sample_bytes)
		return true;
	struct hw_block_key key = block_key(caller, address);
	/* Most blocks were never sampled, and a lookup takes no lock. */
	if (!bpf_map_lookup_elem(&sampled_blocks, &key))
		return false;
	if (!bpf_map_delete_elem(&sampled_blocks, &key))
		count_live_samples(caller, -1);
	return true;
}
