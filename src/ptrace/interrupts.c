#include "ptrace/interrupts.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/collections.h"
#include "proc/files.h"
#include "ptrace/sleeps.h"

#define POLL_US 1000
#define STAT_THREADS 20
#define IO_WORKER_FLAG 0x10
#define SIGNALLED_FLAG 0x400

struct seen_sleep {
	uint64_t switches; /* one more for each sleep */
	uint64_t began_ns; /* of its sleep, at the latest; or 0 */
	long number;
	enum interrupt_cost cost;
	bool is_asleep;
};

struct interrupts {
	uint32_t pid;
	GHashTable *sleepers; /* by tid */
	bool has_looked;
};

static GArray *list_tids(uint32_t pid)
{
	GArray *tids = ARRAY_OF(uint32_t);
	AUTO(closedir) DIR *tasks = opendir(proc_path(pid, "task").text);

	for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
		uint32_t tid = g_ascii_strtoull(entry->d_name, NULL, 10);
		if (tid)
			g_array_append_val(tids, tid);
	}
	return tids;
}

GArray *interrupts_look(uint32_t pid)
{
	g_autoptr(GArray) tids = list_tids(pid);
	GArray *all = ARRAY_OF(struct hw_thread);

	FOR_EACH(const uint32_t, tid, tids) {
		g_autofree char *stat = proc_read(pid, "task/%u/stat", *tid);
		const char *name_end = stat ? strrchr(stat, ')') : NULL;
		if (!name_end || !name_end[1])
			continue;

		uint64_t flags = fields_of_stat(stat, STAT_FLAGS);
		bool is_dead = name_end[2] == 'Z' || name_end[2] == 'X';
		struct hw_thread thread = {
			.tid = *tid,
			.flags = (is_dead ? HW_THREAD_DEAD : 0) |
				 (flags & IO_WORKER_FLAG ? HW_THREAD_WORKER : 0) |
				 (flags & SIGNALLED_FLAG ? HW_THREAD_DOOMED : 0),
			.thread_count = fields_of_stat(stat, STAT_THREADS),
		};
		g_array_append_val(all, thread);
	}
	return all;
}

/* False if the thread is on a CPU. The number is negative if it is in no call. */
static bool read_call(uint32_t pid, uint32_t tid, struct system_call *call)
{
	g_autofree char *text = proc_read(pid, "task/%u/syscall", tid);
	char *at = text;

	if (!text || g_str_has_prefix(text, "running"))
		return false;
	call->number = g_ascii_strtoll(at, &at, 10);
	for (size_t i = 0; i < G_N_ELEMENTS(call->args); i++)
		call->args[i] = g_ascii_strtoull(at, &at, 16);
	return true;
}

/* The count of switches is read first, so it is never that of a later sleep than the call's. */
static struct seen_sleep see(const struct interrupts *interrupts, uint32_t tid)
{
	const struct seen_sleep *last =
		g_hash_table_lookup(interrupts->sleepers, GUINT_TO_POINTER(tid));
	g_autofree char *status = proc_read(interrupts->pid, "task/%u/status", tid);
	const char *state = fields_find(status, "State:") ?: "X";
	struct seen_sleep now = { .switches = fields_number(status, "voluntary_ctxt_switches:") };
	struct system_call call;

	if (last && last->is_asleep && *state == 'S' && last->switches == now.switches)
		return *last;
	if ((*state != 'S' && *state != 'D') || !read_call(interrupts->pid, tid, &call))
		return now;

	now.number = call.number;
	now.is_asleep = *state == 'S';
	now.began_ns = interrupts->has_looked ? clock_now_ns() : 0;
	now.cost = sleep_interrupt_cost(interrupts->pid, tid, call, now.is_asleep);
	return now;
}

static bool is_ready(const struct seen_sleep *sleeper)
{
	return sleeper->cost == INTERRUPT_IS_FREE ||
	       (sleeper->cost == INTERRUPT_NEEDS_START && sleeper->began_ns);
}

/* Returns a thread that is not ready, or 0. */
static uint32_t see_all(struct interrupts *interrupts)
{
	g_autoptr(GArray) all = interrupts_look(interrupts->pid);
	uint32_t unready = 0;

	FOR_EACH(const struct hw_thread, thread, all) {
		if (thread->flags)
			continue;
		struct seen_sleep now = see(interrupts, thread->tid);
		g_hash_table_insert(interrupts->sleepers, GUINT_TO_POINTER(thread->tid),
				    g_memdup2(&now, sizeof(now)));
		unready = is_ready(&now) ? unready : thread->tid;
	}
	interrupts->has_looked = true;
	return unready;
}

/* It takes the same right as ptrace. Without it a socket's call could not be carried on. */
static bool may_borrow_descriptors(uint32_t pid)
{
	AUTO(close) int process = (int)syscall(SYS_pidfd_open, pid, 0);
	return syscall(SYS_pidfd_getfd, process, -1, 0) < 0 && errno != EPERM && errno != ENOSYS;
}

static int refuse(const struct interrupts *interrupts, uint32_t tid, struct error *err)
{
	const struct seen_sleep *sleeper =
		g_hash_table_lookup(interrupts->sleepers, GUINT_TO_POINTER(tid));

	return error_set(err, -ETIMEDOUT,
			 "thread %u of process %u stays in system call %ld, %s; try again when it "
			 "is busier, or run heapwatch as root, with BPF",
			 tid, interrupts->pid, sleeper->number,
			 sleeper->cost == INTERRUPT_MAY_CUT_SHORT
				 ? "which a stop without BPF could cut short"
				 : "whose timeout a stop without BPF would lengthen");
}

int interrupts_await(uint32_t pid, uint64_t timeout_ns, struct error *err, struct interrupts **out)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;

	if (!may_borrow_descriptors(pid))
		return error_set(
			err, -EPERM,
			"no permission to stop process %u with ptrace and pidfd_getfd; run "
			"heapwatch as root, and check kernel.yama.ptrace_scope",
			pid);

	struct interrupts *interrupts =
		NEW(struct interrupts, pid, g_hash_table_new_full(NULL, NULL, NULL, g_free), false);
	for (uint32_t unready; (unready = see_all(interrupts)); g_usleep(POLL_US)) {
		if (clock_now_ns() > deadline_ns) {
			int rc = refuse(interrupts, unready, err);
			interrupts_free(interrupts);
			return rc;
		}
	}
	*out = interrupts;
	return 0;
}

void interrupts_free(struct interrupts *interrupts)
{
	g_hash_table_unref(interrupts->sleepers);
	g_free(interrupts);
}

/* The stop itself is one switch. After any more, the call may be another. */
uint64_t interrupts_call_began_ns(const struct interrupts *interrupts, uint32_t tid)
{
	const struct seen_sleep *last =
		g_hash_table_lookup(interrupts->sleepers, GUINT_TO_POINTER(tid));
	if (!last || !last->is_asleep || !last->began_ns)
		return 0;

	g_autofree char *status = proc_read(interrupts->pid, "task/%u/status", tid);
	return fields_number(status, "voluntary_ctxt_switches:") == last->switches + 1
		       ? last->began_ns
		       : 0;
}
