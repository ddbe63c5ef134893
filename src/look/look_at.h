/* look/look_at.h: takes a look at a process or a core. A look is the caller's alone until it
 * shares it, so the caller sets its time and its growth. */
#pragma once
#include "memory/memory_view.h"
#include "proc/process.h"
#include "profile/block_list.h"
#include "snapshot/look.h"
#include "symbols/module_file.h"

struct look_options {
	uint64_t max_memory_bytes; /* past this there are no holders */
	const struct debug_search *debug;
	struct memory_meter *meter; /* or NULL */
	bool peeks;
	bool wants_no_types; /* only the account and the totals, which is quickest */

	/* For probable stacks and older blocks; or NULL. */
	const struct block_list *tracked;
	bool tracks_every_block;
};

/* It neither stops nor wakes the process, and needs only the right to read its memory. Fails with
 * -ECANCELED through the meter, and with -ESRCH if the process ends or calls exec meanwhile. */
int look_at_running(struct process *process, const struct look_options *options, struct error *err,
		    struct look **out);
