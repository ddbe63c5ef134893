/* collect/ebpf.h: the loaded BPF programs and their tables.
 * Only the thread that controls the targets may call what changes them. */
#pragma once
#include "collect/calibrate.h"
#include "collect/links.h"
#include "collect/stream.h"
#include "heapwatch/faults.h"
#include "heapwatch/guard.h"
#include "heapwatch/records.h"
#include "heapwatch/target.h"
#include "snapshot/snapshot.h"
#include "unwind/rule_cache.h"

#define MIN_RING_BYTES (256ULL << 10)
#define MAX_RING_BYTES (2ULL << 30)

struct ebpf {
	struct heapwatch_bpf *bpf;
	struct heapwatch_bpf *for_perf_links; /* NULL until one is needed beside multi links */
	enum link_kind link_kind;
	struct calibration calibration;
	GPtrArray *calibration_links; /* closed late, since that holds up attaching */
	GThreadPool *closer;

	int ring_fds[HW_MAX_RINGS]; /* the first is the skeleton's */
	uint32_t ring_count;
	struct record_stream *rings;

	volatile struct hw_target *targets; /* HW_MAX_TARGETS of them, shared with BPF */
	volatile struct hw_faults *faults;  /* likewise */
	struct rule_cache rules;
	uint64_t deferred_taken;
	uint64_t halts_taken;
	uint64_t missed_syscalls_taken;
	uint64_t sample_seed;
	uint8_t last_epochs[HW_MAX_TARGETS];
	/* The thread that each slot's probes were attached through. The drain reads these. */
	_Atomic uint32_t anchor_tids[HW_MAX_TARGETS];
};

/* A ring's size is rounded up to a power of two. The tables are sized by the memory cap, and so is
 * the number of rings on a host with many cores. No process is probed yet. */
int ebpf_load(const struct coverage *coverage, uint64_t ring_bytes, uint64_t max_memory_bytes,
	      struct error *err, struct ebpf **out);
void ebpf_free(struct ebpf *ebpf); /* waits for links that are being closed */
DEFINE_AUTO(struct ebpf, ebpf_free)

/* Like links_open. The first perf link among multi links takes a moment, to load its program. */
int ebpf_open_links(struct ebpf *ebpf, const struct link_request *request, GPtrArray *links);

/* For good, once there will be no more targets. It may be repeated. */
void ebpf_leave_tracepoints(struct ebpf *ebpf);

/* Starts reporting a process's mappings, forks, execs and end. Its calls count once the slot's
 * epoch is that of its probes. */
int ebpf_watch(struct ebpf *ebpf, uint32_t slot, uint32_t pid, bool follow);
/* Its forks are still reported, until it leaves the family. */
void ebpf_unwatch(struct ebpf *ebpf, uint32_t slot);
void ebpf_leave_family(struct ebpf *ebpf, uint32_t pid);
/* Does what BPF would have at a fork. False if the child is family already, or cannot be. */
bool ebpf_adopt(struct ebpf *ebpf, uint32_t parent, uint32_t child);

bool ebpf_is_out_of_threads(const struct ebpf *ebpf);

/* Whether it descends from a target and is alive. One that is not followed counts until exec. */
bool ebpf_is_family(const struct ebpf *ebpf, uint32_t pid);
GArray *ebpf_family(const struct ebpf *ebpf); /* uint32_t pids, the targets' too */
/* Those that belong to the slot, by themselves or by an ancestor, and may have a gate. */
GArray *ebpf_unrestored(const struct ebpf *ebpf, uint32_t slot);
void ebpf_set_restored(struct ebpf *ebpf, uint32_t pid, bool is_restored);

/* Takes the frees that did not fit in the ring: a struct hw_block_key and a struct
 * hw_deferred_free for each. */
void ebpf_take_deferred_frees(struct ebpf *ebpf, GArray *blocks, GArray *calls);

/* Drops what the sampler remembers of a program that has ended. */
void ebpf_forget_samples(const struct ebpf *ebpf, uint32_t slot, uint32_t image);

struct probe_cost {
	uint64_t calls;
	uint64_t mapping_calls; /* system calls, which are not among those */
	uint64_t hits;
	int64_t libc_lead; /* calls of the C library's allocator, less those of others */
	double ns;	   /* if no other process had probes in those places */
	double hit_ns;	   /* the part of that which is for the hits */
	double fault_ns;   /* the part of that which is for page faults */
};

/* A running total for the slot. */
struct probe_cost ebpf_cost(const struct ebpf *ebpf, uint32_t slot);
