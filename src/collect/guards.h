/* collect/guards.h: the tables of heapwatch/guard.h. For the control thread. */
#pragma once
#include "collect/ebpf.h"
#include "heapwatch/guard.h"

/* Before the file's probes are placed. Later mappings of it, in any target, are guarded too. */
void guards_add(struct capture *capture, uint32_t pid, const struct hw_guard *guard);
void guards_remove(struct capture *capture, uint32_t pid, uint64_t base);
void guards_remove_all(struct capture *capture, uint32_t pid);
struct hw_guards guards_of(const struct capture *capture, uint32_t pid);

struct halt {
	uint32_t pid;
	uint32_t tid; /* the one that was sent SIGSTOP */
};

/* Those that BPF has halted, as struct halt. Each stays so until guards_release. */
GArray *guards_take_halts(struct capture *capture);
void guards_release(struct capture *capture, uint32_t pid); /* sends no signal */

/* From now on no process is halted. */
void guards_end(struct capture *capture);
