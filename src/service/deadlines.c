#include "service/deadlines.h"

#include <sys/socket.h>

#include "base/collections.h"

struct deadlines {
	GMutex lock;
	GHashTable *due_ns; /* by descriptor */
	bool expired;
};

struct deadlines *deadlines_new(void)
{
	return NEW(struct deadlines, .due_ns = g_hash_table_new(NULL, NULL));
}

void deadlines_free(struct deadlines *deadlines)
{
	g_hash_table_unref(deadlines->due_ns);
	g_free(deadlines);
}

void deadlines_set(struct deadlines *deadlines, int fd, uint64_t allowed_ns)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&deadlines->lock);
	g_hash_table_insert(deadlines->due_ns, GINT_TO_POINTER(fd),
			    GSIZE_TO_POINTER(clock_now_ns() + allowed_ns));
	if (deadlines->expired)
		shutdown(fd, SHUT_RDWR);
}

void deadlines_clear(struct deadlines *deadlines, int fd)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&deadlines->lock);
	g_hash_table_remove(deadlines->due_ns, GINT_TO_POINTER(fd));
}

void deadlines_advance(struct deadlines *deadlines, int fd, uint64_t sent_bytes, size_t part_bytes)
{
	if ((sent_bytes + part_bytes) / REPLY_STEP_BYTES > sent_bytes / REPLY_STEP_BYTES)
		deadlines_set(deadlines, fd, DEADLINE_REPLY_NS);
}

static void hang_up_if_due(void *fd, void *due_ns, void *deadlines)
{
	if (((struct deadlines *)deadlines)->expired || clock_now_ns() >= GPOINTER_TO_SIZE(due_ns))
		shutdown(GPOINTER_TO_INT(fd), SHUT_RDWR);
}

void deadlines_enforce(struct deadlines *deadlines)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&deadlines->lock);
	g_hash_table_foreach(deadlines->due_ns, hang_up_if_due, deadlines);
}

void deadlines_expire(struct deadlines *deadlines)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&deadlines->lock);
	deadlines->expired = true;
	g_hash_table_foreach(deadlines->due_ns, hang_up_if_due, deadlines);
}
