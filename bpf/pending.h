/* pending.h: the allocator calls that have begun and not ended, found by their place on the stack.
 *
 * They belong to the process, not to a thread: a fiber may be put aside inside the allocator, and
 * go on in another thread. And no probe sees a longjmp or an exception, so a call in the table may
 * be long gone.
 *
 * A probe cannot read a page while the kernel is moving it, so any word of the stack may read as 0.
 */
#pragma once
#include "heapwatch/pending.h"
#include "uprobe_page.h"

#define CALL_WAYS HW_CALL_WAYS
#define NO_CALL (CALL_WAYS << HW_CALL_BUCKET_BITS)

/* How far apart two return addresses in one library are taken to be. */
#define LIBRARY_BYTES (1 << 20)

/* A power of two, which the loader also sizes the two tables by. */
const volatile __u32 call_buckets;

struct call_keys {
	__u64 ways[CALL_WAYS]; /* 0 is free */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call_keys);
} call_keys SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct pending_call);
} calls SEC(".maps");

/* A stretch of HW_NEAR_BYTES holds one call at most, since a second would be nested. But operator
 * new hides no calls, so it has keys of its own, in the same buckets. */
#define KEY_NEW 1
#define KEY_STRETCH_SHIFT 20

static __always_inline __u64 key_owner(const struct caller *caller)
{
	return (__u64)caller->slot << 9 | (__u8)caller->target->epoch << 1;
}

static __always_inline __u64 call_key(__u64 owner, __u64 slot)
{
	return slot / HW_NEAR_BYTES << KEY_STRETCH_SHIFT | owner;
}

static __always_inline __u32 bucket_of(__u64 key)
{
	return hw_mix(key / 2) >> (64 - HW_CALL_BUCKET_BITS) & (call_buckets - 1);
}

static __always_inline struct pending_call *call_at(__u32 index)
{
	return bpf_map_lookup_elem(&calls, &index);
}

static __always_inline __u64 return_address_at(__u64 slot)
{
	return return_address_in(slot, read_word(slot));
}

/* This and the others that return numbers are global, to be verified once. */
__noinline __u32 find_call(__u64 key)
{
	__u32 bucket = bucket_of(key);
	const struct call_keys *keys = bpf_map_lookup_elem(&call_keys, &bucket);

	for (__u32 way = 0; keys && way < CALL_WAYS; way++) {
		if (keys->ways[way] == key)
			return bucket * CALL_WAYS + way;
	}
	return NO_CALL;
}

__noinline __u32 close_call(__u32 index)
{
	__u32 bucket = index / CALL_WAYS;
	struct call_keys *keys = bpf_map_lookup_elem(&call_keys, &bucket);
	struct pending_call *call = call_at(index);

	if (keys && call) {
		call->return_slot = 0;
		*(volatile __u64 *)&keys->ways[index % CALL_WAYS] = 0;
	}
	return 0;
}

/* Whether a call is surely over, as far as a thread of the process in `own_slot` can tell. */
__noinline __u32 is_surely_over(__u32 index, __u32 own_slot)
{
	const struct pending_call *call = call_at(index);
	if (!call || !call->return_slot)
		return false;

	__u32 slot = call->site.slot;
	const struct hw_target *target = bpf_map_lookup_elem(&targets, &slot);
	if (!target || !target->pid || target->epoch != call->site.epoch)
		return true;
	return slot == own_slot && return_address_at(call->return_slot) != call->return_address;
}

/* For a key that is not in the table. NO_CALL if its bucket is full. */
__noinline __u32 open_call(__u64 key, __u32 own_slot)
{
	__u32 bucket = bucket_of(key), first = bucket * CALL_WAYS;
	struct call_keys *keys = bpf_map_lookup_elem(&call_keys, &bucket);
	if (!keys)
		return NO_CALL;

	for (__u32 way = 0; way < CALL_WAYS; way++) {
		if (!keys->ways[way] && __sync_val_compare_and_swap(&keys->ways[way], 0, key) == 0)
			return first + way;
	}
	for (__u32 way = 0; way < CALL_WAYS; way++) {
		__u64 old = keys->ways[way];
		if (is_surely_over(first + way, own_slot) &&
		    __sync_val_compare_and_swap(&keys->ways[way], old, key) == old)
			return first + way;
	}
	return NO_CALL;
}

/* A hash of the return addresses at and just above a slot. They stay while its call lasts. After a
 * longjmp, the next calls write over some, even if the slot itself falls in an unused buffer.
 * Other words are left out, since other threads may change them. */
__noinline __u32 hash_callers(__u64 slot, struct callers *copy)
{
	if (!copy)
		return 0;
	if (bpf_probe_read_user(copy, sizeof(*copy), (const void *)slot)) {
		__u64 bytes = LEAST_PAGE_BYTES - slot % LEAST_PAGE_BYTES;
		bpf_probe_read_user(copy, bytes % sizeof(*copy), (const void *)slot);
	}

	copy->words[0] = return_address_in(slot, copy->words[0]);

	const struct mm_struct *mm = bpf_get_current_task_btf()->mm;
	__u64 program = mm->start_code, program_bytes = mm->end_code - program;
	__u64 library = copy->words[0] - LIBRARY_BYTES, hash = 0;

	/* Calls keep the stack aligned, so every other word can be one. */
	for (__u32 i = 0; i < sizeof(*copy) / 8; i += 2) {
		__u64 word = copy->words[i];
		if (word - program < program_bytes || word - library < 2 * LIBRARY_BYTES)
			hash += word * (2 * i + 1);
	}
	return hash;
}

/* A handler runs with its signal blocked, unless the program asks otherwise. */
static __always_inline __u32 hash_blocked_signals(void)
{
	return bpf_get_current_task_btf()->blocked.sig[0] * HW_GOLDEN >> 32;
}

/* Just past the top of a fiber's stack there may be saved registers, which change the hash. A call
 * from the function's own code needs no such proof. */
static __always_inline bool is_still_there(const struct pending_call *call, __u64 sp,
					   struct callers *copy)
{
	if (call->callers == hash_callers(call->return_slot, copy))
		return true;
	/* The thread's own page is only ever unreadable for a moment. */
	if (call->return_slot / LEAST_PAGE_BYTES == sp / LEAST_PAGE_BYTES &&
	    (!call->return_address || !copy || !copy->words[0]))
		return true;
	return call->site.length && return_address_at(call->return_slot) == call->return_address &&
	       (__u32)return_address_at(sp) - call->entry < (__u32)HW_SHORT_BYTES
								    << call->site.length;
}

/* The pending call that the code at `sp` runs inside, if it is still there. One further off than
 * HW_NEAR_BYTES counts only if it is the thread's latest, whose slot is given, and its function has
 * frames that large. */
__noinline __u32 find_outer(__u64 owner, __u64 sp, __u64 latest, struct callers *copy)
{
	__u32 index = find_call(call_key(owner, sp));
	const struct pending_call *call = call_at(index);

	if (!call || call->return_slot < sp) {
		index = find_call(call_key(owner, sp + HW_NEAR_BYTES));
		call = call_at(index);
	}
	if (!call || call->return_slot - sp > HW_NEAR_BYTES) {
		if (latest <= sp)
			return NO_CALL;
		index = find_call(call_key(owner, latest));
		call = call_at(index);
		if (!call || call->return_slot != latest ||
		    call->blocked_signals != hash_blocked_signals() ||
		    (!call->left && latest - sp > (__u64)HW_NEAR_BYTES << call->site.form))
			return NO_CALL;
	}
	return is_still_there(call, sp, copy) ? index : NO_CALL;
}
