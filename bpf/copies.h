/* copies.h: sends the part of a stack that BPF had no rules to walk.
 * Until user space adds the rules, every call from there sends a copy, and whole ones would fill
 * the ring in milliseconds. But outer frames seldom change, so only chunks that did are sent. */
#pragma once
#include "copy_spans.h"
#include "ring.h"
#include "uprobe_page.h"

#define SENT_CHUNKS (1 << 14)

/* A chunk's hash, xor the id of the last copy that it was part of. Threads that share a slot
 * only send more. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SENT_CHUNKS);
	__type(key, __u32);
	__type(value, __u64);
} sent_chunks SEC(".maps");

struct copier {
	struct thread_scratch *thread;
};

/* Global, so that its loop is verified once. */
__noinline __u64 hash_chunk(const struct hw_chunk_record *chunk, __u64 space)
{
	if (!chunk)
		return 0;

	__u64 hash = space ^ chunk->address;
	for (int i = 0; i < HW_CHUNK_BYTES / 8; i++)
		hash = hw_chain(hash, chunk->words[i]);
	return hw_mix(hash);
}

static __always_inline bool send_part(struct copy_progress *copy, void *record, __u64 bytes)
{
	if (has_room(SHARE_STACK_COPIES) &&
	    bpf_ringbuf_output(own_ring(), record, bytes, BPF_RB_NO_WAKEUP) == 0)
		return true;
	copy->whole_ns = 0;
	return false;
}

static __always_inline bool send_unchanged(struct copy_progress *copy)
{
	bool sent = !copy->unchanged.chunks ||
		    send_part(copy, &copy->unchanged, sizeof(copy->unchanged));
	copy->unchanged.chunks = 0;
	copy->unchanged.hash_sum = 0;
	return sent;
}

static long copy_chunk(__u32 step __attribute__((unused)), struct copier *copier)
{
	struct thread_scratch *thread = copier->thread;
	struct copy_progress *copy = &thread->copy;
	struct hw_chunk_record *chunk = &thread->chunk;

	if (!copy->span_count || copy->bytes >= MAX_COPIED_BYTES)
		return 1;
	struct copy_span *span = &copy->spans[(copy->span_count - 1) % MAX_COPIED_SPANS];
	chunk->address = span->next;
	if (chunk->address > span->top) {
		copy->span_count--;
		return !send_unchanged(copy);
	}
	if (bpf_probe_read_user(chunk->words, HW_CHUNK_BYTES, (const void *)chunk->address)) {
		span->next = (chunk->address | (page_bytes - 1)) + 1;
		return !send_unchanged(copy);
	}
	span->next += HW_CHUNK_BYTES;
	copy->bytes += HW_CHUNK_BYTES;
	mend_chunk(chunk);
	chunk->hash = hash_chunk(chunk, thread->space);

	__u32 slot = (chunk->address / HW_CHUNK_BYTES + hw_mix(chunk->header.tid)) % SENT_CHUNKS;
	__u64 *sent = bpf_map_lookup_elem(&sent_chunks, &slot);
	if (!sent)
		return 1;
	bool changed = *sent != (chunk->hash ^ copy->base_id);
	*sent = chunk->hash ^ chunk->stack_id;
	if (changed)
		return !send_unchanged(copy) || !send_part(copy, chunk, sizeof(*chunk));

	copy->unchanged.end = span->next;
	copy->unchanged.chunks++;
	copy->unchanged.hash_sum += chunk->hash;
	return 0;
}

/* Copies upwards from where thread->stack stopped, and overwrites the window. */
static __always_inline void send_copy(struct thread_scratch *thread)
{
	struct copier copier = { thread };
	struct copy_progress *copy = &thread->copy;
	__u64 now = thread->stack.header.time_ns;

	if (now - copy->whole_ns > HW_WHOLE_COPY_NS) {
		copy->whole_ns = now;
		copy->base_id = 0;
	}
	copy->bytes = 0;
	copy->unchanged.header = thread->stack.header;
	copy->unchanged.header.kind = HW_STACK_UNCHANGED;
	copy->unchanged.stack_id = thread->stack.id;
	thread->window_bytes = 0;
	thread->chunk.header = thread->stack.header;
	thread->chunk.header.kind = HW_STACK_CHUNK;
	thread->chunk.stack_id = thread->stack.id;

	choose_spans(copy, thread->stack.regs.sp, thread->stack.header.slot);
	bpf_loop(2 * MAX_SPANNED_BYTES / HW_CHUNK_BYTES, copy_chunk, &copier, 0);
	send_unchanged(copy);
	copy->base_id = thread->stack.id;
}
