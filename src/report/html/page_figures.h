/* report/html/page_figures.h: the numbers of the HTML page, for each stack at each moment. */
#pragma once
#include "report/json_stream.h"
#include "report/options.h"

/* Writes the members "figures", "verdicts", "rows" and "moments" of a process, given its
 * report_moments. Rows are numbered as the text report numbers them under `sort`. */
void page_figures_write(struct json_stream *json, const GPtrArray *moments, enum metric sort);
