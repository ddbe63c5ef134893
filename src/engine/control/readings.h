/* engine/control/readings.h: what the control thread reads about a target and sends on to its
 * profile. */
#pragma once
#include "engine/control/target.h"

enum readings {
	READ_LOSSES = 0, /* nothing but what readings_post_all always reads */
	READ_MEMORY = 1,
	READ_THREADS = 2,  /* their names */
	READ_UNMAPPED = 4, /* an unmap for each gap between mappings, for any that were missed */
	READ_OLDER = 8,	   /* the mappings that it has at the attach */
};

void readings_post(const struct target *target, unsigned readings);

/* The same for every target, after what BPF has dropped or deferred since the last call. */
void readings_post_all(const struct control_parts *parts, const GPtrArray *targets,
		       unsigned readings);
