/* report/html/page_rows.h: the rows of the HTML page: each stack that any of its moments has. */
#pragma once
#include "report/json_stream.h"
#include "report/views/listing.h"

/* The rows of a kind lie together, in this order. */
enum page_row_kind {
	PAGE_ROW_HEAP,
	PAGE_ROW_MAPPING,
	PAGE_ROW_TOUCH,
	PAGE_ROW_KINDS,
};

const char *page_row_metric(enum page_row_kind kind); /* the name of its chief figure */

struct page_rows {
	GHashTable *places;
	GArray *stacks;
	guint counts[PAGE_ROW_KINDS];
};

/* The listing's rows come first, so that they have its numbers. `moments` are its report_moments.
 */
struct page_rows *page_rows_new(const struct listing *listing, const GPtrArray *moments);
void page_rows_free(struct page_rows *rows);
DEFINE_AUTO(struct page_rows, page_rows_free)

guint page_row_of(const struct page_rows *rows, enum page_row_kind kind, uint32_t node,
		  enum stack_end end);

/* Writes the members "rows", "rowKinds" and "remarks" of the listing's process. */
void page_rows_write(struct json_stream *json, const struct page_rows *rows,
		     const struct listing *listing);
