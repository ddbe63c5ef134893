/* report/views/answer.h: why a process is large or growing, as data. The text report, --top, the
 * page and the service all show this one answer; report/views/answer_text.h puts it into words. */
#pragma once
#include "report/views/causes.h"
#include "report/views/collected_heaps.h"

enum answer_state {
	ANSWER_UNKNOWN, /* nothing is seen to grow, but something of weight has no verdict */
	ANSWER_LEVEL,	/* though small stacks may have none, if the whole heap is steady */
	ANSWER_GROWING, /* a cause, a type, the heap or resident memory is */
};

/* The one thing to do next. */
enum next_step {
	STEP_NONE,
	STEP_WAIT,	   /* for wait_ns, if that is measured */
	STEP_SAMPLE_MORE,  /* or wait */
	STEP_ALLOW_LOOKS,  /* only looks can tell whether older blocks go */
	STEP_SCAN,	   /* for leaks */
	STEP_SEE_HOLDER,   /* of the first cause */
	STEP_SEE_MAPPINGS, /* of the first cause */
	STEP_SEE_TOUCHES,  /* likewise */
	STEP_ASK_RUNTIME,  /* the first cause, or the growth that none explains, is in a collected
			      heap */
	STEP_INSPECT,	   /* the parts of memory, since stacks do not explain its growth */
	STEP_INJECT,	   /* for the lines of small objects */
};

/* Any figure may be NOT_MEASURED unless it says otherwise. */
struct answer {
	const struct process_snapshot *process;
	struct labeler *labeler;
	enum answer_state state;

	int64_t rss_bytes;  /* the latest */
	struct trend trend; /* of resident memory */
	/* Of the latest look, and adding up to its own rss_bytes. */
	int64_t in_use_bytes;
	int64_t free_bytes;
	int64_t other_bytes;
	int64_t returnable_bytes; /* of free_bytes: what malloc_trim or its like would give back */

	GArray *causes; /* struct cause, the fastest first */
	/* The growth of memory that they do not explain, if that is most of it; else 0. */
	int64_t unexplained_bytes_per_hour;
	const struct collected_heap *collected_heap; /* where that probably is, or NULL */

	/* The stacks and mappings of weight that have no verdict. */
	int64_t doubtful_count;		    /* always measured */
	const struct stack_stats *doubtful; /* the largest such stack, or NULL */
	int64_t wait_ns;		    /* about how much longer a verdict on it takes */
	/* The largest stack that is probably garbage, or NULL. The figures above leave those out.
	 */
	const struct stack_stats *uncollected;

	enum next_step step;
};

/* Both arguments must outlive it, and the labeler must be of that process. */
struct answer *answer_new(const struct process_snapshot *process, struct labeler *labeler);
void answer_free(struct answer *answer); /* accepts NULL */
DEFINE_AUTO(struct answer, answer_free)

/* The part of the growth of resident memory that a rate makes up: above 1 if pages are reused or
 * untouched. NAN unless resident memory is growing. */
double answer_share(const struct answer *answer, int64_t bytes_per_hour);

/* Whether the causes explain the growth, and the fastest is of that kind. */
bool answer_leads_with(const struct answer *answer, enum cause_kind kind);

/* Whether the warning adds nothing to the answer, so that a screen can leave it out. */
bool answer_settles(const struct answer *answer, const struct warning *warning);

/* Whether looks were on, whatever came of them. */
bool process_wanted_looks(const struct process_snapshot *process);

/* Whether the process, or any stack or mapping, has a verdict. */
bool process_has_verdicts(const struct process_snapshot *process);

/* Whether most of the growth that no stack explains is of Python's small objects. */
bool answer_is_in_pools(const struct answer *answer);
