/* base/thread.h: threads that have to keep up with a target, and waiting for their work. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <unistd.h>

/* Lets the calling thread compete with any number of the target's. Without the privilege it is
 * only likelier to fall behind, and what is then lost is counted. */
static inline void thread_raise_priority(void)
{
	setpriority(PRIO_PROCESS, gettid(), PRIO_MIN);
}

/* Tells one waiting thread that another is done. Zero it first; it needs no clean-up. */
struct completion {
	GMutex lock;
	GCond changed;
	bool done;
};

static inline void completion_signal(struct completion *completion)
{
	g_mutex_lock(&completion->lock);
	completion->done = true;
	g_cond_signal(&completion->changed);
	g_mutex_unlock(&completion->lock);
}

static inline void completion_wait(struct completion *completion)
{
	g_mutex_lock(&completion->lock);
	while (!completion->done)
		g_cond_wait(&completion->changed, &completion->lock);
	g_mutex_unlock(&completion->lock);
}
