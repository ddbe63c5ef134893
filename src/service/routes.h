/* service/routes.h: what each HTTP path answers. They read the latest interval's snapshots, so
 * that no client can make a profiler work. */
#pragma once
#include "service/overview.h"

struct visit {
	const char *path;
	const char *pid; /* the query's parameters, or NULL */
	const char *watch;
};

struct page {
	unsigned status;
	const char *content_type;
	int file_fd; /* the body, for the caller to close; or -1 if that was written to `out` */
};

struct page routes_answer(const struct holdings *holdings, const struct visit *visit, FILE *out);
