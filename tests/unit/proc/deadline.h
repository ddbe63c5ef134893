/* A suite's .init for tests whose failure is a hang. Criterion's own .timeout leaks in the runner
 * when tests have different ones, and the sanitizer then fails the run. */
#pragma once
#include <unistd.h>

static inline void set_deadline(void)
{
	alarm(120);
}
