#include "ptrace/remote_calls.h"

#include <errno.h>
#include <linux/rseq.h>
#include <signal.h>

#include "base/clock.h"
#include "memory/mem_file.h"
#include "ptrace/resume.h"
#include "ptrace/seccomp.h"

#define PATIENCE_NS NS_PER_S
#define WAKE_PATIENCE_NS (200 * NS_PER_MS)
#define MAX_ERRNO 4095

#define GET_SYSCALL_USER_DISPATCH 0x4211 /* a request of ptrace, since Linux 6.4 */

struct remote_caller {
	uint32_t pid;
	struct hold *hold;
	int memory;
	struct held_thread *thread;
	const struct cave *cave;
	GPtrArray *filters;
	bool intercepts_calls;
};

static bool may_use(const struct cave *cave, int memory, const GArray *points)
{
	uint8_t now[CAVE_BYTES];
	if (!memory_read(memory, cave->address, now, sizeof(now)))
		return false;
	if (memcmp(now, cave->original, sizeof(now)) != 0 &&
	    memcmp(now, SCRIPT_NAME, sizeof(SCRIPT_NAME)) != 0)
		return false;

	/* A thread may still be on its way out of the script of a heapwatch that was killed. */
	FOR_EACH(const uint64_t, point, points) {
		if (*point - cave->address < CAVE_BYTES)
			return false;
	}
	return true;
}

static void inspect_thread(void *argument)
{
	struct remote_caller *caller = argument;
	uint32_t tid = caller->thread->tid;
	uint64_t dispatch[4] = { 0 };

	ptrace(GET_SYSCALL_USER_DISPATCH, tid, sizeof(dispatch), dispatch);
	caller->intercepts_calls = dispatch[0];
	caller->filters =
		caller->thread->is_filtered ? seccomp_read_filters(tid) : g_ptr_array_new();
}

static int borrow_thread(struct remote_caller *caller, struct error *err)
{
	caller->thread = hold_borrow_thread(caller->hold, WAKE_PATIENCE_NS);
	if (!caller->thread)
		return error_set(err, -EINPROGRESS,
				 "every thread of process %u sleeps in a call that a stop would "
				 "cut short; try again when it is at work",
				 caller->pid);

	hold_call(caller->hold, inspect_thread, caller);
	if (caller->intercepts_calls)
		return error_set(err, -ENOTSUP,
				 "process %u intercepts its own system calls, so it cannot map the "
				 "gate; leave out --inject",
				 caller->pid);
	return caller->filters ? 0 : error_set(err, -ENOTSUP, REMOTE_UNKNOWN_FILTER, caller->pid);
}

int remote_caller_new(struct process *process, struct hold *hold, int memory, const GArray *caves,
		      struct error *err, struct remote_caller **out)
{
	g_autoptr(GArray) points = resume_points(hold);
	AUTO(remote_caller_free)
	struct remote_caller *caller = NEW(struct remote_caller, .pid = process_pid(process),
					   .hold = hold, .memory = memory);

	FOR_EACH(const struct cave, cave, caves) {
		if (!caller->cave && may_use(cave, memory, points))
			caller->cave = cave;
	}
	if (!caller->cave)
		return error_set(err, -ENOSPC,
				 "process %u has no %d unused bytes of code from which to map the "
				 "gate; leave out --inject",
				 caller->pid, CAVE_BYTES);

	int rc = borrow_thread(caller, err);
	if (rc == 0)
		*out = MOVE(caller);
	return rc;
}

void remote_caller_free(struct remote_caller *caller)
{
	g_clear_pointer(&caller->filters, g_ptr_array_unref);
	g_free(caller);
}

static struct remote_call unblocking_call(const struct remote_caller *caller)
{
	uint64_t mask = caller->cave->address + offsetof(struct script_data, signal_mask);
	return (struct remote_call){ REMOTE_CALL(rt_sigprocmask, SIG_SETMASK, mask, 0,
						 sizeof(mask)) };
}

static int check_call(const struct remote_caller *caller, const struct remote_call *call,
		      struct error *err)
{
	struct seccomp_question question = { .number = call->number };
	for (unsigned i = 0; i < call->argument_count; i++) {
		question.arguments[i] = call->arguments[i];
		if (call->arguments[i] != REMOTE_NAME && call->arguments[i] != REMOTE_FIRST_RESULT)
			question.known |= 1U << i;
	}

	if (seccomp_all_allow(caller->filters, &question))
		return 0;
	return error_set(err, -ENOTSUP,
			 "process %u has a seccomp filter that may forbid %s, which the gate "
			 "needs; allow that call, or leave out --inject",
			 caller->pid, call->name);
}

int remote_check(const struct remote_caller *caller, const struct remote_script *script,
		 struct error *err)
{
	struct remote_call last = unblocking_call(caller);
	int rc = 0;

	for (const struct remote_call *call = script->calls; call->name && rc == 0; call++)
		rc = check_call(caller, call, err);
	return rc ?: check_call(caller, &last, err);
}

/* The kernel aborts a restartable sequence that was interrupted only if the thread resumes in it,
 * which this one is not going to. */
static void abort_sequence(const struct remote_caller *caller)
{
	struct held_thread *thread = caller->thread;
	struct __ptrace_rseq_configuration where = { 0 };
	struct rseq_cs sequence;
	uint64_t current = 0;

	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof(where), &where);
	if (where.rseq_abi_pointer &&
	    memory_read(caller->memory, where.rseq_abi_pointer + offsetof(struct rseq, rseq_cs),
			&current, sizeof(current)) &&
	    current && memory_read(caller->memory, current, &sequence, sizeof(sequence)) &&
	    registers_instruction_pointer(&thread->registers) - sequence.start_ip <
		    sequence.post_commit_offset)
		registers_jump(&thread->registers, sequence.abort_ip);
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
	       registers_read(tid, &now) && registers_instruction_pointer(&now) == start;
}

/* Each step leaves a thread that can run on: signals are blocked only while its script would
 * unblock them. */
static int run_script(struct remote_caller *caller, const struct remote_script *script,
		      size_t count, int64_t *results)
{
	struct held_thread *thread = caller->thread;
	const struct cave *cave = caller->cave;
	uint64_t mask, all = UINT64_MAX;
	if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask) < 0)
		return -errno;

	abort_sequence(caller);
	struct remote_call unblock = unblocking_call(caller);
	g_autoptr(GByteArray) code =
		script_assemble(script, &unblock, cave->address, &thread->registers, mask);
	g_assert(code->len <= CAVE_BYTES);

	uint64_t start = cave->address + sizeof(struct script_data);
	struct user_regs_struct registers = thread->registers;
	registers_jump(&registers, start);
	system_call_forget(&registers);
	if (!memory_write(caller->memory, cave->address, code->data, code->len))
		return -EIO;
	if (!registers_write(thread->tid, &registers) ||
	    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(all), &all) < 0)
		return -errno;

	int rc = follow_calls(thread->tid, count, results);
	if (rc < 0 && !(rc == -ETIMEDOUT && catch_before_start(thread->tid, start)))
		return rc;
	if (ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask) < 0 ||
	    !registers_write(thread->tid, &thread->registers))
		return -errno;
	memory_write(caller->memory, cave->address, cave->original, CAVE_BYTES);
	return rc;
}

struct script_run {
	struct remote_caller *caller;
	const struct remote_script *script;
	size_t count;
	int64_t results[REMOTE_MAX_CALLS];
	int rc;
};

static void run_as_tracer(void *argument)
{
	struct script_run *run = argument;
	run->rc = run_script(run->caller, run->script, run->count, run->results);
}

int remote_run(struct remote_caller *caller, const struct remote_script *script, struct error *err,
	       int64_t *first_result)
{
	int rc = remote_check(caller, script, err);
	if (rc < 0)
		return rc;

	struct script_run run = { .caller = caller, .script = script };
	while (script->calls[run.count].name)
		run.count++;
	hold_call(caller->hold, run_as_tracer, &run);
	rc = run.rc;
	if (rc == -EIO)
		return error_set(err, rc,
				 "the kernel lets nobody write to the code of process %u, as with "
				 "proc_mem.force_override=never; leave out --inject",
				 caller->pid);
	if (rc == -ETIMEDOUT)
		return error_set(err, rc,
				 "process %u does not run, as when its container is paused; resume "
				 "it and try again, or leave out --inject",
				 caller->pid);
	if (rc < 0)
		return error_errno(err, rc, "having process %u call %s", caller->pid,
				   script->calls[0].name);

	*first_result = run.results[0];
	for (size_t i = 0; i < run.count; i++) {
		int64_t result = run.results[i];
		if (result < 0 && result >= -MAX_ERRNO && !script->calls[i].may_fail)
			return error_set(
				err, (int)result,
				"%s, which the gate needs, failed in process %u: %s; raise "
				"its limit if it has met one, or leave out --inject",
				script->calls[i].name, caller->pid, g_strerror((int)-result));
	}
	return 0;
}
