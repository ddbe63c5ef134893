/* report/html/page_figures.h: the numbers of the HTML page, for each stack at each moment. */
#pragma once
#include "report/html/page_rows.h"

/* Writes the members "figures", "verdicts" and "moments" of a process, given its report_moments. */
void page_figures_write(struct json_stream *json, const struct page_rows *rows,
			const GPtrArray *moments);
