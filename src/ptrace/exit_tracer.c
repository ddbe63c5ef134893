#include "ptrace/exit_tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "proc/fields.h"
#include "ptrace/continuation.h"
#include "ptrace/hold.h"
#include "ptrace/loading.h"
#include "ptrace/pending_detach.h"
#include "ptrace/tracee.h"

#define POLL_US 30
#define QUICK_ROUNDS 10
#define EXIT_TIMEOUT_NS (5 * NS_PER_S)
#define STOPS_PER_CALL 4096
#define KERNEL_ERESTARTNOINTR 513

struct escort {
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

static void free_escort(void *data)
{
	struct escort *escort = data;
	g_hash_table_unref(escort->running);
	g_hash_table_unref(escort->parked);
	g_hash_table_unref(escort->alarms);
	loading_free(escort->loading);
	g_free(escort);
}

/* Of the calling thread, by pid. */
static GHashTable *escorts(void)
{
	static GPrivate own = G_PRIVATE_INIT((GDestroyNotify)g_hash_table_unref);
	if (!g_private_get(&own))
		g_private_set(&own, g_hash_table_new_full(NULL, NULL, NULL, free_escort));
	return g_private_get(&own);
}

static void *key(uint32_t id)
{
	return GUINT_TO_POINTER(id);
}

static struct escort *find(uint32_t pid)
{
	return g_hash_table_lookup(escorts(), key(pid));
}

bool escort_has(uint32_t pid)
{
	return find(pid);
}

bool escort_is_loading(uint32_t pid)
{
	const struct escort *escort = find(pid);
	return escort && (escort->loading || escort->is_loaded);
}

static char *read_file(uint32_t tid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/%s", tid, name);
	return fields_read(AT_FDCWD, path, NULL) ?: g_strdup("");
}

static void let_go(const struct escort *escort, uint32_t tid)
{
	if (ptrace(PTRACE_DETACH, tid, 0, 0) < 0)
		latecomers_add(tid, tid != escort->pid || !escort->is_our_child);
}

static int event_of(uint32_t tid, unsigned long *message)
{
	siginfo_t info;
	if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) < 0 ||
	    ptrace(PTRACE_GETEVENTMSG, tid, 0, message) < 0)
		return -1;
	return info.si_code >> 8;
}

static void see_exit(struct escort *escort, uint32_t tid, int status)
{
	struct user_regs_struct registers = { 0 };

	ptrace(PTRACE_GETREGS, tid, 0, &registers);
	g_hash_table_remove(escort->running, key(tid));
	if (registers.orig_rax == SYS_exit && g_hash_table_size(escort->running)) {
		let_go(escort, tid);
		return;
	}
	tracee_consume_stop(tid);
	g_hash_table_add(escort->parked, key(tid));
	escort->exit_status = status;
	escort->exit_is_certain |= status || registers.orig_rax == SYS_exit_group;
}

/* Takes note of a stop that is the kernel's report. True if the thread is to go on. */
static bool see_event(struct escort *escort, uint32_t tid)
{
	unsigned long message;
	int signal;

	if (event_of(tid, &message) < 0)
		tracee_consume_stop(tid);
	switch (event_of(tid, &message)) {
	case PTRACE_EVENT_EXIT:
		see_exit(escort, tid, (int)message);
		return false;
	case PTRACE_EVENT_CLONE:
		/* It may be a process, or have come and gone already. */
		if (tgkill((pid_t)escort->pid, (pid_t)message, 0) == 0 &&
		    !g_hash_table_contains(escort->parked, key(message)) &&
		    tracee_peek(message, &signal) != TRACEE_GONE)
			g_hash_table_add(escort->running, key(message));
		return true;
	case PTRACE_EVENT_EXEC:
		if (message != tid)
			g_hash_table_remove(escort->running, key(message));
		loading_free(escort->loading);
		escort->loading = loading_begin(tid);
		escort->is_loaded = !escort->loading;
		return true;
	case 0:
		if (escort->loading && tid == escort->pid && loading_is_done(escort->loading)) {
			loading_free(MOVE(escort->loading));
			escort->is_loaded = true;
		}
		return true;
	default:
		return true;
	}
}

static void forget_if_dead(struct escort *escort, uint32_t tid, enum tracee_state state)
{
	if (state == TRACEE_DEAD && (tid != escort->pid || !escort->is_our_child))
		tracee_reap(tid);
	if (state >= TRACEE_DEAD)
		g_hash_table_remove(escort->running, key(tid));
}

/* LeakSanitizer and crash handlers start a child that traces them, and a debugger's child asks to
 * be traced. */
static bool wants_other_tracer(const struct escort *escort, uint32_t tid)
{
	struct user_regs_struct call = { 0 };

	ptrace(PTRACE_GETREGS, tid, 0, &call);
	if (call.orig_rax == SYS_ptrace && call.rdi == PTRACE_TRACEME && (long)call.rax == -EPERM) {
		call.rax = -KERNEL_ERESTARTNOINTR;
		return ptrace(PTRACE_SETREGS, tid, 0, &call) == 0;
	}
	if (call.orig_rax != SYS_prctl || call.rdi != PR_SET_PTRACER)
		return false;
	g_autofree char *status = read_file(call.rsi, "status");
	return fields_number(status, "PPid:") == escort->pid;
}

/* For a stop that may have cut a call short. Returns the signal to pass on, or 0. */
static int mend_call(struct escort *escort, uint32_t tid, int signal)
{
	g_hash_table_remove(escort->alarms, key(tid));
	escort->must_make_way |= wants_other_tracer(escort, tid);
	if (signal && !continuation_signal_is_ignored(tid, signal)) {
		continuation_cancel(tid);
		return signal;
	}

	struct hw_latest_call latest = escort->latest_calls[tid % HW_LATEST_CALLS];
	uint64_t alarm_ns =
		continuation_begin(escort->pid, tid, latest.tid == tid ? &latest : NULL);
	if (alarm_ns)
		g_hash_table_insert(escort->alarms, key(tid),
				    GSIZE_TO_POINTER(MAX(alarm_ns, clock_now_ns() + NS_PER_MS)));
	return 0;
}

static void pass_on(struct escort *escort, uint32_t tid)
{
	int signal;
	enum tracee_state state = tracee_peek(tid, &signal);

	forget_if_dead(escort, tid, state);
	if (state >= TRACEE_DEAD || (state == TRACEE_AT_SYSCALL && !see_event(escort, tid)))
		return;
	if (state == TRACEE_JOB_STOPPED) {
		continuation_cancel_for_good(tid);
		ptrace(PTRACE_LISTEN, tid, 0, 0);
	} else if (escort->is_loaded && !signal) {
		tracee_consume_stop(tid);
	} else if (state != TRACEE_RUNNING) {
		if (state != TRACEE_AT_SYSCALL)
			signal = mend_call(escort, tid, signal);
		if (escort->is_loaded || escort->must_make_way)
			tracee_stop_again(tid, signal);
		else
			ptrace(escort->loading ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0,
			       (long)signal);
	}
}

bool escort_take_event(uint32_t pid, uint32_t tid)
{
	struct escort *escort = find(pid);
	int signal;
	enum tracee_state state = tracee_peek(tid, &signal);

	forget_if_dead(escort, tid, state);
	if (state != TRACEE_AT_SYSCALL)
		return state >= TRACEE_DEAD;
	if (!see_event(escort, tid))
		return true;
	if (escort->is_loaded)
		tracee_stop_again(tid, 0);
	else
		ptrace(escort->loading ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, 0);
	return false;
}

static bool is_in_exec(uint32_t tid)
{
	g_autofree char *call = read_file(tid, "syscall");
	uint64_t number = g_ascii_strtoull(call, NULL, 10);
	return number == SYS_execve || number == SYS_execveat;
}

static void unpark(struct escort *escort)
{
	g_autoptr(GList) tids = g_hash_table_get_keys(escort->parked);
	for (const GList *tid = tids; tid; tid = tid->next)
		let_go(escort, GPOINTER_TO_UINT(tid->data));
	g_hash_table_remove_all(escort->parked);
}

/* A thread may be slow because it waits for the parked ones, or because it is a main thread that
 * has died: the kernel does not report that while others live. */
static void see_slow(struct escort *escort, uint32_t tid)
{
	g_autofree char *status = read_file(tid, "status");

	if (*(fields_find(status, "State:") ?: "") == 'Z') {
		g_hash_table_remove(escort->running, key(tid));
		let_go(escort, tid);
	} else if (!escort->exit_is_certain && g_hash_table_size(escort->parked) &&
		   is_in_exec(tid)) {
		unpark(escort);
	}
}

/* True once the thread is stopped, or is no longer among the running. */
static bool bring_to_stop(struct escort *escort, uint32_t tid, bool is_slow)
{
	int signal;
	enum tracee_state state = tracee_peek(tid, &signal);

	forget_if_dead(escort, tid, state);
	if (state == TRACEE_SIGNALLED)
		tracee_stop_again(tid, mend_call(escort, tid, signal));
	else if (state == TRACEE_AT_SYSCALL && see_event(escort, tid))
		tracee_stop_again(tid, 0);
	else if (state == TRACEE_RUNNING && is_slow)
		see_slow(escort, tid);

	/* Once one is parked, the rest are about to be killed. */
	unsigned long message;
	bool is_stopped =
		state == TRACEE_INTERRUPTED || state == TRACEE_JOB_STOPPED ||
		(state == TRACEE_RUNNING && escort->is_loaded && event_of(tid, &message) >= 0 &&
		 event_of(tid, &message) != PTRACE_EVENT_EXIT);
	return is_stopped && !g_hash_table_size(escort->parked);
}

/* With `only_for_exit`, it gives up once the parked threads prove to have made way for an exec. */
static bool await_stops(struct escort *escort, bool only_for_exit)
{
	uint64_t deadline_ns = clock_now_ns() + EXIT_TIMEOUT_NS;

	for (unsigned round = 0; clock_now_ns() < deadline_ns; round++) {
		g_autoptr(GList) tids = g_hash_table_get_keys(escort->running);
		guint stopped = 0;
		for (const GList *tid = tids; tid; tid = tid->next) {
			stopped += bring_to_stop(escort, GPOINTER_TO_UINT(tid->data),
						 round > QUICK_ROUNDS);
			if (only_for_exit && !g_hash_table_size(escort->parked))
				return true;
		}
		if (stopped == g_hash_table_size(escort->running))
			return true;
		g_usleep(POLL_US);
	}
	return false;
}

static bool is_exiting(const struct escort *escort)
{
	return g_hash_table_size(escort->parked) && !g_hash_table_size(escort->running);
}

int escort_exit_status(uint32_t pid)
{
	const struct escort *escort = find(pid);
	return escort && is_exiting(escort) ? escort->exit_status : -1;
}

void escort_resume(uint32_t pid)
{
	struct escort *escort = find(pid);
	g_autoptr(GList) tids = escort ? g_hash_table_get_keys(escort->running) : NULL;

	for (const GList *tid = tids; tid; tid = tid->next)
		pass_on(escort, GPOINTER_TO_UINT(tid->data));
}

GArray *escort_threads(uint32_t pid)
{
	const struct escort *escort = find(pid);
	g_autoptr(GList) tids =
		g_hash_table_get_keys(is_exiting(escort) ? escort->parked : escort->running);
	GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct held_thread));

	for (const GList *tid = tids; tid; tid = tid->next) {
		struct held_thread thread = { .tid = GPOINTER_TO_UINT(tid->data) };
		ptrace(PTRACE_GETREGS, thread.tid, 0, &thread.registers);
		g_array_append_val(threads, thread);
	}
	return threads;
}

/* Whoever held the thread may have left its stop reported or not. */
static void go_on(struct escort *escort)
{
	int signal;
	unsigned long message;

	if (tracee_peek(escort->pid, &signal) == TRACEE_RUNNING &&
	    event_of(escort->pid, &message) != PTRACE_EVENT_EXIT)
		ptrace(PTRACE_CONT, escort->pid, 0, 0);
	else
		pass_on(escort, escort->pid);
}

void escort_proceed(uint32_t pid)
{
	struct escort *escort = find(pid);
	if (!escort || !escort->is_loaded)
		return;
	escort->is_loaded = escort->load_is_told = false;
	if (!is_exiting(escort))
		go_on(escort);
}

void escort_begin(uint32_t pid, bool meets_children,
		  const volatile struct hw_latest_call *latest_calls)
{
	g_autofree char *status = read_file(pid, "status");
	struct escort *escort = g_new(struct escort, 1);
	*escort = (struct escort){ .pid = pid,
				   .is_our_child =
					   fields_number(status, "PPid:") == (uint64_t)getpid(),
				   .running = g_hash_table_new(NULL, NULL),
				   .parked = g_hash_table_new(NULL, NULL),
				   .latest_calls = latest_calls,
				   .alarms = g_hash_table_new(NULL, NULL) };

	g_hash_table_insert(escorts(), key(pid), escort);
	g_hash_table_add(escort->running, key(pid));
	ptrace(PTRACE_SETOPTIONS, pid, 0,
	       (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXIT | PTRACE_O_TRACECLONE |
		      PTRACE_O_TRACEEXEC |
		      (meets_children ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0)));
	go_on(escort);
}

void escort_decline(uint32_t child)
{
	latecomers_add(child, true);
	latecomers_release();
}

/* Only a thread that is stopped can be detached. */
static void release(struct escort *escort)
{
	g_autoptr(GList) running = g_hash_table_get_keys(escort->running);
	for (const GList *link = running; link; link = link->next)
		ptrace(PTRACE_INTERRUPT, GPOINTER_TO_UINT(link->data), 0, 0);
	await_stops(escort, false);

	g_autoptr(GList) tids = g_hash_table_get_keys(escort->running);
	for (const GList *link = tids; link; link = link->next) {
		mend_call(escort, GPOINTER_TO_UINT(link->data), 0);
		let_go(escort, GPOINTER_TO_UINT(link->data));
	}
	unpark(escort);
	g_hash_table_remove(escorts(), key(escort->pid));
}

/* True if no thread is left. */
static gboolean reap_threads(void *pid G_GNUC_UNUSED, void *value, void *unused G_GNUC_UNUSED)
{
	struct escort *escort = value;
	g_autoptr(GList) tids = g_hash_table_get_keys(escort->running);

	for (const GList *link = tids; link; link = link->next) {
		int signal;
		uint32_t tid = GPOINTER_TO_UINT(link->data);
		forget_if_dead(escort, tid, tracee_peek(tid, &signal));
	}
	return !g_hash_table_size(escort->running) && !g_hash_table_size(escort->parked);
}

void escort_reap(void)
{
	g_hash_table_foreach_remove(escorts(), reap_threads, NULL);
}

void escort_end(uint32_t pid)
{
	struct escort *escort = find(pid);

	if (escort && (reap_threads(NULL, escort, NULL) || g_hash_table_size(escort->parked) ||
		       escort->is_loaded))
		release(escort);
}

static gboolean has_thread(void *pid G_GNUC_UNUSED, void *escort, void *tid)
{
	return g_hash_table_contains(((struct escort *)escort)->running, tid);
}

static gboolean has_news(void *pid G_GNUC_UNUSED, void *value, void *unused G_GNUC_UNUSED)
{
	const struct escort *escort = value;
	return is_exiting(escort) ? !escort->exit_is_told
				  : escort->is_loaded && !escort->load_is_told;
}

/* True if the stop is of a new process. */
static bool serve(uint32_t tid)
{
	struct escort *escort = g_hash_table_find(escorts(), has_thread, key(tid));

	if (!escort) {
		/* A new thread may stop before its parent does. */
		g_autofree char *status = read_file(tid, "status");
		uint32_t pid = fields_number(status, "Tgid:");
		escort = find(pid);
		if (!escort && pid == tid && !latecomers_have(tid))
			return true;
		if (!escort) {
			escort_decline(tid);
			return false;
		}
		g_hash_table_add(escort->running, key(tid));
	}
	pass_on(escort, tid);
	if (g_hash_table_size(escort->parked) && !await_stops(escort, true))
		unpark(escort);
	if (escort->must_make_way && !g_hash_table_size(escort->parked))
		release(escort);
	return false;
}

struct alarm_check {
	uint64_t due_ns; /* those until then go off */
	uint64_t next_ns;
};

static gboolean check_alarm(void *tid, void *value, void *argument)
{
	struct alarm_check *check = argument;
	uint64_t time_ns = GPOINTER_TO_SIZE(value);

	if (time_ns > check->due_ns)
		check->next_ns = MIN(check->next_ns, time_ns);
	else
		ptrace(PTRACE_INTERRUPT, GPOINTER_TO_UINT(tid), 0, 0);
	return time_ns <= check->due_ns;
}

static void check_alarms(void *pid G_GNUC_UNUSED, void *escort, void *check)
{
	g_hash_table_foreach_remove(((struct escort *)escort)->alarms, check_alarm, check);
}

uint64_t escort_next_alarm_ns(void)
{
	struct alarm_check check = { 0, UINT64_MAX };
	g_hash_table_foreach(escorts(), check_alarms, &check);
	return check.next_ns;
}

enum escort_news escort_next(uint32_t *pid)
{
	latecomers_release();
	g_hash_table_foreach(escorts(), check_alarms, &(struct alarm_check){ clock_now_ns(), 0 });
	for (int i = 0; i < STOPS_PER_CALL; i++) {
		struct escort *escort = g_hash_table_find(escorts(), has_news, NULL);
		if (escort) {
			*pid = escort->pid;
			*(is_exiting(escort) ? &escort->exit_is_told : &escort->load_is_told) =
				true;
			return is_exiting(escort) ? ESCORT_EXITING : ESCORT_LOADED;
		}

		siginfo_t info = { 0 };
		waitid(P_ALL, 0, &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD);
		if (!info.si_pid)
			break;
		*pid = info.si_pid;
		if (serve(*pid))
			return ESCORT_CHILD;
	}
	return ESCORT_NOTHING;
}
