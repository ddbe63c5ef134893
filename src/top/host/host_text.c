#include "top/host/host_text.h"

#include "base/clock.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"

#define MAX_USER_WIDTH 8
#define LEAST_COMMAND_WIDTH 16
#define BYTES_WIDTH 5
#define RATE_WIDTH 11

const struct host_column_spec host_columns[HOST_COLUMNS] = {
	[HOST_PID] = { "PID", 'P', NULL },
	[HOST_USER] = { "USER", 'U', NULL },
	[HOST_RESIDENT] = { "RESIDENT", 'R', "all that is in memory: ANON, SHARED and files" },
	[HOST_ANON] = { "ANON", 'A', "its own: the heap, stacks and private mappings" },
	[HOST_SHARED] = { "SHARED", 'H', "shared memory; it counts for each process that uses it" },
	[HOST_SWAP] = { "SWAP", 'W', "its own memory that is swapped out" },
	[HOST_GROWTH] = { "GROWTH", 'G',
			  "the rate of ANON, SHARED and SWAP together, once they keep rising. "
			  "A dash is no all-clear: a slow rise takes minutes to show." },
	[HOST_COMMAND] = { "COMMAND", 'C', NULL },
};

/* "43.8M", "981M", "1.2G": with whole units, 80 columns would have no room for the command. */
static struct units_text short_size(int64_t bytes)
{
	char *unit;
	struct units_text size = units_size(bytes);
	double value = g_ascii_strtod(size.text, &unit);

	if (unit[1] == 'B')
		return amount_format("%.0f", value);
	return amount_format("%.*f%c", value < 99.95, value, unit[1]);
}

static struct units_text whole_seconds(uint64_t ns)
{
	return ns < NS_PER_S ? amount_format("0s") : units_time(ns - ns % NS_PER_S);
}

static bool grows_faster(const struct host_row *row, const struct host_row *other)
{
	return host_row_figure(row, HOST_GROWTH) >
	       (other ? host_row_figure(other, HOST_GROWTH) : 0);
}

static char *growth_text(const struct host_list *list)
{
	const struct host_row *fastest = NULL;
	int count = 0;

	FOR_EACH(const struct host_row, row, list->rows) {
		count += grows_faster(row, NULL);
		fastest = grows_faster(row, fastest) ? row : fastest;
	}
	if (!fastest)
		return g_strdup("No growth shows so far. A fast rise takes seconds, and a slow one "
				"minutes.");

	g_autofree char *others =
		count > 1 ? g_strdup_printf(", and %d more", count - 1) : g_strdup("");
	return g_strdup_printf(ALERT "Growing:" PLAIN " %s (%u), %s%s.", fastest->name,
			       fastest->identity.pid,
			       amount_rate(fastest->trend.bytes_per_hour).text, others);
}

void host_text_header(GPtrArray *lines, const struct host_list *list, int width)
{
	const struct host_totals *totals = &list->totals;
	GString *line = g_string_new(NULL);
	int count = 0;

	FOR_EACH(const struct host_row, row, list->rows)
		count += !row->has_ended;
	g_string_printf(line, BOLD "%s process%s" PLAIN "  watched %s  %s of %s available",
			units_count(count).text, count == 1 ? "" : "es",
			whole_seconds(totals->followed_ns).text,
			units_size(totals->available_bytes).text,
			units_size(totals->memory_bytes).text);

	struct units_text swap = amount_format("  swap %s", units_size(totals->swapped_bytes).text);
	if (totals->swapped_bytes && styled_width(line->str) + styled_width(swap.text) <= width)
		g_string_append(line, swap.text);
	g_ptr_array_add(lines, g_string_free(line, FALSE));
	g_ptr_array_add(lines, growth_text(list));
}

static char *cell_of(const struct host_row *row, enum host_column column)
{
	int64_t figure = host_row_figure(row, column);

	switch (column) {
	case HOST_PID:
		return g_strdup_printf("%u", row->identity.pid);
	case HOST_USER:
		return styled_clip(row->user, MAX_USER_WIDTH);
	case HOST_COMMAND:
		return g_strdup(host_row_short_command(row));
	case HOST_GROWTH:
		if (figure > 0)
			return g_strdup(amount_trend(row->trend).text);
		return g_strdup(row->has_ended ? CAUTION "ended" PLAIN : DIM "-" PLAIN);
	default:
		return g_strdup(short_size(figure).text);
	}
}

/* From all rows, so that scrolling and searching move no column. One that is left out gets 0. */
static void choose_widths(const struct host_list *list, int width, int widths[HOST_COLUMNS])
{
	static const enum host_column least_needed[] = { HOST_SWAP, HOST_SHARED, HOST_USER,
							 HOST_ANON };
	uint32_t highest_pid = 0;
	int user_width = 0, room = width;

	FOR_EACH(const struct host_row, row, list->rows) {
		highest_pid = MAX(highest_pid, row->identity.pid);
		user_width = MAX(user_width, styled_width(row->user));
	}
	const int needs[HOST_COLUMNS] = {
		[HOST_PID] = styled_width(amount_format("%u", highest_pid).text),
		[HOST_USER] = MIN(user_width, MAX_USER_WIDTH),
		[HOST_GROWTH] = RATE_WIDTH,
	};
	for (enum host_column column = 0; column < HOST_COMMAND; column++) {
		widths[column] =
			MAX(needs[column] ?: BYTES_WIDTH, styled_width(host_columns[column].title));
		room -= widths[column] + 1;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(least_needed) && room < LEAST_COMMAND_WIDTH; i++) {
		if (least_needed[i] != list->sort) {
			room += widths[least_needed[i]] + 1;
			widths[least_needed[i]] = 0;
		}
	}
	widths[HOST_COMMAND] = MAX(room, 1);
}

/* The heading if `row` is NULL. */
static char *table_line(const struct host_list *list, const struct host_row *row,
			const int widths[HOST_COLUMNS])
{
	GString *line = g_string_new(NULL);
	int x = 0;

	for (enum host_column column = 0; column < HOST_COLUMNS; column++) {
		if (!widths[column])
			continue;
		g_autofree char *cell = row ? cell_of(row, column)
					    : g_strconcat(column == list->sort ? BOLD : "",
							  host_columns[column].title, PLAIN, NULL);
		g_autofree char *clipped = styled_clip(cell, widths[column]);
		bool is_text = column == HOST_USER || column == HOST_COMMAND;

		styled_pad(line, is_text ? x : x + widths[column] - styled_width(clipped));
		g_string_append(line, clipped);
		x += widths[column] + 1;
	}
	return g_string_free(line, FALSE);
}

void host_text_table(GPtrArray *lines, const struct host_list *list, size_t first, size_t count,
		     int width)
{
	int widths[HOST_COLUMNS];

	choose_widths(list, width, widths);
	g_ptr_array_add(lines, table_line(list, NULL, widths));
	for (size_t i = first; i < list->shown->len && i - first < count; i++)
		g_ptr_array_add(lines, table_line(list, list->shown->pdata[i], widths));
}

void host_text_details(GPtrArray *lines, const struct host_row *row, int width)
{
	lines_add(lines, BOLD "%s (%u)" PLAIN "  %s  %s in %s%s", row->name, row->identity.pid,
		  row->user,
		  row->change_bytes ? amount_change(row->change_bytes).text : "no change",
		  whole_seconds(row->followed_ns).text,
		  row->has_ended ? CAUTION "  it has ended" : "");

	g_autofree char *command = styled_clip(row->command, 2 * width);
	lines_wrap(lines, command, width, 0);
}
