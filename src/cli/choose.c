/* `heapwatch --top` with no target: the service if it has watches, or else the host's processes,
 * and an attach to each that the user chooses. */
#include <errno.h>
#include <malloc.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/watch.h"
#include "service/client.h"
#include "service/config.h"
#include "top/host/host_print.h"
#include "top/host/host_screen.h"
#include "top/top.h"

/* A second attach would replace the first one's files, or its verdict. */
static bool has_result(const struct options *options)
{
	return options->output_paths->len || options->engine.leaks;
}

static char *explain_failure(const struct host_row *row, const struct error *err)
{
	uint32_t pid = row->identity.pid;

	if (!identity_is_running(row->identity))
		return g_strdup_printf("%s (%u) has ended; choose another process", row->name, pid);

	g_autofree char *without_root =
		err->code == -EPERM && geteuid() && geteuid() == row->memory.uid
			? g_strdup_printf(". Without that, try heapwatch inspect --top -p %u", pid)
			: g_strdup("");
	return g_strdup_printf("Cannot attach to %s (%u): %s%s", row->name, pid, err->text,
			       without_root);
}

static int attach(const struct options *options, const struct host_row *row, struct error *err)
{
	g_autoptr(GArray) pids = ARRAY_OF(uint32_t);
	struct options one = *options;

	one.pids = g_array_append_val(pids, row->identity.pid);
	one.engine.chosen = row->identity;
	one.returns_to_list = !has_result(options);
	log_notice("attaching to %s (%u)", row->name, row->identity.pid);

	int rc = watch_chosen(&one, err);
	/* The list may stay open for long, on a host that is short of memory. */
	malloc_trim(0);
	return rc;
}

/* Returns heapwatch's exit status, or fails if the list cannot be shown. */
static int choose_and_attach(const struct options *options, struct host_scan *scan,
			     const struct top_options *top, const char *remark, struct error *err)
{
	AUTO(host_list_free) struct host_list *list = host_list_new();
	g_autofree char *message = g_strdup(remark);
	int rc;

	while ((rc = host_screen_choose(scan, list, message, top, err)) > 0) {
		const struct host_row *row = host_list_selected(list);

		rc = attach(options, row, err);
		if (rc >= 0 && rc != WATCH_WENT_BACK)
			return rc;
		g_free(message);
		message = rc < 0 ? explain_failure(row, err) : NULL;
	}
	if (rc == 0 && has_result(options))
		return error_set(err, -ECANCELED,
				 "nothing was attached to, so there is nothing to write or check");
	return rc;
}

static int show_host(const struct options *options, const char *remark)
{
	struct error err;
	int rc = 0;

	FOR_EACH_POINTER(const char, path, options->output_paths)
		rc = rc ?: output_check(path, &err);
	if (output_failed(rc, &err))
		return EXIT_FAILURE;

	interrupt_block();
	AUTO(close) int quit_fd = interrupt_open_pending();
	AUTO(host_scan_stop) struct host_scan *scan = host_scan_start(options->interval_ns);
	struct top_options top = { options->report, options->interval_ns, .quit_fd = quit_fd };

	top.report.color = output_wants_color(stdout);
	if (top_has_terminal()) {
		rc = choose_and_attach(options, scan, &top, remark, &err);
		if (rc != -ENOTTY || has_result(options))
			return output_failed(rc, &err) ? EXIT_FAILURE : rc;
		log_notice("%s. Printing plain lists.", err.text);
	} else if (has_result(options)) {
		log_notice("choosing a process takes a terminal; give -p PID");
		return EXIT_USAGE;
	}
	if (remark)
		log_notice("%s", remark);
	host_print_lists(scan, options->engine.duration_ns, &top);
	return output_was_printed(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_top(const struct options *options)
{
	const char *named_socket = options->service.socket;
	bool has_watches = false;
	struct error err;

	int rc = options->service.is_skipped
			 ? 0
			 : client_has_watches(named_socket ?: CONFIG_DEFAULT_SOCKET, &err,
					      &has_watches);
	if (has_watches || (rc < 0 && named_socket)) {
		if (output_failed(options_check_snapshot(options, &err), &err))
			return EXIT_USAGE;
		return command_snapshot(options);
	}

	/* One that is there but does not answer this user may have been what was meant. */
	bool is_hidden = rc < 0 && rc != -ENOENT && rc != -ECONNREFUSED;
	g_autofree char *remark =
		is_hidden ? g_strdup_printf("The service is not shown: %s", err.text) : NULL;
	return show_host(options, remark);
}
