/* collect/probing.h: keeps a process's allocators probed, whatever happens to its threads.
 * Every allocator that it maps is probed: one that is not in use costs nothing. */
#pragma once
#include "collect/collector.h"

/* The first attach, to all that is mapped now. See `needs_allocator`.
 * Call probing_detach afterwards, even on failure. */
int probing_begin(struct probed_process *probed, struct error *err);
void probing_detach(struct probed_process *probed);

/* An allocator has been mapped. */
void probing_add(struct probed_process *probed, const struct code_range *code);

/* How an image began. */
struct exec {
	uint64_t time_ns;
	char comm[16];
	bool by_other_thread;
	bool reported; /* false if its record was lost */
};

void probing_after_exec(struct probed_process *probed, const struct exec *exec);

/* The thread that the probes were attached through exited then. */
void probing_after_anchor_exit(struct probed_process *probed, uint64_t time_ns);

/* For an allocator that can no longer be probed. With some frees unseen, blocks would seem to leak,
 * so all probes go. */
void probing_withdraw(struct probed_process *probed, const char *cause);
/* Its allocators' pages are their files' again, and it is stopped. */
void probing_restore(struct probed_process *probed);

/* Attaches again if the kernel has taken the breakpoints out. */
void probing_verify(struct probed_process *probed);
/* The same check when it is too late for that, so that the report at least says so. */
void probing_verify_at_end(struct probed_process *probed);

/* Waits for a process that BPF has halted to stop, has the collector mend it, and lets it go on.
 * `probed` is NULL for a descendant that is not watched. */
void probing_serve_halt(const struct collection_parts *parts, const struct halt *halt,
			struct probed_process *probed);
