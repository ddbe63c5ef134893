/* ptrace/tracer.h: a thread that exists to be a tracer. ptrace detaches only from a thread that has
 * stopped, but the exit of a tracer lets all its tracees go, and wakes none that is asleep. */
#pragma once
#include <stdbool.h>

#include "base/error.h"

struct tracer;

typedef void tracer_job_fn(void *argument);

/* While the thread has no job, it calls `idle` every few milliseconds, and exits if that returns
 * false. It must be given no job after that. */
int tracer_start(bool (*idle)(void *context), void *context, struct error *err,
		 struct tracer **out);

/* Waits until the job has run, and calls `meanwhile` now and then, unless that is NULL. */
void tracer_call(struct tracer *tracer, tracer_job_fn *job, tracer_job_fn *meanwhile,
		 void *argument);

/* Runs a last job, unless the thread has exited. Returns once the tracees are free. */
void tracer_finish(struct tracer *tracer, tracer_job_fn *job, void *argument);
