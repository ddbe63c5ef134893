/* profile/range_list.h: a part of a process's tracked ranges, for whoever counts their pages. */
#pragma once
#include "profile/profile.h"

#define RANGE_LIST_LENGTH 1024

struct listed_range {
	uint64_t start;
	uint64_t end;
	int64_t resident_bytes; /* as the profile has it, or NOT_MEASURED */
};

/* Reference-counted with g_atomic_rc_box. One thread fills it, and another then reads it. */
struct range_list {
	uint64_t from;	/* given; on return, where the next part begins, or 0 after the last */
	GArray *ranges; /* struct listed_range, in address order */
	_Atomic bool is_filled;
};

struct range_list *range_list_new(uint64_t from);
void range_list_unref(struct range_list *list); /* accepts NULL */

/* `profile` may be NULL, and need not have the process. The allocator's own are left out. */
void range_list_fill(struct range_list *list, const struct profile *profile, uint32_t pid);
