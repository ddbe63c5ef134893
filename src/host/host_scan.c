#include "host/host_scan.h"

#include <poll.h>
#include <pwd.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "proc/files.h"

#define REST_PER_WORK 9
#define MAX_COMMAND_BYTES 4096
#define PASSWD_BYTES 16384

/* A command line lies in its process, so reading it waits for as long as that is stuck in the
 * kernel, and a user's name may come over the network. Nothing waits for the threads that do so. */
#define ANSWERING_THREADS 4

/* Counted: a question holds a reference. */
struct host_scan {
	uint64_t interval_ns;
	uint64_t began_ns;
	int news_fd;
	int stop_fd;
	GThread *reader;
	GThreadPool *answerers;
	_Atomic bool is_stopping;

	GMutex lock; /* of the rest */
	struct host_table *table;
	struct host_totals totals;
	GHashTable *users; /* names by uid */
};

static void clear_scan(void *data)
{
	struct host_scan *scan = data;

	close(scan->news_fd);
	close(scan->stop_fd);
	g_mutex_clear(&scan->lock);
	host_table_free(scan->table);
	g_hash_table_unref(scan->users);
}

static char *look_up_user(uint32_t uid)
{
	struct passwd entry, *found = NULL;
	char strings[PASSWD_BYTES];

	getpwuid_r(uid, &entry, strings, sizeof(strings), &found);
	return found ? g_strdup(found->pw_name) : g_strdup_printf("%u", uid);
}

static char *user_name(struct host_scan *scan, uint32_t uid)
{
	g_mutex_lock(&scan->lock);
	char *name = g_strdup(g_hash_table_lookup(scan->users, GUINT_TO_POINTER(uid)));
	g_mutex_unlock(&scan->lock);
	if (name)
		return name;

	name = look_up_user(uid);
	g_mutex_lock(&scan->lock);
	g_hash_table_insert(scan->users, GUINT_TO_POINTER(uid), g_strdup(name));
	g_mutex_unlock(&scan->lock);
	return name;
}

/* Only its start: the whole may be megabytes. */
static char *read_command(uint32_t pid)
{
	AUTO(close) int fd = proc_open(pid, "cmdline", O_RDONLY);
	char *text = g_malloc0(MAX_COMMAND_BYTES + 1);
	ssize_t length = fd < 0 ? 0 : read(fd, text, MAX_COMMAND_BYTES);

	for (ssize_t i = 0; i < length; i++) {
		if (!text[i])
			text[i] = ' ';
	}
	return g_strstrip(text);
}

static void answer(void *data, void *context)
{
	g_autofree struct host_question *question = data;
	struct host_scan *scan = context;

	if (!scan->is_stopping) {
		g_autofree char *user = user_name(scan, question->uid);
		g_autofree char *command = read_command(question->identity.pid);

		g_mutex_lock(&scan->lock);
		host_table_answer(scan->table, question->identity, user, command);
		if (!scan->is_stopping && !g_thread_pool_unprocessed(scan->answerers))
			eventfd_write(scan->news_fd, 1);
		g_mutex_unlock(&scan->lock);
	}
	g_atomic_rc_box_release_full(scan, clear_scan);
}

static struct host_totals read_totals(uint64_t followed_ns)
{
	g_autofree char *text = fields_read(AT_FDCWD, "/proc/meminfo", NULL);

	return (struct host_totals){
		.memory_bytes = (int64_t)fields_bytes(text, "MemTotal:"),
		.available_bytes = (int64_t)fields_bytes(text, "MemAvailable:"),
		.swapped_bytes = (int64_t)(fields_bytes(text, "SwapTotal:") -
					   fields_bytes(text, "SwapFree:")),
		.followed_ns = followed_ns,
	};
}

/* Returns how long to wait before the next time. */
static uint64_t read_all(struct host_scan *scan)
{
	uint64_t now_ns = clock_now_ns(), cpu_before_ns = clock_thread_cpu_ns();
	g_autoptr(GArray) pids = proc_other_pids();
	g_autoptr(GArray) readings = ARRAY_OF(struct host_reading);

	FOR_EACH(const uint32_t, pid, pids) {
		struct host_reading reading;
		if (proc_stat_read(*pid, &reading.stat) && !reading.stat.off_limits &&
		    proc_memory_read(*pid, &reading.memory))
			g_array_append_val(readings, reading);
	}
	struct host_totals totals = read_totals(now_ns - scan->began_ns);

	g_mutex_lock(&scan->lock);
	scan->totals = totals;
	host_table_update(scan->table, readings, now_ns);
	g_autoptr(GArray) questions = host_table_take_questions(scan->table);
	FOR_EACH(const struct host_question, question, questions) {
		g_atomic_rc_box_acquire(scan);
		g_thread_pool_push(scan->answerers, g_memdup2(question, sizeof(*question)), NULL);
	}
	eventfd_write(scan->news_fd, 1);
	g_mutex_unlock(&scan->lock);

	return MAX(clock_ns_until(now_ns + scan->interval_ns),
		   REST_PER_WORK * (clock_thread_cpu_ns() - cpu_before_ns));
}

static void *keep_reading(void *data)
{
	struct host_scan *scan = data;
	struct pollfd stop = { scan->stop_fd, POLLIN, 0 };
	uint64_t wait_ns = scan->interval_ns;

	while (poll(&stop, 1, (int)MIN(wait_ns / NS_PER_MS, INT_MAX)) <= 0)
		wait_ns = read_all(scan);
	return NULL;
}

struct host_scan *host_scan_start(uint64_t interval_ns)
{
	struct host_scan *scan = g_atomic_rc_box_new0(struct host_scan);

	scan->interval_ns = interval_ns;
	scan->began_ns = clock_now_ns();
	scan->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	scan->stop_fd = eventfd(0, EFD_CLOEXEC);
	g_mutex_init(&scan->lock);
	scan->table = host_table_new();
	scan->users = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	scan->answerers = g_thread_pool_new(answer, scan, ANSWERING_THREADS, FALSE, NULL);
	read_all(scan);
	scan->reader = g_thread_new("host", keep_reading, scan);
	return scan;
}

void host_scan_stop(struct host_scan *scan)
{
	eventfd_write(scan->stop_fd, 1);
	g_thread_join(scan->reader);

	g_mutex_lock(&scan->lock);
	scan->is_stopping = true;
	g_mutex_unlock(&scan->lock);
	g_thread_pool_free(scan->answerers, FALSE, FALSE);
	g_atomic_rc_box_release_full(scan, clear_scan);
}

int host_scan_fd(const struct host_scan *scan)
{
	return scan->news_fd;
}

GArray *host_scan_rows(struct host_scan *scan, struct host_totals *totals)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&scan->lock);
	eventfd_t count;

	eventfd_read(scan->news_fd, &count);
	*totals = scan->totals;
	return host_table_rows(scan->table);
}
