/* allocators/fate.h: whether an entry point does its own work, or leaves it to another whose
 * probe will report the call just as well. */
#pragma once
#include "allocators/values.h"

struct fate {
	bool forwards; /* some path hands the call on */
	bool keeps;    /* some path needs a probe of this entry point's */
	bool uses_kin; /* some path enters another of its kind, whatever the arguments */
};

/* Of all paths from `from`, in a call that began at the entry point `root`. */
struct fate fate_of(struct graph *graph, const struct node *root, const struct node *from,
		    struct values values);
