/* capture/cell.h: one member of a snapshot as one SQLite value. Private to this folder. */
#pragma once
#include <sqlite3.h>

#include "capture/tables.h"

/* Every figure is nearer to 0 than this, so that the difference of two always fits. */
#define CELL_FIGURE_LIMIT (1LL << 62)

struct cell {
	int type; /* SQLITE_NULL, SQLITE_INTEGER, SQLITE_FLOAT or SQLITE_TEXT */
	int64_t integer;
	double real;
	const char *text; /* borrowed */
	size_t length;
};

struct cell cell_of_integer(int64_t value);
struct cell cell_of_text(const char *text); /* accepts NULL */
struct cell cell_of_member(const struct column *column, const void *row,
			   const struct process_snapshot *process);
struct cell cell_of_result(sqlite3_stmt *statement, int index); /* valid until the next step */

bool cell_equal(const struct cell *a, const struct cell *b);
void cell_bind(const struct cell *cell, sqlite3_stmt *statement, int index);

/* Whether it is an integer from 0 to limit - 1. */
bool cell_is_below(const struct cell *cell, uint64_t limit);

/* False if the value cannot be that of the member. The process has its nodes and duration. */
bool cell_to_member(const struct cell *cell, const struct column *column,
		    const struct process_snapshot *process, void *row);
