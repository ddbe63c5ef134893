#include "service/status.h"

#include <math.h>

#include "base/text.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "service/state_dir.h"
#include "snapshot/cost.h"
#include "snapshot/figures.h"

#define REPORTS_LISTED 200
#define ANSWERS_SHOWN 10
#define TEXT_WIDTH 100

enum column {
	COLUMN_WATCH,
	COLUMN_PID,
	COLUMN_NAME,
	COLUMN_STATE,
	COLUMN_ANON,
	COLUMN_LIVE,
	COLUMN_GROWING,
	COLUMN_CORE,
	COLUMN_SLOWDOWN,
	COLUMN_HEAP,
	COLUMN_FREE,
	COLUMNS
};

static const char *const titles[COLUMNS + 1] = { "WATCH",    "PID",  "NAME",	"STATE",
						 "ANON",     "LIVE", "GROWING", "CORE",
						 "SLOWDOWN", "HEAP", "FREE" };

static char *growth_cell(const struct plain_answer *plain)
{
	static const char *const words[] = {
		[ANSWER_UNKNOWN] = "-", [ANSWER_LEVEL] = "no", [ANSWER_GROWING] = "yes"
	};
	int64_t rate = plain ? plain_answer_bytes_per_hour(plain) : 0;

	return g_strdup(rate ? amount_rate(rate).text
			     : words[plain ? plain->answer->state : ANSWER_UNKNOWN]);
}

/* Printable, and "-" for what is not known. */
static GStrv cells_of(const struct tracked_row *row, const struct plain_answer *plain)
{
	const struct process_snapshot *profile = row->profile;
	double cores = profile ? profile->probe_cores : NAN;
	double slowdown = profile ? profile->estimated_slowdown : NAN;
	GStrv cells = g_new0(char *, COLUMNS + 1);

	cells[COLUMN_WATCH] = g_strdup(row->watch);
	cells[COLUMN_PID] = g_strdup_printf("%u", row->pid);
	cells[COLUMN_NAME] = text_printable(profile ? profile->comm : row->comm);
	cells[COLUMN_STATE] = g_strdup(tracked_state_name(row->state));
	cells[COLUMN_ANON] = g_strdup(amount_plain_bytes(row_anon_bytes(row)).text);
	cells[COLUMN_LIVE] =
		g_strdup(profile ? amount_bytes(profile, profile->totals.live_bytes).text : "-");
	cells[COLUMN_GROWING] = growth_cell(plain);
	cells[COLUMN_CORE] = g_strdup(isnan(cores) ? "-" : units_percent(cores).text);
	cells[COLUMN_SLOWDOWN] = cost_exceeds(slowdown, cores, 0)
					 ? g_strdup_printf("~%.0f%%", 100 * slowdown)
					 : g_strdup("-");
	cells[COLUMN_HEAP] = g_strdup(amount_plain_bytes(row_resident(row).heap_in_use_bytes).text);
	cells[COLUMN_FREE] = g_strdup(amount_plain_bytes(row_resident(row).heap_free_bytes).text);
	return cells;
}

struct status_line {
	const struct tracked_row *row;
	GStrv cells;
	GPtrArray *sentences; /* or NULL */
	bool is_growing;
	int64_t bytes_per_hour;
};

static void clear_line(void *data)
{
	struct status_line *line = data;

	g_strfreev(line->cells);
	g_clear_pointer(&line->sentences, g_ptr_array_unref);
}

/* An answer's labels are as large as its profile, so only one is kept at a time. */
static GArray *lines_of(const struct overview *overview)
{
	GArray *lines = ARRAY_OF(struct status_line);

	g_array_set_clear_func(lines, clear_line);
	FOR_EACH(const struct tracked_row, row, overview->rows) {
		AUTO(plain_answer_free) struct plain_answer *plain = row_answer(row);
		struct status_line line = { row, .cells = cells_of(row, plain) };
		if (plain) {
			line.sentences = g_ptr_array_ref(plain->sentences);
			line.is_growing = plain->answer->state == ANSWER_GROWING;
			line.bytes_per_hour = plain_answer_bytes_per_hour(plain);
		}
		g_array_append_val(lines, line);
	}
	return lines;
}

static int more_urgent_first(const void *left, const void *right)
{
	const struct status_line *a = left, *b = right;

	return COMPARE(!a->sentences, !b->sentences) ?: COMPARE(b->is_growing, a->is_growing)
		?: COMPARE(b->bytes_per_hour, a->bytes_per_hour)
		?: COMPARE(row_anon_bytes(b->row), row_anon_bytes(a->row));
}

/* Leaves the lines whose answers are shown, in that order. Returns how many answers are not. */
static guint keep_most_urgent(GArray *lines)
{
	guint answers = 0;

	FOR_EACH(const struct status_line, line, lines)
		answers += line->sentences != NULL;
	g_array_sort(lines, more_urgent_first);
	g_array_set_size(lines, MIN(answers, ANSWERS_SHOWN));
	return answers - lines->len;
}

static char *title_of(const struct status_line *line)
{
	return g_strdup_printf("[%s] %s (%u)", line->row->watch, line->cells[COLUMN_NAME],
			       line->row->pid);
}

G_GNUC_PRINTF(2, 3) static void add_remark(GPtrArray *remarks, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);
	g_ptr_array_add(remarks, text_printable(text));
}

static GPtrArray *remarks_of(const struct overview *overview, guint answers_left_out)
{
	GPtrArray *remarks = g_ptr_array_new_with_free_func(g_free);
	const struct archive_state *archive = &overview->archive;
	const GPtrArray *watches = overview->watches;
	g_autofree bool *matches = g_new0(bool, watches->len);

	if (answers_left_out)
		add_remark(remarks, "For the other %u, see heapwatch snapshot -p PID.",
			   answers_left_out);
	FOR_EACH(const struct tracked_row, row, overview->rows) {
		matches[row->rank] = true;
		if (row->why)
			add_remark(remarks, "%u was refused: %s", row->pid, row->why);
		if (row->note)
			add_remark(remarks, "%u %s", row->pid, row->note);
		if (row->profile && process_lost_events(row->profile))
			add_remark(remarks, "%u has lost events; see heapwatch snapshot -p %u",
				   row->pid, row->pid);
	}
	if (!watches->len)
		add_remark(remarks, "Nothing is watched; add a [watch NAME] to the configuration, "
				    "and reload the service.");
	for (guint i = 0; i < watches->len; i++) {
		if (!matches[i])
			add_remark(remarks, "[watch %s] matches no process%s.",
				   (char *)watches->pdata[i],
				   i ? ", or only those of earlier watches" : "");
	}
	FOR_EACH_POINTER(const char, doubt, overview->doubts)
		add_remark(remarks, "%s", doubt);
	add_remark(remarks, "Captures and reports: %s of %s in %s",
		   units_size((int64_t)archive->used_bytes).text,
		   units_size((int64_t)archive->max_bytes).text, archive->directory);
	if (archive->trouble.code)
		add_remark(remarks, "Saving fails: %s", archive->trouble.text);
	return remarks;
}

static void write_table(FILE *out, const GPtrArray *lines)
{
	long widths[COLUMNS] = { 0 };

	FOR_EACH_POINTER(char *, cells, lines) {
		for (int column = 0; column < COLUMNS; column++)
			widths[column] = MAX(widths[column], g_utf8_strlen(cells[column], -1));
	}
	FOR_EACH_POINTER(char *, cells, lines) {
		for (int column = 0; column < COLUMNS; column++) {
			const char *cell = cells[column];
			int padding = (int)(widths[column] - g_utf8_strlen(cell, -1));
			bool is_figure = column == COLUMN_PID || column >= COLUMN_ANON;
			fprintf(out, "%*s%s%*s%s", is_figure ? padding : 0, "", cell,
				is_figure ? 0 : padding, "", column + 1 < COLUMNS ? "  " : "\n");
		}
	}
	fputc('\n', out);
}

static void write_text_answer(FILE *out, const struct status_line *line)
{
	g_autoptr(GPtrArray) text = lines_new();

	g_ptr_array_add(text, title_of(line));
	FOR_EACH_POINTER(const char, sentence, line->sentences)
		lines_wrap(text, sentence, TEXT_WIDTH, 2);
	for (guint i = 0; i < text->len; i++)
		fprintf(out, "%s%s\n", i ? "  " : "", (char *)text->pdata[i]);
	fputc('\n', out);
}

void status_write_text(FILE *out, const struct overview *overview)
{
	g_autoptr(GArray) lines = lines_of(overview);
	g_autoptr(GPtrArray) table = g_ptr_array_new();

	g_ptr_array_add(table, (void *)titles);
	FOR_EACH(const struct status_line, line, lines)
		g_ptr_array_add(table, line->cells);
	if (lines->len)
		write_table(out, table);

	g_autoptr(GPtrArray) remarks = remarks_of(overview, keep_most_urgent(lines));
	FOR_EACH(const struct status_line, line, lines)
		write_text_answer(out, line);
	FOR_EACH_POINTER(const char, remark, remarks)
		fprintf(out, "%s\n", remark);
}

static void write_element(FILE *out, const char *tag, const char *text)
{
	g_autofree char *escaped = g_markup_escape_text(text, -1);
	fprintf(out, "<%s>%s</%s>", tag, escaped, tag);
}

static void write_html_answer(FILE *out, const struct status_line *line)
{
	g_autofree char *title = title_of(line);

	write_element(out, "h2", title);
	FOR_EACH_POINTER(const char, sentence, line->sentences)
		write_element(out, "div", sentence);
	fputc('\n', out);
}

static void write_html_row(FILE *out, const struct status_line *line)
{
	const struct tracked_row *row = line->row;

	fputs("<tr>", out);
	for (int column = 0; column < COLUMNS; column++)
		write_element(out, "td", line->cells[column]);
	fputs("<td>", out);
	if (row->profile || row->looked)
		fprintf(out,
			"<a href=\"report.html?pid=%1$u\">report</a> "
			"<a href=\"report.json?pid=%1$u\">json</a>",
			row->pid);
	if (row->profile)
		fprintf(out, " <a href=\"debug/pprof/heap?pid=%u\">pprof</a>", row->pid);
	fputs("</td></tr>\n", out);
}

/* Such names have no character that needs an escape. */
static void write_html_reports(FILE *out, int directory_fd)
{
	g_autoptr(GPtrArray) names = state_dir_list(directory_fd);
	unsigned count = 0;

	fputs("<h2>Ended</h2>\n<ul>\n", out);
	FOR_EACH_POINTER(const char, name, names) {
		if (g_str_has_suffix(name, ".txt") && ++count <= REPORTS_LISTED)
			fprintf(out,
				"<li><a href=\"reports/%1$.*2$s.html\">%1$.*2$s</a> "
				"<a href=\"reports/%1$s\">text</a></li>\n",
				name, (int)strcspn(name, "."));
	}
	fputs("</ul>\n", out);
	if (count > REPORTS_LISTED)
		fprintf(out, "<p>The latest %d of %u.</p>\n", REPORTS_LISTED, count);
}

void status_write_html(FILE *out, const struct overview *overview)
{
	g_autoptr(GArray) lines = lines_of(overview);

	fputs("<!doctype html>\n"
	      "<html lang=\"en\"><meta charset=\"utf-8\"><title>heapwatch</title>\n"
	      "<style>:root{color-scheme:light dark;font-family:sans-serif}"
	      "th,td{padding:.2em 1em .2em 0;text-align:left}</style>\n"
	      "<h1>heapwatch</h1>\n<table>\n<tr>",
	      out);
	for (int column = 0; column < COLUMNS; column++)
		write_element(out, "th", titles[column]);
	fputs("</tr>\n", out);
	FOR_EACH(const struct status_line, line, lines)
		write_html_row(out, line);
	fputs("</table>\n", out);

	g_autoptr(GPtrArray) remarks = remarks_of(overview, keep_most_urgent(lines));
	FOR_EACH(const struct status_line, line, lines)
		write_html_answer(out, line);
	FOR_EACH_POINTER(const char, remark, remarks)
		write_element(out, "p", remark);
	fputs("\n<p><a href=\"metrics\">metrics</a></p>\n", out);
	write_html_reports(out, overview->archive.directory_fd);
}
