/* collect/misses.h: what the kernel ran none of our programs for; see bpf/spares.h. */
#pragma once
#include <stdint.h>

#include "heapwatch/records.h"

struct heapwatch_bpf;

/* Running counts. The kernel does not say whose events they were. */
struct misses {
	uint64_t tasks[HW_TASK_EVENTS];
	uint64_t probe_hits;
	uint64_t clone_calls; /* not missed: it rises whenever a target or a descendant forks */
	uint64_t unlisted_children; /* seen, but the table of the family was full */
};

/* Before loading: leaves out the spare programs on a kernel that has no need of them. */
void misses_select_programs(struct heapwatch_bpf *bpf);

/* The second object may be NULL. */
struct misses misses_read(const struct heapwatch_bpf *bpf,
			  const struct heapwatch_bpf *for_perf_links);

/* A running count of system calls, of any process, whose end our programs may have missed. */
uint64_t misses_of_syscalls(const struct heapwatch_bpf *bpf);
