#include "symbols/file_view.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/collections.h"
#include "base/log.h"
#include "base/page.h"
#include "base/units.h"

#define MAX_FILE_BYTES (16LL << 30)

/* The signal handler walks these without a lock, so they are reused and never freed. */
struct view_slot {
	struct view_slot *next;
	_Atomic(const uint8_t *) start; /* NULL while unused */
	atomic_size_t size;
};

static _Atomic(struct view_slot *) slots;
static GMutex slots_lock;
static struct sigaction earlier_action;

static bool zero_rest_of_view(uint8_t *fault)
{
	uint8_t *page = fault - (uintptr_t)fault % page_bytes();

	for (struct view_slot *slot = slots; slot; slot = slot->next) {
		const uint8_t *start = slot->start;
		size_t size = slot->size;
		size_t offset = (uintptr_t)page - (uintptr_t)start;
		if (start && offset < size && start == slot->start)
			return mmap(page, size - offset, PROT_READ,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
	}
	return false;
}

static void on_bus_error(int number, siginfo_t *info, G_GNUC_UNUSED void *context)
{
	int saved_errno = errno;

	if (info->si_code != BUS_ADRERR || !zero_rest_of_view(info->si_addr)) {
		sigaction(number, &earlier_action, NULL);
		(void)raise(number);
	}
	errno = saved_errno;
}

static struct view_slot *find_slot(const uint8_t *start)
{
	struct view_slot *slot = slots;
	while (slot && slot->start != start)
		slot = slot->next;
	return slot;
}

static void guard(struct bytes view)
{
	struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };

	g_mutex_lock(&slots_lock);
	if (!slots)
		sigaction(SIGBUS, &action, &earlier_action);
	struct view_slot *slot = find_slot(NULL);
	if (!slot)
		slots = slot = NEW(struct view_slot, .next = slots);
	slot->size = view.size;
	slot->start = view.data;
	g_mutex_unlock(&slots_lock);
}

/* Once, though a module is opened for its probes, its unwind rules and its names. */
static void mention(int fd, ino_t inode, const char *cause, const char *remedy)
{
	static _Atomic ino_t mentioned;
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *path = g_file_read_link(link, NULL);

	if (atomic_exchange(&mentioned, inode) != inode)
		log_notice("%s %s, so it is neither probed nor named; %s", path, cause, remedy);
}

struct bytes file_view_open(int fd)
{
	struct stat status;
	if (fstat(fd, &status) < 0 || status.st_size <= 0)
		return (struct bytes){ 0 };
	if (status.st_size > MAX_FILE_BYTES) {
		g_autofree char *cause =
			g_strconcat("is over ", units_size(MAX_FILE_BYTES).text, NULL);
		mention(fd, status.st_ino, cause, "strip it");
		return (struct bytes){ 0 };
	}

	size_t size = status.st_size;
	void *start =
		mmap(NULL, size + page_bytes(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* The kernel would write other tracers' breakpoints into a private read-only mapping, and
	 * some file systems refuse shared ones. */
	int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
	if (start == MAP_FAILED ||
	    mmap(start, size, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED) {
		/* Any other failure means that it is no ordinary file, and so no module. */
		if (errno == ENOMEM)
			mention(fd, status.st_ino, "cannot be mapped",
				"raise `ulimit -v` and `-d`");
		if (start != MAP_FAILED)
			munmap(start, size + page_bytes());
		return (struct bytes){ 0 };
	}

	struct bytes view = { start, size };
	guard(view);
	return view;
}

void file_view_drop_pages(struct bytes view)
{
	madvise((void *)view.data, view.size, MADV_DONTNEED);
}

void file_view_close(struct bytes view)
{
	if (!view.data)
		return;

	g_mutex_lock(&slots_lock);
	find_slot(view.data)->start = NULL;
	g_mutex_unlock(&slots_lock);
	munmap((void *)view.data, view.size + page_bytes());
}
