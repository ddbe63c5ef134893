#include "service/routes.h"

#include <fcntl.h>
#include <microhttpd.h>

#include "base/text.h"
#include "report/formats/format_table.h"
#include "service/metrics.h"
#include "service/state_dir.h"
#include "service/status.h"

#define TEXT "text/plain; charset=utf-8"
#define HTML "text/html; charset=utf-8"
#define BYTES "application/octet-stream"
#define REPORTS "/reports/"

static const struct profile_route {
	const char *path;
	const char *format;
	enum metric sort;
	const char *content_type;
} profile_routes[] = {
	{ "/debug/pprof/heap", "pprof", METRIC_LIVE, BYTES },
	{ "/debug/pprof/allocs", "pprof", METRIC_ALLOCATED, BYTES },
	{ "/report.json", "json", METRIC_LIVE, "application/json" },
	{ "/report.html", "html", METRIC_LIVE, HTML },
	{ "/report.txt", "text", METRIC_LIVE, TEXT },
};

static struct reply_head refuse(FILE *out, int status, const char *why)
{
	g_autofree char *printable = text_printable(why);
	fprintf(out, "%s\n", printable);
	return (struct reply_head){ status, TEXT, 0 };
}

static struct reply_head profile(const struct service_parts *parts,
				 const struct profile_route *route, const struct visit *visit,
				 FILE *out)
{
	guint64 pid = 0;
	if (visit->pid && !g_ascii_string_to_unsigned(visit->pid, 10, 1, G_MAXINT32, &pid, NULL))
		return refuse(out, MHD_HTTP_BAD_REQUEST, "pid is not a process id; give a number");

	struct error err;
	struct query query = { visit->watch, pid, false };
	AUTO(snapshot_unref) struct snapshot *snapshot = NULL;
	if (service_parts_snapshot(parts, &query, &err, &snapshot) < 0)
		return refuse(out, MHD_HTTP_NOT_FOUND, err.text);

	const struct report_format *format;
	struct report_options options = { .sort = route->sort, .is_scrape = true };
	if (report_format_by_name(route->format, &err, &format) < 0 ||
	    format->write(out, snapshot, &options, &err) < 0)
		return refuse(out, MHD_HTTP_INTERNAL_SERVER_ERROR, err.text);
	return (struct reply_head){ MHD_HTTP_OK, route->content_type, 0 };
}

int routes_open_file(const struct service_parts *parts, const struct visit *visit,
		     const char **content_type)
{
	if (!g_str_has_prefix(visit->path, REPORTS))
		return -1;

	const char *name = visit->path + strlen(REPORTS);
	bool is_html = g_str_has_suffix(name, ".html");
	if (!state_dir_is_own(name) || !(is_html || g_str_has_suffix(name, ".txt")))
		return -1;
	*content_type = is_html ? HTML : TEXT;
	return openat(archive_state(parts->archive).directory_fd, name,
		      O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
}

static const struct profile_route *find_profile_route(const struct visit *visit)
{
	for (size_t i = 0; i < G_N_ELEMENTS(profile_routes); i++) {
		if (strcmp(visit->path, profile_routes[i].path) == 0)
			return &profile_routes[i];
	}
	return NULL;
}

bool routes_is_report(const struct visit *visit)
{
	return find_profile_route(visit) != NULL;
}

struct reply_head routes_answer(const struct service_parts *parts, const struct visit *visit,
				FILE *out)
{
	if (routes_is_report(visit))
		return profile(parts, find_profile_route(visit), visit, out);
	if (g_str_has_prefix(visit->path, REPORTS))
		return refuse(out, MHD_HTTP_NOT_FOUND, "there is no such report; / lists them");

	bool is_index = strcmp(visit->path, "/") == 0;
	if (!is_index && strcmp(visit->path, "/metrics") != 0)
		return refuse(out, MHD_HTTP_NOT_FOUND,
			      "there is no such page; try /, /metrics, /debug/pprof/heap, "
			      "/debug/pprof/allocs or /report.json");

	AUTO(overview_free) struct overview *overview = overview_take(parts);
	if (is_index)
		status_write_html(out, overview);
	else
		metrics_write(out, overview, parts->cache);
	return (struct reply_head){ MHD_HTTP_OK, is_index ? HTML : METRICS_CONTENT_TYPE, 0 };
}
