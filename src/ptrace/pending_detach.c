#include "ptrace/pending_detach.h"

#include <glib.h>
#include <sys/ptrace.h>

#include "base/cleanup.h"
#include "ptrace/tracee.h"

struct latecomer {
	uint32_t tid;
	bool may_reap;
};

static __thread GArray *latecomers;

void latecomers_add(uint32_t tid, bool may_reap)
{
	if (!latecomers)
		latecomers = g_array_new(FALSE, FALSE, sizeof(struct latecomer));
	g_array_append_val(latecomers, ((struct latecomer){ tid, may_reap }));
}

bool latecomers_have(uint32_t tid)
{
	for (guint i = 0; latecomers && i < latecomers->len; i++) {
		if (g_array_index(latecomers, struct latecomer, i).tid == tid)
			return true;
	}
	return false;
}

static bool let_go(const struct latecomer *thread)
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

void latecomers_release(void)
{
	for (guint i = latecomers ? latecomers->len : 0; i-- > 0;) {
		if (let_go(&g_array_index(latecomers, struct latecomer, i)))
			g_array_remove_index_fast(latecomers, i);
	}
	if (latecomers && !latecomers->len)
		g_array_unref(MOVE(latecomers));
}
