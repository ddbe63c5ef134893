/* base/descriptors.h: how many files heapwatch may have open. */
#pragma once
#include <sys/resource.h>

/* Every mapped file and every link holds a descriptor. Returns the limit as it was. */
static inline struct rlimit descriptors_raise_limit(void)
{
	struct rlimit before;

	getrlimit(RLIMIT_NOFILE, &before);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ before.rlim_max, before.rlim_max });
	return before;
}
