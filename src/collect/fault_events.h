/* collect/fault_events.h: the perf events that hand one process's page faults to BPF. Each thread
 * has its own, and passes it on to the threads that it makes, but to no child process. */
#pragma once
#include "collect/ebpf.h"
#include "proc/process.h"

struct fault_events;

/* Opens them on all the threads, or on none. */
int fault_events_open(const struct ebpf *ebpf, struct process *process, struct error *err,
		      struct fault_events **out);
void fault_events_close(struct fault_events *events); /* accepts NULL */
