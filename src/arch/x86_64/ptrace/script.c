#include "ptrace/script.h"

#include "machine/emit.h"
#include "machine/registers.h"

/* Always a mov, which leaves the flags alone. */
static void emit_load(struct emitter *out, uint8_t number, uint64_t value)
{
	bool wide = value >> 32;
	if (wide || number >= R8)
		EMIT(out, 0x40 | wide << 3 | number >> 3);
	EMIT(out, 0xb8 | (number & 7));
	if (wide)
		emit_64(out, value);
	else
		emit_32(out, value);
}

static void emit_call(struct emitter *out, const struct remote_call *call)
{
	static const uint8_t registers[] = { RDI, RSI, RDX, R10, R8, R9 };

	for (unsigned i = 0; i < call->argument_count; i++) {
		uint64_t value = call->arguments[i];
		if (value == REMOTE_FIRST_RESULT) /* mov %rbx, register */
			EMIT(out, 0x48 | registers[i] >> 3, 0x89, 0xd8 | (registers[i] & 7));
		else
			emit_load(out, registers[i], value == REMOTE_NAME ? out->base : value);
	}
	emit_load(out, RAX, call->number);
	EMIT(out, 0x0f, 0x05); /* syscall */
}

/* The registers as the kernel would leave them on its way out, with no signal to handle. */
static struct user_regs_struct resumed(struct user_regs_struct registers)
{
	int64_t error = -(int64_t)registers.rax;
	bool goes_on = error == KERNEL_ERESTART_RESTARTBLOCK;

	if ((int64_t)registers.orig_rax >= 0 &&
	    (goes_on || (error >= KERNEL_ERESTARTSYS && error <= KERNEL_ERESTARTNOHAND))) {
		registers.rax = goes_on ? SYS_restart_syscall : registers.orig_rax;
		registers.rip -= SYSTEM_CALL_BYTES;
	}
	return registers;
}

GByteArray *script_assemble(const struct remote_script *script, const struct remote_call *last,
			    uint64_t address, const struct user_regs_struct *registers,
			    uint64_t signal_mask)
{
	struct emitter out = { g_byte_array_new(), address, false };
	struct user_regs_struct back = resumed(*registers);
	struct script_data data = { SCRIPT_NAME, signal_mask, back.rip };
	const struct {
		uint8_t number;
		uint64_t value;
	} changed[] = { { RAX, back.rax }, { RCX, back.rcx }, { RDX, back.rdx }, { RBX, back.rbx },
			{ RSI, back.rsi }, { RDI, back.rdi }, { R8, back.r8 },	 { R9, back.r9 },
			{ R10, back.r10 }, { R11, back.r11 } };

	g_byte_array_append(out.bytes, (const uint8_t *)&data, sizeof(data));
	for (const struct remote_call *call = script->calls; call->name; call++) {
		emit_call(&out, call);
		if (call == script->calls)
			EMIT(&out, 0x48, 0x89, 0xc3); /* mov %rax, %rbx */
	}
	emit_call(&out, last);
	for (size_t i = 0; i < G_N_ELEMENTS(changed); i++)
		emit_load(&out, changed[i].number, changed[i].value);
	uint64_t resume_at = address + offsetof(struct script_data, resume_at);
	EMIT_TO(&out, resume_at, 0xff, 0x25); /* jmp *resume_at(%rip) */
	return out.bytes;
}
