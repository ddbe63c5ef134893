/* A wrapper is called through a pointer, so it may change any register that a call may. */
#include "gate/wrappers.h"

#include "gate/stub_parts.h"
#include "runtimes/python/pymalloc.h"

/* Leaves its address in rax, less the size of the threads' counters, which come first. */
static void emit_object_counter(struct emitter *out, bool has_one_gil)
{
	if (has_one_gil) {
		EMIT_TO(out, out->base + offsetof(struct gate_header, counters), 0x48, LOAD, 0x05);
		return;
	}
	/* The thread pointer's low 16 bits tell little. */
	EMIT(out, 0x64, MULTIPLY_BY_CONSTANT, 0x04, 0x25, 2, 0, 0, 0); /* imul $, %fs:2, %eax */
	emit_32(out, GATE_THREAD_FACTOR);
	EMIT(out, 0x25); /* and $, %eax */
	emit_32(out, (GATE_OBJECT_COUNTERS - 1) << GATE_COUNTER_SHIFT);
	emit_header_sum(out, RAX, offsetof(struct gate_header, counters));
}

/* Blocks of every size are counted down, which saves a test. The slow path tells them apart. */
static void emit_object_countdown(struct emitter *out, const struct redirect *function,
				  bool has_one_gil, uint64_t original)
{
	uint8_t size = function->count ? RCX : function->size_in;

	if (function->count)
		EMIT(out, 0x48, 0x89, 0xf1, 0x48, 0x0f, 0xaf, 0xca); /* rcx = rsi * rdx */
	emit_object_counter(out, has_one_gil);
	emit_on_memory(out, SUBTRACT, size, RAX, 1 << GATE_COUNTER_BITS << GATE_COUNTER_SHIFT);
	EMIT_TO(out, original, 0x0f, 0x8f); /* jg */
}

static void emit_wrapper_exit(struct stub_writer *writer, const struct redirect *function,
			      bool counted, uint64_t original)
{
	union gate_call call = gate_call_of(function, counted);
	call.wraps = true;
	emit_slow_path(writer, call, original);
}

static void emit_wrapper(struct stub_writer *writer, const struct redirect *function,
			 bool has_one_gil, uint64_t original)
{
	struct emitter *out = &writer->out;
	struct stub_exits exits = { .after_filter = original };

	if (function->call == HW_CALL_FREE) {
		emit_filter_lookup(out, function);
		EMIT_TO(out, original, 0x0f, 0x84); /* jz */
	} else {
		if (function->pointer)
			emit_filter_test(out, function, &exits);
		emit_object_countdown(out, function, has_one_gil, original);
		emit_wrapper_exit(writer, function, true, original);
	}
	if (!function->pointer)
		return;
	emit_fine_filter_test(out, function, &exits);
	emit_object_counter(out, has_one_gil);
	emit_wrapper_exit(writer, function, false, original);
}

/* Its frame marks the mapping as the allocator's. The same function maps the interpreter's stacks,
 * which are far smaller. */
static void emit_arena_wrapper(struct stub_writer *writer, uint64_t original)
{
	EMIT(&writer->out, 0x48, 0x81, 0xfe); /* cmp $, %rsi */
	emit_32(&writer->out, GATE_SMALLEST_ARENA);
	EMIT_TO(&writer->out, original, 0x0f, 0x82); /* jb */
	emit_wrapper_exit(writer, &(struct redirect){ .call = HW_CALL_ALLOC }, false, original);
}

void wrappers_emit(struct stub_writer *writer, bool has_one_gil, struct gate_wrapping *wrapping)
{
	/* The first argument is the table's context. */
	static const struct redirect functions[PYMALLOC_FUNCTIONS] = {
		[PYMALLOC_MALLOC] = { .call = HW_CALL_ALLOC, .size = 2, .size_in = RSI },
		[PYMALLOC_CALLOC] = { .call = HW_CALL_ALLOC, .size = 3, .count = 2 },
		[PYMALLOC_REALLOC] = { .call = HW_CALL_RESIZE,
				       .size = 3,
				       .size_in = RDX,
				       .pointer = 2,
				       .pointer_in = RSI,
				       .scratch = { RAX } },
		[PYMALLOC_FREE] = { .call = HW_CALL_FREE,
				    .pointer = 2,
				    .pointer_in = RSI,
				    .scratch = { RAX } },
	};

	for (size_t i = 0; i <= GATE_WRAPPED_ARENA; i++) {
		emit_padding(&writer->out, STUB_ALIGNMENT);
		wrapping->wrappers[i] = emit_address(&writer->out);
		if (i == GATE_WRAPPED_ARENA)
			emit_arena_wrapper(writer, wrapping->originals[i]);
		else
			emit_wrapper(writer, &functions[i], has_one_gil, wrapping->originals[i]);
	}
}
