/* engine/drain/drain.h: the thread that empties the rings. What it feeds is its own, so other
 * threads reach that through jobs. Nothing that runs on it may wait for anything. */
#pragma once
#include "collect/ebpf.h"
#include "collect/rings.h"

struct drain;

int drain_start(struct ebpf *ebpf, record_fn *on_record, void *context, struct error *err,
		struct drain **out);
void drain_stop(struct drain *drain); /* runs the jobs that are left, and frees it */

/* Returns false to be called again, after the ring has had another turn. */
typedef bool drain_job_fn(void *argument);

/* Jobs run in order, each after every record that was in the ring when it was posted. */
void drain_post(struct drain *drain, drain_job_fn *job, void *argument);

/* The same, and waits until it is done. With no job, it only waits for what came before. */
void drain_call(struct drain *drain, drain_job_fn *job, void *argument);
