/* top/host/host_list.h: the host's processes in the user's order, and the one that is selected.
 *
 * Enter attaches, so only the user moves the selection. The selected process stays in the list even
 * when it has ended or no longer matches the search. */
#pragma once
#include "host/host_scan.h"

/* In the order shown. */
enum host_column {
	HOST_PID,
	HOST_USER,
	HOST_RESIDENT,
	HOST_ANON,
	HOST_SHARED,
	HOST_SWAP,
	HOST_GROWTH,
	HOST_COMMAND,
	HOST_COLUMNS,
};

struct host_list {
	GArray *rows; /* struct host_row */
	struct host_totals totals;
	GPtrArray *shown; /* of those rows */
	size_t position;  /* of the selection in `shown` */
	enum host_column sort;
	char *search; /* never NULL */
};

struct host_list *host_list_new(void);
void host_list_free(struct host_list *list);
DEFINE_AUTO(struct host_list, host_list_free)

void host_list_set_rows(struct host_list *list, GArray *rows); /* takes ownership of `rows` */

/* Each selects the first row, or that of a pid which is searched for. Ending a search keeps the
 * selection. */
void host_list_sort(struct host_list *list, enum host_column column);
void host_list_search(struct host_list *list, const char *text);

void host_list_move(struct host_list *list, int64_t rows);
const struct host_row *host_list_selected(const struct host_list *list); /* NULL if none is shown */

int64_t host_row_figure(const struct host_row *row, enum host_column column); /* 0 for text */
const char *host_row_short_command(const struct host_row *row); /* without the program's folder */
