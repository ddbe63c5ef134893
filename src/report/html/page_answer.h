/* report/html/page_answer.h: the answer and the findings that the HTML page begins with. */
#pragma once
#include "report/html/page_rows.h"

/* Writes the members "header", "summary", "causes", "resident" and "firstMetric" of the listing's
 * process. */
void page_answer_write(struct json_stream *json, const struct page_rows *rows,
		       const struct listing *listing);
