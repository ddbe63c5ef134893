/* snapshot/functions.h: the functions in a process's stacks, and what each accounts for. */
#pragma once
#include "snapshot/figures.h"

#define NO_FUNCTION UINT32_MAX

/* Frames are one function if name and module are the same. Without a name, each call site counts
 * as a function, since nothing says where functions begin. Interpreted ones go by name and file. */
struct function {
	uint32_t location; /* one place where it appears, */
	uint32_t symbol;   /* and which of the symbols there it is */
	bool folded;	   /* set by the caller: its own share then goes to whoever called it */
};

struct function_index {
	const struct process_snapshot *process; /* must outlive the index */
	GArray *functions;			/* struct function */
	uint32_t *first_id;			/* for each location, where its ids start */
	GArray *ids;				/* uint32_t: the function of each symbol */
	/* Set by the caller, for each location. A stack's owner is the innermost of its highest. */
	uint8_t *precedences;
};

struct function_index *function_index_new(const struct process_snapshot *process);
void function_index_free(struct function_index *index); /* accepts NULL */
DEFINE_AUTO(struct function_index, function_index_free)

static inline struct function *function_at(const struct function_index *index, uint32_t id)
{
	return &g_array_index(index->functions, struct function, id);
}

/* One for each of the location's symbols, innermost first. */
static inline const uint32_t *function_ids(const struct function_index *index, uint32_t location,
					   uint32_t *count)
{
	*count = index->first_id[location + 1] - index->first_id[location];
	return &g_array_index(index->ids, uint32_t, index->first_id[location]);
}

struct function_totals {
	uint32_t function;
	struct tally own;   /* stacks that it owns */
	struct tally total; /* stacks that pass through it, each once however often it recurs */
};

/* A struct function_totals for each function that some stack passes through. A folded function
 * appears only for stacks that have nothing else, and stacks with no frames under NO_FUNCTION. */
GArray *function_totals_new(const struct function_index *index);
