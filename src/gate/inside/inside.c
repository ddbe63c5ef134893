/* The gate's slow path, which runs inside the target. It makes no system call, takes no lock and
 * touches no vector register. */
#include "gate/inside/counters.h"
#include "heapwatch/gate.h"
#include "heapwatch/records.h"
#include "heapwatch/sampling.h"
#include "heapwatch/site.h"

#define IDLE_BYTES (64 << 20)

/* As entry.S and a stub leave the stack. */
struct frame {
	uint64_t arguments[6];
	uint64_t r10, r11, result, bp;
	uint64_t back_to_stub;
	union gate_call call;
	struct gate_pending pending;
};

#pragma GCC visibility push(hidden)
void gate_trap(uint64_t what, uint64_t address, uint64_t size_bytes, uint64_t sp, uint64_t bp,
	       uint64_t old);
bool gate_before(struct frame *frame); /* whether gate_after must see the result */
void gate_after(struct frame *frame);
#pragma GCC visibility pop

static volatile uint64_t *window_of(uint64_t address)
{
	uint64_t place = address >> tables()->settings.block_shift % 64;
	return &tables()->blocks[(place + hw_mix(place >> GATE_RUN_BITS)) % (1 << GATE_BLOCK_BITS)];
}

/* A count that has reached its limit stays there, so it can only err towards a look at the table.
 */
static void adjust_filter(uint64_t address, int change)
{
	volatile uint8_t *count =
		&tables()->filter[(address >> GATE_FILTER_SHIFT) % GATE_FILTER_BYTES];

	for (uint8_t seen = *count; seen != UINT8_MAX && seen + change >= 0; seen = *count) {
		if (__sync_bool_compare_and_swap(count, seen, seen + change))
			return;
	}
}

static volatile uint64_t *find_block(uint64_t address)
{
	volatile uint64_t *window = window_of(address);
	for (int i = 0; i < GATE_WINDOW; i++) {
		if (window[i] == ~address)
			return &window[i];
	}
	return NULL;
}

static bool remember_block(uint64_t address)
{
	volatile uint64_t *window = window_of(address);
	if (find_block(address))
		return true;

	for (int i = 0; i < GATE_WINDOW; i++) {
		if (!window[i] && __sync_bool_compare_and_swap(&window[i], 0, ~address)) {
			adjust_filter(address, 1);
			return true;
		}
	}
	return false;
}

static bool forget_block(uint64_t address)
{
	if (!tables()->filter[(address >> GATE_FILTER_SHIFT) % GATE_FILTER_BYTES])
		return false;
	volatile uint64_t *place = find_block(address);
	if (!place || !__sync_bool_compare_and_swap(place, ~address, 0))
		return false;
	adjust_filter(address, -1);
	return true;
}

static uint64_t draw_gap(volatile struct gate_counter *counter, uint64_t mean_bytes)
{
	uint64_t random = counter->random;
	if (!random)
		random = hw_mix(tables()->settings.seed +
				__sync_fetch_and_add(&tables()->streams, 1));
	counter->random = random += HW_GOLDEN;
	return 1 + hw_sample_gap(hw_mix(random) >> 32, mean_bytes);
}

static bool is_due(volatile struct gate_counter *counter, uint64_t size_bytes, bool counted)
{
	uint64_t mean_bytes = tables()->settings.sample_bytes;
	if (!mean_bytes) {
		counter->bytes_left = IDLE_BYTES;
		return false;
	}

	size_bytes += !size_bytes;
	uint64_t left = counter->bytes_left + (counted ? size_bytes : 0);
	bool is_drawn = (int64_t)left > 0;
	bool due = counted && is_drawn;
	if (!is_drawn)
		left = draw_gap(counter, mean_bytes);
	due |= size_bytes >= left;
	counter->bytes_left = due ? draw_gap(counter, mean_bytes) : left - size_bytes;
	return due;
}

static bool is_just_below(uint64_t inner_sp, uint64_t outer_sp)
{
	return outer_sp - inner_sp - 1 < NESTING_BYTES;
}

static bool is_nested(uint64_t thread, uint64_t sp)
{
	return is_just_below(sp, counter_of(thread, sp)->outer_sp) ||
	       is_just_below(sp, counter_of(thread, sp + NESTING_BYTES)->outer_sp);
}

/* Operator new may throw, so it cannot leave a mark for its inner calls and take it away again.
 * Those get the one chance instead: a sampled new sends them off the fast path, and yields if it
 * finds that there was one. */
static void watch_for_inner_calls(uint64_t thread, uint64_t sp)
{
	for (uint64_t below = 0; below <= NESTING_BYTES; below += NESTING_BYTES) {
		counter_of(thread, sp - below)->bytes_left = 0;
		counter_of(thread, sp - below)->slow_sp = 0;
	}
}

static bool had_inner_call(uint64_t thread, uint64_t sp)
{
	bool had = is_just_below(counter_of(thread, sp)->slow_sp, sp) ||
		   is_just_below(counter_of(thread, sp - NESTING_BYTES)->slow_sp, sp);
	counter_of(thread, sp)->slow_sp = sp;
	return had;
}

static uint64_t entry_sp(const struct frame *frame)
{
	return (uint64_t)&frame->pending + (uint64_t)frame->call.frame_words * 8;
}

static void report(const struct frame *frame, uint32_t session, uint32_t kind, uint64_t address,
		   uint64_t old)
{
	gate_trap((uint64_t)session << 32 | kind, address, frame->pending.size_bytes,
		  entry_sp(frame), frame->bp, old);
}

static uint64_t requested_bytes(const struct frame *frame)
{
	uint64_t size = frame->arguments[frame->call.size - 1];
	return frame->call.count ? size * frame->arguments[frame->call.count - 1] : size;
}

static bool is_resize(union gate_call call)
{
	return call.kind == HW_CALL_RESIZE || call.kind == HW_CALL_RESIZE_IN_PLACE;
}

bool gate_before(struct frame *frame)
{
	const volatile struct gate_settings *settings = &tables()->settings;
	union gate_call call = frame->call;
	uint32_t session = settings->session;
	uint64_t sp = entry_sp(frame);
	uint64_t pointer = call.pointer ? frame->arguments[call.pointer - 1] : 0;

	bool frees = call.kind == HW_CALL_FREE;
	bool released = (frees || is_resize(call)) && pointer && forget_block(pointer);
	if (released)
		report(frame, session, frees ? HW_FREE : HW_RELEASE, pointer, 0);
	if (frees)
		return false;

	bool counted = settle_counter(call.counted);
	uint64_t thread = this_thread();
	volatile struct gate_counter *counter = counter_of(thread, sp);
	uint64_t size_bytes = requested_bytes(frame);
	bool nested = is_nested(thread, sp);
	bool sampled = is_due(counter, size_bytes, counted) && !nested &&
		       size_bytes >= settings->min_size_bytes &&
		       size_bytes <= settings->max_size_bytes;

	counter->slow_sp = sp;
	/* A product that overflows fails, and must not pass for the zero that frees a block. */
	frame->pending.size_bytes = size_bytes
					    ?: call.count && frame->arguments[call.size - 1] &&
						       frame->arguments[call.count - 1];
	if (call.kind == HW_CALL_NEW) {
		if (sampled)
			watch_for_inner_calls(thread, sp);
		return sampled;
	}

	frame->pending.pointer = pointer;
	frame->pending.sampled = sampled;
	frame->pending.released = released;
	if (call.nests)
		counter->outer_sp = sp;
	return sampled || released || call.nests;
}

static uint64_t result_of(const struct frame *frame)
{
	const struct gate_pending *pending = &frame->pending;

	if (frame->call.kind == HW_CALL_ALLOC_INTO)
		return (int)frame->result == 0 && pending->sampled ? *(uint64_t *)pending->pointer
								   : 0;
	if (frame->call.kind == HW_CALL_RESIZE_IN_PLACE)
		return frame->result >= pending->size_bytes ? pending->pointer : 0;
	return frame->result;
}

void gate_after(struct frame *frame)
{
	const struct gate_pending *pending = &frame->pending;
	union gate_call call = frame->call;
	uint32_t session = tables()->settings.session;
	uint64_t sp = entry_sp(frame);
	uint64_t thread = this_thread();
	uint64_t address = result_of(frame);
	uint64_t old = is_resize(call) ? pending->pointer : 0;
	bool sampled = call.kind == HW_CALL_NEW ? !had_inner_call(thread, sp) : pending->sampled;

	if (call.nests)
		counter_of(thread, sp)->outer_sp = 0;
	if (!session)
		return;

	if (address && sampled) {
		if (remember_block(address)) {
			report(frame, session, old ? HW_RESIZED : HW_ALLOC, address, old);
			return;
		}
		report(frame, session, HW_GATE_DROPPED, 0, 0);
	}
	if (old && pending->released) {
		bool stays = !address && pending->size_bytes && remember_block(old);
		report(frame, session, stays ? HW_RESIZE_FAILED : HW_RESIZED_AWAY, 0, old);
	}
}
