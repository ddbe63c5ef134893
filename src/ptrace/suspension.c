#include "ptrace/suspension.h"

#include <glib.h>
#include <signal.h>
#include <unistd.h>

/* Any of our threads may take the signal, so a mask would not do. */
static struct {
	GMutex lock;
	unsigned holds;
	struct sigaction usual;
	int is_owed; /* atomic */
} suspension;

static void owe(int signal)
{
	g_atomic_int_set(&suspension.is_owed, signal);
}

void suspension_put_off(void)
{
	struct sigaction note = { .sa_handler = owe, .sa_flags = SA_RESTART };
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&suspension.lock);
	if (suspension.holds++ == 0)
		sigaction(SIGTSTP, &note, &suspension.usual);
}

void suspension_allow(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&suspension.lock);
	if (--suspension.holds)
		return;
	sigaction(SIGTSTP, &suspension.usual, NULL);
	if (g_atomic_int_exchange(&suspension.is_owed, 0))
		kill(getpid(), SIGTSTP);
}

bool suspension_is_owed(void)
{
	return g_atomic_int_get(&suspension.is_owed);
}
