/* The gate's slow path, which runs inside the target. It makes no system call, takes no lock and
 * touches no vector register. */
#include "gate/inside/counters.h"
#include "gate/inside/start_up.h"
#include "heapwatch/gate.h"
#include "heapwatch/heaps.h"
#include "heapwatch/records.h"
#include "heapwatch/sampling.h"
#include "heapwatch/site.h"

#define IDLE_BYTES (64 << 20)
#define TAG_SHIFT 56
#define NO_TAG 0xffULL
#define PACED_WINDOWS 4
#define NEW_SIZE_BITS 56

/* As entry.S and a stub leave the stack. */
struct gate_frame {
	uint64_t arguments[6];
	uint64_t r10, r11, result, bp;
	uint64_t back_to_stub;
	union gate_call call;
	struct gate_pending pending;
};

#pragma GCC visibility push(hidden)
void gate_trap(uint64_t what, uint64_t address, uint64_t size_bytes, uint64_t sp, uint64_t bp,
	       uint64_t old);
bool gate_before(struct gate_frame *frame); /* whether gate_after must see the result */
void gate_after(struct gate_frame *frame);
#pragma GCC visibility pop

static unsigned window_count(void)
{
	return tables()->settings.pace.shift ? PACED_WINDOWS : 1;
}

/* A block is in the first of its windows that had room. */
static volatile uint64_t *window_of(uint64_t address, unsigned which)
{
	if (which == 1)
		return &tables()->small_spill[hw_mix(address) % GATE_SMALL_SPILL];
	if (which)
		return &tables()->large_spill[hw_mix(address + which) % GATE_LARGE_SPILL];

	uint64_t place = address >> tables()->settings.block_shift % 64;
	return &tables()->blocks[(place + hw_mix(place >> GATE_RUN_BITS)) % (1 << GATE_BLOCK_BITS)];
}

static volatile uint8_t *filter_of(uint64_t address)
{
	return &tables()->filter[(address >> GATE_FILTER_SHIFT) % GATE_FILTER_BYTES];
}

static volatile uint8_t *fine_filter_of(uint64_t address)
{
	return &tables()->fine_filter[(address >> GATE_FINE_FILTER_SHIFT) % GATE_FINE_FILTER_BYTES];
}

/* A count that has reached its limit stays there, so at worst the table is looked at. */
static void adjust_count(volatile uint8_t *count, int change)
{
	for (uint8_t seen = *count; seen != UINT8_MAX && seen + change >= 0; seen = *count) {
		if (__sync_bool_compare_and_swap(count, seen, seen + change))
			return;
	}
}

static void adjust_filter(uint64_t address, int change)
{
	adjust_count(filter_of(address), change);
	adjust_count(fine_filter_of(address), change);
}

static volatile uint64_t *find_block(uint64_t address)
{
	if (!*filter_of(address) || !*fine_filter_of(address))
		return NULL;
	for (unsigned which = 0; which < window_count(); which++) {
		volatile uint64_t *window = window_of(address, which);
		for (int i = 0; i < GATE_WINDOW; i++) {
			if ((window[i] | NO_TAG << TAG_SHIFT) == ~address)
				return &window[i];
		}
	}
	return NULL;
}

static uint64_t current_tag(void)
{
	return tables()->heap_calls % NO_TAG;
}

static bool remember_block(uint64_t address, bool in_heap)
{
	volatile uint64_t *place = find_block(address);
	uint64_t word = ~address ^ (in_heap ? NO_TAG ^ current_tag() : 0) << TAG_SHIFT;
	uint64_t seen = place ? *place : 0;

	if ((seen | NO_TAG << TAG_SHIFT) == ~address &&
	    __sync_bool_compare_and_swap(place, seen, word))
		return true;
	for (unsigned which = 0; which < window_count(); which++) {
		volatile uint64_t *window = window_of(address, which);
		for (int i = 0; i < GATE_WINDOW; i++) {
			if (!window[i] && __sync_bool_compare_and_swap(&window[i], 0, word)) {
				adjust_filter(address, 1);
				return true;
			}
		}
	}
	return false;
}

static bool forget_block(uint64_t address)
{
	volatile uint64_t *place = find_block(address);
	uint64_t seen = place ? *place : 0;
	if ((seen | NO_TAG << TAG_SHIFT) != ~address ||
	    !__sync_bool_compare_and_swap(place, seen, 0))
		return false;
	adjust_filter(address, -1);
	return true;
}

/* A heap's blocks stay in the table when it is destroyed. This forgets the one near the address
 * that is likeliest to have gone so, and returns it; or 0. */
static uint64_t evict_block(uint64_t address)
{
	volatile uint64_t *window = window_of(address, 0);
	uint64_t oldest = 0, oldest_age = 0;

	for (int i = 0; i < GATE_WINDOW; i++) {
		uint64_t word = window[i], tag = word >> TAG_SHIFT;
		uint64_t age = word && tag != NO_TAG ? (current_tag() + NO_TAG - tag) % NO_TAG : 0;
		if (age > oldest_age) {
			oldest = ~(word | NO_TAG << TAG_SHIFT);
			oldest_age = age;
		}
	}
	return oldest && forget_block(oldest) ? oldest : 0;
}

static uint32_t current_shift(void)
{
	return tables()->settings.pace.shift % 32;
}

static uint64_t draw_gap(volatile struct gate_counter *counter, uint64_t fixed_bytes)
{
	uint32_t shift = current_shift();
	uint64_t random = counter->random;
	if (!random)
		random = hw_mix(tables()->settings.seed +
				__sync_fetch_and_add(&tables()->streams, 1));
	counter->random = random += HW_GOLDEN;
	counter->shift = shift;
	return 1 + hw_sample_gap(hw_mix(random) >> 32, hw_interval(fixed_bytes, shift));
}

/* `shift` is set to that of the gap which decided it. */
static bool is_due(volatile struct gate_counter *counter, uint64_t size_bytes, bool counted,
		   uint32_t *shift)
{
	uint64_t fixed_bytes = tables()->settings.sample_bytes;
	heed_recall(counter);
	if (!fixed_bytes) {
		counter->bytes_left = IDLE_BYTES;
		return false;
	}

	size_bytes += !size_bytes;
	uint64_t left = counter->bytes_left + (counted ? size_bytes : 0);
	bool is_drawn = (int64_t)left > 0;
	bool due = counted && is_drawn;
	/* Gaps have no memory, so one that has not run out can make way for another interval's. */
	if (!due && (!is_drawn || counter->shift != current_shift()))
		left = draw_gap(counter, fixed_bytes);
	due |= size_bytes >= left;
	*shift = counter->shift % 32;
	/* Also for a call that will not be reported, since it has left the fast path. */
	if (due)
		hw_pace_spend(&tables()->settings.pace);
	counter->bytes_left = due ? draw_gap(counter, fixed_bytes) : left - size_bytes;
	return due;
}

static void restart(volatile struct gate_counter *counter)
{
	uint64_t fixed_bytes = tables()->settings.sample_bytes;
	heed_recall(counter);
	counter->bytes_left = fixed_bytes ? draw_gap(counter, fixed_bytes) : IDLE_BYTES;
}

static bool is_just_below(uint64_t inner_sp, uint64_t outer_sp)
{
	return outer_sp - inner_sp - 1 < NESTING_BYTES;
}

static bool is_nested(uint64_t sp)
{
	return is_just_below(sp, *mark_at(sp)) || is_just_below(sp, *mark_at(sp + NESTING_BYTES));
}

/* One in the stretch above may have been left by a longjmp, and would hide calls for good. */
static void clear_marks(uint64_t sp)
{
	*mark_at(sp) = 0;
	if (is_just_below(sp, *mark_at(sp + NESTING_BYTES)))
		*mark_at(sp + NESTING_BYTES) = 0;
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

static uint64_t entry_sp(const struct gate_frame *frame)
{
	return (uint64_t)&frame->pending + (uint64_t)frame->call.frame_words * 8;
}

static void report(const struct gate_frame *frame, uint32_t session, uint32_t kind,
		   uint64_t address, uint64_t old)
{
	kind |= frame->call.detail << HW_GATE_DETAIL_SHIFT;
	gate_trap((uint64_t)session << 32 | kind, address, frame->pending.size_bytes,
		  entry_sp(frame), frame->bp, old);
}

static uint64_t argument(const struct gate_frame *frame, unsigned number)
{
	return number ? frame->arguments[number - 1] : 0;
}

static uint64_t requested_bytes(const struct gate_frame *frame)
{
	uint64_t size = argument(frame, frame->call.size);
	return frame->call.count ? size * argument(frame, frame->call.count) : size;
}

/* The argument that names a heap, or 0 if it names none. */
static uint64_t named_heap(const struct gate_frame *frame)
{
	uint64_t heap = argument(frame, frame->call.heap);
	return frame->call.detail != HW_HEAPS_BY_FLAGS || (uint32_t)heap >> HW_ARENA_SHIFT ? heap
											   : 0;
}

static bool is_within_limits(uint64_t size_bytes)
{
	const volatile struct gate_settings *settings = &tables()->settings;
	return size_bytes >= settings->min_size_bytes && size_bytes <= settings->max_size_bytes;
}

/* Some programs read jemalloc's statistics for each block, which is worth no trap. */
static bool may_be_about_arenas(const struct gate_frame *frame)
{
	const char *name = (const char *)frame->arguments[0];

	if (frame->call.detail == HW_HEAP_CALL_MALLCTL)
		return name && (*name == 'a' || *name == 't');
	return frame->call.detail != HW_HEAP_CALL_MALLCTL_BY_MIB || frame->arguments[1] <= 3;
}

static bool before_heap_call(struct gate_frame *frame, uint32_t session)
{
	union gate_call call = frame->call;
	if (!session || !may_be_about_arenas(frame))
		return false;

	tables()->heap_calls += call.detail != HW_HEAP_CALL_THEAP;
	frame->pending.pointer = argument(frame, call.pointer);
	frame->pending.size_bytes = argument(frame, call.size);
	report(frame, session, HW_GATE_HEAP_CALL, frame->pending.pointer,
	       argument(frame, call.count));
	return call.kind == HW_CALL_HEAP_QUERY;
}

/* A string's size is known only from the result. Until then, `sampled` says that it may be. */
static bool before_string(struct gate_frame *frame)
{
	uint64_t sp = entry_sp(frame), thread = this_thread();

	frame->pending.pointer = 0;
	frame->pending.heap = named_heap(frame);
	frame->pending.sampled = !is_nested(sp);
	counter_of(thread, sp)->slow_sp = sp;
	*mark_at(sp) = sp;
	return true;
}

static bool samples_string(struct gate_frame *frame, uint32_t session)
{
	struct gate_pending *pending = &frame->pending;
	const volatile char *text = (const char *)frame->result;
	if (!text || !pending->sampled)
		return false;

	for (pending->size_bytes = 1; *text; text++)
		pending->size_bytes++;
	if (!is_due(counter_of(this_thread(), entry_sp(frame)), pending->size_bytes, false,
		    &pending->shift) ||
	    !is_within_limits(pending->size_bytes))
		return false;
	if (pending->heap)
		report(frame, session, HW_GATE_IN_HEAP, pending->heap, 0);
	return true;
}

static bool track_block(const struct gate_frame *frame, uint32_t session, uint64_t address)
{
	bool in_heap = frame->call.kind == HW_CALL_NEW ? frame->call.heap : frame->pending.heap;
	if (remember_block(address, in_heap))
		return true;

	uint64_t evicted = evict_block(address);
	if (evicted)
		report(frame, session, HW_GATE_EVICTED, evicted, 0);
	return evicted && remember_block(address, in_heap);
}

static bool is_resize(union gate_call call)
{
	return call.kind == HW_CALL_RESIZE || call.kind == HW_CALL_RESIZE_IN_PLACE;
}

/* The wrapper has left the counter's place in the register of the result. */
static bool samples_object(struct gate_frame *frame)
{
	volatile struct gate_counter *counter =
		(struct gate_counter *)frame->result + (1 << GATE_COUNTER_BITS);
	uint64_t size_bytes = frame->pending.size_bytes;

	if (size_bytes - 1 < GATE_LARGEST_OBJECT)
		return is_due(counter, size_bytes, frame->call.counted, &frame->pending.shift) &&
		       is_within_limits(size_bytes);
	/* This block has its chance in malloc. Gaps have no memory, so a new one begins here. */
	if (frame->call.counted)
		restart(counter);
	return false;
}

/* A resize of a block from malloc stays there whatever its new size, and has its chance there. */
static bool before_object(struct gate_frame *frame, uint64_t pointer, bool released)
{
	struct gate_pending *pending = &frame->pending;

	*pending = (struct gate_pending){ .size_bytes = requested_bytes(frame),
					  .pointer = pointer,
					  .released = released };
	pending->sampled = samples_object(frame);
	if (pending->sampled && pointer)
		watch_for_inner_calls(this_thread(), entry_sp(frame));
	return pending->sampled || released;
}

static bool before_arena(struct gate_frame *frame)
{
	frame->pending.sampled = false;
	wrap_after_start_up();
	return true;
}

bool gate_before(struct gate_frame *frame)
{
	const volatile struct gate_settings *settings = &tables()->settings;
	union gate_call call = frame->call;
	uint32_t session = settings->session;
	uint64_t sp = entry_sp(frame);
	uint64_t pointer = call.pointer ? frame->arguments[call.pointer - 1] : 0;

	if (hw_call_is_about_heaps(call.kind))
		return before_heap_call(frame, session);
	if (call.kind == HW_CALL_ALLOC && !call.size)
		return call.wraps ? before_arena(frame) : before_string(frame);

	bool frees = call.kind == HW_CALL_FREE;
	bool released = (frees || is_resize(call)) && pointer && forget_block(pointer);
	if (released)
		report(frame, session, frees ? HW_FREE : HW_RELEASE, pointer, 0);
	if (frees)
		return false;
	if (call.wraps)
		return before_object(frame, pointer, released);

	bool counted = settle_counter(call.counted);
	uint64_t thread = this_thread();
	volatile struct gate_counter *counter = counter_of(thread, sp);
	uint64_t size_bytes = requested_bytes(frame);
	bool nested = is_nested(sp);
	uint32_t shift = 0;
	bool sampled = is_due(counter, size_bytes, counted, &shift) && !nested &&
		       is_within_limits(size_bytes);
	uint64_t heap = named_heap(frame);
	if (sampled && heap)
		report(frame, session, HW_GATE_IN_HEAP, heap, 0);

	counter->slow_sp = sp;
	/* A product that overflows fails, and must not pass for the zero that frees a block. */
	frame->pending.size_bytes = size_bytes
					    ?: call.count && frame->arguments[call.size - 1] &&
						       frame->arguments[call.count - 1];
	if (call.kind == HW_CALL_NEW) {
		/* A size that this cuts short is refused anyway. */
		frame->pending.size_bytes %= 1ULL << NEW_SIZE_BITS;
		frame->pending.size_bytes |= (uint64_t)shift << NEW_SIZE_BITS;
		if (sampled)
			watch_for_inner_calls(thread, sp);
		return sampled;
	}

	frame->pending.pointer = pointer;
	frame->pending.heap = heap;
	frame->pending.sampled = sampled;
	frame->pending.shift = shift;
	frame->pending.released = released;
	if (call.nests)
		*mark_at(sp) = sp;
	return sampled || released || call.nests;
}

static uint64_t result_of(const struct gate_frame *frame)
{
	const struct gate_pending *pending = &frame->pending;

	if (frame->call.kind == HW_CALL_ALLOC_INTO)
		return (int)frame->result == 0 && pending->sampled ? *(uint64_t *)pending->pointer
								   : 0;
	if (frame->call.kind == HW_CALL_RESIZE_IN_PLACE)
		return frame->result >= pending->size_bytes ? pending->pointer : 0;
	return frame->result;
}

/* Leaves operator new's size as it was asked for. */
static uint32_t take_shift(struct gate_frame *frame)
{
	if (frame->call.kind != HW_CALL_NEW)
		return frame->pending.shift;

	uint32_t shift = frame->pending.size_bytes >> NEW_SIZE_BITS;
	frame->pending.size_bytes %= 1ULL << NEW_SIZE_BITS;
	return shift;
}

void gate_after(struct gate_frame *frame)
{
	const struct gate_pending *pending = &frame->pending;
	union gate_call call = frame->call;
	uint32_t session = tables()->settings.session;
	uint64_t sp = entry_sp(frame);
	uint64_t thread = this_thread();
	uint64_t address = result_of(frame);
	uint64_t old = is_resize(call) ? pending->pointer : 0;
	bool sampled = call.kind == HW_CALL_NEW ? !had_inner_call(thread, sp) : pending->sampled;

	if (call.wraps && sampled && old)
		sampled = !had_inner_call(thread, sp);
	if (call.nests)
		clear_marks(sp);
	if (!session)
		return;
	if (call.kind == HW_CALL_HEAP_QUERY) {
		report(frame, session, HW_GATE_HEAP_RESULT, pending->pointer, frame->result);
		return;
	}
	if (call.kind == HW_CALL_ALLOC && !call.size)
		sampled = samples_string(frame, session);

	if (address && sampled) {
		uint32_t pace = take_shift(frame) << HW_GATE_PACE_SHIFT;
		if (track_block(frame, session, address)) {
			report(frame, session, (old ? HW_RESIZED : HW_ALLOC) | pace, address, old);
			return;
		}
		report(frame, session, HW_GATE_DROPPED, 0, 0);
	}
	if (old && pending->released) {
		bool stays = !address && pending->size_bytes && remember_block(old, false);
		report(frame, session, stays ? HW_RESIZE_FAILED : HW_RESIZED_AWAY, 0, old);
	}
}
