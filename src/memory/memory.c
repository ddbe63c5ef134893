#include "memory/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "proc/fields.h"

#define BUFFER_BYTES (256 << 10)
#define SPARE_BYTES 128
#define GATE_NAME "/memfd:heapwatch"
#define HUGE_PAGES_NAME "/anon_hugepage (deleted)"
#define AIO_RING_NAME "/[aio]"

#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_FILE (1ULL << 61)

/* PAGEMAP_SCAN, of Linux 6.7, is newer than Debian 12's headers. */
struct page_query {
	uint64_t size, flags, start, end, walk_end, found, found_room, max_pages;
	uint64_t inverted, all_of, any_of, returned;
};
struct found_pages {
	struct span span;
	uint64_t categories;
};
#define QUERY_PAGES _IOWR('f', 16, struct page_query)
enum {
	IS_FILE = 1 << 2,
	IS_PRESENT = 1 << 3,
	IS_SWAPPED = 1 << 4,
	IS_ZERO_PAGE = 1 << 5,
};

static const char *skip_fields(const char *text, int count)
{
	while (count--) {
		text += strcspn(text, " \n");
		text += strspn(text, " ");
	}
	return text;
}

/* The text is one entry of smaps. */
static struct region parse_region(const char *text)
{
	char *rest;
	struct region region = { .span.start = g_ascii_strtoull(text, &rest, 16) };
	region.span.end = g_ascii_strtoull(rest + (*rest == '-'), NULL, 16);

	const char *access = skip_fields(text, 1);
	const char *name = skip_fields(text, 5);
	region.is_shared = strlen(access) > 3 && access[3] == 's';
	region.is_writable = strlen(access) > 3 && access[1] == 'w';
	region.is_executable = strlen(access) > 3 && access[2] == 'x';
	region.is_file = *name == '/' && !g_str_has_prefix(name, HUGE_PAGES_NAME);
	region.file_offset = g_ascii_strtoull(skip_fields(text, 2), NULL, 16);
	region.is_main_stack = g_str_has_prefix(name, "[stack]");

	/* A private page that was never written is still the file's, and points nowhere. */
	const char *flags = fields_find(text, "VmFlags:") ?: "";
	uint64_t kilobytes = fields_number(text, region.is_shared ? "Rss:" : "Anonymous:") +
			     fields_number(text, "Swap:") +
			     fields_number(text, "Private_Hugetlb:") +
			     fields_number(text, "Shared_Hugetlb:");
	bool is_device = strstr(flags, "io") || strstr(flags, "pf") || strstr(flags, "mm") ||
			 (g_str_has_prefix(name, "/dev/") && !g_str_has_prefix(name, "/dev/zero") &&
			  !g_str_has_prefix(name, "/dev/shm/") && !strstr(flags, "ht"));
	if (is_device || g_str_has_prefix(name, GATE_NAME) ||
	    g_str_has_prefix(name, AIO_RING_NAME) || (region.is_shared && !strstr(flags, "mw")))
		return region;
	region.written_bytes = kilobytes * 1024;
	region.may_be_partly_mapped =
		region.is_shared && (*name == '/' || g_str_has_prefix(name, "[anon_shmem:"));
	return region;
}

GArray *regions_parse(const char *smaps)
{
	GArray *regions = g_array_new(FALSE, FALSE, sizeof(struct region));
	g_autoptr(GString) entry = g_string_new(NULL);

	for (const char *line = smaps; *line;) {
		const char *end = strchrnul(line, '\n');
		end += *end == '\n';
		g_string_append_len(entry, line, end - line);
		if (strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0) {
			struct region region = parse_region(entry->str);
			g_array_append_val(regions, region);
			g_string_truncate(entry, 0);
		}
		line = end;
	}
	return regions;
}

static void add_run(GArray *runs, struct span pages, bool may_join)
{
	struct span *last = runs->len ? &g_array_index(runs, struct span, runs->len - 1) : NULL;
	if (may_join && last && last->end == pages.start)
		last->end = pages.end;
	else
		g_array_append_val(runs, pages);
}

static bool query_runs(struct memory_view *memory, const struct region *region)
{
	struct found_pages found[256];
	uint64_t unwanted = IS_ZERO_PAGE | (region->is_shared ? 0 : IS_FILE);
	struct page_query query = { .size = sizeof(query),
				    .walk_end = region->span.start,
				    .end = region->span.end,
				    .found = (uintptr_t)found,
				    .found_room = G_N_ELEMENTS(found),
				    .inverted = unwanted,
				    .all_of = unwanted,
				    .any_of = IS_PRESENT | IS_SWAPPED,
				    .returned = IS_PRESENT | IS_SWAPPED };

	while ((query.start = query.walk_end) < query.end) {
		int count = ioctl(memory->pagemap_fd, QUERY_PAGES, &query);
		if (count < 0)
			return false;
		for (int i = 0; i < count; i++)
			add_run(memory->runs, found[i].span, false);
		/* Some kernels give a `walk_end` that lies before what they have reported. */
		if (count)
			query.walk_end = MAX(query.walk_end, found[count - 1].span.end);
	}
	return true;
}

/* Older kernels take time for each page of address space, used or not. */
static bool read_runs(struct memory_view *memory, const struct region *region)
{
	uint64_t *entries = memory->buffer;
	uint64_t last_state = 0;

	for (uint64_t page = region->span.start; page < region->span.end;) {
		size_t bytes = MIN(BUFFER_BYTES, (region->span.end - page) / PAGE_BYTES * 8);
		ssize_t got =
			pread(memory->pagemap_fd, entries, bytes, (off_t)(page / PAGE_BYTES * 8));
		if (got <= 0)
			return false;
		for (ssize_t i = 0; i < got / 8; i++, page += PAGE_BYTES) {
			uint64_t state = entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED);
			if (state && (region->is_shared || !(entries[i] & PAGEMAP_FILE)))
				add_run(memory->runs, (struct span){ page, page + PAGE_BYTES },
					state == last_state);
			last_state = state;
		}
	}
	return true;
}

int memory_open(uint32_t tid, struct error *err, struct memory_view **out)
{
	g_autofree char *path = g_strdup_printf("/proc/%u", tid);
	AUTO(memory_close) struct memory_view *memory = g_new0(struct memory_view, 1);

	memory->directory_fd = open(path, O_PATH | O_CLOEXEC);
	/* Unlike process_vm_readv, this does not unshare the pages of a process that has forked. */
	memory->memory_fd = openat(memory->directory_fd, "mem", O_RDONLY | O_CLOEXEC);
	memory->pagemap_fd = openat(memory->directory_fd, "pagemap", O_RDONLY | O_CLOEXEC);
	memory->buffer = g_malloc0(BUFFER_BYTES + SPARE_BYTES);
	memory->runs = g_array_new(FALSE, FALSE, sizeof(struct span));

	g_autofree char *smaps = fields_read(memory->directory_fd, "smaps", NULL);
	memory->regions = regions_parse(smaps ?: "");
	bool ok = memory->memory_fd >= 0 && memory->regions->len;
	for (guint i = 0; ok && i < memory->regions->len; i++) {
		const struct region *region = &g_array_index(memory->regions, struct region, i);
		if (region->written_bytes && !query_runs(memory, region))
			ok = errno == ENOTTY && read_runs(memory, region);
	}
	if (!ok)
		return error_errno(err, -errno ?: -ESRCH, "reading its memory through %s", path);
	*out = MOVE(memory);
	return 0;
}

void memory_close(struct memory_view *memory)
{
	auto_close(&memory->directory_fd);
	auto_close(&memory->memory_fd);
	auto_close(&memory->pagemap_fd);
	g_array_unref(memory->regions);
	g_array_unref(memory->runs);
	g_free(memory->buffer);
	g_free(memory);
}

int spans_compare(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	return (a->start > b->start) - (a->start < b->start);
}

static int compare_with_span(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct span *span = element;
	return (address >= span->end) - (address < span->start);
}

const void *spans_find(GArray *spans, uint64_t address)
{
	return spans->len ? bsearch(&address, spans->data, spans->len,
				    g_array_get_element_size(spans), compare_with_span)
			  : NULL;
}

/* A guard page inside a mapping passes for swapped, and before Linux 6.15 has no mark of its own.
 * But what the kernel cannot bring back for us, it cannot for the program either. */
static bool is_absent(const struct memory_view *memory, uint64_t page)
{
	uint64_t entry;
	return pread(memory->pagemap_fd, &entry, 8, (off_t)(page / PAGE_BYTES * 8)) == 8 &&
	       !(entry & PAGEMAP_PRESENT);
}

bool memory_buffer(struct memory_view *memory, uint64_t start, uint64_t end)
{
	ssize_t got = pread(memory->memory_fd, memory->buffer, MIN(end - start, BUFFER_BYTES),
			    (off_t)start);
	if (got < 0 && is_absent(memory, start)) {
		got = PAGE_BYTES;
		memset(memory->buffer, 0, PAGE_BYTES);
	}
	memory->buffered = (struct span){ start, start + MAX(got, 0) };
	if (got > 0)
		memory->buffer[got / 8] = memory_word(memory, memory->buffered.end);
	return got > 0;
}

void memory_read(const struct memory_view *memory, uint64_t address, uint64_t *words, size_t count)
{
	uint64_t end = address + count * 8;

	if (address < end && address >= memory->buffered.start && end <= memory->buffered.end) {
		memcpy(words, memory->buffer + (address - memory->buffered.start) / 8, count * 8);
		return;
	}
	memset(words, 0, count * 8);
	for (uint64_t at = address; at < end;) {
		const struct span *run = spans_find(memory->runs, at);
		uint64_t to = MIN(end, run ? run->end : (at | (PAGE_BYTES - 1)) + 1);
		if (to < at)
			return;
		if (run &&
		    pread(memory->memory_fd, words + (at - address) / 8, to - at, (off_t)at) < 0)
			to = MIN(to, (at | (PAGE_BYTES - 1)) + 1);
		at = to;
	}
}

uint64_t memory_word(const struct memory_view *memory, uint64_t address)
{
	uint64_t word;
	memory_read(memory, address, &word, 1);
	return word;
}
