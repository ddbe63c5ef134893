/* A stub is the fast path of one site. It changes only the flags and the registers that the plan
 * offers. Its slow path starts from the registers and the stack as they were at the entry.
 * frames.c recognises the code that follows each call of an allocator. */
#include "gate/stub.h"

#include "allocators/instruction.h"
#include "gate/relocate.h"
#include "gate/stub_parts.h"

_Static_assert(sizeof(struct gate_pending) % 16 == 8, "with a return address, it keeps alignment");

static void emit_pop(struct emitter *out, uint8_t reg)
{
	emit_prefix(out, false, 0, reg);
	EMIT(out, 0x58 | (reg & 7));
}

static void save_scratch(struct emitter *out, const struct redirect *function, int count)
{
	for (int i = 0; i < count; i++) {
		if (!function->must_save[i])
			continue;
		emit_prefix(out, false, 0, function->scratch[i]);
		EMIT(out, 0x50 | (function->scratch[i] & 7));
	}
}

static void restore_scratch(struct emitter *out, const struct redirect *function, int count)
{
	while (count--) {
		if (function->must_save[count])
			emit_pop(out, function->scratch[count]);
	}
}

static void emit_undo(struct emitter *out, const struct redirect *function)
{
	for (unsigned i = 0; i < function->undo_count; i++) {
		struct redirect_undo undo = function->undo[i];
		if (undo.kind == UNDO_POP) {
			emit_pop(out, undo.to);
		} else if (undo.kind == UNDO_ONE) {
			emit_on_register(out, false, SET_CONSTANT, 0, undo.to);
			emit_32(out, 1);
		} else {
			emit_on_memory(out, undo.kind == UNDO_LOAD ? LOAD : LOAD_ADDRESS, undo.to,
				       undo.from, undo.offset);
		}
	}
}

void emit_filter_lookup(struct emitter *out, const struct redirect *function)
{
	uint8_t place = function->scratch[0];

	save_scratch(out, function, 1);
	emit_on_register(out, false, LOAD, place, function->pointer_in);
	emit_on_register(out, false, SHIFT, RIGHT, place);
	EMIT(out, GATE_FILTER_SHIFT);
	emit_header_sum(out, place, offsetof(struct gate_header, filter));
	emit_on_memory(out, BYTE_AND_CONSTANT, COMPARING, place, 0);
	EMIT(out, 0);
	restore_scratch(out, function, 1);
}

void emit_filter_test(struct emitter *out, const struct redirect *function,
		      struct stub_exits *exits)
{
	emit_filter_lookup(out, function);
	exits->near_sample = EMIT_FORWARD(out, 0x0f, 0x85); /* jnz */
	exits->after_filter = emit_address(out);
}

void emit_fine_filter_test(struct emitter *out, const struct redirect *function,
			   const struct stub_exits *exits)
{
	uint8_t place = function->scratch[0];

	if (exits->near_sample)
		emit_arrive(out, exits->near_sample);
	save_scratch(out, function, 1);
	emit_on_register(out, false, LOAD, place, function->pointer_in);
	emit_on_register(out, false, SHIFT, LEFT, place);
	EMIT(out, 32 - GATE_FINE_FILTER_BITS - GATE_FINE_FILTER_SHIFT);
	emit_on_register(out, false, SHIFT, RIGHT, place);
	EMIT(out, 32 - GATE_FINE_FILTER_BITS);
	emit_header_sum(out, place, offsetof(struct gate_header, filter));
	emit_on_memory(out, BYTE_AND_CONSTANT, COMPARING, place, GATE_FILTER_BYTES);
	EMIT(out, 0);
	restore_scratch(out, function, 1);
	EMIT_TO(out, exits->after_filter, 0x0f, 0x84); /* jz */
}

static void emit_home(struct emitter *out, uint8_t counter, uint8_t key)
{
	emit_on_register(out, false, MULTIPLY_BY_CONSTANT, counter, key);
	emit_32(out, GATE_THREAD_FACTOR);
	emit_on_register(out, false, SHIFT, RIGHT, counter);
	EMIT(out, 32 - GATE_COUNTER_BITS);
	emit_on_register(out, false, SHIFT, LEFT, counter);
	EMIT(out, GATE_COUNTER_SHIFT);
	emit_header_sum(out, counter, offsetof(struct gate_header, counters));
}

/* Leaves its address in the first scratch register, and the zero flag set if it is the thread's. */
static void emit_home_counter(struct stub_writer *writer, const struct redirect *function)
{
	struct emitter *out = &writer->out;
	uint8_t counter = function->scratch[0], thread = function->scratch[1];

	if (writer->header.thread_source == GATE_THREAD_IN_TLS) {
		EMIT(out, 0x64);
		emit_prefix(out, true, thread, 0);
		EMIT(out, LOAD, operands(0, thread, RSP), 0x25, 0, 0, 0, 0); /* mov %fs:0, thread */
	} else {
		EMIT(out, 0xf3);
		emit_prefix(out, true, 0, thread);
		EMIT(out, 0x0f, 0xae, operands(3, 0, thread)); /* rdfsbase thread */
	}
	emit_home(out, counter, thread);
	emit_on_memory(out, COMPARE_WITH, thread, counter, offsetof(struct gate_counter, owner));
}

static void emit_countdown(struct stub_writer *writer, const struct redirect *function,
			   struct stub_exits *exits)
{
	struct emitter *out = &writer->out;
	uint8_t size = function->count ? function->scratch[1] : function->size_in;

	save_scratch(out, function, 2);
	if (writer->header.thread_source == GATE_THREAD_UNKNOWN) {
		exits->not_home = EMIT_FORWARD(out, 0xe9); /* jmp */
		return;
	}
	emit_home_counter(writer, function);
	exits->not_home = EMIT_FORWARD(out, 0x0f, 0x85); /* jne */

	if (function->count) {
		emit_on_register(out, true, LOAD, size, function->size_in);
		emit_prefix(out, true, size, function->count_in);
		EMIT(out, 0x0f, 0xaf, operands(3, size, function->count_in)); /* imul */
	}
	/* The borrow makes an empty block count as a byte. */
	emit_on_register(out, true, WORD_AND_BYTE_CONSTANT, COMPARING, size);
	EMIT(out, 1);
	emit_on_memory(out, SUBTRACT_WITH_BORROW, size, function->scratch[0],
		       offsetof(struct gate_counter, bytes_left));
	restore_scratch(out, function, 2);
	exits->run_out = EMIT_FORWARD(out, 0x0f, 0x86); /* jbe */
	/* It had run out already, so another thread has it too. */
	exits->overdrawn = EMIT_FORWARD(out, 0x0f, 0x88); /* js */
}

/* Calls the function, which must follow, with a mark that tells its inner calls from the
 * program's. */
static void emit_marked_call(struct emitter *out)
{
	const uint8_t mark = offsetof(struct gate_counter, outer_sp);

	emit_on_register(out, true, LOAD, RAX, RSP);
	emit_on_register(out, true, SHIFT, RIGHT, RAX);
	EMIT(out, GATE_STRETCH_SHIFT);
	emit_home(out, RAX, RAX);
	EMIT(out, 0x48, 0x89, 0x60, mark);		/* mov %rsp, mark(%rax) */
	guint function = EMIT_FORWARD(out, 0x50, 0xe8); /* push %rax; call */
	EMIT(out, 0x48, 0x89, 0x44, 0x24, 0xf8);	/* mov %rax, -8(%rsp) */
	EMIT(out, 0x48, 0x8b, 0x04, 0x24);		/* mov (%rsp), %rax */
	EMIT(out, 0x48, 0xc7, 0x40, mark, 0, 0, 0, 0);	/* movq $0, mark(%rax) */
	EMIT(out, 0x48, 0x8b, 0x44, 0x24, 0xf8);	/* mov -8(%rsp), %rax */
	EMIT(out, 0x48, 0x83, 0xc4, 0x08, 0xc3);	/* add $8, %rsp; ret */
	emit_arrive(out, function);
}

/* Calls with the springboard as the return address. An exception passes from there to the program,
 * and a return comes back here. */
static void emit_throwing_call(struct stub_writer *writer, uint64_t function)
{
	struct emitter *out = &writer->out;
	const struct springboard *board = writer->springboard;
	uint8_t top = board->frame_bytes - 8;

	EMIT(out, 0x48, 0x89, 0x6c, 0x24, top); /* mov %rbp, top(%rsp) */
	if (board->uses_bp)
		EMIT(out, 0x48, 0x8d, 0x6c, 0x24, top);	  /* lea top(%rsp), %rbp */
	guint back = EMIT_FORWARD(out, 0x48, 0x8d, 0x05); /* lea back(%rip), %rax */
	EMIT(out, 0x48, 0x89, 0x04, 0x24);		  /* mov %rax, (%rsp) */
	EMIT(out, 0x48, 0xb8);				  /* mov $springboard, %rax */
	emit_64(out, writer->springboard_address);
	EMIT_TO(out, function, 0x50, 0xe9); /* push %rax; jmp */

	emit_arrive(out, back);
	EMIT(out, 0x50);			/* push %rax, for the word that `ret` took */
	EMIT(out, 0x48, 0x8b, 0x6c, 0x24, top); /* mov top(%rsp), %rbp */
}

static void emit_routine_call(struct emitter *out, uint32_t routine, union gate_call call)
{
	EMIT(out, 0x68); /* push $ */
	emit_32(out, call.word);
	EMIT_TO(out, out->base + routine, 0xe8); /* call */
}

union gate_call gate_call_of(const struct redirect *function, bool counted)
{
	union gate_call call = { .word = 0 };
	call.kind = function->call;
	call.size = function->size;
	call.count = function->count;
	call.pointer = function->pointer;
	call.heap = function->heap;
	call.detail = function->detail;
	call.nests = function->nests;
	call.counted = counted;
	return call;
}

void emit_slow_path(struct stub_writer *writer, union gate_call call, uint64_t original)
{
	struct emitter *out = &writer->out;
	bool throws = call.kind == HW_CALL_NEW;
	uint8_t frame = throws ? writer->springboard->frame_bytes : sizeof(struct gate_pending);

	call.frame_words = frame / 8;
	EMIT(out, 0x48, 0x83, 0xec, frame); /* sub $, %rsp */
	emit_routine_call(out, writer->header.before, call);
	guint wanted = EMIT_FORWARD(out, 0x0f, 0x85);	       /* jnz */
	EMIT_TO(out, original, 0x48, 0x83, 0xc4, frame, 0xe9); /* add $, %rsp; jmp */

	emit_arrive(out, wanted);
	if (throws)
		emit_throwing_call(writer, original);
	else
		EMIT_TO(out, original, 0xe8); /* call */
	emit_routine_call(out, writer->header.after, call);
	EMIT(out, 0x48, 0x83, 0xc4, frame, 0xc3); /* add $, %rsp; ret */
}

static bool is_called(const struct redirect *function)
{
	const struct redirect_step *site = redirect_site(function);
	return (function->form == REDIRECT_RETARGET || function->form == REDIRECT_SLOT) &&
	       instruction_decode((struct bytes){ site->bytes, site->length }, 0).flow == FLOW_CALL;
}

static void emit_exits(struct stub_writer *writer, const struct redirect *function,
		       const struct stub_exits *exits, uint64_t original)
{
	struct emitter *out = &writer->out;

	guint maybe_sampled = exits->maybe_sampled;
	if (exits->near_sample) {
		emit_fine_filter_test(out, function, exits);
		maybe_sampled = EMIT_FORWARD(out, 0xe9); /* jmp */
	}
	if (exits->not_home) {
		emit_arrive(out, exits->not_home);
		restore_scratch(out, function, 2);
	}
	if (maybe_sampled)
		emit_arrive(out, maybe_sampled);
	if (exits->overdrawn)
		emit_arrive(out, exits->overdrawn);
	for (int counted = 0; counted <= (exits->run_out != 0); counted++) {
		if (counted)
			emit_arrive(out, exits->run_out);
		if (function->resume)
			emit_undo(out, function);
		emit_slow_path(writer, gate_call_of(function, counted), original);
	}
}

static void emit_fast_path(struct stub_writer *writer, const struct redirect *function,
			   struct stub_exits *exits)
{
	struct emitter *out = &writer->out;

	if (function->pointer_in != HW_NO_REGISTER)
		emit_filter_test(out, function, exits);
	if (function->call != HW_CALL_FREE)
		emit_countdown(writer, function, exits);
	if (function->nests) {
		g_assert(!function->resume && function->scratch[0] == RAX &&
			 !function->must_save[0]);
		emit_marked_call(out);
	}
}

bool stub_emit(struct stub_writer *writer, const struct redirect *function)
{
	struct emitter *out = &writer->out;
	struct stub_exits exits = { 0 };

	if (function->form == REDIRECT_SLOT)
		emit_64(out, emit_address(out) + sizeof(uint64_t));
	if (is_called(function))
		emit_on_memory(out, LOAD_ADDRESS, RSP, RSP, WORD_BYTES);
	if (!function->resume)
		emit_undo(out, function);
	if (redirect_has_fast_path(function))
		emit_fast_path(writer, function, &exits);
	else
		exits.maybe_sampled = EMIT_FORWARD(out, 0xe9); /* jmp */
	if (function->resume && !relocate(out, function, writer->file_address, function->resume))
		return false;

	uint64_t original = emit_address(out);
	if (!relocate(out, function, writer->file_address, 0))
		return false;
	emit_exits(writer, function, &exits, original);
	return true;
}
