#include "gate/remote.h"

#include <errno.h>
#include <linux/rseq.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "gate/layout.h"
#include "machine/emit.h"
#include "machine/registers.h"
#include "memory/mem_file.h"
#include "ptrace/resume.h"
#include "ptrace/seccomp.h"
#include "ptrace/tracee.h"

#define PATIENCE_NS NS_PER_S
#define WAKE_PATIENCE_NS (200 * NS_PER_MS)
#define SYSCALL_BYTES SYSTEM_CALL_BYTES
#define MAX_ERRNO 4095

#define GET_SYSCALL_USER_DISPATCH 0x4211 /* a request of ptrace, since Linux 6.4 */

/* A script's data, at the start of the cave. The name also shows that the script is ours. */
struct preamble {
	char name[16];
	uint64_t signal_mask;
	uint64_t resume_at;
};

struct remote {
	uint32_t pid;
	struct hold *hold;
	int memory;
	struct held_thread *thread;
	const struct cave *cave;
	GPtrArray *filters;
	bool intercepts_calls;
};

static bool is_in_system_call(const struct held_thread *thread)
{
	return (int64_t)thread->registers.orig_rax >= 0;
}

static bool may_use(const struct cave *cave, int memory, const GArray *points)
{
	uint8_t now[CAVE_BYTES];
	if (!memory_read(memory, cave->address, now, sizeof(now)))
		return false;
	if (memcmp(now, cave->original, sizeof(now)) != 0 &&
	    memcmp(now, GATE_NAME, sizeof(GATE_NAME)) != 0)
		return false;

	/* A thread may still be on its way out of the script of a heapwatch that was killed. */
	for (guint i = 0; i < points->len; i++) {
		if (g_array_index(points, uint64_t, i) - cave->address < CAVE_BYTES)
			return false;
	}
	return true;
}

static void inspect_thread(void *argument)
{
	struct remote *remote = argument;
	uint32_t tid = remote->thread->tid;
	uint64_t dispatch[4] = { 0 };

	ptrace(GET_SYSCALL_USER_DISPATCH, tid, sizeof(dispatch), dispatch);
	remote->intercepts_calls = dispatch[0];
	remote->filters =
		remote->thread->is_filtered ? seccomp_read_filters(tid) : g_ptr_array_new();
}

static int borrow_thread(struct remote *remote, struct error *err)
{
	remote->thread = hold_borrow_thread(remote->hold, WAKE_PATIENCE_NS);
	if (!remote->thread)
		return error_set(
			err, -EINPROGRESS,
			"every thread of process %u sleeps in a call that a stop would cut "
			"short; try again when it is at work",
			remote->pid);

	hold_call(remote->hold, inspect_thread, remote);
	if (remote->intercepts_calls)
		return error_set(err, -ENOTSUP,
				 "process %u intercepts its own system calls, so it cannot map the "
				 "gate; leave out --inject",
				 remote->pid);
	return remote->filters ? 0 : error_set(err, -ENOTSUP, REMOTE_UNKNOWN_FILTER, remote->pid);
}

int remote_new(struct process *process, struct hold *hold, int memory, const GArray *caves,
	       const GArray *resume_points, struct error *err, struct remote **out)
{
	AUTO(remote_free) struct remote *remote = g_new(struct remote, 1);
	*remote = (struct remote){ .pid = process_pid(process), .hold = hold, .memory = memory };

	for (guint i = 0; i < caves->len && !remote->cave; i++) {
		if (may_use(&g_array_index(caves, struct cave, i), memory, resume_points))
			remote->cave = &g_array_index(caves, struct cave, i);
	}
	if (!remote->cave)
		return error_set(err, -ENOSPC,
				 "process %u has no %d unused bytes of code from which to map the "
				 "gate; leave out --inject",
				 remote->pid, CAVE_BYTES);

	int rc = borrow_thread(remote, err);
	if (rc == 0)
		*out = MOVE(remote);
	return rc;
}

void remote_free(struct remote *remote)
{
	g_clear_pointer(&remote->filters, g_ptr_array_unref);
	g_free(remote);
}

static struct remote_call unblocking_call(const struct remote *remote)
{
	uint64_t mask = remote->cave->address + offsetof(struct preamble, signal_mask);
	return (struct remote_call){ "rt_sigprocmask", SYS_rt_sigprocmask, 4,
				     .arguments = { SIG_SETMASK, mask, 0, sizeof(mask) } };
}

static int check_call(const struct remote *remote, const struct remote_call *call,
		      struct error *err)
{
	struct seccomp_question question = { .number = call->number };
	for (unsigned i = 0; i < call->argument_count; i++) {
		question.arguments[i] = call->arguments[i];
		if (call->arguments[i] != REMOTE_NAME && call->arguments[i] != REMOTE_FIRST_RESULT)
			question.known |= 1U << i;
	}

	if (seccomp_all_allow(remote->filters, &question))
		return 0;
	return error_set(err, -ENOTSUP,
			 "process %u has a seccomp filter that may forbid %s, which the gate "
			 "needs; allow that call, or leave out --inject",
			 remote->pid, call->name);
}

int remote_check(const struct remote *remote, const struct remote_script *script, struct error *err)
{
	struct remote_call last = unblocking_call(remote);
	int rc = 0;

	for (const struct remote_call *call = script->calls; call->name && rc == 0; call++)
		rc = check_call(remote, call, err);
	return rc ?: check_call(remote, &last, err);
}

/* Like all of a script, this leaves the flags and the stack alone. */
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

/* As the kernel would leave them on its way out, with no signal to handle. */
static struct user_regs_struct resumed(const struct held_thread *thread)
{
	struct user_regs_struct registers = thread->registers;
	int64_t error = -(int64_t)registers.rax;
	bool goes_on = error == KERNEL_ERESTART_RESTARTBLOCK;

	if (is_in_system_call(thread) &&
	    (goes_on || (error >= KERNEL_ERESTARTSYS && error <= KERNEL_ERESTARTNOHAND))) {
		registers.rax = goes_on ? SYS_restart_syscall : registers.orig_rax;
		registers.rip -= SYSCALL_BYTES;
	}
	return registers;
}

static GByteArray *write_script(const struct remote *remote, const struct remote_script *script,
				uint64_t signal_mask)
{
	struct emitter out = { g_byte_array_new(), remote->cave->address, false };
	struct user_regs_struct back = resumed(remote->thread);
	struct preamble preamble = { GATE_NAME, signal_mask, back.rip };
	struct remote_call unblock = unblocking_call(remote);
	const struct {
		uint8_t number;
		uint64_t value;
	} changed[] = { { RAX, back.rax }, { RCX, back.rcx }, { RDX, back.rdx }, { RBX, back.rbx },
			{ RSI, back.rsi }, { RDI, back.rdi }, { R8, back.r8 },	 { R9, back.r9 },
			{ R10, back.r10 }, { R11, back.r11 } };

	g_byte_array_append(out.bytes, (const uint8_t *)&preamble, sizeof(preamble));
	for (const struct remote_call *call = script->calls; call->name; call++) {
		emit_call(&out, call);
		if (call == script->calls)
			EMIT(&out, 0x48, 0x89, 0xc3); /* mov %rax, %rbx */
	}
	emit_call(&out, &unblock);
	for (size_t i = 0; i < G_N_ELEMENTS(changed); i++)
		emit_load(&out, changed[i].number, changed[i].value);
	EMIT(&out, 0xff, 0x25); /* jmp *resume_at(%rip) */
	emit_distance(&out, out.base + offsetof(struct preamble, resume_at));
	g_assert(out.bytes->len <= CAVE_BYTES);
	return out.bytes;
}

/* The kernel aborts a restartable sequence that was interrupted only if the thread resumes in it,
 * which this one is not going to. */
static void abort_sequence(const struct remote *remote)
{
	struct held_thread *thread = remote->thread;
	struct __ptrace_rseq_configuration where = { 0 };
	struct rseq_cs sequence;
	uint64_t current = 0;

	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof(where), &where);
	if (where.rseq_abi_pointer &&
	    memory_read(remote->memory, where.rseq_abi_pointer + offsetof(struct rseq, rseq_cs),
			&current, sizeof(current)) &&
	    current && memory_read(remote->memory, current, &sequence, sizeof(sequence)) &&
	    thread->registers.rip - sequence.start_ip < sequence.post_commit_offset)
		thread->registers.rip = sequence.abort_ip;
}

static enum tracee_state await_stop(uint32_t tid, uint64_t deadline_ns, int *signal)
{
	enum tracee_state state;
	for (unsigned round = 0;
	     (state = tracee_peek(tid, signal)) == TRACEE_RUNNING && clock_now_ns() < deadline_ns;
	     round++)
		tracee_pause(round);
	return state;
}

/* Lets the thread make `count` calls, and then stops it as a hold does, where the kernel has yet to
 * deal with signals and restarts. Only SIGSTOP can come between. */
static int follow_calls(uint32_t tid, size_t count, int64_t *results)
{
	uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
	int signal = 0;

	for (size_t done = 0;;) {
		bool finished = done == count;
		if (finished)
			tracee_stop_again(tid, signal);
		else
			ptrace(PTRACE_SYSCALL, tid, 0, (long)signal);

		struct __ptrace_syscall_info call;
		enum tracee_state state = await_stop(tid, deadline_ns, &signal);
		if (state == TRACEE_RUNNING || state >= TRACEE_DEAD)
			return state == TRACEE_RUNNING ? -ETIMEDOUT : -ESRCH;
		if (finished && (state == TRACEE_INTERRUPTED || state == TRACEE_JOB_STOPPED))
			return 0;
		if (!finished && state == TRACEE_AT_SYSCALL &&
		    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call) > 0 &&
		    call.op == PTRACE_SYSCALL_INFO_EXIT)
			results[done++] = call.exit.rval;
	}
}

/* A thread of a frozen control group stops for ptrace, but runs no instruction. */
static bool catch_before_start(uint32_t tid, uint64_t start)
{
	struct user_regs_struct now;
	int signal;

	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	enum tracee_state state = await_stop(tid, clock_now_ns() + PATIENCE_NS, &signal);
	return (state == TRACEE_INTERRUPTED || state == TRACEE_JOB_STOPPED) &&
	       ptrace(PTRACE_GETREGS, tid, 0, &now) == 0 && now.rip == start;
}

/* Each step leaves a thread that can run on: signals are blocked only while its script would
 * unblock them. */
static int run_script(struct remote *remote, const struct remote_script *script, size_t count,
		      int64_t *results)
{
	struct held_thread *thread = remote->thread;
	const struct cave *cave = remote->cave;
	uint64_t mask, all = UINT64_MAX;
	if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask) < 0)
		return -errno;

	abort_sequence(remote);
	g_autoptr(GByteArray) code = write_script(remote, script, mask);
	struct user_regs_struct registers = thread->registers;
	registers.rip = cave->address + sizeof(struct preamble);
	registers.orig_rax = -1;
	if (!memory_write(remote->memory, cave->address, code->data, code->len))
		return -EIO;
	if (ptrace(PTRACE_SETREGS, thread->tid, 0, &registers) < 0 ||
	    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(all), &all) < 0)
		return -errno;

	int rc = follow_calls(thread->tid, count, results);
	if (rc < 0 && !(rc == -ETIMEDOUT && catch_before_start(thread->tid, registers.rip)))
		return rc;
	if (ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask) < 0 ||
	    ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->registers) < 0)
		return -errno;
	memory_write(remote->memory, cave->address, cave->original, CAVE_BYTES);
	return rc;
}

struct run {
	struct remote *remote;
	const struct remote_script *script;
	size_t count;
	int64_t *results;
	int rc;
};

static void run_as_tracer(void *argument)
{
	struct run *run = argument;
	run->rc = run_script(run->remote, run->script, run->count, run->results);
}

int remote_run(struct remote *remote, const struct remote_script *script, struct error *err,
	       int64_t *first_result)
{
	int64_t results[REMOTE_MAX_CALLS] = { 0 };
	size_t count = 0;
	while (script->calls[count].name)
		count++;

	int rc = remote_check(remote, script, err);
	if (rc < 0)
		return rc;
	struct run run = { remote, script, count, results, 0 };
	hold_call(remote->hold, run_as_tracer, &run);
	rc = run.rc;
	if (rc == -EIO)
		return error_set(err, rc,
				 "the kernel lets nobody write to the code of process %u, as with "
				 "proc_mem.force_override=never; leave out --inject",
				 remote->pid);
	if (rc == -ETIMEDOUT)
		return error_set(err, rc,
				 "process %u does not run, as when its container is paused; resume "
				 "it and try again, or leave out --inject",
				 remote->pid);
	if (rc < 0)
		return error_errno(err, rc, "having process %u call %s", remote->pid,
				   script->calls[0].name);

	*first_result = results[0];
	for (size_t i = 0; i < count; i++) {
		if (results[i] < 0 && results[i] >= -MAX_ERRNO && !script->calls[i].may_fail)
			return error_set(
				err, (int)results[i],
				"%s, which the gate needs, failed in process %u: %s; raise "
				"its limit if it has met one, or leave out --inject",
				script->calls[i].name, remote->pid, g_strerror((int)-results[i]));
	}
	return 0;
}
