/* Rules for code that has no call frame information. */
#include <string.h>

#include "machine/decoder.h"
#include "symbols/frame_rule.h"

#define MAX_START_CODE_BYTES 128

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define CLEAR_EBP "\x31\xed"
#define CLEAR_RBP "\x48\x31\xed"
#define RSP_TO_RDI "\x48\x89\xe7"
#define MUSL_THREAD_START "\x31\xed\x5f\x41\xff\xd1" /* xor ebp, ebp; pop rdi; call r9 */
#define CONTEXT_START "\x48\x89\xdc\x48\x8b\x3c\x24" /* mov rsp, rbx; mov rdi, [rsp] */
#define FIBER_START "\xff\xe3"			     /* jmp rbx */
#define FIBER_END "\x48\x31\xff\xe8"		     /* xor rdi, rdi; call _exit */
#define RT_SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"

#define BEGINS_WITH(code, literal)                                                                 \
	((code).size >= sizeof(literal) - 1 &&                                                     \
	 memcmp((code).data, literal, sizeof(literal) - 1) == 0)

static struct bytes past_endbr(struct bytes code)
{
	return BEGINS_WITH(code, ENDBR64) ? bytes_from(code, strlen(ENDBR64)) : code;
}

/* A library's entry point is often just its first function, which does have a caller. */
static bool starts_a_process(struct bytes code)
{
	code = past_endbr(code);
	return BEGINS_WITH(code, CLEAR_EBP) || BEGINS_WITH(code, CLEAR_RBP) ||
	       BEGINS_WITH(code, RSP_TO_RDI);
}

static bool is_start_code(const struct elf_file *elf, uint64_t address)
{
	uint64_t distance = address - elf->entry;
	struct bytes code = elf_file_bytes_at(elf, elf->entry);
	if (distance >= MAX_START_CODE_BYTES || !starts_a_process(code))
		return false;

	for (size_t at = 0;;) {
		struct decoded d;
		if (!decode_instruction(code.data + at, code.size - at, &d))
			return false;
		at += d.info.length;
		if (distance < at)
			return true;
		if (d.info.mnemonic == ZYDIS_MNEMONIC_JMP ||
		    d.info.mnemonic == ZYDIS_MNEMONIC_RET || d.info.mnemonic == ZYDIS_MNEMONIC_HLT)
			return false;
	}
}

static bool is_thread_start(const struct elf_file *elf, uint64_t address)
{
	struct bytes code = elf_file_bytes_at(elf, address + 1 - strlen(MUSL_THREAD_START));
	return BEGINS_WITH(code, MUSL_THREAD_START);
}

/* glibc's makecontext has a coroutine return to the first byte of a function, so the address that
 * is looked up lies in the padding before it. */
static bool is_coroutine_start(const struct elf_file *elf, uint64_t address)
{
	struct bytes code = past_endbr(elf_file_bytes_at(elf, address + 1));
	return BEGINS_WITH(code, CONTEXT_START);
}

/* Boost's make_fcontext pushes a return address and jumps to the fiber's function. */
static bool is_fiber_start(const struct elf_file *elf, uint64_t address)
{
	struct bytes jump = elf_file_bytes_at(elf, address + 1 - strlen(FIBER_START));
	struct bytes end = past_endbr(bytes_from(jump, strlen(FIBER_START)));
	return BEGINS_WITH(jump, FIBER_START) && BEGINS_WITH(end, FIBER_END);
}

/* A return address is looked up one byte early, and an interrupted one exactly. */
static bool is_signal_return(const struct elf_file *elf, uint64_t address)
{
	struct bytes exact = elf_file_bytes_at(elf, address);
	struct bytes next = elf_file_bytes_at(elf, address + 1);
	return BEGINS_WITH(exact, RT_SIGRETURN) || BEGINS_WITH(next, RT_SIGRETURN);
}

struct hw_rule bare_code_rule(const struct elf_file *elf, uint64_t address)
{
	if (is_start_code(elf, address) || is_thread_start(elf, address) ||
	    is_coroutine_start(elf, address) || is_fiber_start(elf, address))
		return (struct hw_rule){ .kind = HW_RULE_OUTERMOST };
	if (is_signal_return(elf, address))
		return (struct hw_rule){ .kind = HW_RULE_SIGNAL };
	return (struct hw_rule){ .kind = HW_RULE_FRAME_POINTER };
}
