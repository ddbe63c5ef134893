#include "ptrace/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "proc/fields.h"
#include "proc/process.h"
#include "ptrace/loading.h"

#define STATUS_NOT_FOUND 127
#define STATUS_CANNOT_RUN 126
#define STATUS_SIGNAL_BASE 128

uint64_t launch_prepare(void)
{
	g_autofree char *status = fields_read(AT_FDCWD, "/proc/self/status", NULL);
	(void)signal(SIGCHLD, SIG_DFL);
	return fields_mask(status, "SigIgn:");
}

/* By the bare system call, since libc keeps two signals to itself. */
static void ignore_signals(uint64_t signals)
{
	const uintptr_t action[4] = { (uintptr_t)SIG_IGN };

	for (; signals; signals &= signals - 1)
		syscall(SYS_rt_sigaction, __builtin_ctzll(signals) + 1, action, NULL,
			sizeof(signals));
}

static int become(const struct launch_setup *setup)
{
	const struct login *user = setup->user;

	for (int fd = 0; setup->off_terminal && fd <= STDERR_FILENO; fd++) {
		if (isatty(fd) && dup2(open("/dev/null", O_RDWR | O_CLOEXEC), fd) < 0)
			return -1;
	}
	if (user &&
	    (setgroups(user->group_count, user->groups) || setgid(user->gid) || setuid(user->uid)))
		return -1;
	ignore_signals(setup->ignored_signals);
	return setrlimit(RLIMIT_NOFILE, &setup->open_files) ||
	       sigprocmask(SIG_SETMASK, &setup->signal_mask, NULL);
}

/* Waits until it is traced. The channel closes at the exec, or says why there was none. */
__attribute__((noreturn)) static void run_child(char **argv, char **environment,
						const struct launch_setup *setup, int channel)
{
	char go;
	if (read(channel, &go, 1) == 1 && become(setup) == 0)
		execvpe(argv[0], argv, environment);
	int reason = errno;
	send(channel, &reason, sizeof(reason), MSG_NOSIGNAL);
	_exit(STATUS_CANNOT_RUN);
}

static char **environment_for(const struct login *user)
{
	char **environment = g_get_environ();
	if (!user)
		return environment;

	environment = g_environ_unsetenv(environment, "SUDO_UID");
	environment = g_environ_unsetenv(environment, "SUDO_GID");
	if (*user->name) {
		environment = g_environ_setenv(environment, "USER", user->name, TRUE);
		environment = g_environ_setenv(environment, "LOGNAME", user->name, TRUE);
		environment = g_environ_setenv(environment, "HOME", user->home, TRUE);
	}
	return environment;
}

static int shell_status(int wait_status)
{
	return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status)
				      : STATUS_SIGNAL_BASE + WTERMSIG(wait_status);
}

/* Returns -1 once the command is held, or its status if it ended first. */
static int run_until_loaded(pid_t pid)
{
	AUTO(loading_free) struct loading *loading = NULL;

	for (int status; waitpid(pid, &status, 0) == pid;) {
		if (!WIFSTOPPED(status))
			return shell_status(status);

		long signal = 0;
		if (status >> 16 == PTRACE_EVENT_EXEC) {
			loading_free(loading);
			loading = loading_begin(pid);
			if (!loading)
				return -1;
		} else if (WSTOPSIG(status) == (SIGTRAP | 0x80)) {
			if (loading_is_done(loading))
				return -1;
		} else if (status >> 16 == 0) {
			signal = WSTOPSIG(status);
		}
		ptrace(loading ? PTRACE_SYSCALL : PTRACE_CONT, pid, 0, signal);
	}
	return EXIT_FAILURE;
}

static int explain_failure(const char *command, int channel, struct error *err, int *status)
{
	int reason;
	if (recv(channel, &reason, sizeof(reason), MSG_DONTWAIT) != sizeof(reason))
		return error_set(err, -ECHILD,
				 "%s ended with status %d while its libraries were being loaded; "
				 "check that it runs on its own",
				 command, *status);

	*status = reason == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
	return error_set(err, -reason, "cannot run %s: %s; %s", command, g_strerror(reason),
			 reason == ENOENT ? "check the name, or give its full path"
					  : "check that it is a program that this user may run");
}

int launch_fork(char **argv, const struct launch_setup *setup, struct error *err,
		struct launch *launch)
{
	*launch = (struct launch){ .command = argv[0], .failure_status = EXIT_FAILURE };
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, -errno, "starting %s", argv[0]);
	AUTO(close) int channel = ends[0];
	g_auto(GStrv) environment = environment_for(setup->user);

	pid_t child = fork();
	if (child == 0) {
		close(channel);
		run_child(argv, environment, setup, ends[1]);
	}
	int rc = child < 0 ? error_errno(err, -errno, "starting %s", argv[0]) : 0;
	close(ends[1]);
	if (rc == 0) {
		launch->pid = child;
		launch->channel = MOVE_FD(channel);
	}
	return rc;
}

int launch_hold(struct launch *launch, struct error *err)
{
	AUTO(close) int channel = MOVE_FD(launch->channel);

	if (ptrace(PTRACE_SEIZE, launch->pid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) < 0) {
		int rc = error_set(err, -errno,
				   "cannot hold %s at its start, as ptrace is not allowed here; "
				   "start it yourself and use -p",
				   launch->command);
		launch_abandon(launch->pid);
		return rc;
	}
	send(channel, "", 1, MSG_NOSIGNAL);

	int ended = run_until_loaded((pid_t)launch->pid);
	if (ended < 0)
		return 0;
	launch->failure_status = ended;
	return explain_failure(launch->command, channel, err, &launch->failure_status);
}

void launch_release(uint32_t pid)
{
	ptrace(PTRACE_DETACH, pid, 0, 0);
}

void launch_abandon(uint32_t pid)
{
	kill((pid_t)pid, SIGKILL);
	waitpid((pid_t)pid, NULL, 0);
}

int launch_status(uint32_t pid)
{
	struct error err;
	AUTO(process_unref) struct process *process = NULL;
	/* One that is exiting may take a while yet to give back its memory. */
	int flags = process_open(pid, &err, &process) == -ESRCH ? 0 : WNOHANG;
	int status;

	return waitpid((pid_t)pid, &status, flags) == (pid_t)pid ? shell_status(status) : -1;
}
