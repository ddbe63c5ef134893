/* gate/stub_parts.h: the pieces of a stub that the wrappers of pymalloc are made of too. */
#pragma once
#include "allocators/redirect.h"
#include "gate/layout.h"
#include "machine/emit.h"
#include "machine/registers.h"

struct stub_writer;

enum opcode {
	ADD_FROM = 0x03,
	SUBTRACT_WITH_BORROW = 0x19,
	SUBTRACT = 0x29,
	COMPARE_WITH = 0x39,
	MULTIPLY_BY_CONSTANT = 0x69,
	BYTE_AND_CONSTANT = 0x80,
	WORD_AND_BYTE_CONSTANT = 0x83,
	LOAD = 0x8b,
	LOAD_ADDRESS = 0x8d,
	SHIFT = 0xc1,
	SET_CONSTANT = 0xc7,
};

/* In the place of a register, for the opcodes that take a constant. */
enum {
	LEFT = 4,
	RIGHT = 5,
	COMPARING = 7
};

static inline void emit_prefix(struct emitter *out, bool is_wide, uint8_t reg, uint8_t base)
{
	if (is_wide || (reg | base) >> 3)
		EMIT(out, 0x40 | is_wide << 3 | reg >> 3 << 2 | base >> 3);
}

static inline uint8_t operands(uint8_t mode, uint8_t reg, uint8_t base)
{
	return mode << 6 | (reg & 7) << 3 | (base & 7);
}

static inline void emit_on_register(struct emitter *out, bool is_wide, enum opcode opcode,
				    uint8_t reg, uint8_t other)
{
	emit_prefix(out, is_wide, reg, other);
	EMIT(out, opcode, operands(3, reg, other));
}

static inline void emit_on_memory(struct emitter *out, enum opcode opcode, uint8_t reg,
				  uint8_t base, int32_t offset)
{
	bool is_near = offset == (int8_t)offset;

	emit_prefix(out, opcode != BYTE_AND_CONSTANT, reg, base);
	EMIT(out, opcode, operands(is_near ? 1 : 2, reg, base));
	if ((base & 7) == RSP)
		EMIT(out, 0x24);
	if (is_near)
		EMIT(out, offset);
	else
		emit_32(out, offset);
}

static inline void emit_header_sum(struct emitter *out, uint8_t reg, size_t field)
{
	emit_prefix(out, true, reg, 0);
	EMIT_TO(out, out->base + field, ADD_FROM, operands(0, reg, 5));
}

/* The jumps that leave the fast path; 0 for those that a stub does not have. */
struct stub_exits {
	guint near_sample, maybe_sampled, not_home, run_out, overdrawn;
	uint64_t after_filter; /* the address at which a block that is not sampled goes on */
};

/* Sets the zero flag if the block is not sampled. */
void emit_filter_lookup(struct emitter *out, const struct redirect *function);

void emit_filter_test(struct emitter *out, const struct redirect *function,
		      struct stub_exits *exits);

/* Out of line. It falls through if the block may be sampled. */
void emit_fine_filter_test(struct emitter *out, const struct redirect *function,
			   const struct stub_exits *exits);

union gate_call gate_call_of(const struct redirect *function, bool counted);

void emit_slow_path(struct stub_writer *writer, union gate_call call, uint64_t original);
