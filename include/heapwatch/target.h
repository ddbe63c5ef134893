/* heapwatch/target.h: the tables through which user space steers the BPF programs. */
#pragma once
#include "heapwatch/go.h"
#include "heapwatch/hash.h"
#include "heapwatch/pace.h"
#include "heapwatch/python_layout.h"

#define HW_MAX_TARGETS 1024
#define HW_MAX_FAMILY 16384
#define HW_MAX_THREADS 65536
#define HW_MAX_DEFERRED_FREES 262144
#define HW_MAX_SAMPLED_BLOCKS (1 << 21)

/* Running counts. User space may be several execs behind, so recent programs each have their own.
 */
#define HW_LOSS_SETS 4

struct hw_losses {
	__u64 dropped_allocs;
	__u64 dropped_frees;
	__u64 dropped_mappings;
	__u64 last_dropped_free_ns;
};

/* One watched process, in a table that user space maps. Slots are reused, and the numbers that
 * identify things (image, generation) go on rising. */
struct hw_target {
	__u64 salt;	  /* makes this process's rules and stack ids its own */
	__u32 pid;	  /* as heapwatch sees it; 0 stops collection */
	__u32 epoch;	  /* only probes with this in their cookie count */
	__u32 image;	  /* rises at exec */
	__u32 generation; /* rises when an address may come to mean other code */
	/* Set by user space once it has cached a rule for code outside any file. The next file to
	 * be mapped could land there, so it raises the generation. */
	__u32 has_jit_rules;
	__u32 exit; /* 0 until the process ends; then HW_EXITED, the wait status and perhaps HW_OOM
		     */
	__u64 gate_session;	/* under --inject, only a gate that reports this counts */
	__u64 unrestored_forks; /* see hw_relative */
	__u32 python_image;	/* `python` holds for this one */
	__u32 apart[3]; /* every probe reads the above, so the counters keep off its cache line */

	struct hw_losses losses[HW_LOSS_SETS]; /* by image */

	/* Only under --sample-bytes auto. A gate has a pace of its own. */
	struct hw_pace pace;
	__s64 live_samples; /* of this image, in sampled_blocks */

	struct hw_python python;
	struct hw_go go;
};
_Static_assert(sizeof(struct hw_target) == 256, "whole cache lines");

#define HW_EXITED (1U << 31)
#define HW_OOM (1U << 30)

/* What addresses are keyed by, in the rule cache and in stack ids. */
HW_INLINE __u64 hw_space(__u64 salt, __u32 generation)
{
	return hw_mix(salt + generation);
}

/* A target or one of its descendants, by pid. BPF adds descendants itself, so that a chain of
 * quick forks cannot outrun user space. */
struct hw_relative {
	__u16 slot;   /* its own, or else its nearest watched ancestor's */
	__u16 follow; /* descendants are still of interest after they exec */
	/* Set by user space once it has no gate to pass on, and inherited. A fork without it counts
	 * in the slot's unrestored_forks, after the child has entered the table. */
	__u16 is_restored;
};

struct hw_block_key {
	__u64 address;
	__u32 slot;
	__u32 image;
};

struct hw_deferred_free {
	__u64 time_ns;
	__u64 tid;
};

/* What the probes have cost one target on one CPU. */
struct hw_cost {
	__u64 hits;	    /* where calls begin */
	__u64 exit_hits;    /* on their ways out */
	__u64 stepped_hits; /* of both */
	__u64 gated_calls;  /* an estimate of those that stayed on the gate's fast path */
	__s64 libc_lead;    /* hits in the C library, less those in other allocators */
	__u64 program_ns;   /* in the programs themselves, from timing some of the runs */
	__u64 faults;	    /* page faults that BPF saw */
	__u64 fault_ns;	    /* spent on those that it sampled */
	__u64 mapping_calls;
	__u64 mapping_ns; /* spent at their ends */
};

/* How soundly the drain sleeps. A wake-up costs the target an interrupt, so most records wait. */
enum hw_sleep {
	HW_AWAKE,
	HW_NAPPING, /* woken for what is urgent */
	HW_IDLE,    /* woken for anything */
};
