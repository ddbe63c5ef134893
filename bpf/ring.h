/* ring.h: who may use how much of the ring, and what happens to what does not fit. */
#pragma once
#include "state.h"

struct ring_map {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, LEAST_PAGE_BYTES); /* the loader sets the real size */
} first_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, HW_MAX_RINGS);
	__type(key, __u32);
	__array(values, struct ring_map);
} other_rings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, HW_MAX_DEFERRED_FREES);
	__type(key, struct hw_block_key);
	__type(value, struct hw_deferred_free);
} deferred_frees SEC(".maps");

__u64 deferred_count;
volatile __u32 drain_sleep; /* enum hw_sleep */

/* In sixteenths of the ring. A lost allocation only undercounts, but a lost free would look like
 * a leak, so as the ring fills it refuses the less important first. The rest is for the life of
 * the process and its code. */
enum share {
	SHARE_STACK_COPIES = 8,
	SHARE_ALLOCS = 12,
	SHARE_FREES = 15,
};

/* By thread, not by CPU, so that a thread's records stay in order. */
static __always_inline __u32 own_ring_index(void)
{
	return ring_count == 1 ? 0 : (__u32)bpf_get_current_pid_tgid() % ring_count;
}

static __always_inline void *own_ring(void)
{
	if (ring_count == 1)
		return &first_ring;

	__u32 index = own_ring_index();
	return bpf_map_lookup_elem(&other_rings, &index) ?: &first_ring;
}

static __always_inline bool has_room(enum share share)
{
	return bpf_ringbuf_query(own_ring(), BPF_RB_AVAIL_DATA) < ring_bytes / 16 * share;
}

static __always_inline __u64 wake_if(enum hw_sleep at_least)
{
	if (drain_sleep < at_least)
		return BPF_RB_NO_WAKEUP;
	drain_sleep = HW_AWAKE;
	return BPF_RB_FORCE_WAKEUP;
}

static __always_inline struct hw_header header_for(const struct caller *caller,
						   enum hw_record_kind kind, __u64 time_ns)
{
	return (struct hw_header){
		.kind = kind,
		.slot = caller->slot,
		.cpu = bpf_get_smp_processor_id(),
		.tid = caller->tid,
		.time_ns = time_ns,
	};
}

static __always_inline struct hw_block_key block_key(const struct caller *caller, __u64 address)
{
	return (struct hw_block_key){ address, caller->slot, caller->target->image };
}

static __always_inline bool send_address(const struct caller *caller, enum hw_record_kind kind,
					 __u64 address)
{
	__u64 now = bpf_ktime_get_ns();
	if (!has_room(SHARE_FREES))
		return false;
	struct hw_address_record *record = bpf_ringbuf_reserve(own_ring(), sizeof(*record), 0);
	if (!record)
		return false;

	record->header = header_for(caller, kind, now);
	record->address = address;
	bpf_ringbuf_submit(record, wake_if(HW_IDLE));
	return true;
}

/* `kind` is HW_FREE or HW_RELEASE. False if it did not go through the ring. */
static __noinline bool send_free(const struct caller *caller, enum hw_record_kind kind,
				 __u64 address)
{
	if (send_address(caller, kind, address))
		return true;

	struct hw_block_key key = block_key(caller, address);
	struct hw_deferred_free call = { bpf_ktime_get_ns(), caller->tid };
	if (bpf_map_update_elem(&deferred_frees, &key, &call, BPF_ANY) == 0) {
		count(&deferred_count);
	} else {
		losses(caller)->last_dropped_free_ns = call.time_ns;
		count(&losses(caller)->dropped_frees);
	}
	return false;
}
