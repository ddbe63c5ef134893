/* A stub is the fast path of one function. It keeps every register but the flags, and rax where the
 * function returns a value. Its arguments are among the first four, which need no REX prefix. */
#include "gate/image.h"

#include <errno.h>

#include "allocators/machine.h"
#include "gate/relocate.h"

#define STUB_ALIGNMENT 64

_Static_assert(GATE_JUMP_BYTES == REDIRECT_JUMP_BYTES, "the plan leaves room for the jump");
_Static_assert(sizeof(struct gate_pending) % 16 == 8, "with a return address, it keeps alignment");

static const uint8_t inside[] = {
#include "gate_inside.inc"
};

struct builder {
	struct emitter out;
	struct gate_header header;
	const struct gate_module *lender;
};

static uint8_t argument(unsigned number)
{
	return machine.arguments[number - 1];
}

/* Clears the zero flag if the block may be sampled. */
static void emit_filter_test(struct emitter *out, const struct redirect *function)
{
	EMIT(out, 0x89, 0xc0 | argument(function->pointer) << 3); /* mov pointer, %eax */
	EMIT(out, 0xc1, 0xe8, GATE_FILTER_SHIFT);		  /* shr $, %eax */
	EMIT(out, 0x48, 0x03, 0x05);				  /* add filter(%rip), %rax */
	emit_distance(out, out->base + offsetof(struct gate_header, filter));
	EMIT(out, 0x80, 0x38, 0x00); /* cmpb $0, (%rax) */
}

/* Leaves the counter's address in rax, and the flags "below or equal" if it has run out. */
static void emit_countdown(struct emitter *out, const struct redirect *function)
{
	uint8_t size = argument(function->size);

	EMIT(out, 0x48, 0x89, 0xe0);		       /* mov %rsp, %rax */
	EMIT(out, 0x48, 0xc1, 0xe8, GATE_STACK_SHIFT); /* shr $, %rax */
	EMIT(out, 0x69, 0xc0);			       /* imul $, %eax, %eax */
	emit_32(out, GATE_STACK_FACTOR);
	EMIT(out, 0x25); /* and $, %eax */
	emit_32(out, GATE_COUNTER_MASK);
	EMIT(out, 0x48, 0x03, 0x05); /* add counters(%rip), %rax */
	emit_distance(out, out->base + offsetof(struct gate_header, counters));

	if (function->count) /* push size; imul count, size */
		EMIT(out, 0x50 | size, 0x48, 0x0f, 0xaf,
		     0xc0 | size << 3 | argument(function->count));
	EMIT(out, 0x48, 0x83, 0xf8 | size, 1); /* cmp $1, size: an empty block counts as a byte */
	EMIT(out, 0x48, 0x19, size << 3);      /* sbb size, (%rax) */
	if (function->count)
		EMIT(out, 0x58 | size); /* pop size */
}

/* Calls the function, which must follow, with a mark that tells its inner calls from the
 * program's. */
static void emit_marked_call(struct emitter *out)
{
	enum {
		MARK = offsetof(struct gate_counter, outer_sp)
	};
	EMIT(out, 0x48, 0x89, 0x60, MARK); /* mov %rsp, MARK(%rax) */
	EMIT(out, 0x50, 0xe8);		   /* push %rax; call */
	guint function = emit_forward(out);
	EMIT(out, 0x48, 0x89, 0x44, 0x24, 0xf8);       /* mov %rax, -8(%rsp) */
	EMIT(out, 0x48, 0x8b, 0x04, 0x24);	       /* mov (%rsp), %rax */
	EMIT(out, 0x48, 0xc7, 0x40, MARK, 0, 0, 0, 0); /* movq $0, MARK(%rax) */
	EMIT(out, 0x48, 0x8b, 0x44, 0x24, 0xf8);       /* mov -8(%rsp), %rax */
	EMIT(out, 0x48, 0x83, 0xc4, 0x08, 0xc3);       /* add $8, %rsp; ret */
	emit_arrive(out, function);
}

/* Calls with the springboard as the return address. An exception passes from there to the program,
 * and a return comes back here. */
static void emit_throwing_call(struct builder *builder, uint64_t function)
{
	struct emitter *out = &builder->out;
	const struct springboard *board = &builder->lender->plan->springboard;
	uint8_t top = board->frame_bytes - 8;

	EMIT(out, 0x48, 0x89, 0x6c, 0x24, top); /* mov %rbp, top(%rsp) */
	if (board->uses_bp)
		EMIT(out, 0x48, 0x8d, 0x6c, 0x24, top); /* lea top(%rsp), %rbp */
	EMIT(out, 0x48, 0x8d, 0x05);			/* lea back(%rip), %rax */
	guint back = emit_forward(out);
	EMIT(out, 0x48, 0x89, 0x04, 0x24); /* mov %rax, (%rsp) */
	EMIT(out, 0x48, 0xb8);		   /* mov $springboard, %rax */
	emit_64(out, gate_module_address(builder->lender, board->file_offset));
	EMIT(out, 0x50, 0xe9); /* push %rax; jmp */
	emit_distance(out, function);

	emit_arrive(out, back);
	EMIT(out, 0x50);			/* push %rax, for the word that `ret` took */
	EMIT(out, 0x48, 0x8b, 0x6c, 0x24, top); /* mov top(%rsp), %rbp */
}

static void emit_routine_call(struct emitter *out, uint32_t routine, union gate_call call)
{
	EMIT(out, 0x68); /* push $ */
	emit_32(out, call.word);
	EMIT(out, 0xe8); /* call */
	emit_distance(out, out->base + routine);
}

static void emit_slow_path(struct builder *builder, const struct redirect *function,
			   uint64_t original, bool counted)
{
	struct emitter *out = &builder->out;
	bool throws = function->call == HW_CALL_NEW;
	uint8_t frame = throws ? builder->lender->plan->springboard.frame_bytes
			       : sizeof(struct gate_pending);
	union gate_call call = { .word = 0 };
	call.kind = function->call;
	call.size = function->size;
	call.count = function->count;
	call.pointer = function->pointer;
	call.nests = function->nests;
	call.counted = counted;
	call.frame_words = frame / 8;

	EMIT(out, 0x48, 0x83, 0xec, frame); /* sub $, %rsp */
	emit_routine_call(out, builder->header.before, call);
	EMIT(out, 0x0f, 0x85); /* jnz */
	guint wanted = emit_forward(out);
	EMIT(out, 0x48, 0x83, 0xc4, frame, 0xe9); /* add $, %rsp; jmp */
	emit_distance(out, original);

	emit_arrive(out, wanted);
	if (throws) {
		emit_throwing_call(builder, original);
	} else {
		EMIT(out, 0xe8); /* call */
		emit_distance(out, original);
	}
	emit_routine_call(out, builder->header.after, call);
	EMIT(out, 0x48, 0x83, 0xc4, frame, 0xc3); /* add $, %rsp; ret */
}

static bool emit_stub(struct builder *builder, const struct redirect *function, uint64_t address,
		      GArray *moved)
{
	struct emitter *out = &builder->out;
	bool frees = function->call == HW_CALL_FREE;
	guint maybe_sampled = 0, run_out = 0, overdrawn = 0;

	if (function->kept_stack_growth) {
		EMIT(out, 0x48, 0x81, 0xc4); /* add $, %rsp */
		emit_32(out, function->kept_stack_growth);
	}
	if (function->pointer && function->call != HW_CALL_ALLOC_INTO) {
		if (frees)
			EMIT(out, 0x50); /* push %rax */
		emit_filter_test(out, function);
		if (frees)
			EMIT(out, 0x58); /* pop %rax */
		EMIT(out, 0x0f, 0x85);	 /* jnz */
		maybe_sampled = emit_forward(out);
	}
	if (!frees) {
		emit_countdown(out, function);
		EMIT(out, 0x0f, 0x86); /* jbe */
		run_out = emit_forward(out);
		/* Threads that share a counter can leave it below zero, where it would never run
		 * out again. */
		EMIT(out, 0x0f, 0x88); /* js */
		overdrawn = emit_forward(out);
	}
	if (function->nests)
		emit_marked_call(out);

	uint64_t original = emit_address(out);
	if (!relocate(out, function, address, moved))
		return false;
	if (maybe_sampled)
		emit_arrive(out, maybe_sampled);
	if (overdrawn)
		emit_arrive(out, overdrawn);
	emit_slow_path(builder, function, original, false);
	if (run_out) {
		emit_arrive(out, run_out);
		emit_slow_path(builder, function, original, true);
	}
	return true;
}

static void align(struct emitter *out)
{
	do
		EMIT(out, 0xf4); /* hlt */
	while (out->bytes->len % STUB_ALIGNMENT);
}

/* When anyone removes a uprobe on the same file, the kernel takes a breakpoint's byte at that
 * place for its own, in any process, and writes the file's byte over it. So a jump has none. */
static struct gate_patch start_stub(struct emitter *out, const struct redirect *function,
				    uint64_t address)
{
	struct gate_patch patch;
	memset(&patch, 0, sizeof(patch));
	patch.address = address;
	patch.jump[0] = 0xe9;
	memcpy(patch.original, function->bytes + function->kept_bytes, GATE_JUMP_BYTES);

	for (align(out);; EMIT(out, 0xf4)) {
		int64_t distance = (int64_t)(emit_address(out) - address - GATE_JUMP_BYTES);
		memcpy(patch.jump + 1, &distance, sizeof(int32_t));
		out->out_of_reach |= distance != (int32_t)distance;
		if (!memchr(patch.jump + 1, GATE_BREAKPOINT, 2))
			break;
	}
	out->out_of_reach |= memchr(patch.jump, GATE_BREAKPOINT, GATE_JUMP_BYTES) != NULL;
	return patch;
}

static int emit_stubs(struct builder *builder, const struct gate_module *module, struct error *err,
		      struct gate_image *image)
{
	const struct plan *plan = module->plan;

	for (size_t i = 0; i < plan->redirect_count; i++) {
		const struct redirect *function = &plan->redirects[i];
		uint64_t address = gate_module_address(module, function->file_offset);
		const char *why = NULL;

		struct gate_patch patch =
			start_stub(&builder->out, function, address + function->kept_bytes);
		if (address < module->start || address + redirect_length(function) > module->end)
			why = "it is not mapped with the rest of the allocator";
		else if (function->call == HW_CALL_NEW && !builder->lender)
			why = "no unwind table offers a way for its exceptions to pass the gate";
		else if (!emit_stub(builder, function, address, image->moved))
			why = "its first instructions cannot be moved";
		if (why)
			return error_set(err, -ENOTSUP, REDIRECT_FAILURE, function->function,
					 module->path, why);
		g_array_append_vals(image->patches, &patch, 1);
	}
	return 0;
}

int gate_image_new(const struct gate_module *module, const struct gate_module *lender,
		   uint64_t address, uint64_t tables, struct error *err, struct gate_image **out)
{
	if (module->plan->redirect_failure)
		return error_set(err, -ENOTSUP, "%s", module->plan->redirect_failure);

	AUTO(gate_image_free) struct gate_image *image = g_new(struct gate_image, 1);
	*image = (struct gate_image){ g_byte_array_new(),
				      g_array_new(FALSE, FALSE, sizeof(struct gate_patch)),
				      g_array_new(FALSE, FALSE, sizeof(struct moved_instruction)) };
	struct builder builder = { .out = { image->bytes, address, false }, .lender = lender };
	struct gate_header *header = &builder.header;
	g_byte_array_append(image->bytes, inside, sizeof(inside));
	memcpy(header, inside, sizeof(*header));

	int rc = emit_stubs(&builder, module, err, image);
	if (rc < 0)
		return rc;

	align(&builder.out);
	header->magic = GATE_MAGIC;
	header->patches = image->bytes->len;
	header->patch_count = image->patches->len;
	header->tables = tables;
	header->counters = tables + offsetof(struct gate_tables, counters);
	header->filter = tables + offsetof(struct gate_tables, filter);
	memcpy(image->bytes->data, header, sizeof(*header));
	g_byte_array_append(image->bytes, (const uint8_t *)image->patches->data,
			    image->patches->len * sizeof(struct gate_patch));

	if (image->bytes->len > GATE_CODE_BYTES)
		return error_set(err, -ENOTSUP,
				 "%s has too many allocator functions for the gate; leave out "
				 "--inject",
				 module->path);
	if (builder.out.out_of_reach)
		return error_set(err, -ERANGE, GATE_NO_ROOM, module->path);
	*out = MOVE(image);
	return 0;
}

void gate_image_free(struct gate_image *image)
{
	g_byte_array_unref(image->bytes);
	g_array_unref(image->patches);
	g_array_unref(image->moved);
	g_free(image);
}
