/* ptrace/launch.h: starts a command, and holds it once its libraries are loaded and before their
 * constructors run. Nothing is written into it, so it runs on if heapwatch dies.
 * The thread that holds a command is its tracer, and must be the one to release it. */
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/sudo_user.h"

/* What the command inherits in place of heapwatch's own. */
struct launch_setup {
	const struct login *user; /* or NULL */
	sigset_t signal_mask;
	uint64_t ignored_signals; /* from launch_prepare */
	struct rlimit open_files;
	bool off_terminal; /* its standard streams that are the terminal go to /dev/null */
};

struct launch {
	const char *command;
	uint32_t pid;
	int channel;
	int failure_status; /* the one that a shell would give */
};

/* Call it before any thread starts. It returns the signals that were ignored, and stops ignoring
 * SIGCHLD, which would lose the command's status. */
uint64_t launch_prepare(void);

/* Forks a child, which inherits from the calling thread and waits for launch_hold. */
int launch_fork(char **argv, const struct launch_setup *setup, struct error *err,
		struct launch *launch);
int launch_hold(struct launch *launch, struct error *err); /* on failure the child is gone */
void launch_release(uint32_t pid);
void launch_abandon(uint32_t pid); /* ends a held command, which has run none of its own code */

/* The command's status, as a shell would give it, or -1 while it runs. */
int launch_status(uint32_t pid);
