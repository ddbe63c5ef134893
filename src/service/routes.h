/* service/routes.h: what each HTTP path answers. They read the latest interval's snapshots, so
 * that no client can make a profiler work. */
#pragma once
#include "service/overview.h"

struct visit {
	const char *path;
	const char *pid; /* the query's parameters, or NULL */
	const char *watch;
};

/* Whether the answer takes time and memory in proportion to the stacks. */
bool routes_is_report(const struct visit *visit);

/* A descriptor of the saved report that the visit names, or -1 if the answer is not a file. */
int routes_open_file(const struct service_parts *parts, const struct visit *visit,
		     const char **content_type);

/* Any other answer. Its status is HTTP's. */
struct reply_head routes_answer(const struct service_parts *parts, const struct visit *visit,
				FILE *out);
