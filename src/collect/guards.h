/* collect/guards.h: the tables of heapwatch/guard.h. For the control thread. */
#pragma once
#include "collect/ebpf.h"
#include "heapwatch/guard.h"

/* Before the file's probes are placed. Later mappings of it, in any target, are guarded too. */
void guards_add(struct ebpf *ebpf, uint32_t pid, const struct hw_guard *guard);
void guards_remove(struct ebpf *ebpf, uint32_t pid, uint64_t base);
void guards_remove_all(struct ebpf *ebpf, uint32_t pid);
struct hw_guards guards_of(const struct ebpf *ebpf, uint32_t pid);

struct halt {
	uint32_t pid;
	uint32_t tid; /* the one that was sent SIGSTOP */
};

/* Those that BPF has halted, as struct halt. Each stays so until guards_release. */
GArray *guards_take_halts(struct ebpf *ebpf);
void guards_release(struct ebpf *ebpf, uint32_t pid); /* sends no signal */

/* From now on no process is halted. */
void guards_end(struct ebpf *ebpf);
