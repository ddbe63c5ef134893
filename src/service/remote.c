#include "service/remote.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "service/client.h"
#include "snapshot/filter.h"

struct remote_service {
	struct source source;
	char *path;
	struct service_request request;
	GRegex *focus;
	GRegex *ignore;
	struct snapshot *last;
	int wants_scan; /* atomic */
};

static bool is_running(const struct process_snapshot *process)
{
	return process->end.reason == END_RUNNING;
}

/* Whether `now` is what has become of `before`. */
static gboolean continues(const void *now_pointer, const void *before_pointer)
{
	const struct process_snapshot *now = now_pointer;
	const struct process_snapshot *before = before_pointer;

	if (now->pid != before->pid)
		return false;
	return is_running(before) ? now->duration_ns >= before->duration_ns
				  : !is_running(now) && now->duration_ns == before->duration_ns;
}

/* Empties `fresh`. The ended come first in it, so they are paired off before their successors. */
static struct snapshot *in_the_same_order(const struct snapshot *last, struct snapshot *fresh)
{
	struct snapshot *ordered = snapshot_new();
	ordered->wall_time_ns = fresh->wall_time_ns;

	FOR_EACH_POINTER(struct process_snapshot, before, last->processes) {
		guint index;
		if (g_ptr_array_find_with_equal_func(fresh->processes, before, continues, &index))
			g_ptr_array_add(ordered->processes,
					g_ptr_array_steal_index(fresh->processes, index));
		else if (!is_running(before))
			g_ptr_array_add(ordered->processes, process_snapshot_ref(before));
	}
	while (fresh->processes->len)
		g_ptr_array_add(ordered->processes, g_ptr_array_steal_index(fresh->processes, 0));
	return ordered;
}

static int take_snapshot(struct source *source, struct error *err, struct snapshot **out)
{
	struct remote_service *remote = (struct remote_service *)source;
	AUTO(snapshot_unref) struct snapshot *fresh = NULL;

	remote->request.scans_leaks = g_atomic_int_exchange(&remote->wants_scan, false);
	int rc = client_snapshot(remote->path, &remote->request, source->ended_fd, err, &fresh);
	if (rc < 0 && rc != -ECANCELED)
		return rc;
	if (rc == 0) {
		AUTO(snapshot_unref) struct snapshot *last = remote->last;
		remote->last = in_the_same_order(last, fresh);
	}
	*out = snapshot_filter(remote->last, remote->focus, remote->ignore);
	return 0;
}

static void take_command(struct source *source, enum source_command command)
{
	if (command == SOURCE_STOP)
		eventfd_write(source->ended_fd, 1);
	else
		g_atomic_int_set(&((struct remote_service *)source)->wants_scan, true);
}

int remote_open(const char *path, const struct service_request *request, GRegex *focus,
		GRegex *ignore, struct error *err, struct source **out)
{
	struct source source = { take_snapshot, take_command, .ended_fd = eventfd(0, EFD_CLOEXEC) };
	struct remote_service *remote = NEW(struct remote_service, source, g_strdup(path), *request,
					    .focus = focus, .ignore = ignore);
	remote->request.with_ended = true;

	int rc = client_snapshot(path, &remote->request, -1, err, &remote->last);
	if (rc < 0)
		remote_close(&remote->source);
	else
		*out = &remote->source;
	return rc;
}

void remote_close(struct source *source)
{
	struct remote_service *remote = (struct remote_service *)source;
	snapshot_unref(remote->last);
	close(remote->source.ended_fd);
	g_free(remote->path);
	g_free(remote);
}
