#include "ptrace/pending_detach.h"

#include "base/cleanup.h"
#include "ptrace/tracee.h"

struct pending_detach {
	uint32_t tid;
	bool may_reap;
};

static __thread GArray *waiting;

void pending_detach_add(uint32_t tid, bool may_reap)
{
	if (!waiting)
		waiting = ARRAY_OF(struct pending_detach);
	g_array_append_val(waiting, ((struct pending_detach){ tid, may_reap }));
}

bool pending_detach_has(uint32_t tid)
{
	for (guint i = 0; waiting && i < waiting->len; i++) {
		if (g_array_index(waiting, struct pending_detach, i).tid == tid)
			return true;
	}
	return false;
}

static bool let_go(const struct pending_detach *thread)
{
	int signal;
	struct user_regs_struct registers;
	enum tracee_state state = tracee_peek(thread->tid, &signal);

	if (state == TRACEE_DEAD && thread->may_reap)
		tracee_reap(thread->tid);
	if (state == TRACEE_AT_SYSCALL)
		tracee_consume_stop(thread->tid);
	if (state == TRACEE_INTERRUPTED)
		tracee_settle(thread->tid, &registers);
	return state == TRACEE_DEAD || state == TRACEE_GONE ||
	       (state != TRACEE_RUNNING && !ptrace(PTRACE_DETACH, thread->tid, 0, (long)signal));
}

void pending_detach_release(void)
{
	for (guint i = waiting ? waiting->len : 0; i-- > 0;) {
		if (let_go(&g_array_index(waiting, struct pending_detach, i)))
			g_array_remove_index_fast(waiting, i);
	}
	if (waiting && !waiting->len)
		g_array_unref(MOVE(waiting));
}
