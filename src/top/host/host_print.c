#include "top/host/host_print.h"

#include <poll.h>

#include "base/clock.h"
#include "base/console.h"
#include "report/text/styled.h"
#include "top/host/host_text.h"

#define PRINTED_WIDTH 120

static void print_list(struct host_scan *scan, const struct report_options *options, bool is_last)
{
	AUTO(host_list_free) struct host_list *list = host_list_new();
	g_autoptr(GPtrArray) lines = lines_new();

	host_list_set_rows(list, host_scan_rows(scan, &list->totals));
	host_text_header(lines, list, PRINTED_WIDTH);
	host_text_table(lines, list, 0, options->limit ?: SIZE_MAX, PRINTED_WIDTH);
	if (!is_last)
		lines_add_gap(lines);

	g_autofree char *text = NULL;
	size_t length = 0;
	FILE *memory = open_memstream(&text, &length);
	if (!memory)
		return;
	lines_write(memory, lines, options->color);
	fclose(memory);
	console_print(STDOUT_FILENO, text, length);
	console_wait(STDOUT_FILENO, CONSOLE_PATIENCE_MS);
}

void host_print_lists(struct host_scan *scan, uint64_t duration_ns,
		      const struct top_options *options)
{
	uint64_t end_ns = duration_ns ? clock_now_ns() + duration_ns : UINT64_MAX;
	struct pollfd quit = { options->quit_fd, POLLIN, 0 };

	for (bool is_last = false; !is_last && !console_error(STDOUT_FILENO);) {
		uint64_t wait_ns = MIN(options->interval_ns, clock_ns_until(end_ns));
		is_last = poll(&quit, 1, (int)MIN(wait_ns / NS_PER_MS + 1, INT_MAX)) > 0 ||
			  !clock_ns_until(end_ns);
		if (is_last || !console_lags(STDOUT_FILENO))
			print_list(scan, &options->report, is_last);
	}
}
