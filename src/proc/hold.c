#include "proc/hold.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/units.h"
#include "proc/escort.h"
#include "proc/fields.h"
#include "proc/latecomers.h"
#include "proc/tracee.h"

#define POLL_US 30
#define REAP_EVERY_US 20000

struct hold {
	struct process *process;
	uint32_t pid;
	bool is_our_child; /* so its exit status is for others to collect */
	bool stays_traced;
	GArray *threads;  /* struct held_thread */
	GArray *stopping; /* tids that are traced, and have not stopped yet */
	GHashTable *traced;
};

DEFINE_AUTO(DIR, closedir)

static char *read_status(uint32_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/status", tid);
	return fields_read(AT_FDCWD, path, NULL);
}

static bool is_dead(const char *status)
{
	const char *state = status ? fields_find(status, "State:") : NULL;
	return !state || *state == 'Z' || *state == 'X';
}

/* *count is how many the kernel has: a listing can skip one while another exits. */
static GArray *list_threads(struct process *process, size_t *count)
{
	GArray *tids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	int fd = process_open_file(process, "task", O_RDONLY | O_DIRECTORY);
	AUTO(closedir) DIR *directory = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		uint32_t tid = g_ascii_strtoull(entry->d_name, NULL, 10);
		if (tid)
			g_array_append_val(tids, tid);
	}
	struct stat links;
	*count = directory && fstat(fd, &links) == 0 ? links.st_nlink - 2 : 0;
	return tids;
}

static bool may_reap(const struct hold *hold, uint32_t tid)
{
	return tid != hold->pid || !hold->is_our_child;
}

static void let_go_later(const struct hold *hold, uint32_t tid)
{
	latecomers_add(tid, may_reap(hold, tid));
}

/* Returns 1 if the thread is now ours, and 0 if it has exited. */
static int seize(struct hold *hold, uint32_t tid, struct error *err)
{
	if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) < 0) {
		g_autofree char *status = read_status(tid);
		if (is_dead(status))
			return 0;
		uint32_t tracer = fields_number(status, "TracerPid:");
		if (!tracer)
			return error_set(err, -EPERM,
					 "no permission to stop process %u with ptrace; run "
					 "heapwatch as root, with CAP_SYS_PTRACE, and check "
					 "kernel.yama.ptrace_scope",
					 hold->pid);
		if (tracer != (uint32_t)gettid())
			return error_set(err, -EBUSY,
					 "process %u is already traced by %u; detach that debugger "
					 "or tracer first",
					 hold->pid, tracer);
	}
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	g_array_append_val(hold->stopping, tid);
	g_hash_table_add(hold->traced, GUINT_TO_POINTER(tid));
	return 1;
}

/* Returns how many threads may have been running. */
static int seize_new_threads(struct hold *hold, struct error *err)
{
	size_t count;
	g_autoptr(GArray) tids = list_threads(hold->process, &count);
	int running = count != tids->len;

	for (guint i = 0; i < tids->len; i++) {
		uint32_t tid = g_array_index(tids, uint32_t, i);
		if (g_hash_table_contains(hold->traced, GUINT_TO_POINTER(tid)))
			continue;
		int rc = seize(hold, tid, err);
		if (rc < 0)
			return rc;
		running += rc;
	}
	return running;
}

/* False while the thread has still to stop. */
static bool collect(struct hold *hold, uint32_t tid, bool is_slow)
{
	int signal;
	enum tracee_state state = tracee_peek(tid, &signal);
	struct held_thread thread = { .tid = tid, .was_stopped = state == TRACEE_JOB_STOPPED };

	if (state == TRACEE_INTERRUPTED || state == TRACEE_JOB_STOPPED) {
		if (thread.was_stopped ? ptrace(PTRACE_GETREGS, tid, 0, &thread.registers) < 0
				       : !tracee_settle(tid, &thread.registers))
			return false;
		g_array_append_val(hold->threads, thread);
		return true;
	}
	if (state == TRACEE_SIGNALLED || state == TRACEE_AT_SYSCALL) {
		tracee_stop_again(tid, signal);
		return false;
	}
	if (state == TRACEE_RUNNING) {
		/* The kernel does not report a main thread's exit while others live. */
		g_autofree char *status = is_slow && tid == hold->pid ? read_status(tid) : NULL;
		if (!status || !is_dead(status))
			return false;
		let_go_later(hold, tid);
	}
	if (state == TRACEE_DEAD && may_reap(hold, tid))
		tracee_reap(tid);
	g_hash_table_remove(hold->traced, GUINT_TO_POINTER(tid));
	return true;
}

static void await_stops(struct hold *hold, uint64_t deadline_ns)
{
	for (unsigned round = 0; hold->stopping->len && clock_now_ns() < deadline_ns; round++) {
		if (round)
			g_usleep(POLL_US);
		for (guint i = hold->stopping->len; i-- > 0;) {
			if (collect(hold, g_array_index(hold->stopping, uint32_t, i), round > 20))
				g_array_remove_index_fast(hold->stopping, i);
		}
	}
}

static int stop_all(struct hold *hold, uint64_t timeout_ns, struct error *err)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;
	int running;

	while ((running = seize_new_threads(hold, err))) {
		await_stops(hold, deadline_ns);
		if (running < 0)
			return running;
		if (hold->stopping->len || clock_now_ns() >= deadline_ns)
			return error_set(err, -ETIMEDOUT,
					 "a thread of process %u did not stop within %s, as when "
					 "it waits for a disk or is frozen; try again",
					 hold->pid, units_time(timeout_ns).text);
	}
	/* An exec or a kill ends even threads that are held. */
	for (guint i = 0; i < hold->threads->len; i++) {
		int signal;
		if (tracee_peek(hold_thread(hold, i)->tid, &signal) >= TRACEE_DEAD)
			running = -1;
	}
	if (running < 0 || !hold->threads->len)
		return error_set(err, -ESRCH, "process %u ended while heapwatch was stopping it",
				 hold->pid);
	return 0;
}

/* A thread that calls exec waits for its traced siblings to be reaped, and holds a lock meanwhile
 * that PTRACE_SEIZE needs. Only a second thread of ours can end that deadlock. */
struct reaper {
	const struct hold *hold;
	GAsyncQueue *quit;
};

static void *reap_until_told(void *argument)
{
	const struct reaper *reaper = argument;

	while (!g_async_queue_timeout_pop(reaper->quit, REAP_EVERY_US)) {
		size_t count;
		g_autoptr(GArray) tids = list_threads(reaper->hold->process, &count);
		for (guint i = 0; i < tids->len; i++) {
			uint32_t tid = g_array_index(tids, uint32_t, i);
			int signal;
			if (tid != reaper->hold->pid && tracee_peek(tid, &signal) == TRACEE_DEAD)
				tracee_reap(tid);
		}
	}
	return NULL;
}

/* If Ctrl-Z stopped heapwatch during a hold, the target would stand still until `fg`. Any of our
 * threads may take the signal, so a mask would not do. */
static struct {
	GMutex lock;
	unsigned holds;
	struct sigaction usual;
	int is_owed; /* atomic */
} suspension;

static void owe_suspension(int signal)
{
	g_atomic_int_set(&suspension.is_owed, signal);
}

static void put_off_suspension(void)
{
	struct sigaction note = { .sa_handler = owe_suspension, .sa_flags = SA_RESTART };
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&suspension.lock);
	if (suspension.holds++ == 0)
		sigaction(SIGTSTP, &note, &suspension.usual);
}

static void allow_suspension(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&suspension.lock);
	if (--suspension.holds)
		return;
	sigaction(SIGTSTP, &suspension.usual, NULL);
	if (g_atomic_int_exchange(&suspension.is_owed, 0))
		kill(getpid(), SIGTSTP);
}

int hold_begin(struct process *process, uint64_t timeout_ns, struct error *err, struct hold **out)
{
	latecomers_release();
	uint32_t pid = process_pid(process);
	g_autofree char *status = read_status(pid);
	AUTO(hold_end) struct hold *hold = g_new(struct hold, 1);
	*hold = (struct hold){
		.process = process_ref(process),
		.pid = pid,
		.is_our_child = status && fields_number(status, "PPid:") == (uint64_t)getpid(),
		.threads = g_array_new(FALSE, FALSE, sizeof(struct held_thread)),
		.stopping = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
		.traced = g_hash_table_new(NULL, NULL),
	};

	put_off_suspension();
	hold->stays_traced = escort_has(pid);
	int rc = hold->stays_traced ? escort_stop(pid, timeout_ns, err) : 0;
	if (rc == 0 && escort_exit_status(pid) >= 0)
		rc = error_set(err, -ESRCH, "process %u is exiting", pid);
	if (rc < 0)
		return rc;

	/* This works only on a thread of ours that is stopped already. */
	unsigned long message;
	if (ptrace(PTRACE_GETEVENTMSG, pid, 0, &message) == 0) {
		hold->stays_traced = true;
		tracee_stop_again(pid, 0);
	}

	g_autoptr(GAsyncQueue) quit = g_async_queue_new();
	struct reaper reaper = { hold, quit };
	GThread *thread = g_thread_new("reaper", reap_until_told, &reaper);
	rc = stop_all(hold, timeout_ns, err);
	g_async_queue_push(quit, hold);
	g_thread_join(thread);

	if (rc == 0)
		*out = MOVE(hold);
	return rc;
}

void hold_end(struct hold *hold)
{
	for (guint i = 0; i < hold->threads->len && !hold->stays_traced; i++) {
		uint32_t tid = hold_thread(hold, i)->tid;
		if (ptrace(PTRACE_DETACH, tid, 0, 0) < 0)
			let_go_later(hold, tid);
	}
	for (guint i = 0; i < hold->stopping->len; i++)
		let_go_later(hold, g_array_index(hold->stopping, uint32_t, i));
	latecomers_release();
	escort_resume(hold->pid);
	allow_suspension();

	g_array_unref(hold->threads);
	g_array_unref(hold->stopping);
	g_hash_table_unref(hold->traced);
	process_unref(hold->process);
	g_free(hold);
}

size_t hold_thread_count(const struct hold *hold)
{
	return hold->threads->len;
}

struct held_thread *hold_thread(const struct hold *hold, size_t index)
{
	return &g_array_index(hold->threads, struct held_thread, index);
}
