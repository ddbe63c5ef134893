/* snapshot/figure_table.h: every figure that a snapshot stores. Sums, differences, captures, JSON,
 * pprof, the page, the sort orders and the service's metrics all follow from these rows. */
#pragma once
#include "snapshot/contents.h"

enum figure_unit {
	UNIT_BYTES, /* this and the next are estimates under sampling, and signed in a difference */
	UNIT_COUNT,
	UNIT_RATE, /* bytes an hour */
	UNIT_SIZE, /* bytes that are neither estimated nor signed */
	UNIT_TIME, /* nanoseconds */
};

/* What becomes of a figure in a sum, and in the difference between two moments. */
enum figure_kind {
	FIGURE_COUNTER, /* only rises; adds and subtracts */
	FIGURE_HELD,	/* rises and falls; adds and subtracts */
	FIGURE_READING, /* adds; a difference has the later one */
	FIGURE_SHARED,	/* processes share it, so a sum has none; a difference has the later one */
	FIGURE_AGE,	/* a sum has the oldest, and a difference the later one */
	FIGURE_ERROR,	/* adds as a variance; difference.c works out that of a change */
	FIGURE_STATISTIC, /* an extreme or a mean: neither a sum nor a difference has one */
};

/* When a figure has a value, and is not NOT_MEASURED. */
enum figure_measured {
	MEASURED_ALWAYS,
	MEASURED_IF_WHOLE, /* see coverage_is_whole */
	MEASURED_IF_UNSAMPLED,
	MEASURED_IF_SAMPLED,
	MEASURED_SOMETIMES, /* as whoever counts it decides */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): few, and in the order of the rows */
struct figure {
	const char *key; /* in JSON and in captures */
	size_t offset;	 /* of its int64_t in the record */
	enum figure_unit unit;
	enum figure_kind kind;
	enum figure_measured measured;
	bool is_newer;	     /* than the first captures, in which it is NOT_MEASURED */
	const char *column;  /* in captures, if not the key */
	const char *json[2]; /* an object and its member, if not the key */

	/* For a stack's figure that people see. */
	const char *name; /* for --sort, and on the page; in capitals it heads a column */
	const char *title;
	unsigned place; /* see usage_figure_shown */

	/* For a figure of struct usage that stacks can be sorted by. */
	char sort_key;		   /* in --top; a capital letter */
	const char *long_name;	   /* in --top's help, if the name would puzzle */
	const char *meaning;	   /* on the page */
	const char *if_unmeasured; /* a sentence that says why it has no value */

	const char *pprof;	   /* the sample type, if a figure of struct usage has one */
	const char *prometheus[2]; /* the name and help, if a process's figure has a metric */
};

/* Each list is in the order of its record's members, and ends with a NULL key. */
extern const struct figure usage_figures[];	 /* struct usage: of a stack, or of a process */
extern const struct figure stack_figures[];	 /* the rest of struct stack_stats */
extern const struct figure leak_figures[];	 /* struct stack_leaks */
extern const struct figure mapping_figures[];	 /* struct mapping_stats */
extern const struct figure touch_figures[];	 /* struct touch_stats */
extern const struct figure thread_figures[];	 /* struct thread_stats */
extern const struct figure size_class_figures[]; /* struct size_class */
extern const struct figure timeline_figures[];	 /* struct timeline_point */

/* The record of these is a struct process_snapshot. `process_figures` has all four, then NULL. */
extern const struct figure total_figures[], quality_figures[], memory_figures[], cgroup_figures[];
extern const struct figure *const process_figures[];

/* The records of a look. Those that people see have a `name`, a `title` and perhaps a `meaning`. */
extern const struct figure look_figures[];	   /* the rest of struct look */
extern const struct figure resident_figures[];	   /* struct resident */
extern const struct figure arena_figures[];	   /* the rest of struct arena_stats */
extern const struct figure cgroup_usage_figures[]; /* struct cgroup_usage */
extern const struct figure grown_figures[];	   /* struct growth */
extern const struct figure type_figures[];	   /* the rest of struct type_stats */
extern const struct figure holder_figures[];	   /* the rest of struct holder_stats */
extern const struct figure holding_figures[];	   /* the rest of struct holding */
extern const struct figure branch_figures[];	   /* struct branch */

#define RESIDENT_PARTS 9    /* the first rows of resident_figures, which add up to RSS */
#define CGROUP_FIRST_PART 2 /* from this row on, cgroup_usage_figures add up to the usage */

/* It follows from a trend, so no record stores it. */
extern const struct figure growth_figure;

#define FOR_EACH_FIGURE(row, list) for (const struct figure *(row) = (list); (row)->key; (row)++)

/* The figures of struct usage in the order that people see them, from 0; NULL past the last. That
 * is by `place`, which counts from 1. A row that has none keeps its place in the list. */
const struct figure *usage_figure_shown(unsigned index);

static inline int64_t figure_get(const struct figure *figure, const void *record)
{
	return G_STRUCT_MEMBER(int64_t, record, figure->offset);
}

static inline void figure_set(const struct figure *figure, void *record, int64_t value)
{
	G_STRUCT_MEMBER(int64_t, record, figure->offset) = value;
}

/* NOT_MEASURED if either is. */
static inline int64_t figure_add(int64_t a, int64_t b)
{
	return a == NOT_MEASURED || b == NOT_MEASURED ? NOT_MEASURED : a + b;
}

static inline int64_t figure_subtract(int64_t a, int64_t b)
{
	return a == NOT_MEASURED || b == NOT_MEASURED ? NOT_MEASURED : a - b;
}

/* Each changes the first record, by the kind of each figure. */
void figures_add(const struct figure *list, void *sum, const void *more);
void figures_subtract(const struct figure *list, void *now, const void *then);
void usage_add(struct usage *sum, const struct usage *more); /* the same as figures_add, but fast */

/* As before anything has happened: 0 if it subtracts or is always measured, else NOT_MEASURED. */
void figures_reset(const struct figure *list, void *record);

/* Makes NOT_MEASURED those that cannot be measured under this coverage. */
void figures_limit_to(const struct figure *list, void *record, const struct coverage *coverage);

bool figures_are_zero(const struct figure *list, const void *record); /* or NOT_MEASURED */
