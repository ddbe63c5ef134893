/* A suite's .init for tests whose failure is a hang. Criterion's own .timeout leaks in the runner
 * when tests have different ones, and the sanitizer then fails the run. */
#pragma once
#include <sys/resource.h>
#include <unistd.h>

static inline void set_deadline(void)
{
	/* A loop is caught by its CPU time. The clock must allow for tests that run at nice 19. */
	setrlimit(RLIMIT_CPU, &(struct rlimit){ 120, 120 });
	alarm(900);
}
