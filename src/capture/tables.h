/* capture/tables.h: which member of a process's snapshot goes into which column of a capture.
 * The schema, the writer and the reader all follow from these. Private to this folder. */
#pragma once
#include "snapshot/figure_table.h"
#include "snapshot/snapshot.h"

enum column_type {
	COLUMN_FIGURE, /* int64_t, which reports add up; NULL is NOT_MEASURED, unless `most` is 0 */
	COLUMN_RATE,   /* the same, in a struct trend; never NULL while that is growing */
	COLUMN_LEVEL,  /* int64_t, which is never added up; NULL is NOT_MEASURED */
	COLUMN_NUMBER, /* unsigned, bool or enum, up to `most` */
	COLUMN_MODE,   /* struct coverage, as its enum mode; NULL is NOT_COLLECTED */
	COLUMN_STATUS, /* int; NULL is -1 */
	COLUMN_NODE,   /* NULL is NO_NODE */
	COLUMN_INDEX,  /* uint32_t, of another row of the look; NULL is UINT32_MAX */
	COLUMN_AGE,    /* stored as a time into the run, which stays the same while an age rises */
	COLUMN_REAL,   /* double; NULL is NAN */
	COLUMN_TEXT,   /* char *, which the snapshot owns; never NULL if `most` is 0 */
	COLUMN_CHARS,  /* char[] */
	COLUMN_HOLDER, /* char *, among the names of the leak scan; or NULL */
	COLUMN_NAME,   /* char *, among the names of the look; never NULL if `most` is 0 */
};

/* Which of a snapshot's checksums covers a column. Version 0.1.0 knows only the first, and calls a
 * capture corrupt if that covers anything more. */
enum covering_sum {
	FIRST_CHECKSUM,
	SECOND_CHECKSUM,
	CHECKSUMS,
	NO_CHECKSUM = CHECKSUMS,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): few, and in the order they are read */
struct column {
	const char *name;
	enum column_type type;
	size_t offset;
	size_t size;
	uint64_t most;
	bool optional;	  /* added since the first captures, which read as if it were NULL or 0 */
	bool is_of_calls; /* so it is NULL for a process that has none */
	enum covering_sum checksum;   /* unless its table names a later one */
	const struct figure *figures; /* only within tables.c: it stands for a column of each, */
				      /* with its name before each key */
};

/* How a process_snapshot holds a table's rows. */
enum container {
	IN_PLACE, /* `fixed_rows` of them */
	IN_ARRAY, /* GArray * */
	IN_STRV,
	IN_SCAN, /* the leak scan itself, if there is one */
	IN_SCAN_STACKS,
	IN_LOOK,       /* likewise the look */
	IN_LOOK_ARRAY, /* a GArray * in the look */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): likewise */
struct table_spec {
	const char *name;
	const char *view;
	const struct column *columns;
	size_t column_count;
	size_t row_bytes;
	enum container container;
	size_t offset;
	size_t fixed_rows;
	bool optional; /* added since the first captures, which read as if it had no rows */
	enum covering_sum checksum;
};

static inline bool table_is_of_look(const struct table_spec *table)
{
	return table->container == IN_LOOK || table->container == IN_LOOK_ARRAY;
}

/* The first has the process's own row. Ends with a NULL name. */
const struct table_spec *capture_tables(void);

size_t table_row_count(const struct table_spec *table, const struct process_snapshot *process);
const void *table_row(const struct table_spec *table, const struct process_snapshot *process,
		      size_t position);

/* Makes room for the row after the `position` that are there. NULL if there can be no more. */
void *table_add_row(const struct table_spec *table, struct process_snapshot *process,
		    size_t position);
