#include "ptrace/exit_tracer.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "proc/fields.h"
#include "proc/files.h"
#include "ptrace/continuation.h"
#include "ptrace/loading.h"
#include "ptrace/pending_detach.h"
#include "ptrace/tracee.h"

#define POLL_US 30
#define QUICK_ROUNDS 10
#define EXIT_TIMEOUT_NS (5 * NS_PER_S)
#define STOPS_PER_CALL 4096

struct traced_process {
	uint32_t pid;
	bool is_our_child;   /* so its exit status is for others to collect */
	GHashTable *running; /* tids */
	GHashTable *parked;  /* those stopped at the end of the process, or for another's exec */
	const volatile struct hw_latest_call *latest_calls;
	GHashTable *alarms;	 /* by tid, when to interrupt it; see continuation_begin */
	struct loading *loading; /* of a new program, or NULL */
	int exit_status;
	bool exit_is_certain;
	bool exit_is_told;
	bool is_loaded; /* and waiting to proceed */
	bool load_is_told;
	bool must_make_way; /* for a tracer of the program's own */
};

static void free_traced(void *data)
{
	struct traced_process *traced = data;
	g_hash_table_unref(traced->running);
	g_hash_table_unref(traced->parked);
	g_hash_table_unref(traced->alarms);
	loading_free(traced->loading);
	g_free(traced);
}

/* The calling thread's struct traced_process, by pid. */
static GHashTable *traced_processes(void)
{
	static GPrivate own = G_PRIVATE_INIT((GDestroyNotify)g_hash_table_unref);
	if (!g_private_get(&own))
		g_private_set(&own, g_hash_table_new_full(NULL, NULL, NULL, free_traced));
	return g_private_get(&own);
}

static void *key(uint32_t id)
{
	return GUINT_TO_POINTER(id);
}

static struct traced_process *find(uint32_t pid)
{
	return g_hash_table_lookup(traced_processes(), key(pid));
}

bool exit_tracer_has(uint32_t pid)
{
	return find(pid);
}

bool exit_tracer_is_loading(uint32_t pid)
{
	const struct traced_process *traced = find(pid);
	return traced && (traced->loading || traced->is_loaded);
}

static void let_go(const struct traced_process *traced, uint32_t tid)
{
	if (ptrace(PTRACE_DETACH, tid, 0, 0) < 0)
		pending_detach_add(tid, tid != traced->pid || !traced->is_our_child);
}

static int event_of(uint32_t tid, unsigned long *message)
{
	siginfo_t info;
	if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) < 0 ||
	    ptrace(PTRACE_GETEVENTMSG, tid, 0, message) < 0)
		return -1;
	return info.si_code >> 8;
}

static void see_exit(struct traced_process *traced, uint32_t tid, int status)
{
	struct user_regs_struct registers = { 0 };

	registers_read(tid, &registers);
	long call = system_call_in(&registers).number;
	g_hash_table_remove(traced->running, key(tid));
	if (call == SYS_exit && g_hash_table_size(traced->running)) {
		let_go(traced, tid);
		return;
	}
	tracee_consume_stop(tid);
	g_hash_table_add(traced->parked, key(tid));
	traced->exit_status = status;
	traced->exit_is_certain |= status || call == SYS_exit_group;
}

/* Takes note of a stop that is the kernel's report. True if the thread is to go on. */
static bool see_event(struct traced_process *traced, uint32_t tid)
{
	unsigned long message;
	int signal;

	if (event_of(tid, &message) < 0)
		tracee_consume_stop(tid);
	switch (event_of(tid, &message)) {
	case PTRACE_EVENT_EXIT:
		see_exit(traced, tid, (int)message);
		return false;
	case PTRACE_EVENT_CLONE:
		/* It may be a process, or have come and gone already. */
		if (tgkill((pid_t)traced->pid, (pid_t)message, 0) == 0 &&
		    !g_hash_table_contains(traced->parked, key(message)) &&
		    tracee_peek(message, &signal) != TRACEE_GONE)
			g_hash_table_add(traced->running, key(message));
		return true;
	case PTRACE_EVENT_EXEC:
		if (message != tid)
			g_hash_table_remove(traced->running, key(message));
		loading_free(traced->loading);
		traced->loading = loading_begin(tid);
		traced->is_loaded = !traced->loading;
		return true;
	case 0:
		if (traced->loading && tid == traced->pid && loading_is_done(traced->loading)) {
			loading_free(MOVE(traced->loading));
			traced->is_loaded = true;
		}
		return true;
	default:
		return true;
	}
}

static void forget_if_dead(struct traced_process *traced, uint32_t tid, enum tracee_state state)
{
	if (state == TRACEE_DEAD && (tid != traced->pid || !traced->is_our_child))
		tracee_reap(tid);
	if (state >= TRACEE_DEAD)
		g_hash_table_remove(traced->running, key(tid));
}

/* LeakSanitizer and crash handlers start a child that traces them, and a debugger's child asks to
 * be traced. */
static bool wants_other_tracer(const struct traced_process *traced, uint32_t tid)
{
	struct user_regs_struct registers = { 0 };

	registers_read(tid, &registers);
	struct system_call call = system_call_in(&registers);
	if (call.number == SYS_ptrace && call.args[0] == PTRACE_TRACEME &&
	    system_call_result(&registers) == -EPERM) {
		system_call_set_result(&registers, -KERNEL_ERESTARTNOINTR);
		return registers_write(tid, &registers);
	}
	if (call.number != SYS_prctl || call.args[0] != PR_SET_PTRACER)
		return false;
	g_autofree char *status = proc_read(call.args[1], "status");
	return fields_number(status, "PPid:") == traced->pid;
}

/* For a stop that may have cut a call short. Returns the signal to pass on, or 0. */
static int carry_call_on(struct traced_process *traced, uint32_t tid, int signal)
{
	g_hash_table_remove(traced->alarms, key(tid));
	traced->must_make_way |= wants_other_tracer(traced, tid);
	if (signal && !continuation_signal_is_ignored(tid, signal)) {
		continuation_cancel(tid, false);
		return signal;
	}

	struct hw_latest_call latest = traced->latest_calls[tid % HW_LATEST_CALLS];
	uint64_t alarm_ns =
		continuation_begin(traced->pid, tid, latest.tid == tid ? &latest : NULL);
	if (alarm_ns)
		g_hash_table_insert(traced->alarms, key(tid),
				    GSIZE_TO_POINTER(MAX(alarm_ns, clock_now_ns() + NS_PER_MS)));
	return 0;
}

static void pass_on(struct traced_process *traced, uint32_t tid)
{
	int signal;
	enum tracee_state state = tracee_peek(tid, &signal);

	forget_if_dead(traced, tid, state);
	if (state >= TRACEE_DEAD || (state == TRACEE_AT_SYSCALL && !see_event(traced, tid)))
		return;
	if (state == TRACEE_JOB_STOPPED) {
		continuation_cancel(tid, true);
		ptrace(PTRACE_LISTEN, tid, 0, 0);
	} else if (traced->is_loaded && !signal) {
		tracee_consume_stop(tid);
	} else if (state != TRACEE_RUNNING) {
		if (state != TRACEE_AT_SYSCALL)
			signal = carry_call_on(traced, tid, signal);
		if (traced->is_loaded || traced->must_make_way)
			tracee_stop_again(tid, signal);
		else
			ptrace(traced->loading ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0,
			       (long)signal);
	}
}

bool exit_tracer_take_event(uint32_t pid, uint32_t tid)
{
	struct traced_process *traced = find(pid);
	int signal;
	enum tracee_state state = tracee_peek(tid, &signal);

	forget_if_dead(traced, tid, state);
	if (state != TRACEE_AT_SYSCALL)
		return state >= TRACEE_DEAD;
	if (!see_event(traced, tid))
		return true;
	if (traced->is_loaded)
		tracee_stop_again(tid, 0);
	else
		ptrace(traced->loading ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, 0);
	return false;
}

static bool is_in_exec(uint32_t tid)
{
	g_autofree char *call = proc_read(tid, "syscall");
	uint64_t number = g_ascii_strtoull(call ?: "", NULL, 10);
	return number == SYS_execve || number == SYS_execveat;
}

static void unpark(struct traced_process *traced)
{
	g_autoptr(GList) tids = g_hash_table_get_keys(traced->parked);
	for (const GList *tid = tids; tid; tid = tid->next)
		let_go(traced, GPOINTER_TO_UINT(tid->data));
	g_hash_table_remove_all(traced->parked);
}

/* A thread may be slow because it waits for the parked ones, or because it is a main thread that
 * has died: the kernel does not report that while others live. */
static void see_slow(struct traced_process *traced, uint32_t tid)
{
	g_autofree char *status = proc_read(tid, "status");

	if (*(fields_find(status, "State:") ?: "") == 'Z') {
		g_hash_table_remove(traced->running, key(tid));
		let_go(traced, tid);
	} else if (!traced->exit_is_certain && g_hash_table_size(traced->parked) &&
		   is_in_exec(tid)) {
		unpark(traced);
	}
}

/* True once the thread is stopped. One that leaves is taken out of the running instead. */
static bool bring_to_stop(struct traced_process *traced, uint32_t tid, bool is_slow)
{
	int signal;
	enum tracee_state state = tracee_peek(tid, &signal);

	forget_if_dead(traced, tid, state);
	if (state == TRACEE_SIGNALLED)
		tracee_stop_again(tid, carry_call_on(traced, tid, signal));
	else if (state == TRACEE_AT_SYSCALL && see_event(traced, tid))
		tracee_stop_again(tid, 0);
	else if (state == TRACEE_RUNNING && is_slow)
		see_slow(traced, tid);

	/* Once one is parked, the rest are about to be killed. */
	unsigned long message;
	bool is_stopped =
		state == TRACEE_INTERRUPTED || state == TRACEE_JOB_STOPPED ||
		(state == TRACEE_RUNNING && traced->is_loaded && event_of(tid, &message) >= 0 &&
		 event_of(tid, &message) != PTRACE_EVENT_EXIT);
	return is_stopped && !g_hash_table_size(traced->parked);
}

/* With `only_for_exit`, it gives up once the parked threads prove to have made way for an exec. */
static bool await_stops(struct traced_process *traced, bool only_for_exit)
{
	uint64_t deadline_ns = clock_now_ns() + EXIT_TIMEOUT_NS;

	for (unsigned round = 0; clock_now_ns() < deadline_ns; round++) {
		g_autoptr(GList) tids = g_hash_table_get_keys(traced->running);
		guint stopped = 0;
		for (const GList *tid = tids; tid; tid = tid->next) {
			stopped += bring_to_stop(traced, GPOINTER_TO_UINT(tid->data),
						 round > QUICK_ROUNDS);
			if (only_for_exit && !g_hash_table_size(traced->parked))
				return true;
		}
		if (stopped == g_hash_table_size(traced->running))
			return true;
		g_usleep(POLL_US);
	}
	return false;
}

/* The other threads follow a parked one to the exit, unless one of them is waiting in exec for it
 * to die. No further stop would tell of that. */
static void settle_parked(struct traced_process *traced)
{
	if (g_hash_table_size(traced->parked) && !await_stops(traced, true))
		unpark(traced);
}

static bool is_exiting(const struct traced_process *traced)
{
	return g_hash_table_size(traced->parked) && !g_hash_table_size(traced->running);
}

int exit_tracer_exit_status(uint32_t pid)
{
	const struct traced_process *traced = find(pid);
	return traced && is_exiting(traced) ? traced->exit_status : -1;
}

void exit_tracer_resume(uint32_t pid)
{
	struct traced_process *traced = find(pid);
	g_autoptr(GList) tids = traced ? g_hash_table_get_keys(traced->running) : NULL;

	for (const GList *tid = tids; tid; tid = tid->next)
		pass_on(traced, GPOINTER_TO_UINT(tid->data));
	if (traced)
		settle_parked(traced);
}

GArray *exit_tracer_threads(uint32_t pid)
{
	g_autoptr(GList) tids = g_hash_table_get_keys(find(pid)->parked);
	GArray *threads = ARRAY_OF(struct held_thread);

	for (const GList *tid = tids; tid; tid = tid->next) {
		struct held_thread thread = { .tid = GPOINTER_TO_UINT(tid->data) };
		registers_read(thread.tid, &thread.registers);
		g_array_append_val(threads, thread);
	}
	return threads;
}

/* Whoever held the thread may have left its stop reported or not. */
static void go_on(struct traced_process *traced)
{
	int signal;
	unsigned long message;

	if (tracee_peek(traced->pid, &signal) == TRACEE_RUNNING &&
	    event_of(traced->pid, &message) != PTRACE_EVENT_EXIT)
		ptrace(PTRACE_CONT, traced->pid, 0, 0);
	else
		pass_on(traced, traced->pid);
}

void exit_tracer_proceed(uint32_t pid)
{
	struct traced_process *traced = find(pid);
	if (!traced || !traced->is_loaded)
		return;
	traced->is_loaded = traced->load_is_told = false;
	if (!is_exiting(traced))
		go_on(traced);
}

void exit_tracer_begin(uint32_t pid, bool meets_children,
		       const volatile struct hw_latest_call *latest_calls)
{
	g_autofree char *status = proc_read(pid, "status");
	struct traced_process *traced =
		NEW(struct traced_process, .pid = pid,
		    .is_our_child = fields_number(status, "PPid:") == (uint64_t)getpid(),
		    .running = g_hash_table_new(NULL, NULL), .parked = g_hash_table_new(NULL, NULL),
		    .latest_calls = latest_calls, .alarms = g_hash_table_new(NULL, NULL));

	g_hash_table_insert(traced_processes(), key(pid), traced);
	g_hash_table_add(traced->running, key(pid));
	ptrace(PTRACE_SETOPTIONS, pid, 0,
	       (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXIT | PTRACE_O_TRACECLONE |
		      PTRACE_O_TRACEEXEC |
		      (meets_children ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0)));
	go_on(traced);
}

void exit_tracer_decline(uint32_t child)
{
	pending_detach_add(child, true);
	pending_detach_release();
}

/* Only a thread that is stopped can be detached. */
static void release(struct traced_process *traced)
{
	g_autoptr(GList) running = g_hash_table_get_keys(traced->running);
	for (const GList *link = running; link; link = link->next)
		ptrace(PTRACE_INTERRUPT, GPOINTER_TO_UINT(link->data), 0, 0);
	await_stops(traced, false);

	g_autoptr(GList) tids = g_hash_table_get_keys(traced->running);
	for (const GList *link = tids; link; link = link->next) {
		carry_call_on(traced, GPOINTER_TO_UINT(link->data), 0);
		let_go(traced, GPOINTER_TO_UINT(link->data));
	}
	unpark(traced);
	g_hash_table_remove(traced_processes(), key(traced->pid));
}

/* True if no thread is left. */
static gboolean reap_threads(void *pid G_GNUC_UNUSED, void *value, void *unused G_GNUC_UNUSED)
{
	struct traced_process *traced = value;
	g_autoptr(GList) tids = g_hash_table_get_keys(traced->running);

	for (const GList *link = tids; link; link = link->next) {
		int signal;
		uint32_t tid = GPOINTER_TO_UINT(link->data);
		forget_if_dead(traced, tid, tracee_peek(tid, &signal));
	}
	return !g_hash_table_size(traced->running) && !g_hash_table_size(traced->parked);
}

void exit_tracer_reap(void)
{
	g_hash_table_foreach_remove(traced_processes(), reap_threads, NULL);
}

void exit_tracer_end(uint32_t pid)
{
	struct traced_process *traced = find(pid);

	if (traced && (reap_threads(NULL, traced, NULL) || g_hash_table_size(traced->parked) ||
		       traced->is_loaded))
		release(traced);
}

static gboolean has_thread(void *pid G_GNUC_UNUSED, void *traced, void *tid)
{
	return g_hash_table_contains(((struct traced_process *)traced)->running, tid);
}

static gboolean has_untold_event(void *pid G_GNUC_UNUSED, void *value, void *unused G_GNUC_UNUSED)
{
	const struct traced_process *traced = value;
	return is_exiting(traced) ? !traced->exit_is_told
				  : traced->is_loaded && !traced->load_is_told;
}

/* True if the stop is of a new process. */
static bool serve(uint32_t tid)
{
	struct traced_process *traced = g_hash_table_find(traced_processes(), has_thread, key(tid));

	if (!traced) {
		/* A new thread may stop before its parent does. */
		g_autofree char *status = proc_read(tid, "status");
		uint32_t pid = fields_number(status, "Tgid:");
		traced = find(pid);
		if (!traced && pid == tid && !pending_detach_has(tid))
			return true;
		if (!traced) {
			exit_tracer_decline(tid);
			return false;
		}
		g_hash_table_add(traced->running, key(tid));
	}
	pass_on(traced, tid);
	settle_parked(traced);
	if (traced->must_make_way && !g_hash_table_size(traced->parked))
		release(traced);
	return false;
}

/* Interrupts the threads whose alarms are due by then. Returns the next alarm's time. */
static uint64_t ring_alarms(uint64_t due_ns)
{
	uint64_t next_ns = UINT64_MAX;
	GHashTableIter processes, alarms;
	void *traced, *tid, *time_ns;

	g_hash_table_iter_init(&processes, traced_processes());
	while (g_hash_table_iter_next(&processes, NULL, &traced)) {
		g_hash_table_iter_init(&alarms, ((struct traced_process *)traced)->alarms);
		while (g_hash_table_iter_next(&alarms, &tid, &time_ns)) {
			if (GPOINTER_TO_SIZE(time_ns) > due_ns) {
				next_ns = MIN(next_ns, GPOINTER_TO_SIZE(time_ns));
				continue;
			}
			ptrace(PTRACE_INTERRUPT, GPOINTER_TO_UINT(tid), 0, 0);
			g_hash_table_iter_remove(&alarms);
		}
	}
	return next_ns;
}

uint64_t exit_tracer_next_alarm_ns(void)
{
	return ring_alarms(0);
}

enum exit_tracer_event exit_tracer_next(uint32_t *pid)
{
	pending_detach_release();
	ring_alarms(clock_now_ns());
	for (int i = 0; i < STOPS_PER_CALL; i++) {
		struct traced_process *traced =
			g_hash_table_find(traced_processes(), has_untold_event, NULL);
		if (traced) {
			*pid = traced->pid;
			traced->exit_is_told |= is_exiting(traced);
			traced->load_is_told |= !is_exiting(traced);
			return is_exiting(traced) ? TRACEE_EXITING : TRACEE_LOADED;
		}

		siginfo_t info = { 0 };
		waitid(P_ALL, 0, &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD);
		if (!info.si_pid)
			break;
		*pid = info.si_pid;
		if (serve(*pid))
			return TRACEE_CHILD;
	}
	return TRACEE_NOTHING;
}
