#include "ptrace/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/cleanup.h"
#include "machine/system_call.h"
#include "proc/fields.h"
#include "proc/files.h"

/* Each test of an unknown word doubles the paths. */
#define MAX_STEPS 100000

struct word {
	uint32_t value;
	bool known;
};

struct path {
	size_t next;
	struct word a, x, memory[BPF_MEMWORDS];
};

GPtrArray *seccomp_read_filters(uint32_t tid)
{
	g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func((void *)g_bytes_unref);
	g_autofree struct sock_filter *code = g_new(struct sock_filter, BPF_MAXINSNS);
	long length;

	while ((length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, (long)programs->len, code)) > 0)
		g_ptr_array_add(programs, g_bytes_new(code, length * sizeof(*code)));
	return errno == ENOENT ? MOVE(programs) : NULL;
}

static struct word load_field(const struct seccomp_question *question, uint32_t offset)
{
	uint32_t index = (offset - offsetof(struct seccomp_data, args)) / 8;

	if (offset == offsetof(struct seccomp_data, nr))
		return (struct word){ question->number, true };
	if (offset == offsetof(struct seccomp_data, arch))
		return (struct word){ NATIVE_AUDIT_ARCH, true };
	if (index >= G_N_ELEMENTS(question->arguments))
		return (struct word){ 0 };
	return (struct word){ question->arguments[index] >> offset % 8 * 8,
			      question->known >> index & 1 };
}

static struct word load(const struct path *path, const struct seccomp_question *question,
			const struct sock_filter *insn)
{
	switch (BPF_MODE(insn->code)) {
	case BPF_ABS:
		return load_field(question, insn->k);
	case BPF_IMM:
		return (struct word){ insn->k, true };
	case BPF_MEM:
		return path->memory[insn->k % BPF_MEMWORDS];
	default:
		return (struct word){ 0 };
	}
}

/* Filters mask and compare. The result of any other arithmetic is taken as unknown. */
static struct word calculate(unsigned operation, struct word a, struct word b)
{
	if (operation != BPF_AND && operation != BPF_OR)
		return (struct word){ 0 };
	uint32_t value = operation == BPF_AND ? a.value & b.value : a.value | b.value;
	return (struct word){ value, a.known && b.known };
}

static bool holds(unsigned test, uint32_t a, uint32_t b)
{
	return test == BPF_JEQ	 ? a == b
	       : test == BPF_JGT ? a > b
	       : test == BPF_JGE ? a >= b
				 : a & b;
}

/* Where the outcome is unknown, the path goes one way and a copy of it the other. */
static void jump(struct path *path, const struct sock_filter *insn, struct word operand,
		 GArray *pending)
{
	if (BPF_OP(insn->code) == BPF_JA) {
		path->next += insn->k;
		return;
	}
	bool taken = holds(BPF_OP(insn->code), path->a.value, operand.value);
	if (!path->a.known || !operand.known) {
		struct path other = *path;
		other.next += taken ? insn->jf : insn->jt;
		g_array_append_val(pending, other);
	}
	path->next += taken ? insn->jt : insn->jf;
}

static void step(struct path *path, const struct sock_filter *insn,
		 const struct seccomp_question *question, GArray *pending)
{
	struct word operand =
		BPF_SRC(insn->code) == BPF_X ? path->x : (struct word){ insn->k, true };

	switch (BPF_CLASS(insn->code)) {
	case BPF_LD:
		path->a = load(path, question, insn);
		break;
	case BPF_LDX:
		path->x = load(path, question, insn);
		break;
	case BPF_ST:
		path->memory[insn->k % BPF_MEMWORDS] = path->a;
		break;
	case BPF_STX:
		path->memory[insn->k % BPF_MEMWORDS] = path->x;
		break;
	case BPF_ALU:
		path->a = calculate(BPF_OP(insn->code), path->a, operand);
		break;
	case BPF_JMP:
		jump(path, insn, operand, pending);
		break;
	default:
		if (BPF_MISCOP(insn->code) == BPF_TAX)
			path->x = path->a;
		else
			path->a = path->x;
	}
}

static bool lets_call_through(const struct path *path, const struct sock_filter *insn)
{
	struct word result =
		BPF_RVAL(insn->code) == BPF_A ? path->a : (struct word){ insn->k, true };
	uint32_t action = result.value & SECCOMP_RET_ACTION_FULL;
	return result.known && (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
}

bool seccomp_allows(GBytes *program, const struct seccomp_question *question)
{
	size_t bytes;
	const struct sock_filter *code = g_bytes_get_data(program, &bytes);
	g_autoptr(GArray) pending = ARRAY_OF(struct path);
	struct path path = { .a.known = true, .x.known = true };

	for (int steps = 0; steps < MAX_STEPS && path.next < bytes / sizeof(*code); steps++) {
		const struct sock_filter *insn = &code[path.next++];
		if (BPF_CLASS(insn->code) != BPF_RET) {
			step(&path, insn, question, pending);
			continue;
		}
		if (!lets_call_through(&path, insn))
			return false;
		if (!pending->len)
			return true;
		path = g_array_index(pending, struct path, pending->len - 1);
		g_array_set_size(pending, pending->len - 1);
	}
	return false;
}

bool seccomp_all_allow(const GPtrArray *programs, const struct seccomp_question *question)
{
	FOR_EACH_POINTER(GBytes, program, programs) {
		if (!seccomp_allows(program, question))
			return false;
	}
	return true;
}

bool seccomp_may_forbid(uint32_t tid, uint32_t number)
{
	g_autoptr(GPtrArray) filters = seccomp_read_filters(tid);
	if (filters)
		return !seccomp_all_allow(filters, &(struct seccomp_question){ .number = number });
	if (errno == EINVAL)
		return false; /* it has none */

	g_autofree char *status = proc_read(tid, "status");
	return fields_number(status, "Seccomp:");
}
