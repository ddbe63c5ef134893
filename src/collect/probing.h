/* collect/probing.h: keeps a target's allocators probed, whatever happens to its threads.
 * Every allocator that it maps is probed: one that is not in use costs nothing. */
#pragma once
#include "engine/control/target.h"
#include "unwind/code_map.h"

/* Probes all that is mapped now, in place of any earlier probes. It is no failure to find none. */
int probing_attach(struct target *target, struct error *err);
void probing_detach(struct target *target);

/* Why a process with no probes has none. Returns a negative errno, or 0 for a deferral. */
int probing_explain_absence(struct target *target, struct error *err);

/* An allocator has been mapped. */
void probing_add(struct target *target, const struct code_range *code);

/* The target has a new image. */
void probing_after_exec(struct target *target);

/* A thread of a target with a deferral woke then. */
void probing_after_wake(struct target *target, uint64_t time_ns);

/* The thread that the probes were attached through exited then. */
void probing_after_anchor_exit(struct target *target, uint64_t time_ns);

/* The process has moved or unprotected the code of the allocator in that file, where the kernel
 * places no probe. With some frees unseen, blocks would seem to leak, so all probes go. */
void probing_withdraw(struct target *target, const char *path);
/* Its allocators' pages are their files' again, and it is stopped. */
void probing_restore(struct target *target);

/* Attaches again if the kernel has taken the breakpoints out. */
void probing_verify(struct target *target);
/* The same check when it is too late for that, so that the report at least says so. */
void probing_verify_at_end(struct target *target);
