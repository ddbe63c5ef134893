#include "report/html/page_answer.h"

#include "report/text/resident_text.h"
#include "report/text/styled.h"
#include "report/text/summary.h"
#include "report/views/findings.h"
#include "snapshot/leaks.h"

#define UNWRAPPED 100000 /* columns */

static enum page_row_kind row_kind_of(const struct cause *cause)
{
	if (cause->kind == CAUSE_BLOCKS)
		return PAGE_ROW_HEAP;
	return cause->kind == CAUSE_MAPPINGS ? PAGE_ROW_MAPPING : PAGE_ROW_TOUCH;
}

/* The text report's summary is a header, notes, a gap and then the answer, which here leads. */
static void write_summary(struct json_stream *json, const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;
	g_autoptr(GPtrArray) lines = lines_new();
	g_autofree char *heap = summary_heap(process);
	g_autofree char *resident = resident_line(process, UNWRAPPED);
	guint gap = 1;

	findings_add_summary(lines, listing, UNWRAPPED);
	while (gap < lines->len && *(char *)lines->pdata[gap])
		gap++;

	json_stream_string(json, "header", lines->pdata[0]);
	json_stream_open(json, "summary", '[');
	for (guint i = gap; i < lines->len; i++) {
		const char *line = lines->pdata[i];
		/* The tiles and the account show the figures of those two lines. */
		if (*line && strcmp(line, heap) != 0 && g_strcmp0(line, resident) != 0)
			json_stream_string(json, NULL, line);
	}
	for (guint i = 1; i < gap; i++)
		json_stream_string(json, NULL, lines->pdata[i]);
	json_stream_close(json, ']');
}

static void write_cause(struct json_stream *json, const struct page_rows *rows,
			const struct answer *answer, const struct cause *cause,
			const struct listing *listing)
{
	g_autofree char *name = cause_name(answer, cause, listing);

	json_stream_open(json, NULL, '{');
	json_stream_string(json, "name", name);
	json_stream_string(json, "caller", cause->label->name);
	json_stream_string(json, "source", cause->label->source);
	json_stream_int(json, "bytesPerHour", cause->bytes_per_hour);
	json_stream_open(json, "rows", '[');
	FOR_EACH(const struct cause_row, row, cause->rows)
		json_stream_int(json, NULL,
				page_row_of(rows, row_kind_of(cause), row->node, row->end));
	json_stream_close(json, ']');
	json_stream_close(json, '}');
}

/* Those that a sentence may name, and those whose rows the table groups. */
static void write_causes(struct json_stream *json, const struct page_rows *rows,
			 const struct answer *answer, const struct listing *listing)
{
	json_stream_open(json, "causes", '[');
	for (guint i = 0; i < answer->causes->len; i++) {
		const struct cause *cause = cause_at(answer->causes, i);
		if (i < MAX_CAUSES_NAMED || cause->rows->len > 1)
			write_cause(json, rows, answer, cause, listing);
	}
	json_stream_close(json, ']');
}

/* The page opens on the metric that shows what the answer speaks of. */
static const char *first_metric(const struct answer *answer, enum metric sort)
{
	const struct process_snapshot *process = answer->process;

	if (sort != METRIC_LIVE)
		return metric_name(sort);
	if (process_leaked_bytes(process))
		return "leaked";
	if (was_given_back(process, &process->totals))
		return metric_name(METRIC_PEAK);
	return page_row_metric(answer->causes->len ? row_kind_of(cause_at(answer->causes, 0))
						   : PAGE_ROW_HEAP);
}

void page_answer_write(struct json_stream *json, const struct page_rows *rows,
		       const struct listing *listing)
{
	AUTO(answer_free) struct answer *answer = answer_new(listing->process, listing->labeler);
	g_autofree char *total = listing->process->look
					 ? resident_total(listing->process)
					 : resident_line(listing->process, UNWRAPPED);

	write_summary(json, listing);
	write_causes(json, rows, answer, listing);
	json_stream_string(json, "resident", total);
	json_stream_string(json, "firstMetric",
			   first_metric(answer, listing->request.options.sort));
}
