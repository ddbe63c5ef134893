/* allocators/forwarding.h: whether an entry point does its own work, or leaves it to another whose
 * probe will report the call just as well. */
#pragma once
#include "allocators/values.h"

struct call_forwarding {
	bool needs_probe;      /* some path needs a probe of this entry point's */
	bool forwards;	       /* some path hands the call on */
	bool forwards_itself;  /* and from its own code, not from a slow path elsewhere */
	bool enters_same_kind; /* some path enters another of its kind, whatever the arguments */
};

/* Of all paths from `from`, in a call that began at `entry`. */
struct call_forwarding forwarding_of(struct flow_graph *graph, const struct allocator_entry *entry,
				     const struct node *from, struct register_values values);
