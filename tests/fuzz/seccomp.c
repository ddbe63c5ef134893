/* A target's seccomp filters. A wrong "yes" would have the gate's installer kill the target. */
#include "ptrace/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "machine/system_call.h"
#include "support/fuzz.h"

struct input {
	struct seccomp_data call;
	uint64_t known;
};

struct state {
	uint32_t a, x, memory[BPF_MEMWORDS];
};

static uint32_t loaded(const struct state *state, struct sock_filter insn,
		       const struct seccomp_data *call)
{
	switch (BPF_MODE(insn.code)) {
	case BPF_ABS:
		return ((const uint32_t *)call)[insn.k / 4];
	case BPF_MEM:
		return state->memory[insn.k];
	default:
		return BPF_MODE(insn.code) == BPF_LEN ? sizeof(*call) : insn.k;
	}
}

static uint32_t calculated(unsigned operation, uint32_t a, uint32_t b)
{
	const uint32_t results[] = {
		[BPF_ADD >> 4] = a + b,	       [BPF_SUB >> 4] = a - b,	     [BPF_MUL >> 4] = a * b,
		[BPF_DIV >> 4] = a / (b ?: 1), [BPF_OR >> 4] = a | b,	     [BPF_AND >> 4] = a & b,
		[BPF_LSH >> 4] = a << b % 32,  [BPF_RSH >> 4] = a >> b % 32, [BPF_NEG >> 4] = -a,
		[BPF_XOR >> 4] = a ^ b,
	};
	return results[operation >> 4];
}

/* What the kernel does with a filter that it has accepted. */
static uint32_t run(const struct sock_filter *insn, const struct seccomp_data *call)
{
	for (struct state s = { 0 };; insn++) {
		uint32_t b = BPF_SRC(insn->code) == BPF_X ? s.x : insn->k;
		unsigned class = BPF_CLASS(insn->code), operation = BPF_OP(insn->code);
		const bool tests[] = { false, s.a == b, s.a > b, s.a >= b, s.a & b };

		if (class == BPF_RET)
			return BPF_RVAL(insn->code) == BPF_A ? s.a : insn->k;
		if (class == BPF_ALU && operation == BPF_DIV && !b)
			return SECCOMP_RET_KILL_THREAD;
		if (class == BPF_LD || class == BPF_LDX)
			*(class == BPF_LD ? &s.a : &s.x) = loaded(&s, *insn, call);
		else if (class == BPF_ST || class == BPF_STX)
			s.memory[insn->k] = class == BPF_ST ? s.a : s.x;
		else if (class == BPF_ALU)
			s.a = calculated(operation, s.a, b);
		else if (class == BPF_MISC)
			s.a = s.x = BPF_MISCOP(insn->code) == BPF_TAX ? s.a : s.x;
		else
			insn += operation == BPF_JA	? insn->k
				: tests[operation >> 4] ? insn->jt
							: insn->jf;
	}
}

/* Whether the kernel would take this instruction, with `left` more after it. */
static bool is_valid(struct sock_filter insn, size_t left)
{
	unsigned operation = BPF_OP(insn.code);

	switch (insn.code) {
	case BPF_RET | BPF_K:
	case BPF_RET | BPF_A:
		return true;
	case BPF_LD | BPF_ABS:
		return left && insn.k < sizeof(struct seccomp_data) && insn.k % 4 == 0;
	case BPF_LD | BPF_MEM:
	case BPF_LDX | BPF_MEM:
	case BPF_ST:
	case BPF_STX:
		return left && insn.k < BPF_MEMWORDS;
	case BPF_LD | BPF_IMM:
	case BPF_LDX | BPF_IMM:
	case BPF_LD | BPF_LEN:
	case BPF_LDX | BPF_LEN:
	case BPF_MISC | BPF_TAX:
	case BPF_MISC | BPF_TXA:
		return left;
	case BPF_JMP | BPF_JA:
		return insn.k < left;
	default:
		if (insn.code > UINT8_MAX || (insn.code == (BPF_ALU | BPF_DIV | BPF_K) && !insn.k))
			return false;
		if (BPF_CLASS(insn.code) == BPF_JMP)
			return operation != BPF_JA && operation <= BPF_JSET &&
			       MAX(insn.jt, insn.jf) < left;
		return left && BPF_CLASS(insn.code) == BPF_ALU &&
		       (operation <= BPF_NEG || operation == BPF_XOR);
	}
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct input input = TAKE(struct input, data, size);
	size_t count = size / sizeof(struct sock_filter);
	g_autoptr(GBytes) program = g_bytes_new(data, size);
	const struct sock_filter *code = g_bytes_get_data(program, NULL);
	struct seccomp_question question = { .number = input.call.nr, .known = input.known };

	/* An argument that is not known is given wrongly. */
	for (size_t i = 0; i < G_N_ELEMENTS(question.arguments); i++)
		question.arguments[i] =
			input.known >> i & 1 ? input.call.args[i] : ~input.call.args[i];
	if (!seccomp_allows(program, &question))
		return false;

	for (size_t i = 0; i < count; i++) {
		if (!is_valid(code[i], count - 1 - i))
			return false;
	}
	input.call.arch = NATIVE_AUDIT_ARCH;
	uint32_t action = run(code, &input.call) & SECCOMP_RET_ACTION_FULL;
	g_assert_true(action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
	return true;
}

void fuzz_seeds(void)
{
	static const struct {
		struct input input;
		struct sock_filter code[12];
	} good = {
		{ { .nr = SYS_mmap, .args = { 0, 4096, 3 } }, 6 },
		{
			BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, arch)),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH, 0, 9),
			BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, args[0])),
			BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 1, 0, 1),
			BPF_STMT(BPF_ST, 0),
			BPF_STMT(BPF_LDX | BPF_IMM, 0),
			BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
			BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, args[2])),
			BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 4),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_X, 0, 0, 1),
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		},
	};
	seed(&good, sizeof(good));
}
