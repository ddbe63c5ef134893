#include "ptrace/continuation.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "machine/thread.h"
#include "proc/auxv.h"
#include "proc/fields.h"
#include "ptrace/remainder.h"
#include "ptrace/tracee.h"

#define PAGE_BYTES 4096
#define SYSCALL_BYTES 2
#define STUB_BYTES 160
#define GATE_SCRIPT_BYTES 320 /* --inject may borrow these, at the very end of the vDSO */
#define NO_RESULT (-4096)

/* Lies below the thread's red zone, where a signal's frame would go. It is small enough for what
 * Go leaves there. */
struct frame {
	long done;
	long first_whole;
	struct system_call second;
	struct system_call original;
	uint64_t return_ip;
	uint64_t return_sp;
	union remainder_data data;

	/* Only for the tracer. */
	long first_result; /* of the original call */
	long known_done;
	uint64_t deadline_ns;
};

G_STATIC_ASSERT(offsetof(struct frame, second) == 16 && offsetof(struct frame, original) == 72 &&
		offsetof(struct frame, return_ip) == 128);

/* A system call keeps all registers but rax, rcx and r11. A second connect calls it EALREADY when
 * it times out. */
/* clang-format off */
__asm__(".pushsection .rodata\n"
	".macro load_arguments at\n"
	"	mov \\at(%rsp), %rdi\n"
	"	mov \\at+8(%rsp), %rsi\n"
	"	mov \\at+16(%rsp), %rdx\n"
	"	mov \\at+24(%rsp), %r10\n"
	"	mov \\at+32(%rsp), %r8\n"
	"	mov \\at+40(%rsp), %r9\n"
	".endm\n"
	".globl continuation_stub\n"
	"continuation_stub:\n"
	"0:	syscall\n"
	"	cmp 8(%rsp), %rax\n"
	"	jne 1f\n"
	"	add %rax, (%rsp)\n"
	"	movq $" G_STRINGIFY(NO_RESULT) ", 8(%rsp)\n"
	"	mov 16(%rsp), %rax\n"
	"	load_arguments 24\n"
	"	jmp 0b\n"
	"1:	mov (%rsp), %rcx\n"
	"	jrcxz 3f\n"
	"	test %rax, %rax\n"
	"	js 2f\n"
	"	add %rax, %rcx\n"
	"2:	mov %rcx, %rax\n"
	"3:	cmpl $" G_STRINGIFY(SYS_connect) ", 72(%rsp)\n"
	"	jne 4f\n"
	"	cmp $-" G_STRINGIFY(EALREADY) ", %eax\n"
	"	jne 4f\n"
	"	mov $-" G_STRINGIFY(EINPROGRESS) ", %rax\n"
	"4:	load_arguments 80\n"
	"	mov 128(%rsp), %rcx\n"
	"	mov 136(%rsp), %rsp\n"
	"	jmp *%rcx\n"
	"	.org continuation_stub + " G_STRINGIFY(STUB_BYTES) ", 0xcc\n"
	".popsection\n");
/* clang-format on */
extern const uint8_t continuation_stub[STUB_BYTES];

static bool is_stub(uint32_t tid, uint64_t address)
{
	uint8_t code[STUB_BYTES];
	return tracee_read(tid, address, code, sizeof(code)) &&
	       memcmp(code, continuation_stub, sizeof(code)) == 0;
}

/* Its address, or 0. With too little padding it takes the last section headers, which only a
 * debugger reads. */
static uint64_t place_stub(uint32_t tid)
{
	uint64_t vdso = auxv_find(tid, AT_SYSINFO_EHDR);
	Elf64_Ehdr image;
	if (!tracee_read(tid, vdso, &image, sizeof(image)) ||
	    memcmp(image.e_ident, ELFMAG, SELFMAG) != 0)
		return 0;

	uint64_t used = image.e_shoff + image.e_shnum * sizeof(Elf64_Shdr);
	uint64_t size = roundup(used, PAGE_BYTES);
	uint64_t offset = MIN(used, size - GATE_SCRIPT_BYTES - STUB_BYTES);
	if (offset < image.e_shoff)
		return 0;
	if (is_stub(tid, vdso + offset))
		return vdso + offset;

	for (size_t at = 0; at < STUB_BYTES; at += sizeof(long)) {
		long word;
		memcpy(&word, continuation_stub + at, sizeof(word));
		if (ptrace(PTRACE_POKETEXT, tid, vdso + offset + at, word) < 0)
			return 0;
	}
	return vdso + offset;
}

static struct system_call call_in(const struct user_regs_struct *registers)
{
	return (struct system_call){ (long)registers->orig_rax,
				     { registers->rdi, registers->rsi, registers->rdx,
				       registers->r10, registers->r8, registers->r9 } };
}

static void put_call(struct user_regs_struct *registers, const struct system_call *call,
		     long result, uint64_t ip, uint64_t sp)
{
	registers->orig_rax = call->number;
	registers->rdi = call->args[0];
	registers->rsi = call->args[1];
	registers->rdx = call->args[2];
	registers->r10 = call->args[3];
	registers->r8 = call->args[4];
	registers->r9 = call->args[5];
	registers->rax = result;
	registers->rip = registers->rcx = ip;
	registers->rsp = sp;
}

/* At the start of a signal handler, orig_rax still names the call that was interrupted. */
static bool is_after_call(const struct user_regs_struct *registers)
{
	return registers->cs == USER_CODE_SEGMENT_64 && (long)registers->orig_rax >= 0 &&
	       registers->rcx == registers->rip;
}

static bool is_interruption(long result)
{
	return result == -EINTR ||
	       (result <= -KERNEL_ERESTARTSYS && result >= -KERNEL_ERESTART_RESTARTBLOCK);
}

/* If the thread is at the stub's call, gives the registers those of the program's own. *last_result
 * is then that of the stub's call. */
static bool leave_stub(uint32_t tid, struct user_regs_struct *registers, struct frame *frame,
		       long *last_result)
{
	bool has_called = is_after_call(registers);
	long result = has_called ? (long)registers->rax : -EINTR;

	if (!is_stub(tid, registers->rip - (has_called ? SYSCALL_BYTES : 0)) ||
	    !tracee_read(tid, registers->rsp, frame, sizeof(*frame)))
		return false;

	*last_result = result;
	if (frame->done)
		result = frame->done + MAX(result, 0);
	else if (is_interruption(result))
		result = frame->first_result;
	else if (frame->original.number == SYS_connect && result == -EALREADY)
		result = -EINPROGRESS;
	put_call(registers, &frame->original, result, frame->return_ip, frame->return_sp);
	return true;
}

static bool write_frame(uint32_t tid, uint64_t address, struct frame *frame)
{
	/* Only this kind of access makes a stack grow. */
	ptrace(PTRACE_PEEKDATA, tid, address, 0);
	return tracee_write(tid, address, frame, sizeof(*frame));
}

/* The kernel makes the first call when it finds no handler to run. */
static bool enter_stub(uint32_t tid, struct user_regs_struct *registers, uint64_t frame_address,
		       const struct remainder *rest, long first_result)
{
	uint64_t stub = place_stub(tid);
	struct frame frame = { .done = rest->done,
			       .first_whole = rest->first_whole ?: NO_RESULT,
			       .second = rest->second,
			       .original = call_in(registers),
			       .return_ip = registers->rip,
			       .return_sp = registers->rsp,
			       .data = rest->data,
			       .first_result = first_result,
			       .known_done = MAX(first_result, rest->done),
			       .deadline_ns = rest->deadline_ns };

	if (!stub || !write_frame(tid, frame_address, &frame))
		return false;
	put_call(registers, &rest->first,
		 first_result == -KERNEL_ERESTARTSYS && !rest->done ? first_result
								    : -KERNEL_ERESTARTNOHAND,
		 stub + SYSCALL_BYTES, frame_address);
	return true;
}

static struct interruption describe(uint32_t pid, uint32_t tid,
				    const struct user_regs_struct *registers,
				    const struct hw_latest_call *latest,
				    const struct frame *earlier)
{
	uint64_t ended_ns = latest && latest->ended_ns ? latest->ended_ns : clock_now_ns();
	bool knows_start = latest && latest->began_ns;

	return (struct interruption){
		.pid = pid,
		.tid = tid,
		.call = call_in(registers),
		.result = (long)registers->rax,
		.began_ns = knows_start ? latest->began_ns : ended_ns,
		.ended_ns = ended_ns,
		.slept_once = knows_start && latest->sleeps <= 1,
		.has_moved_data = (long)registers->rax > earlier->known_done,
		.deadline_ns = earlier->deadline_ns,
	};
}

uint64_t continuation_begin(uint32_t pid, uint32_t tid, const struct hw_latest_call *latest)
{
	struct user_regs_struct registers;
	struct frame earlier = { 0 };

	if (ptrace(PTRACE_GETREGS, tid, 0, &registers) < 0)
		return 0;
	if (latest && latest->number != registers.orig_rax)
		latest = NULL;
	long last_result = (long)registers.rax;
	bool was_in_stub = leave_stub(tid, &registers, &earlier, &last_result);
	bool may_be_signalled = !latest || !latest->ended_ns || latest->was_signalled;
	bool is_cut = last_result < 0 ? is_interruption(last_result) : may_be_signalled;
	if (!is_cut || !is_after_call(&registers))
		return 0;
	/* Should heapwatch die from here on, the thread must not use a frame that is half new. */
	if (was_in_stub)
		ptrace(PTRACE_SETREGS, tid, 0, &registers);

	struct interruption cut = describe(pid, tid, &registers, latest, &earlier);
	uint64_t frame_address = (registers.rsp - RED_ZONE_BYTES - sizeof(struct frame)) & -16;
	struct remainder rest;
	switch (remainder_of(&cut, frame_address + offsetof(struct frame, data), &rest)) {
	case REMAINDER_NONE:
		return 0;
	case REMAINDER_OVERDUE:
		registers.rax = rest.done;
		registers.orig_rax = -1;
		rest.needs_waking = false;
		break;
	case REMAINDER_CALLS:
		if ((cut.result >= 0 || rest.deadline_ns) &&
		    enter_stub(tid, &registers, frame_address, &rest, cut.result))
			break;
		if (!rest.done)
			registers.rax = -KERNEL_ERESTARTNOHAND;
		rest.needs_waking = false;
		break;
	}
	ptrace(PTRACE_SETREGS, tid, 0, &registers);
	return rest.needs_waking ? rest.deadline_ns : 0;
}

static void cancel(uint32_t tid, bool for_good)
{
	struct user_regs_struct registers;
	struct frame frame;
	long last_result;

	if (ptrace(PTRACE_GETREGS, tid, 0, &registers) < 0)
		return;
	bool is_changed = leave_stub(tid, &registers, &frame, &last_result);
	if (for_good && is_after_call(&registers) && (long)registers.rax >= -EINTR) {
		registers.orig_rax = -1;
		is_changed = true;
	}
	if (is_changed)
		ptrace(PTRACE_SETREGS, tid, 0, &registers);
}

void continuation_cancel(uint32_t tid)
{
	cancel(tid, false);
}

void continuation_cancel_for_good(uint32_t tid)
{
	cancel(tid, true);
}

static bool has_signal(const char *status, const char *name, int signal)
{
	return g_ascii_strtoull(fields_find(status, name) ?: "", NULL, 16) >> (signal - 1) & 1;
}

bool continuation_signal_is_ignored(uint32_t tid, int signal)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/status", tid);
	g_autofree char *status = fields_read(AT_FDCWD, path, NULL);
	bool is_by_default =
		signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH;

	return status && (has_signal(status, "SigIgn:", signal) ||
			  (is_by_default && !has_signal(status, "SigCgt:", signal)));
}
