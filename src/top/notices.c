#include "top/notices.h"

#include <sys/eventfd.h>

#include "base/log.h"

#define MAX_HISTORY 100

static void receive(const char *line, void *context)
{
	struct notices *notices = context;

	g_async_queue_push(notices->incoming, g_strdup(line));
	eventfd_write(notices->wake_fd, 1);
}

void notices_divert(struct notices *notices, int wake_fd)
{
	*notices = (struct notices){ g_async_queue_new(), g_ptr_array_new_with_free_func(g_free),
				     wake_fd };
	log_divert(receive, notices);
}

const char *notices_collect(struct notices *notices)
{
	const char *last = NULL;

	for (char *line; (line = g_async_queue_try_pop(notices->incoming)); last = line) {
		if (notices->history->len == MAX_HISTORY)
			g_ptr_array_remove_index(notices->history, 0);
		g_ptr_array_add(notices->history, line);
	}
	return last;
}

void notices_release(struct notices *notices)
{
	log_divert(NULL, NULL);
	notices_collect(notices);
	for (guint i = 0; i < notices->history->len; i++)
		log_notice("%s", (const char *)notices->history->pdata[i]);
	g_ptr_array_unref(notices->history);
	g_async_queue_unref(notices->incoming);
}
