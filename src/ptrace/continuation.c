#include "ptrace/continuation.h"

#include <elf.h>
#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/page.h"
#include "proc/auxv.h"
#include "proc/fields.h"
#include "proc/files.h"
#include "ptrace/cave.h"
#include "ptrace/continuation_stub.h"
#include "ptrace/tracee.h"

static bool is_stub(uint32_t tid, uint64_t address)
{
	uint8_t code[STUB_BYTES];
	return tracee_read(tid, address, code, sizeof(code)) &&
	       memcmp(code, continuation_stub, sizeof(code)) == 0;
}

/* Its address, or 0. The very end of the vDSO is left for a script. With too little padding the
 * stub takes the last section headers, which only a debugger reads. */
static uint64_t place_stub(uint32_t tid)
{
	uint64_t vdso = auxv_find(tid, AT_SYSINFO_EHDR);
	Elf64_Ehdr header;
	if (!tracee_read(tid, vdso, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return 0;

	uint64_t used = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
	uint64_t size = roundup(used, page_bytes());
	uint64_t offset = MIN(used, size - CAVE_BYTES - STUB_BYTES);
	if (offset < header.e_shoff)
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

static bool is_interruption(long result)
{
	return result == -EINTR ||
	       (result <= -KERNEL_ERESTARTSYS && result >= -KERNEL_ERESTART_RESTARTBLOCK);
}

/* If the thread is at the stub's call, gives the registers those of the program's own. *last_result
 * is then that of the stub's call. */
static bool leave_stub(uint32_t tid, struct user_regs_struct *registers, struct stub_frame *frame,
		       long *last_result)
{
	bool has_called = system_call_is_returning(registers);
	long result = has_called ? system_call_result(registers) : -EINTR;

	if (!is_stub(tid, registers_instruction_pointer(registers) -
				  (has_called ? SYSTEM_CALL_BYTES : 0)) ||
	    !tracee_read(tid, registers_stack_pointer(registers), frame, sizeof(*frame)))
		return false;

	*last_result = result;
	if (frame->done)
		result = frame->done + MAX(result, 0);
	else if (is_interruption(result))
		result = frame->first_result;
	else if (frame->original.number == SYS_connect && result == -EALREADY)
		result = -EINPROGRESS;
	system_call_put(registers, &frame->original, result, frame->return_ip, frame->return_sp);
	return true;
}

/* The kernel makes the first call when it finds no handler to run. */
static bool enter_stub(uint32_t tid, struct user_regs_struct *registers, uint64_t frame_address,
		       const struct remainder *rest, long first_result)
{
	uint64_t stub = place_stub(tid);
	struct stub_frame frame = { .done = rest->done,
				    .first_whole = rest->first_whole ?: NO_RESULT,
				    .second = rest->second,
				    .original = system_call_in(registers),
				    .return_ip = registers_instruction_pointer(registers),
				    .return_sp = registers_stack_pointer(registers),
				    .data = rest->data,
				    .first_result = first_result,
				    .known_done = MAX(first_result, rest->done),
				    .deadline_ns = rest->deadline_ns };

	if (!stub)
		return false;
	/* Only this kind of access makes a stack grow. */
	ptrace(PTRACE_PEEKDATA, tid, frame_address, 0);
	if (!tracee_write(tid, frame_address, &frame, sizeof(frame)))
		return false;

	bool heeds_sa_restart = first_result == -KERNEL_ERESTARTSYS && !rest->done;
	long result = heeds_sa_restart ? first_result : -KERNEL_ERESTARTNOHAND;
	system_call_put(registers, &rest->first, result, stub + SYSTEM_CALL_BYTES, frame_address);
	return true;
}

static struct interruption describe(uint32_t pid, uint32_t tid,
				    const struct user_regs_struct *registers,
				    const struct hw_latest_call *latest,
				    const struct stub_frame *earlier)
{
	uint64_t ended_ns = latest && latest->ended_ns ? latest->ended_ns : clock_now_ns();
	bool knows_start = latest && latest->began_ns;

	return (struct interruption){
		.pid = pid,
		.tid = tid,
		.call = system_call_in(registers),
		.result = system_call_result(registers),
		.began_ns = knows_start ? latest->began_ns : ended_ns,
		.ended_ns = ended_ns,
		.slept_once = knows_start && latest->sleeps <= 1,
		.has_moved_data = system_call_result(registers) > earlier->known_done,
		.deadline_ns = earlier->deadline_ns,
	};
}

uint64_t continuation_begin(uint32_t pid, uint32_t tid, const struct hw_latest_call *latest)
{
	struct user_regs_struct registers;
	struct stub_frame earlier = { 0 };

	if (!registers_read(tid, &registers))
		return 0;
	if (latest && latest->number != system_call_in(&registers).number)
		latest = NULL;
	long last_result = system_call_result(&registers);
	bool was_in_stub = leave_stub(tid, &registers, &earlier, &last_result);
	bool may_be_signalled = !latest || !latest->ended_ns || latest->was_signalled;
	bool is_cut = last_result < 0 ? is_interruption(last_result) : may_be_signalled;
	if (!is_cut || !system_call_is_returning(&registers))
		return 0;
	/* Should heapwatch die from here on, the thread must not use a frame that is half new. */
	if (was_in_stub)
		registers_write(tid, &registers);

	struct interruption cut = describe(pid, tid, &registers, latest, &earlier);
	uint64_t frame_address =
		(registers_stack_pointer(&registers) - RED_ZONE_BYTES - sizeof(struct stub_frame)) &
		-16;
	struct remainder rest;
	switch (remainder_of(&cut, frame_address + offsetof(struct stub_frame, data), &rest)) {
	case REMAINDER_NONE:
		return 0;
	case REMAINDER_OVERDUE:
		system_call_set_result(&registers, rest.done);
		system_call_forget(&registers);
		rest.needs_waking = false;
		break;
	case REMAINDER_CALLS:
		if ((cut.result >= 0 || rest.deadline_ns) &&
		    enter_stub(tid, &registers, frame_address, &rest, cut.result))
			break;
		if (!rest.done)
			system_call_set_result(&registers, -KERNEL_ERESTARTNOHAND);
		rest.needs_waking = false;
		break;
	}
	registers_write(tid, &registers);
	return rest.needs_waking ? rest.deadline_ns : 0;
}

void continuation_renew(uint32_t pid, uint32_t tid)
{
	struct user_regs_struct registers;
	struct stub_frame frame;
	long last_result;

	if (registers_read(tid, &registers) && leave_stub(tid, &registers, &frame, &last_result) &&
	    frame.deadline_ns)
		continuation_begin(pid, tid, NULL);
}

void continuation_cancel(uint32_t tid, bool is_job_stop)
{
	struct user_regs_struct registers;
	struct stub_frame frame;
	long last_result;

	if (!registers_read(tid, &registers))
		return;
	bool is_changed = leave_stub(tid, &registers, &frame, &last_result);
	if (is_job_stop && system_call_is_returning(&registers) &&
	    system_call_result(&registers) >= -EINTR) {
		system_call_forget(&registers);
		is_changed = true;
	}
	if (is_changed)
		registers_write(tid, &registers);
}

bool continuation_signal_is_ignored(uint32_t tid, int signal)
{
	g_autofree char *status = proc_read(tid, "status");
	bool is_by_default =
		signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH;
	bool is_by_choice = fields_mask(status, "SigIgn:") >> (signal - 1) & 1;
	bool is_caught = fields_mask(status, "SigCgt:") >> (signal - 1) & 1;

	return status && (is_by_choice || (is_by_default && !is_caught));
}
