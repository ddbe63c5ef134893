/* engine/control/readings.h: what the control thread reads about a target and sends on to its
 * profile. Most functions append struct side_event to `events`. */
#pragma once
#include "engine/control/target.h"

GArray *readings_new(void);
void readings_post(const struct control_parts *parts, GArray *events); /* takes ownership of them */
void readings_post_memory(const struct target *target); /* all three steps, for that alone */

/* The frees, of all targets, that did not fit in the ring. */
void readings_deferred_frees(struct ebpf *ebpf, GArray *events);

/* What BPF had to drop since the last call. True if that includes changes to mappings. */
bool readings_losses(struct target *target, GArray *events);

void readings_memory(const struct target *target, GArray *events);
void readings_thread_names(const struct target *target, GArray *events);

/* An unmap for each gap between the process's mappings, to make up for any that were missed. */
void readings_unmapped(const struct target *target, GArray *events);
