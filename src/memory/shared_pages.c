#include "memory/shared_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/page.h"
#include "memory/live_memory.h"
#include "proc/files.h"
#include "proc/root.h"

#define BUFFER_BYTES (256 << 10)
#define SPARE_BYTES 64

/* In all. More is a database, not a place for pointers, and reading it could take minutes. */
#define MOST_DISK_BYTES (256 << 20)

struct shared_file {
	int path_fd; /* O_PATH, or a negative errno */
	bool is_writable;
	GArray *gaps; /* struct span, of offsets in the file */
};

struct shared_reader {
	shared_pages_visitor *visit;
	void *context;
	uint8_t *buffer;
	int64_t disk_bytes_left;
};

static void clear_file(void *data)
{
	struct shared_file *file = data;
	auto_close(&file->path_fd);
	g_array_unref(file->gaps);
}

static void add_gap(GArray *gaps, const struct map_entry *region, uint64_t start, uint64_t end)
{
	uint64_t shift = region->file_offset - region->start;
	if (start < end)
		g_array_append_val(gaps, ((struct span){ start + shift, end + shift }));
}

/* `next_run` is the first that may lie in the region, and is moved past it. */
static GArray *find_gaps(const GArray *runs, const struct map_entry *region, guint *next_run)
{
	GArray *gaps = ARRAY_OF(struct span);
	uint64_t covered_to = region->start;

	for (; *next_run < runs->len; ++*next_run) {
		struct span run = g_array_index(runs, struct span, *next_run);
		if (run.start >= region->end)
			break;
		add_gap(gaps, region, covered_to, run.start);
		covered_to = MAX(covered_to, run.end);
	}
	add_gap(gaps, region, covered_to, region->end);
	return gaps;
}

static bool is_backed_by_shared_file(const struct map_entry *region)
{
	return region->is_shared && (region->path || region->is_named_shmem) &&
	       live_memory_covers(region);
}

GArray *shared_pages_find(const struct memory_view *memory)
{
	GArray *files = ARRAY_OF(struct shared_file);
	g_array_set_clear_func(files, clear_file);
	guint next_run = 0;

	FOR_EACH(const struct map_entry, region, memory->regions) {
		if (!is_backed_by_shared_file(region))
			continue;
		g_autoptr(GArray) gaps = find_gaps(memory->runs, region, &next_run);
		if (!gaps->len)
			continue;

		struct proc_path name = proc_mapped_file_name(region->start, region->end);
		int fd = openat(memory->directory_fd, name.text, O_PATH | O_CLOEXEC);
		struct shared_file file = { fd < 0 ? -errno : fd, region->is_writable, MOVE(gaps) };
		g_array_append_val(files, file);
	}
	return files;
}

static bool read_gap(struct shared_reader *reader, int fd, struct span gap, bool is_on_disk)
{
	while (gap.start < gap.end && (!is_on_disk || reader->disk_bytes_left > 0)) {
		off_t data = lseek(fd, (off_t)gap.start, SEEK_DATA);
		if (data < 0 || (uint64_t)data >= gap.end)
			return data >= 0 || errno == ENXIO;

		gap.start = MAX(gap.start, data & -page_bytes());
		size_t bytes = MIN(gap.end - gap.start, BUFFER_BYTES);
		memset(reader->buffer, 0, bytes + SPARE_BYTES);
		ssize_t got = pread(fd, reader->buffer, bytes + sizeof(uint64_t), (off_t)gap.start);
		if (got <= 0)
			return got == 0;
		reader->visit(reader->buffer, bytes, reader->context);
		gap.start += bytes;
		reader->disk_bytes_left -= is_on_disk ? got : 0;
	}
	return true;
}

static bool read_file(struct shared_reader *reader, const struct shared_file *file)
{
	struct statfs system;
	struct stat status;
	if (fstatfs(file->path_fd, &system) < 0 || fstat(file->path_fd, &status) < 0)
		return false;

	bool is_on_disk = system.f_type != TMPFS_MAGIC;
	if (!S_ISREG(status.st_mode) || !status.st_size || system.f_type == SECRETMEM_MAGIC ||
	    (is_on_disk && (!file->is_writable || status.st_blocks > MOST_DISK_BYTES / S_BLKSIZE)))
		return true;

	AUTO(close) int fd = root_reopen(file->path_fd);
	bool ok = fd >= 0;
	FOR_EACH(const struct span, gap, file->gaps)
		ok = ok && read_gap(reader, fd, *gap, is_on_disk);
	return ok;
}

bool shared_pages_read(const GArray *pages, shared_pages_visitor *visit, void *context)
{
	g_autofree uint8_t *buffer = g_malloc(BUFFER_BYTES + SPARE_BYTES);
	struct shared_reader reader = { visit, context, buffer, MOST_DISK_BYTES };
	bool ok = true;

	FOR_EACH(const struct shared_file, file, pages)
		ok &= read_file(&reader, file);
	return ok;
}
