/* top/host/host_text.h: the list of the host's processes as styled lines. */
#pragma once
#include "top/host/host_list.h"

struct host_column_spec {
	const char *title;
	char sort_key;
	const char *meaning; /* or NULL */
};

extern const struct host_column_spec host_columns[HOST_COLUMNS];

/* Adds two lines: the host's memory, and what grows. */
void host_text_header(GPtrArray *lines, const struct host_list *list, int width);

/* Adds the heading, and `count` rows from `first` on, or as many as there are. */
void host_text_table(GPtrArray *lines, const struct host_list *list, size_t first, size_t count,
		     int width);

/* Adds what a row has no room for: how its memory has changed, and more of its command line. */
void host_text_details(GPtrArray *lines, const struct host_row *row, int width);
