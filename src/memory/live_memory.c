#include "memory/live_memory.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/page.h"
#include "memory/mem_file.h"
#include "memory/pagemap.h"
#include "proc/files.h"
#include "proc/root.h"

#define GATE_PATH "/memfd:heapwatch"
#define AIO_RING_PATH "/[aio]"
/* Where pagemap takes time for each page of address space, more than this is worth avoiding. */
#define MOST_SEARCHED_BYTES (256ULL << 30)
#define MOST_MOVING_BYTES (8 << 20)
#define PAUSE_FOR_MOVE_US 500
#define MOST_PAUSES_FOR_MOVES 200
#define RUN_BETWEEN_RESTS_NS (NS_PER_MS / 2)
#define RESERVATION_BYTES (1ULL << 30)

struct live_source {
	struct memory_source source;
	const struct memory_view *memory;
	uint32_t tid;
	uint64_t rested_ns;
	unsigned pauses_for_moves;
};

static const struct memory_view *view_of(struct memory_source *source)
{
	return ((struct live_source *)source)->memory;
}

bool live_memory_is_gate(const struct map_entry *region)
{
	return g_str_has_prefix(region->path ?: "", GATE_PATH);
}

bool live_memory_covers(const struct map_entry *region)
{
	const char *path = region->path ?: "";
	return !region->is_device && !live_memory_is_gate(region) &&
	       !g_str_has_prefix(path, AIO_RING_PATH) &&
	       (!region->is_shared || region->may_become_writable);
}

/* A guard page inside a mapping passes for swapped, and before Linux 6.15 has no mark of its own.
 * But what the kernel cannot bring back for us, it cannot for the program either. */
static bool is_absent(const struct memory_view *memory, uint64_t address)
{
	uint64_t entry;
	return pagemap_read(memory->pagemap_fd, address, 1, &entry) && !(entry & PAGEMAP_PRESENT);
}

/* Each request holds the lock that the process's own mmap needs. The scheduler would preempt a
 * reader at the end of its slice, most likely with the lock held, so it steps aside before that. */
static void rest_if_due(struct memory_source *source)
{
	struct live_source *live = (struct live_source *)source;

	if (live->memory->is_still || clock_now_ns() - live->rested_ns < RUN_BETWEEN_RESTS_NS)
		return;
	g_usleep(1);
	live->rested_ns = clock_now_ns();
}

/* Unlike process_vm_readv, this does not unshare the pages of a process that has forked. */
static ssize_t read_memory(struct memory_source *source, uint64_t address, void *bytes,
			   size_t count)
{
	const struct memory_view *memory = view_of(source);

	rest_if_due(source);
	ssize_t got = pread(memory->memory_fd, bytes, count, (off_t)address);
	if (got >= 0)
		return got ?: -1;
	return !memory->is_still || is_absent(memory, address) ? 0 : -1;
}

static int if_mapped(int fd, const struct map_entry *region)
{
	struct stat status;

	if (fd < 0 || (fstat(fd, &status) == 0 && status.st_ino == region->inode))
		return fd;
	close(fd);
	return -ESTALE;
}

static int open_link(const struct memory_view *memory, const char *name)
{
	AUTO(close) int path_fd = openat(memory->directory_fd, name, O_PATH | O_CLOEXEC);
	return path_fd < 0 ? -errno : root_reopen(path_fd);
}

static int open_file(struct memory_source *source, const struct map_entry *region)
{
	const struct memory_view *memory = view_of(source);
	int fd = open_link(memory, proc_mapped_file_name(region->start, region->end).text);

	if (fd < 0)
		fd = if_mapped(open_link(memory, "exe"), region);
	if (fd < 0 && region->path)
		fd = if_mapped(root_open(memory->root_fd, region->path), region);
	return fd;
}

static void close_source(struct memory_source *source)
{
	g_free(source);
}

static GArray *read_regions(int directory_fd, const char *name)
{
	g_autofree char *text = fields_read_maps(directory_fd, name);
	return maps_parse(text);
}

static bool is_reservation(const struct map_entry *region)
{
	return !region->is_accessible && region->end - region->start > RESERVATION_BYTES;
}

static uint64_t searched_bytes(const GArray *regions)
{
	uint64_t bytes = 0;

	FOR_EACH(const struct map_entry, region, regions)
		bytes += is_reservation(region) ? 0 : region->end - region->start;
	return bytes;
}

static void append_span(GArray *spans, struct span span, bool may_join)
{
	struct span *last = spans->len ? &g_array_index(spans, struct span, spans->len - 1) : NULL;

	if (may_join && last && last->end == span.start)
		last->end = span.end;
	else
		g_array_append_val(spans, span);
}

struct region_pages {
	struct memory_view *memory;
	struct map_entry *region;
	bool has_no_swap;
	bool was_present;
};

static void add_pages(struct region_pages *pages, struct span span, unsigned state)
{
	struct memory_view *memory = pages->memory;
	struct map_entry *region = pages->region;
	bool is_own = !region->is_shared && !(state & PAGES_OF_FILE);
	bool is_present = state & PAGES_PRESENT;
	bool is_read = memory->is_still ? is_own || region->is_shared : is_own && is_present;
	bool may_join = span.start != region->start;

	if (is_read && live_memory_covers(region))
		append_span(memory->runs, span, may_join && is_present == pages->was_present);
	pages->was_present = is_present;
	if (is_own)
		append_span(is_present ? memory->resident : memory->swapped, span, may_join);
	/* In other regions, what passes for a file's is the huge page of zeros. */
	else if (is_present && (region->path || region->is_shared || region->is_vdso))
		region->file_page_bytes += span.end - span.start;
	if (is_own && is_present && state & PAGES_HUGE && memory->huge)
		append_span(memory->huge, span, may_join);
}

static bool holds_only_zeros(const struct memory_view *memory, uint64_t page)
{
	const char *bytes = (const char *)memory->buffer;

	return memory_read(memory->memory_fd, page, memory->buffer, page_bytes()) && !bytes[0] &&
	       memcmp(bytes, bytes + 1, page_bytes() - 1) == 0;
}

/* A page that the kernel is moving passes for swapped, and is soon back. Reading it would wait for
 * that too, but would also fetch one that a device has. */
static bool comes_back(const struct memory_view *memory, uint64_t page)
{
	struct live_source *live = (struct live_source *)memory->source;
	uint64_t entry;

	while (pagemap_read(memory->pagemap_fd, page, 1, &entry) && entry & PAGEMAP_SWAPPED &&
	       !(entry & PAGEMAP_GUARD) && live->pauses_for_moves++ < MOST_PAUSES_FOR_MOVES)
		g_usleep(PAUSE_FOR_MOVE_US);
	return entry & PAGEMAP_PRESENT;
}

static bool visit_pages(struct span span, unsigned state, void *context)
{
	struct region_pages *pages = context;
	const struct memory_view *memory = pages->memory;
	bool may_be_moving = !state && pages->has_no_swap && !pages->region->is_shared &&
			     span.end - span.start <= MOST_MOVING_BYTES;

	rest_if_due(memory->source);
	if (!live_memory_covers(pages->region) || !(may_be_moving || state & PAGES_MAY_BE_ZERO)) {
		add_pages(pages, span, state);
		return !memory_view_has_failed(memory);
	}
	for (uint64_t page = span.start; page < span.end; page += page_bytes()) {
		if (may_be_moving ? comes_back(memory, page) : !holds_only_zeros(memory, page))
			add_pages(pages, (struct span){ page, page + page_bytes() },
				  state | PAGES_PRESENT);
	}
	return !memory_view_has_failed(memory);
}

static bool has_no_swap(const struct memory_view *memory)
{
	g_autofree char *status = fields_read(memory->directory_fd, "status", NULL);
	return status && !fields_bytes(status, "VmSwap:");
}

/* smaps may hold up the process's mmap for as long as its largest region takes to count. So it is
 * read only if the process is stopped, or to pass over vast regions on an older kernel. */
static int open_view(uint32_t tid, bool is_stopped, struct memory_meter *meter, struct error *err,
		     struct memory_view **out)
{
	struct live_source *live =
		NEW(struct live_source, .source = { read_memory, open_file, close_source });
	int directory_fd = proc_open(tid, "", O_PATH);
	/* This first: after an exec it fails, so no program is read by another's maps. */
	int memory_fd = openat(directory_fd, "mem", O_RDONLY | O_CLOEXEC);
	int rc = directory_fd < 0 ? -ESRCH : memory_fd < 0 ? -errno : 0;
	AUTO(memory_view_close)
	struct memory_view *memory = memory_view_new(
		&live->source, read_regions(directory_fd, is_stopped ? "smaps" : "maps"));

	live->memory = memory;
	live->tid = tid;
	memory->is_still = is_stopped;
	memory->meter = meter;
	memory->directory_fd = directory_fd;
	memory->root_fd = openat(directory_fd, "root", O_PATH | O_CLOEXEC);
	memory->pagemap_fd = openat(directory_fd, "pagemap", O_RDONLY | O_CLOEXEC);
	memory->memory_fd = memory_fd;
	if (rc < 0)
		return error_errno(err, rc, "reading its memory through /proc/%u", tid);

	struct pagemap_search search = pagemap_search_begin(memory->pagemap_fd);
	bool has_counts = is_stopped;
	if (!has_counts && !search.is_quick &&
	    searched_bytes(memory->regions) > MOST_SEARCHED_BYTES) {
		g_array_unref(memory->regions);
		memory->regions = read_regions(directory_fd, "smaps");
		has_counts = true;
	}
	if (search.knows_huge)
		memory->huge = ARRAY_OF(struct span);

	bool ok = memory->regions->len, no_swap = has_no_swap(memory);
	FOR_EACH(struct map_entry, region, memory->regions) {
		bool may_have_pages = has_counts ? region->written_bytes || region->rss_bytes
						 : search.is_quick || !is_reservation(region);
		if (ok && may_have_pages && !region->is_kernels)
			ok = pagemap_search(
				&search, (struct span){ region->start, region->end }, visit_pages,
				&(struct region_pages){ memory, region, no_swap, false });
	}
	if (!ok)
		return error_errno(err, -ESRCH, "reading its memory through /proc/%u", tid);
	*out = MOVE(memory);
	return 0;
}

int live_memory_of_running(uint32_t tid, struct memory_meter *meter, struct error *err,
			   struct memory_view **out)
{
	return open_view(tid, false, meter, err, out);
}

static bool has_busy_thread(uint32_t tid)
{
	AUTO(closedir) DIR *threads = opendir(proc_path(tid, "task").text);

	for (const struct dirent *entry; threads && (entry = readdir(threads));) {
		g_autofree char *name = g_strconcat(entry->d_name, "/syscall", NULL);
		g_autofree char *call =
			g_ascii_isdigit(*name) ? fields_read(dirfd(threads), name, NULL) : NULL;
		if (call &&
		    (!g_ascii_isdigit(*call) || memory_view_is_busy_call(strtol(call, NULL, 10))))
			return true;
	}
	return !threads;
}

int live_memory_of_stopped(uint32_t tid, struct error *err, struct memory_view **out)
{
	int rc = open_view(tid, true, NULL, err, out);
	if (rc == 0)
		(*out)->has_busy_thread = has_busy_thread(tid);
	return rc;
}

void live_memory_read_anew(const struct memory_view *memory, uint64_t address, void *bytes,
			   size_t count)
{
	if (memory_view_read_fresh(memory, address, bytes, count) || memory->pagemap_fd < 0)
		return;
	for (size_t done = 0, part; done < count; done += part) {
		uint64_t at = address + done, entry;

		part = MIN(count - done, page_bytes() - at % page_bytes());
		if (!memory_view_has(memory, at) &&
		    pagemap_read(memory->pagemap_fd, at & -page_bytes(), 1, &entry) &&
		    (entry & (PAGEMAP_PRESENT | PAGEMAP_FILE)) == PAGEMAP_PRESENT &&
		    pread(memory->memory_fd, (char *)bytes + done, part, (off_t)at) !=
			    (ssize_t)part)
			memset((char *)bytes + done, 0, part);
	}
}

uint64_t live_memory_changed_bytes(const struct memory_view *memory)
{
	AUTO(memory_view_close) struct memory_view *now = NULL;
	struct error unused;

	open_view(((struct live_source *)memory->source)->tid, false, memory->meter, &unused, &now);
	if (!now)
		return 0;

	g_autoptr(GArray) came = spans_subtract(now->resident, memory->resident);
	g_autoptr(GArray) went = spans_subtract(memory->resident, now->resident);
	return MAX(spans_bytes(came), spans_bytes(went));
}
