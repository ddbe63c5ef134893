#include <criterion/criterion.h>
#include <signal.h>
#include <unistd.h>

#include "proc/sigcont_pipe.h"

static volatile sig_atomic_t continued;

static void count_signal(int number)
{
	continued += number == SIGCONT;
}

Test(sigcont_pipe, signals_when_it_is_closed_unless_told_not_to)
{
	signal(SIGCONT, count_signal);

	sigcont_pipe_close(sigcont_pipe_open(getpid()), false);
	struct sigcont_pipe *pipe = sigcont_pipe_open(getpid());
	cr_expect_eq(continued, 0);

	sigcont_pipe_close(pipe, true);
	for (int i = 0; i < 10000 && !continued; i++)
		usleep(1000);
	cr_expect_eq(continued, 1);
}
