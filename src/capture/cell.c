#include "capture/cell.h"

#include <math.h>

#include "snapshot/look.h"

static const struct cell null = { .type = SQLITE_NULL };

struct cell cell_of_integer(int64_t value)
{
	return (struct cell){ .type = SQLITE_INTEGER, .integer = value };
}

static struct cell integer_unless(int64_t value, int64_t unset)
{
	return value == unset ? null : cell_of_integer(value);
}

static struct cell text_within(const char *text, size_t most)
{
	return (struct cell){ .type = SQLITE_TEXT, .text = text, .length = strnlen(text, most) };
}

struct cell cell_of_text(const char *text)
{
	return text ? text_within(text, G_MAXINT) : null;
}

/* It is its own inverse. */
static int64_t count_back(const struct process_snapshot *process, int64_t ns)
{
	return (int64_t)(process->duration_ns - (uint64_t)ns);
}

struct cell cell_of_member(const struct column *column, const void *row,
			   const struct process_snapshot *process)
{
	const void *member = (const char *)row + column->offset;

	if (column->is_of_calls && !coverage_has_calls(&process->coverage))
		return null;

	switch (column->type) {
	case COLUMN_FIGURE:
	case COLUMN_RATE:
	case COLUMN_LEVEL:
		return integer_unless(*(const int64_t *)member, NOT_MEASURED);
	case COLUMN_MODE:
		return coverage_has_calls(member) ? cell_of_integer(coverage_mode(member)) : null;
	case COLUMN_STATUS:
		return integer_unless(*(const int *)member, -1);
	case COLUMN_NODE:
	case COLUMN_INDEX:
		return integer_unless(*(const uint32_t *)member, NO_NODE);
	case COLUMN_AGE:
		return *(const int64_t *)member == NOT_MEASURED
			       ? null
			       : cell_of_integer(count_back(process, *(const int64_t *)member));
	case COLUMN_REAL:
		return isnan(*(const double *)member)
			       ? null
			       : (struct cell){ SQLITE_FLOAT, .real = *(const double *)member };
	case COLUMN_TEXT:
	case COLUMN_HOLDER:
	case COLUMN_NAME:
		return cell_of_text(*(char *const *)member);
	case COLUMN_CHARS:
		return text_within(member, column->size);
	default:
		return cell_of_integer(column->size == 1   ? *(const uint8_t *)member
				       : column->size == 4 ? *(const uint32_t *)member
							   : *(const int64_t *)member);
	}
}

struct cell cell_of_result(sqlite3_stmt *statement, int index)
{
	sqlite3_value *value = sqlite3_column_value(statement, index);

	switch (sqlite3_value_type(value)) {
	case SQLITE_NULL:
		return null;
	case SQLITE_INTEGER:
		return cell_of_integer(sqlite3_value_int64(value));
	case SQLITE_FLOAT:
		return (struct cell){ SQLITE_FLOAT, .real = sqlite3_value_double(value) };
	default:
		return cell_of_text((const char *)sqlite3_value_text(value) ?: "");
	}
}

bool cell_equal(const struct cell *a, const struct cell *b)
{
	return a->type == b->type && a->integer == b->integer && a->real == b->real &&
	       a->length == b->length && (!a->length || memcmp(a->text, b->text, a->length) == 0);
}

/* Bytes that are not UTF-8 go in as a blob, because many clients reject such text. */
void cell_bind(const struct cell *cell, sqlite3_stmt *statement, int index)
{
	if (cell->type == SQLITE_INTEGER)
		sqlite3_bind_int64(statement, index, cell->integer);
	else if (cell->type == SQLITE_FLOAT)
		sqlite3_bind_double(statement, index, cell->real);
	else if (cell->type == SQLITE_NULL)
		sqlite3_bind_null(statement, index);
	else if (g_utf8_validate_len(cell->text, cell->length, NULL))
		sqlite3_bind_text(statement, index, cell->text, (int)cell->length, SQLITE_STATIC);
	else
		sqlite3_bind_blob(statement, index, cell->text, (int)cell->length, SQLITE_STATIC);
}

bool cell_is_below(const struct cell *cell, uint64_t limit)
{
	return cell->type == SQLITE_INTEGER && (uint64_t)cell->integer < limit;
}

static bool set_number(const struct cell *cell, const struct column *column, void *member)
{
	bool has_value =
		cell->type == SQLITE_INTEGER || (cell->type == SQLITE_NULL && column->optional);
	if (!has_value || (uint64_t)cell->integer > column->most)
		return false;

	if (column->size == 1)
		*(uint8_t *)member = cell->integer;
	else if (column->size == 4)
		*(uint32_t *)member = cell->integer;
	else
		*(uint64_t *)member = cell->integer;
	return true;
}

static bool is_figure(const struct cell *cell)
{
	return cell->type == SQLITE_INTEGER && cell->integer > -CELL_FIGURE_LIMIT &&
	       cell->integer < CELL_FIGURE_LIMIT;
}

static bool may_be_unmeasured(const struct column *column, const char *member)
{
	if (column->type != COLUMN_RATE)
		return column->most || column->optional;
	const struct trend *trend = (const void *)(member - offsetof(struct trend, bytes_per_hour));
	return trend->verdict != VERDICT_GROWING;
}

bool cell_to_member(const struct cell *cell, const struct column *column,
		    const struct process_snapshot *process, void *row)
{
	void *member = (char *)row + column->offset;
	bool is_null = cell->type == SQLITE_NULL;

	if (column->is_of_calls && !coverage_has_calls(&process->coverage)) {
		*(int64_t *)member = column->most ? NOT_MEASURED : 0;
		return is_null;
	}

	switch (column->type) {
	case COLUMN_FIGURE:
	case COLUMN_RATE:
	case COLUMN_LEVEL:
		*(int64_t *)member = is_null ? NOT_MEASURED : cell->integer;
		return is_null ? may_be_unmeasured(column, member) : is_figure(cell);
	case COLUMN_AGE:
		*(int64_t *)member = is_null ? NOT_MEASURED : count_back(process, cell->integer);
		return is_null || is_figure(cell);
	case COLUMN_MODE:
		((struct coverage *)member)->collection =
			is_null ? NOT_COLLECTED : mode_collection(cell->integer);
		return is_null || cell_is_below(cell, MODE_INJECT + 1);
	case COLUMN_STATUS:
		*(int *)member = is_null ? -1 : (int)cell->integer;
		return is_null || cell_is_below(cell, UINT8_MAX + 1);
	case COLUMN_NODE:
		*(uint32_t *)member = is_null ? NO_NODE : (uint32_t)cell->integer;
		return is_null || cell_is_below(cell, process->nodes->len);
	case COLUMN_INDEX:
		*(uint32_t *)member = is_null ? UINT32_MAX : (uint32_t)cell->integer;
		return is_null || cell_is_below(cell, UINT32_MAX);
	case COLUMN_NAME:
		*(const char **)member = look_keep_name(process->look, cell->text);
		return cell->type == SQLITE_TEXT || (is_null && column->most);
	case COLUMN_REAL:
		*(double *)member = is_null ? NAN : cell->real;
		return is_null || (cell->type == SQLITE_FLOAT && isfinite(cell->real));
	case COLUMN_TEXT:
		*(char **)member = g_strndup(cell->text, cell->length);
		return cell->type == SQLITE_TEXT || (is_null && column->most);
	case COLUMN_HOLDER:
		*(char **)member =
			cell->text ? g_string_chunk_insert_const(process->leaks->names, cell->text)
				   : NULL;
		return is_null || cell->type == SQLITE_TEXT;
	case COLUMN_CHARS:
		if (cell->type != SQLITE_TEXT || cell->length > column->size)
			return false;
		memcpy(member, cell->text, cell->length);
		return true;
	default:
		return set_number(cell, column, member);
	}
}
