/* snapshot/filter.h: keeps or drops stacks by the frames that they pass through. */
#pragma once
#include "snapshot/snapshot.h"

/* A new reference to a snapshot with only the stacks and mappings that have a frame matching
 * `focus` and none matching `ignore`, by function, file or module. Either may be NULL. Compile
 * them with G_REGEX_RAW, as names need not be UTF-8. Every other figure still covers the whole
 * process, and a warning says so. */
struct snapshot *snapshot_filter(const struct snapshot *snapshot, GRegex *focus, GRegex *ignore);

/* By function, file or module. Many frames share each name, so `results` keeps the answers for
 * this regex, by the name's address. */
bool frame_matches(const GRegex *regex, GHashTable *results, const struct location *location,
		   const struct symbol *symbol);

/* Tells which stacks have a location that passes a test, which it applies once to each location.
 * Release it with g_free. */
struct stack_matcher;

struct stack_matcher *stack_matcher_new(const struct process_snapshot *process,
					bool (*test)(uint32_t location, void *context),
					void *context);

bool stack_matches(const struct stack_matcher *matcher, uint32_t node);
