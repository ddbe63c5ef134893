#include "cli/interrupt.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/log.h"

#define GRACE_MS 300

/* sudo and timeout can pass one signal on twice. */
#define INSISTING_AFTER_NS NS_PER_S
#define SKIPPING_AFTER_NS (200 * NS_PER_MS)

static sigset_t ending_signals(void)
{
	struct sigaction hangup;
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	/* A blocked signal arrives even if it is ignored, as under nohup. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	return set;
}

sigset_t interrupt_block(void)
{
	sigset_t set = ending_signals();
	sigset_t before;

	sigaddset(&set, SIGCHLD);
	/* A closed pipe or a full quota is then an error, and the files still get written. */
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &set, &before);
	return before;
}

int interrupt_open_pending(void)
{
	sigset_t set = ending_signals();
	return signalfd(-1, &set, SFD_CLOEXEC);
}

/* The signal is left pending, so that a SIGCONT meanwhile cancels it. */
static void *suspend_late(void *set)
{
	struct pollfd pending = { signalfd(-1, set, SFD_CLOEXEC), POLLIN, 0 };

	for (;;) {
		if (poll(&pending, 1, -1) < 0)
			continue;
		g_usleep(GRACE_MS * G_TIME_SPAN_MILLISECOND);
		pthread_sigmask(SIG_UNBLOCK, set, NULL);
		pthread_sigmask(SIG_BLOCK, set, NULL);
	}
	return NULL;
}

void interrupt_delay_suspending(void)
{
	static sigset_t set;

	sigaddset(&set, SIGTSTP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	g_thread_unref(g_thread_new("suspend", suspend_late, &set));
}

static bool next_signal(const struct interrupt *interrupt, struct signalfd_siginfo *info)
{
	struct pollfd fds[] = { { interrupt->done_fd, POLLIN, 0 },
				{ interrupt->signal_fd, POLLIN, 0 } };

	while (poll(fds, G_N_ELEMENTS(fds), -1) < 0)
		continue;
	return !fds[0].revents && read(interrupt->signal_fd, info, sizeof(*info)) > 0;
}

static void *run(void *argument)
{
	struct interrupt *interrupt = argument;
	struct source *source = interrupt->source;
	uint64_t first_ns = 0;

	for (struct signalfd_siginfo info; next_signal(interrupt, &info);) {
		if (info.ssi_code != SI_KERNEL || info.ssi_signo != SIGINT)
			interrupt->was_sent = true;
		if (info.ssi_signo != SIGINT)
			interrupt->is_urgent = true;

		if (!first_ns) {
			first_ns = clock_now_ns();
			interrupt->may_skip = false;
			if (interrupt->shares_terminal)
				source_has_ended(source, GRACE_MS);
			source->command(source, SOURCE_STOP);
			eventfd_write(interrupt->quit_fd, 1);
		} else if (interrupt->may_skip && clock_now_ns() - first_ns > SKIPPING_AFTER_NS) {
			interrupt->may_skip = false;
			first_ns = clock_now_ns();
		} else if (clock_now_ns() - first_ns > INSISTING_AFTER_NS) {
			log_notice("interrupted again, so the report is left unfinished");
			console_wait(STDERR_FILENO, CONSOLE_PATIENCE_MS);
			_exit(EXIT_FAILURE);
		}
	}
	return NULL;
}

struct interrupt *interrupt_watch(struct source *source, bool shares_terminal)
{
	sigset_t set = ending_signals();
	struct interrupt *interrupt =
		NEW(struct interrupt, .source = source, .shares_terminal = shares_terminal,
		    .signal_fd = signalfd(-1, &set, SFD_CLOEXEC),
		    .done_fd = eventfd(0, EFD_CLOEXEC), .quit_fd = eventfd(0, EFD_CLOEXEC));
	interrupt->thread = g_thread_new("interrupt", run, interrupt);
	return interrupt;
}

bool interrupt_free(struct interrupt *interrupt)
{
	eventfd_write(interrupt->done_fd, 1);
	g_thread_join(interrupt->thread);

	bool took_signal = poll(&(struct pollfd){ interrupt->quit_fd, POLLIN, 0 }, 1, 0) > 0;
	close(interrupt->signal_fd);
	close(interrupt->done_fd);
	close(interrupt->quit_fd);
	g_free(interrupt);
	return took_signal;
}

bool interrupt_wait_for_output(int fd)
{
	sigset_t set = ending_signals();

	while (!console_wait(fd, CONSOLE_PATIENCE_MS)) {
		if (sigtimedwait(&set, NULL, &(struct timespec){ 0 }) > 0)
			return false;
	}
	return true;
}

bool interrupt_wait_for_child(void)
{
	sigset_t set = ending_signals();
	siginfo_t info;

	sigaddset(&set, SIGCHLD);
	int signal = sigwaitinfo(&set, &info);
	return signal < 0 || signal == SIGCHLD || (signal == SIGINT && info.si_code == SI_KERNEL);
}
