/* `heapwatch status`, `heapwatch snapshot`, and `heapwatch --top` for the service. */
#include <errno.h>

#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/leak_verdict.h"
#include "cli/output.h"
#include "cli/show.h"
#include "service/client.h"
#include "service/config.h"
#include "service/remote.h"
#include "snapshot/filter.h"

static const char *socket_of(const struct options *options)
{
	return options->service.socket ?: CONFIG_DEFAULT_SOCKET;
}

int command_status(const struct options *options)
{
	struct service_request request = { REQUEST_STATUS,
					   .json = strcmp(options->format->name, "json") == 0 };
	g_autoptr(GString) status = NULL;
	struct error err;

	if (output_failed(client_ask(socket_of(options), &request, -1, &err, &status), &err))
		return EXIT_FAILURE;
	if (fputs(status->str, stdout) >= 0 && fflush(stdout) == 0)
		return EXIT_SUCCESS;
	return output_failed(error_errno(&err, -errno, "cannot print the status"), &err);
}

static struct service_request request_of(const struct options *options)
{
	struct service_request request = { .kind = REQUEST_SNAPSHOT,
					   .scans_leaks = options->engine.leaks };

	if (options->pids->len)
		request.pid = g_array_index(options->pids, uint32_t, 0);
	g_strlcpy(request.watch, options->service.watch ?: "", sizeof(request.watch));
	return request;
}

/* Gives the last snapshot that was shown. */
static int browse(const struct options *options, struct error *err, struct snapshot **out)
{
	struct service_request request = request_of(options);
	AUTO(remote_close) struct source *source = NULL;
	int rc = remote_open(socket_of(options), &request, options->focus, options->ignore, err,
			     &source);
	if (rc < 0)
		return rc;

	interrupt_block();
	AUTO(interrupt_free) struct interrupt *interrupt = interrupt_watch(source, false);
	struct options shown = *options;

	if (!options->view_chosen && !request.pid)
		shown.report.view = VIEW_PROCESSES;
	rc = show_top(&shown, source, interrupt->quit_fd, err);
	source->command(source, SOURCE_STOP);
	return rc < 0 ? rc : source->snapshot(source, err, out);
}

static int fetch(const struct options *options, struct error *err, struct snapshot **out)
{
	struct service_request request = request_of(options);
	AUTO(snapshot_unref) struct snapshot *whole = NULL;

	int rc = client_snapshot(socket_of(options), &request, -1, err, &whole);
	if (rc < 0)
		return rc;
	if (!whole->processes->len)
		return error_set(err, -ESRCH,
				 "no %sprocess is being profiled; see heapwatch status",
				 *request.watch ? "such " : "");
	*out = snapshot_filter(whole, options->focus, options->ignore);
	return 0;
}

int command_snapshot(const struct options *options)
{
	AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
	struct error err;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	FOR_EACH_POINTER(const char, path, options->output_paths) {
		if (output_failed(output_check(path, &err), &err))
			return EXIT_FAILURE;
	}
	if (output_failed((options->top ? browse : fetch)(options, &err, &snapshot), &err))
		return EXIT_FAILURE;

	bool ok = options->top || options->quiet ||
		  output_print(stdout, options->format, snapshot, &options->report);
	FOR_EACH_POINTER(const char, path, options->output_paths)
		ok &= output_deliver(path, snapshot, &options->report);
	return leak_verdict_or(leak_verdict(snapshot, options), ok ? EXIT_SUCCESS : EXIT_FAILURE);
}
