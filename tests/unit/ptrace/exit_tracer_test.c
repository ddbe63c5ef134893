#include <criterion/criterion.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "ptrace/exit_tracer.h"
#include "support/deadline.h"

TestSuite(exit_tracer, .init = set_deadline);

static siginfo_t await_stop(void)
{
	siginfo_t info;
	cr_assert_eq(waitid(P_ALL, 0, &info, WSTOPPED | WNOWAIT | __WALL), 0);
	return info;
}

/* An exec waits for the threads that it kills, and they stop for their tracer first. */
Test(exit_tracer, an_exec_goes_on_if_its_sibling_is_first_seen_at_the_end_of_a_hold)
{
	static struct hw_latest_call latest_calls[HW_LATEST_CALLS];
	enum exit_tracer_event event;
	uint32_t stopped;
	int input, output;
	GPid pid;

	cr_assert(g_spawn_async_with_pipes(NULL, (char *[]){ EXECS_PROGRAM, NULL }, NULL,
					   G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid, &input,
					   &output, NULL, NULL));
	cr_assert_eq(ptrace(PTRACE_SEIZE, pid, 0, 0), 0);
	ptrace(PTRACE_INTERRUPT, pid, 0, 0);
	await_stop();
	exit_tracer_begin(pid, false, latest_calls);
	cr_assert_eq(write(input, "", 1), 1);
	for (int bytes = 0; bytes < 2; ioctl(output, FIONREAD, &bytes)) {
		cr_assert_eq(exit_tracer_next(&stopped), TRACEE_NOTHING);
		g_usleep(1000);
	}

	close(input);
	cr_assert_neq(await_stop().si_pid, pid);
	exit_tracer_resume(pid);
	while (!(event = exit_tracer_next(&stopped)))
		g_usleep(1000);

	cr_expect_eq(event, TRACEE_LOADED);
	exit_tracer_end(pid);
	cr_expect_eq(waitpid(pid, NULL, 0), pid);
	close(output);
}
