/* look/look_options.h: how a look is taken. */
#pragma once
#include "memory/memory_view.h"
#include "profile/block_list.h"
#include "symbols/module_file.h"

struct look_options {
	uint64_t max_memory_bytes;	  /* symbols included; past this there are no holders */
	const struct debug_search *debug; /* but for its memory, which may be another thread's */
	struct memory_meter *meter;	  /* or NULL */
	bool peeks;
	bool accepts_part;   /* if the process goes meanwhile: what was certain by then */
	bool wants_no_types; /* only the account and the totals, which is quickest */

	/* For probable stacks and older blocks; or NULL. */
	const struct block_list *tracked;
	bool tracks_every_block;
	bool tracks_pools;	  /* calls of pymalloc are seen too */
	struct look_kinds *kinds; /* or NULL; see look/kinds.h */
};
