/* cli/interrupt.h: Ctrl-C, SIGTERM and SIGHUP. A thread of their own takes them, so that the target
 * is let go at once, even while a large debug file is being read. */
#pragma once
#include <signal.h>
#include <stdbool.h>

#include "snapshot/source.h"

/* Call it before any thread starts. Returns the mask as it was. */
sigset_t interrupt_block(void);

/* With no watch running: a descriptor that is readable while such a signal is pending. */
int interrupt_open_pending(void);

/* Makes Ctrl-Z stop heapwatch a moment late. A traced command gets its own SIGTSTP only through
 * heapwatch, and a handler that ran after `fg` would stop it again, for good.
 * Call it after interrupt_block, and before any other thread starts. */
void interrupt_delay_suspending(void);

struct interrupt {
	int quit_fd;		/* readable once a signal has come */
	_Atomic bool was_sent;	/* by a process, as opposed to a key on the terminal */
	_Atomic bool is_urgent; /* SIGTERM or SIGHUP has come */
	/* While its user keeps this set, a signal only clears it, to skip some slow step. */
	_Atomic bool may_skip;

	/* The rest are its own. */
	struct source *source;
	bool shares_terminal;
	int signal_fd;
	int done_fd;
	GThread *thread;
};

/* The first signal stops the source. One that comes much later ends heapwatch without a report.
 * `shares_terminal`: the target gets Ctrl-C too, so it has a moment to end by itself. */
struct interrupt *interrupt_watch(struct source *source, bool shares_terminal);
bool interrupt_free(struct interrupt *interrupt); /* true if it took a signal */
DEFINE_AUTO(struct interrupt, interrupt_free)

/* With no watch running: waits until a child changes state. False if told to end instead. */
bool interrupt_wait_for_child(void);

/* Waits until base/console.h has written all for that stream. False if a signal came first. */
bool interrupt_wait_for_output(int fd);
