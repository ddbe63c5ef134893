/* Traces a child, as a debugger does. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "workload.h"

int main(void)
{
	int status;
	pid_t child = fork();

	if (!child) {
		REQUIRE(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
		_exit(raise(SIGUSR1));
	}
	REQUIRE(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
	REQUIRE(ptrace(PTRACE_CONT, child, 0, 0) == 0);
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
	return puts("traced") < 0;
}
