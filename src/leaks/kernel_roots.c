#include "leaks/kernel_roots.h"

#include <linux/aio_abi.h>
#include <signal.h>

#include "base/clock.h"
#include "leaks/uring_roots.h"
#include "memory/maps.h"
#include "memory/mem_file.h"
#include "proc/files.h"
#include "ptrace/tracee.h"

#define MQUEUE_MAGIC 0x19800202
#define COOKIE_WORDS 4
#define MOST_AIO_CONTEXTS (1 << 16)
#define AIO_OWN_USES 2 /* that a context has with no request */
#define PER_CPU_FLAGS 3ULL
#define DEVICE_WAIT_NS (100 * NS_PER_MS)
#define DEVICE_POLL_US 2000

struct kernel_search {
	int directory_fd, memory_fd;
	GArray *of_epolls, *others;
	struct kernel_view *view;
	uint64_t task;	    /* 0 if only /proc is read */
	GArray *ring_files; /* of io_uring */
};

static void add_word(struct kernel_search *search, uint64_t word)
{
	g_array_append_val(search->others, word);
}

static void add_epoll(struct kernel_search *search, const char *fd)
{
	g_autofree char *name = g_strconcat("fdinfo/", fd, NULL);
	g_autofree char *info = fields_read(search->directory_fd, name, NULL);

	for (char *at = info; at && (at = strstr(at, " data:"));) {
		uint64_t data = g_ascii_strtoull(at + strlen(" data:"), &at, 16);
		g_array_append_val(search->of_epolls, data);
	}
}

/* For SIGEV_THREAD, the C library puts its function and value in a cookie. */
static void add_if_message_queue(struct kernel_search *search, uint64_t file)
{
	struct kernel_view *view = search->view;
	uint64_t inode = kernel_get(view, file, K_FILE_INODE);
	uint64_t magic = kernel_get(view, kernel_get(view, inode, K_INODE_SUPER), K_SUPER_MAGIC);
	uint64_t queue = kernel_around(inode, K_MQUEUE_INODE);

	if (magic != MQUEUE_MAGIC || !kernel_get(view, queue, K_MQUEUE_OWNER))
		return;
	if (kernel_get32(view, queue, K_MQUEUE_HOW) != SIGEV_THREAD) {
		add_word(search, kernel_get(view, queue, K_MQUEUE_VALUE));
		return;
	}
	uint64_t cookie[COOKIE_WORDS];
	kernel_read(view, kernel_get(view, kernel_get(view, queue, K_MQUEUE_COOKIE), K_PACKET_DATA),
		    cookie, sizeof(cookie));
	g_array_append_vals(search->others, cookie, COOKIE_WORDS);
}

static void add_files(struct kernel_search *search)
{
	int list_fd = openat(search->directory_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(closedir) DIR *files = list_fd < 0 ? NULL : fdopendir(list_fd);

	for (const struct dirent *entry; files && (entry = readdir(files));) {
		uint32_t fd = g_ascii_strtoull(entry->d_name, NULL, 10);
		char link[32] = "";
		if (readlinkat(dirfd(files), entry->d_name, link, sizeof(link) - 1) < 0)
			continue;

		if (strcmp(link, "anon_inode:[eventpoll]") == 0) {
			add_epoll(search, entry->d_name);
		} else if (strcmp(link, "anon_inode:[io_uring]") == 0) {
			uint64_t file =
				search->task ? kernel_file(search->view, search->task, fd) : 0;
			g_array_append_val(search->ring_files, file);
		} else if (*link == '/' && search->task) {
			add_if_message_queue(search, kernel_file(search->view, search->task, fd));
		}
	}
}

/* Each has a line such as "signal: 10/000055d0c0de12a0". */
static void add_timers(struct kernel_search *search)
{
	g_autofree char *timers = fields_read(search->directory_fd, "timers", NULL);

	for (char *at = timers; at && (at = strstr(at, "signal: ")) && (at = strchr(at, '/'));)
		add_word(search, g_ascii_strtoull(at + 1, &at, 16));
}

static void add_signal(struct kernel_search *search, uint64_t info)
{
	if (info)
		add_word(search, kernel_word(search->view, info + offsetof(siginfo_t, si_value)));
}

static void add_signals(struct kernel_search *search, uint64_t head)
{
	g_autoptr(GArray) queued = kernel_list(search->view, head, K_QUEUED_LINK);
	FOR_EACH(const uint64_t, signal, queued)
		add_signal(search, kernel_at(*signal, K_QUEUED_INFO));
}

static void add_thread(struct kernel_search *search, uint64_t task)
{
	add_signals(search, kernel_at(task, K_TASK_PENDING));
	add_signal(search, kernel_get(search->view, task, K_TASK_DELIVERING));
	add_word(search, kernel_get(search->view, task, K_TASK_SIGNAL_STACK));
	add_word(search, kernel_get(search->view, task, K_TASK_ROBUST_LIST));
	add_word(search, kernel_get(search->view, task, K_TASK_FUTEX_ROBUST_LIST));
	add_word(search, kernel_get(search->view, task, K_TASK_TID_ADDRESS));
}

static void add_aio_event(struct kernel_search *search, const struct io_event *event)
{
	add_word(search, event->data);
	add_word(search, event->obj);
}

/* The ring is mapped in the process, with a header in the place of one event. */
static void add_aio_completed(struct kernel_search *search, uint64_t context)
{
	struct {
		uint32_t id, entries, head, tail;
	} header;
	struct io_event event;
	uint64_t ring = kernel_get(search->view, context, K_AIO_RING);
	uint64_t room = kernel_get(search->view, context, K_AIO_RING_BYTES) / sizeof(event);

	if (!memory_read(search->memory_fd, ring, &header, sizeof(header)) ||
	    header.entries >= room || header.tail >= header.entries)
		return;
	for (uint32_t i = header.head % header.entries; i != header.tail;
	     i = (i + 1) % header.entries) {
		if (memory_read(search->memory_fd, ring + (i + 1) * sizeof(event), &event,
				sizeof(event)))
			add_aio_event(search, &event);
	}
}

/* Returns how many requests are on no list. The count of uses has a bias in its top bit. */
static uint64_t add_aio_context(struct kernel_search *search, uint64_t context)
{
	struct kernel_view *view = search->view;
	uint64_t per_cpu = kernel_get(view, context, K_AIO_USES_PER_CPU) & ~PER_CPU_FLAGS;
	uint64_t uses = kernel_get(view, kernel_get(view, context, K_AIO_USES), K_USES_COUNT) +
			kernel_sum(view, per_cpu, sizeof(uint64_t));
	g_autoptr(GArray) active =
		kernel_list(view, kernel_at(context, K_AIO_ACTIVE), K_AIO_REQUEST_LINK);

	FOR_EACH(const uint64_t, request, active) {
		struct io_event event;
		kernel_read(view, kernel_at(*request, K_AIO_REQUEST_EVENT), &event, sizeof(event));
		add_aio_event(search, &event);
	}
	add_aio_completed(search, context);
	return per_cpu ? MAX((int32_t)(uses - AIO_OWN_USES - active->len), 0) : 1;
}

static uint64_t add_aio(struct kernel_search *search)
{
	struct kernel_view *view = search->view;
	uint64_t table =
		kernel_get(view, kernel_get(view, search->task, K_TASK_MEMORY), K_MEMORY_AIO);
	uint32_t count = kernel_get32(view, table, K_AIO_TABLE_COUNT);
	uint64_t unfound = 0;

	for (uint64_t i = 0; i < MIN(count, MOST_AIO_CONTEXTS); i++) {
		uint64_t context = kernel_word(view, kernel_at(table, K_AIO_TABLE) + i * 8);
		unfound += context ? add_aio_context(search, context) : 0;
	}
	return unfound;
}

/* Returns how many cannot be found. Those are with a device, which is soon done. */
static uint64_t add_requests(struct kernel_search *search, const GArray *tasks)
{
	GArray *words = search->others;
	const guint before = words->len;

	for (uint64_t began_ns = clock_now_ns();; g_usleep(DEVICE_POLL_US)) {
		g_array_set_size(words, before);
		uint64_t unfound = add_aio(search) +
				   uring_roots_find(search->view, tasks, search->ring_files, words);
		if (!unfound || clock_now_ns() - began_ns > DEVICE_WAIT_NS)
			return unfound;
	}
}

static char *doubt_without_bpf(const char *what)
{
	return g_strdup_printf("it uses %s, whose pointers only BPF can read", what);
}

/* Returns a doubt, or NULL. */
static char *find_unreadable_signals(const GArray *threads)
{
	FOR_EACH(const struct held_thread, thread, threads) {
		g_autofree char *status = proc_read(thread->tid, "status");
		if ((fields_mask(status, "SigPnd:") | fields_mask(status, "ShdPnd:")) >>
		    (SIGRTMIN - 1))
			return doubt_without_bpf("queued signals");
	}
	return NULL;
}

/* Once the files have been added. Returns a doubt, or NULL. */
static char *find_unreadable_requests(const struct kernel_search *search, const GArray *regions)
{
	FOR_EACH(const struct map_entry, region, regions) {
		if (region->path && g_str_has_prefix(region->path, "/[aio]"))
			return doubt_without_bpf("AIO");
	}
	return search->ring_files->len ? doubt_without_bpf("io_uring") : NULL;
}

char *kernel_roots_foresee_doubt(struct process *process)
{
	AUTO(kernel_view_close) struct kernel_view *view = kernel_view_open();
	if (view)
		return NULL;

	AUTO(close) int directory_fd = process_open_file(process, ".", O_PATH);
	g_autoptr(GArray) regions = maps_read(process);
	g_autoptr(GArray) of_epolls = ARRAY_OF(uint64_t);
	g_autoptr(GArray) ring_files = ARRAY_OF(uint64_t);
	struct kernel_search search = { directory_fd, .of_epolls = of_epolls,
					.ring_files = ring_files };

	add_files(&search);
	return find_unreadable_requests(&search, regions);
}

/* uint64_t; NULL if the kernel's records cannot be read. */
static GArray *find_tasks(struct kernel_view *view, uint64_t task)
{
	uint64_t signal = kernel_get(view, task, K_TASK_SIGNAL);
	g_autoptr(GArray) tasks =
		kernel_list(view, kernel_at(signal, K_SIGNAL_THREADS), K_TASK_THREAD_LINK);
	bool is_readable = tasks->len && kernel_has(K_TASK_PENDING) &&
			   kernel_has(K_SIGNAL_PENDING) && kernel_has(K_QUEUED_INFO) &&
			   kernel_has(K_TASK_SIGNAL_STACK);
	return is_readable ? MOVE(tasks) : NULL;
}

/* Returns a doubt, or NULL. */
static char *add_records(struct kernel_search *search, const GArray *tasks)
{
	add_signals(search, kernel_at(kernel_get(search->view, search->task, K_TASK_SIGNAL),
				      K_SIGNAL_PENDING));
	FOR_EACH(const uint64_t, thread, tasks)
		add_thread(search, *thread);

	uint64_t unfound = add_requests(search, tasks);
	if (!unfound)
		return NULL;
	return g_strdup_printf("the kernel has %" G_GUINT64_FORMAT
			       " request%s for I/O whose data cannot be read",
			       unfound, unfound == 1 ? "" : "s");
}

struct kernel_roots kernel_roots_find(const struct memory_view *memory, const GArray *threads)
{
	AUTO(kernel_view_close) struct kernel_view *view = threads ? kernel_view_open() : NULL;
	uint64_t task =
		view ? kernel_task(view, g_array_index(threads, struct held_thread, 0).tid) : 0;
	g_autoptr(GArray) tasks = task ? find_tasks(view, task) : NULL;
	g_autoptr(GArray) ring_files = ARRAY_OF(uint64_t);
	struct kernel_roots found = { ARRAY_OF(uint64_t), ARRAY_OF(uint64_t), !tasks, NULL };
	struct kernel_search search = {
		memory->directory_fd, memory->memory_fd, found.of_epolls, found.others, view,
		tasks ? task : 0,     ring_files
	};

	add_files(&search);
	add_timers(&search);
	if (tasks)
		found.doubt = add_records(&search, tasks);
	else if (threads)
		found.doubt = find_unreadable_requests(&search, memory->regions)
				      ?: find_unreadable_signals(threads);
	return found;
}
