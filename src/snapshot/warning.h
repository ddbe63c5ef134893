/* snapshot/warning.h: where a snapshot's figures fall short, as a kind and numbers.
 * warning.c words each kind, and shows which numbers and names it takes. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define WARNING_NUMBERS 5

/* Captures hold these as numbers, so new kinds go at the end. */
enum warning_kind {
	WARNING_SENTENCE, /* from an event log, or a capture that has no kinds */
	WARNING_OF_PROCESS,
	WARNING_IN_BASE,
	WARNING_MORE_LIKE_THESE,
	WARNING_MORE_PROCESSES,

	WARNING_DROPS,
	WARNING_TOO_MANY_THREADS,
	WARNING_FREES_LOST,
	WARNING_FREES_UNSEEN,
	WARNING_MEMORY_LIMIT,
	WARNING_NO_ALLOCATIONS,
	WARNING_UNSEEN_GROWTH,
	WARNING_BROKEN_STACKS,
	WARNING_ESTIMATES,
	WARNING_FILTERED,
	WARNING_OTHER_COVERAGE,
	WARNING_OTHER_PROCESS_COUNT,
	WARNING_OTHER_BUILD,
	WARNING_ONLY_IN_BASE,
	WARNING_NOT_IN_BASE,

	WARNING_NO_ALLOCATOR,
	WARNING_NO_GATE,
	WARNING_GAP,
	WARNING_GAP_AFTER_FORK,
	WARNING_PARTLY_PROBED,
	WARNING_WITHDRAWN,
	WARNING_GATE_BYPASSED,
	WARNING_OVER_BUDGET,
	WARNING_LATE_EXEC,
	WARNING_UNPROFILED_CHILDREN,
	WARNING_MISSED_FORKS,
	WARNING_MISSED_CALLS,
	WARNING_TOO_MANY_DESCENDANTS,

	WARNING_UNSEEN_ALLOCATIONS,
	WARNING_UNSEEN_FREES,
	WARNING_UNSEEN_RESULTS,
	WARNING_REPEATED_FREES,
	WARNING_NO_FREE,

	WARNING_NOT_SCANNED,
	WARNING_MORE_NOT_SCANNED,
	WARNING_CHILDREN_NOT_SCANNED,
	WARNING_SCAN_OF_SAMPLES,
	WARNING_SCAN_OF_SIZES,
	WARNING_SCAN_MISSED_CALLS,
	WARNING_SCAN_LEFT_OUT,
	WARNING_SCAN_STALE_POINTERS,
	WARNING_SCAN_LACKS_ROOTS,
	WARNING_BAD_SUPPRESSIONS,

	WARNING_SYSPROF_LOG,
	WARNING_MISSING_BINARY,

	WARNING_NO_LOOK,
	WARNING_LOOKS_ALONE,
	WARNING_NO_LOOK_IN_BASE,
	WARNING_LOOK_CUT_SHORT,
	WARNING_UNKNOWN_ALLOCATOR,
	WARNING_HEAP_UNREAD,
	WARNING_HEAP_CHANGED,
	WARNING_SWAP_UNREAD,
	WARNING_NO_HOLDERS,
	WARNING_NOT_JUDGED,
	WARNING_KERNEL_ROOTS_UNREAD,
	WARNING_FILES_MISSING,
	WARNING_CORE_CUT,
	WARNING_CORE_BLANK,
	WARNING_CORE_FILTERED,
	WARNING_OTHER_PROGRAM,
	WARNING_CORE_UNCHECKED,
	WARNING_UNMAPPED_MEMFDS,
	WARNING_ONLY_PAGES,
	WARNING_NO_TOUCHES,
	WARNING_TOUCHES_MISSED,
	WARNING_SMALL_OBJECTS,
	WARNING_SMALL_OBJECTS_MISSED,
	WARNING_UNKNOWN_PYTHON,
	WARNING_KINDS,
};

/* The second number of WARNING_GAP: what the probes were off after. */
enum gap_cause {
	AFTER_FORK,
	AFTER_EXEC,
	AFTER_LOAD, /* of the file that the name gives */
	AFTER_RELOAD,
	AFTER_CODE_CHANGE,
	AFTER_ANCHOR_EXIT,
	AFTER_REMOVAL,
	AFTER_WAKE,
};

/* The last number of WARNING_UNPROFILED_CHILDREN. */
enum unprofiled_cause {
	CHILDREN_NOT_FOLLOWED,
	CHILDREN_WATCHED_APART,
	CHILDREN_NOT_PROBED,
	CHILDREN_LACKED_MEMORY,
};

/* The second number of WARNING_ESTIMATES. */
enum margin_kind {
	MARGIN_NONE,
	MARGIN_OF_CHANGE,
	MARGIN_OF_TOTAL,
	MARGIN_OF_NOTHING_LIVE,
};

struct warning {
	enum warning_kind kind;
	int64_t numbers[WARNING_NUMBERS];
	char *text; /* worded when it is added; it may hold a target's own bytes */
};

struct warning_values {
	int64_t numbers[WARNING_NUMBERS];
	const char *names[2]; /* paths, functions, or the text of an error */
};

GArray *warnings_new(void); /* of struct warning */
void warnings_add(GArray *warnings, enum warning_kind kind, struct warning_values values);
#define WARN(warnings, kind, ...)                                                                  \
	warnings_add(warnings, kind, (struct warning_values){ __VA_ARGS__ })

static inline const struct warning *warning_at(const GArray *warnings, size_t index)
{
	return &g_array_index(warnings, struct warning, index);
}

void warnings_add_copy(GArray *warnings, const struct warning *warning);
void warnings_add_all(GArray *warnings, const GArray *more);
bool warnings_have(const GArray *warnings, const struct warning *warning);

/* False if there was none of that kind. */
bool warnings_remove(GArray *warnings, enum warning_kind kind);
