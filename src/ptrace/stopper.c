#include "ptrace/stopper.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>

#include "base/clock.h"
#include "base/units.h"
#include "proc/fields.h"
#include "proc/files.h"
#include "ptrace/continuation.h"
#include "ptrace/exit_tracer.h"
#include "ptrace/interrupts.h"
#include "ptrace/sleeps.h"
#include "ptrace/tracee.h"
#include "ptrace/tripwire.h"

/* The C library blocks every signal for a moment here and there. */
#define SIGSTOP_AFTER_NS (250 * NS_PER_MS)
#define FINISH_TIMEOUT_NS (5 * NS_PER_S)
#define INTERRUPT_TAKES_NS NS_PER_S

enum phase {
	PHASE_LOOSE,  /* it may run */
	PHASE_ASLEEP, /* in a call, behind its tripwire */
	PHASE_STOPPED,
	PHASE_LEFT, /* dead, or parked at its exit */
};

struct thread_stop {
	struct hw_thread seen; /* at the last look */
	enum phase phase;
	bool is_armed;	  /* as far as we know */
	bool has_tripped; /* and its signal is yet to be taken */
	bool may_use_sigstop;
	bool is_interrupted;
	bool is_carried_on; /* if its stop has cut a call short */
	bool was_signalled; /* by someone else */
	int timer;
	uint64_t since_ns;
	uint64_t asleep_since_ns; /* as far as we know; or 0 */
	unsigned round;		  /* in which it was last seen */
	struct user_regs_struct registers;
};

struct stopper {
	uint32_t pid;
	bool is_traced;
	struct tripwire *tripwire; /* one of these two is NULL */
	struct interrupts *interrupts;
	GHashTable *threads; /* struct thread_stop, by tid */
	unsigned round;
};

static struct thread_stop *find(const struct stopper *stopper, uint32_t tid)
{
	return g_hash_table_lookup(stopper->threads, GUINT_TO_POINTER(tid));
}

static void disarm(struct thread_stop *thread)
{
	if (thread->is_armed)
		thread->has_tripped = !tripwire_disarm(thread->seen.kernel_tid);
	thread->is_armed = false;
	auto_close(&(int){ MOVE_FD(thread->timer) });
}

static void free_thread(void *thread)
{
	disarm(thread);
	g_free(thread);
}

int stopper_new(uint32_t pid, bool is_traced, struct error *err, struct stopper **out)
{
	struct tripwire *tripwire;
	int rc = tripwire_new(pid, err, &tripwire);
	if (rc < 0)
		return rc;

	*out = NEW(struct stopper, pid, is_traced, tripwire,
		   .threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread));
	return 0;
}

int stopper_new_interrupting(uint32_t pid, uint64_t timeout_ns, struct error *err,
			     struct stopper **out)
{
	struct interrupts *interrupts;
	int rc = interrupts_await(pid, timeout_ns, err, &interrupts);
	if (rc < 0)
		return rc;

	*out = NEW(struct stopper, pid, .interrupts = interrupts,
		   .threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread));
	return 0;
}

void stopper_free(struct stopper *stopper)
{
	g_hash_table_unref(stopper->threads);
	g_clear_pointer(&stopper->tripwire, tripwire_free);
	g_clear_pointer(&stopper->interrupts, interrupts_free);
	g_free(stopper);
}

static GArray *look(const struct stopper *stopper)
{
	return stopper->tripwire ? tripwire_look(stopper->tripwire) : interrupts_look(stopper->pid);
}

static int refuse_ended(const struct stopper *stopper, struct error *err)
{
	return error_set(err, -ESRCH, "process %u ended while heapwatch was stopping it",
			 stopper->pid);
}

/* Returns 1 if the thread is now ours, and 0 if it has exited. This wakes nobody. */
static int seize(const struct stopper *stopper, uint32_t tid, struct error *err)
{
	if (stopper->is_traced || ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) == 0)
		return 1;

	g_autofree char *status = proc_read(tid, "status");
	const char *state = fields_find(status, "State:");
	if (!state || *state == 'Z' || *state == 'X')
		return 0;

	uint32_t tracer = fields_number(status, "TracerPid:");
	if (!tracer)
		return error_set(err, -EPERM,
				 "no permission to stop process %u with ptrace; run heapwatch as "
				 "root, with CAP_SYS_PTRACE, and check kernel.yama.ptrace_scope",
				 stopper->pid);
	if (tracer != (uint32_t)gettid())
		return error_set(err, -EBUSY,
				 "process %u is already traced by %u; detach that debugger or "
				 "tracer first",
				 stopper->pid, tracer);
	return 1;
}

/* A launch or an exit tracer may hold the thread in a stop that a peek no longer shows. */
static enum phase renew_stop(uint32_t tid)
{
	int signal;
	siginfo_t stop;

	if (ptrace(PTRACE_GETSIGINFO, tid, 0, &stop) < 0 ||
	    tracee_peek(tid, &signal) != TRACEE_RUNNING)
		return PHASE_LOOSE;
	if (stop.si_code >> 8 == PTRACE_EVENT_EXIT)
		return PHASE_LEFT;
	tracee_stop_again(tid, 0);
	return PHASE_LOOSE;
}

static int add(struct stopper *stopper, const struct hw_thread *seen, struct error *err)
{
	int rc = seize(stopper, seen->tid, err);
	if (rc <= 0)
		return rc;

	struct thread_stop *thread =
		NEW(struct thread_stop, *seen,
		    .is_armed = stopper->tripwire && tripwire_arm(seen->kernel_tid), .timer = -1,
		    .since_ns = clock_now_ns(), .round = stopper->round);
	g_hash_table_insert(stopper->threads, GUINT_TO_POINTER(seen->tid), thread);
	if (stopper->is_traced)
		thread->phase = renew_stop(seen->tid);
	if (thread->is_armed || !stopper->tripwire)
		return 0;
	return error_errno(err, -ENOMEM, "preparing to stop process %u", stopper->pid);
}

static void take_signal(struct thread_stop *thread, int signal)
{
	bool is_ours = thread->has_tripped && tripwire_sent(thread->seen.tid, signal);

	thread->has_tripped &= !is_ours;
	thread->was_signalled |= !is_ours;
	if (!is_ours && !continuation_signal_is_ignored(thread->seen.tid, signal))
		continuation_cancel(thread->seen.tid, false);
	tracee_stop_again(thread->seen.tid, is_ours ? 0 : signal);
}

static bool has_signal_pending(uint32_t tid)
{
	g_autofree char *status = proc_read(tid, "status");
	uint64_t pending = fields_mask(status, "SigPnd:") | fields_mask(status, "ShdPnd:");
	return pending & ~fields_mask(status, "SigBlk:");
}

/* A signal may have woken the thread only because it is traced, or because the thread that would
 * have taken it is stopped. The call goes on unless this thread runs a handler. */
static void carry_call_on(const struct stopper *stopper, const struct thread_stop *thread)
{
	struct user_regs_struct registers = registers_from_saved(&thread->seen.registers);
	struct hw_latest_call call = { .number = system_call_in(&registers).number,
				       .began_ns = thread->asleep_since_ns,
				       .sleeps = 1 };

	if (stopper->interrupts && registers_read(thread->seen.tid, &registers)) {
		call.number = system_call_in(&registers).number;
		call.began_ns = interrupts_call_began_ns(stopper->interrupts, thread->seen.tid);
	}
	if (stopper->interrupts || thread->was_signalled || has_signal_pending(thread->seen.tid))
		continuation_begin(stopper->pid, thread->seen.tid, &call);
}

static enum phase take_stop(const struct stopper *stopper, struct thread_stop *thread,
			    enum tracee_state state)
{
	uint32_t tid = thread->seen.tid;

	if (thread->has_tripped && thread->may_use_sigstop && tripwire_is_pending(tid)) {
		ptrace(PTRACE_CONT, tid, 0, 0);
		return PHASE_LOOSE;
	}
	thread->has_tripped = false;
	thread->is_carried_on = state == TRACEE_INTERRUPTED && !exit_tracer_has(stopper->pid);
	if (thread->is_carried_on)
		carry_call_on(stopper, thread);
	bool is_read = state == TRACEE_JOB_STOPPED ? registers_read(tid, &thread->registers)
						   : tracee_settle(tid, &thread->registers);
	return is_read ? PHASE_STOPPED : PHASE_LOOSE;
}

/* Deals with whatever the thread has stopped for. False if it is not in a stop. */
static bool collect(const struct stopper *stopper, struct thread_stop *thread)
{
	uint32_t tid = thread->seen.tid;
	int signal;
	enum tracee_state state = tracee_peek(tid, &signal);
	bool is_trapped = state == TRACEE_INTERRUPTED || state == TRACEE_JOB_STOPPED;

	if (state == TRACEE_RUNNING && thread->phase != PHASE_STOPPED)
		return false;
	if (is_trapped && thread->phase == PHASE_STOPPED)
		return true;

	thread->phase = PHASE_LOOSE;
	if (is_trapped) {
		disarm(thread);
		thread->phase = take_stop(stopper, thread, state);
	} else if (state == TRACEE_SIGNALLED) {
		disarm(thread);
		take_signal(thread, signal);
	} else if (exit_tracer_has(stopper->pid)) {
		thread->phase =
			exit_tracer_take_event(stopper->pid, tid) ? PHASE_LEFT : PHASE_LOOSE;
	} else if (state == TRACEE_AT_SYSCALL) {
		tracee_stop_again(tid, 0);
	} else if (state >= TRACEE_DEAD) {
		/* The main thread's status may be for its parent to collect, who may be us. */
		if (tid != stopper->pid)
			tracee_reap(tid);
		thread->phase = PHASE_LEFT;
	}
	return true;
}

static void interrupt(struct thread_stop *thread)
{
	if (!thread->is_interrupted)
		ptrace(PTRACE_INTERRUPT, thread->seen.tid, 0, 0);
	thread->is_interrupted = true;
	thread->phase = PHASE_LOOSE;
}

/* For a thread that is not in a stop. One that was once asleep behind its tripwire is still in that
 * call, even if it runs now and then to move more data. */
static void pursue(struct stopper *stopper, struct thread_stop *thread, bool has_escaped)
{
	uint32_t flags = thread->seen.flags;
	bool can_trip = flags & HW_THREAD_HAS_SIGNAL || thread->may_use_sigstop;
	bool was_asleep = thread->phase == PHASE_ASLEEP && !has_escaped;

	thread->phase = PHASE_LOOSE;
	thread->registers = registers_from_saved(&thread->seen.registers);
	if (stopper->interrupts || flags & (HW_THREAD_SUSPENDED | HW_THREAD_OF_INIT))
		interrupt(thread);
	if (!(flags & HW_THREAD_ARMED) || thread->is_interrupted)
		return;

	bool sleeps = flags & HW_THREAD_ASLEEP && !sleep_involves_memory(&thread->registers);
	if (can_trip && (sleeps || was_asleep)) {
		thread->phase = PHASE_ASLEEP;
		thread->asleep_since_ns = was_asleep ? thread->asleep_since_ns : clock_now_ns();
	} else if (!can_trip && (sleeps || clock_now_ns() > thread->since_ns + SIGSTOP_AFTER_NS)) {
		tripwire_allow_sigstop(stopper->tripwire, thread->seen.kernel_tid);
		thread->may_use_sigstop = true;
	} else if (thread->timer < 0) {
		thread->timer = tripwire_start_timer(thread->seen.tid);
	}
}

/* Returns 1 if the thread is held or needs no holding. */
static int see(struct stopper *stopper, const struct hw_thread *seen, struct error *err)
{
	struct thread_stop *thread = find(stopper, seen->tid);

	if (seen->flags & HW_THREAD_WORKER || (!thread && seen->flags & HW_THREAD_DEAD))
		return 1;
	if (!thread)
		return add(stopper, seen, err);
	/* An exec ends the other threads, and may give the one that called it another id. */
	if (seen->exec_count != thread->seen.exec_count && g_hash_table_size(stopper->threads) > 1)
		return refuse_ended(stopper, err);

	bool has_escaped = seen->escapes != thread->seen.escapes;
	thread->seen = *seen;
	thread->round = stopper->round;
	if (thread->phase != PHASE_LEFT && !collect(stopper, thread))
		pursue(stopper, thread, has_escaped);
	/* The kernel does not report a main thread's exit while others live. */
	if (seen->flags & HW_THREAD_DEAD)
		thread->phase = PHASE_LEFT;
	return thread->phase != PHASE_LOOSE;
}

static gboolean has_vanished(void *tid G_GNUC_UNUSED, void *thread, void *stopper)
{
	const struct stopper *owner = stopper;
	const struct thread_stop *one = thread;
	return one->round != owner->round &&
	       tgkill((pid_t)owner->pid, (pid_t)one->seen.tid, 0) < 0 && errno == ESRCH;
}

/* Returns 1 if every thread is held. */
static int run_round(struct stopper *stopper, struct error *err)
{
	g_autoptr(GArray) all = look(stopper);
	int are_held = 1;

	stopper->round++;
	FOR_EACH(const struct hw_thread, seen, all) {
		int rc = see(stopper, seen, err);
		if (rc < 0)
			return rc;
		are_held &= rc && seen->thread_count == all->len;
	}
	g_hash_table_foreach_remove(stopper->threads, has_vanished, stopper);
	return are_held;
}

static void list_threads(const struct stopper *stopper, GArray *threads)
{
	g_autoptr(GList) all = g_hash_table_get_values(stopper->threads);
	for (const GList *link = all; link; link = link->next) {
		struct thread_stop *thread = link->data;
		struct held_thread held = { thread->seen.tid, thread->phase == PHASE_ASLEEP,
					    thread->seen.flags & HW_THREAD_FILTERED,
					    .registers = thread->registers };
		auto_close(&(int){ MOVE_FD(thread->timer) });
		if (thread->phase != PHASE_LEFT)
			g_array_append_val(threads, held);
	}
}

int stopper_stop(struct stopper *stopper, uint64_t timeout_ns, struct error *err, GArray *threads)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;

	/* A thread may make another between a look and its own stop, so it takes two looks. */
	for (unsigned round = 0, agreeing = 0; agreeing < 2; round++) {
		int rc = run_round(stopper, err);
		if (rc < 0)
			return rc;
		agreeing = rc ? agreeing + 1 : 0;
		if (!rc && round && clock_now_ns() > deadline_ns)
			return error_set(err, -ETIMEDOUT,
					 "a thread of process %u did not stop within %s, as when "
					 "it is in vfork or is frozen; try again",
					 stopper->pid, units_time(timeout_ns).text);
		if (!rc && round)
			tracee_pause(round - 1);
	}
	g_array_set_size(threads, 0);
	list_threads(stopper, threads);
	return threads->len ? 0 : refuse_ended(stopper, err);
}

bool stopper_poll(struct stopper *stopper)
{
	bool has_woken = false;

	g_autoptr(GList) all = g_hash_table_get_values(stopper->threads);
	for (const GList *link = all; link; link = link->next) {
		struct thread_stop *thread = link->data;
		if (thread->phase == PHASE_ASLEEP || thread->phase == PHASE_LOOSE)
			collect(stopper, thread);
		has_woken |=
			thread->phase != PHASE_ASLEEP && !(thread->seen.flags & HW_THREAD_DEAD);
	}
	return has_woken;
}

void stopper_wake(struct stopper *stopper, uint32_t tid)
{
	struct thread_stop *thread = find(stopper, tid);
	if (thread->phase == PHASE_ASLEEP)
		interrupt(thread);
}

static bool is_same_call(const struct thread_stop *thread, const struct hw_thread *now)
{
	struct user_regs_struct before = registers_from_saved(&thread->seen.registers);
	struct user_regs_struct after = registers_from_saved(&now->registers);

	return registers_instruction_pointer(&before) == registers_instruction_pointer(&after) &&
	       registers_stack_pointer(&before) == registers_stack_pointer(&after) &&
	       system_call_in(&before).number == system_call_in(&after).number &&
	       thread->seen.escapes >= now->escapes;
}

bool stopper_is_intact(struct stopper *stopper)
{
	g_autoptr(GArray) all = look(stopper);
	size_t alive = 0;

	FOR_EACH(const struct hw_thread, now, all) {
		const struct thread_stop *thread = find(stopper, now->tid);
		if (now->flags & (HW_THREAD_WORKER | HW_THREAD_DEAD))
			continue;
		if (!thread || now->flags & HW_THREAD_DOOMED ||
		    (stopper->interrupts &&
		     !registers_read(now->tid, &(struct user_regs_struct){ 0 })) ||
		    (thread->phase == PHASE_ASLEEP && now->flags & HW_THREAD_ARMED &&
		     !is_same_call(thread, now)))
			return false;
		alive++;
	}
	return alive;
}

GHashTable *stopper_saved_vectors(const struct stopper *stopper)
{
	return stopper->tripwire ? tripwire_read_vectors(stopper->tripwire) : NULL;
}

static bool any_is_about_to_stop(struct stopper *stopper)
{
	bool any = false;

	g_autoptr(GList) all = g_hash_table_get_values(stopper->threads);
	for (const GList *link = all; link; link = link->next) {
		struct thread_stop *thread = link->data;
		disarm(thread);
		if (thread->phase != PHASE_LEFT && thread->phase != PHASE_STOPPED)
			collect(stopper, thread);
		any |= thread->has_tripped && thread->phase != PHASE_LEFT;
		any |= stopper->interrupts && thread->is_interrupted &&
		       thread->phase == PHASE_LOOSE &&
		       clock_now_ns() < thread->since_ns + INTERRUPT_TAKES_NS;
	}
	return any;
}

/* So that the stop is not added to the time that the call has left. */
static void renew_deadline(void *tid, void *thread, void *stopper)
{
	const struct thread_stop *one = thread;

	if (one->phase == PHASE_STOPPED && one->is_carried_on)
		continuation_renew(((struct stopper *)stopper)->pid, GPOINTER_TO_UINT(tid));
}

void stopper_finish(struct stopper *stopper)
{
	uint64_t deadline_ns = clock_now_ns() + FINISH_TIMEOUT_NS;

	for (unsigned round = 0; any_is_about_to_stop(stopper) && clock_now_ns() < deadline_ns;
	     round++)
		tracee_pause(round);
	if (stopper->interrupts)
		g_hash_table_foreach(stopper->threads, renew_deadline, stopper);
}

void stopper_reap(const struct stopper *stopper)
{
	g_autoptr(GArray) all = look(stopper);

	FOR_EACH(const struct hw_thread, seen, all) {
		int signal;
		if (seen->tid != stopper->pid && tracee_peek(seen->tid, &signal) == TRACEE_DEAD)
			tracee_reap(seen->tid);
	}
}
