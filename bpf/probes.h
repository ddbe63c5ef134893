/* probes.h: the uprobe programs, for each kind of link, and what they cost the target. */
#pragma once
#include "calls.h"
#include "gate.h"

/* Prime, so that it keeps no step with the pattern of a program's calls. */
#define TIMED_ONE_IN 61
#define ALL_TIMED_RUNS 4096
/* A longer run was preempted. */
#define LONGEST_RUN_NS 50000

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, HW_MAX_TARGETS);
	__type(key, __u32);
	__type(value, struct hw_cost);
} costs SEC(".maps");

/* Always empty. There are two, because programs that share one must have the same attach type. */
struct no_programs {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
};
struct no_programs no_perf_programs SEC(".maps");
struct no_programs no_multi_programs SEC(".maps");

union cookie {
	__u64 word;
	struct hw_site site;
};

/* Since 6.13 the kernel moves a frame of 64 bytes or more to a per-CPU stack, which another thread
 * overwrites if it preempts a uprobe program; that has panicked kernels. A program with a tail
 * call keeps the ordinary stack. This one goes nowhere, and is off the hot path. */
static __always_inline void keep_ordinary_stack(struct pt_regs *regs, struct no_programs *empty)
{
	bpf_tail_call(regs, empty, 0);
}

static __always_inline void run_probe(struct pt_regs *regs, struct no_programs *empty)
{
	struct hw_site site = ((union cookie){ bpf_get_attach_cookie(regs) }).site;
	struct caller caller;

	/* Links let a child through that shares the address space. Calibration times this way out.
	 */
	if (!identify(&caller, site.slot) || caller.target->epoch != site.epoch) {
		keep_ordinary_stack(regs, empty);
		return;
	}

	struct hw_cost *cost = bpf_map_lookup_elem(&costs, &caller.slot);
	if (!cost)
		return;
	/* Preemption can lose an increment, which an estimate can bear. */
	bool ends = site.call == HW_CALL_EXIT || site.call == HW_CALL_LEAVE;
	cost->hits += !ends;
	cost->exit_hits += ends;
	cost->stepped_hits += site.stepped;
	cost->libc_lead += ends ? 0 : site.libc ? 1 : -1;
	/* A sample says little of a few runs, such as a gate's or an idle process's. */
	__u64 runs = cost->hits + cost->exit_hits;
	__u64 one_in = injects || runs < ALL_TIMED_RUNS ? 1 : TIMED_ONE_IN;
	__u64 began = runs % one_in ? 0 : bpf_ktime_get_ns();

	if (injects)
		on_gate(regs, &caller, cost);
	else
		on_site(regs, &caller, site);

	if (began) {
		__u64 took = bpf_ktime_get_ns() - began;
		cost->program_ns += (took < LONGEST_RUN_NS ? took : LONGEST_RUN_NS) * one_in;
	}
}

SEC("uprobe")
int perf_entry(struct pt_regs *regs)
{
	run_probe(regs, &no_perf_programs);
	return 0;
}

SEC("uprobe")
int multi_entry(struct pt_regs *regs)
{
	run_probe(regs, &no_multi_programs);
	return 0;
}
