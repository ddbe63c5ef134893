#include "core/core_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "base/page.h"
#include "core/command_line.h"
#include "core/first_page.h"
#include "core/pages.h"
#include "core/regions.h"
#include "proc/root.h"

#define MOST_COMM_BYTES 15
/* A module has a handful. */
#define MOST_REGIONS_OF_MODULE 64

struct core_source {
	struct memory_source source;
	struct core_segments *segments;
	const struct memory_view *memory;
	bool has_own_root;
	const char *unchecked_path;
};

/* The view asks only for pages that the file had, so a failure means that it has shrunk. */
static ssize_t read_memory(struct memory_source *source, uint64_t address, void *bytes,
			   size_t count)
{
	size_t got =
		core_segments_read(((struct core_source *)source)->segments, address, bytes, count);
	return got ? (ssize_t)got : -1;
}

/* Of the file that the region maps; empty if the core does not have it. */
static struct bytes first_page_in_core(const struct core_source *core,
				       const struct map_entry *region, uint8_t *page)
{
	const GArray *regions = core->memory->regions;
	size_t end = MIN(spans_from(regions, region->start) + 1, regions->len);

	for (size_t i = end; i-- > end - MIN(end, MOST_REGIONS_OF_MODULE);) {
		const struct map_entry *head = &g_array_index(regions, struct map_entry, i);
		if (!head->file_offset && g_strcmp0(head->path, region->path) == 0)
			return (struct bytes){ page, core_segments_read(core->segments, head->start,
									page, page_bytes()) };
	}
	return (struct bytes){ 0 };
}

static int open_if_same(int root_fd, const char *path, struct bytes identity)
{
	AUTO(close) int fd = root_open(root_fd, path);
	if (fd < 0 || !identity.size)
		return MOVE_FD(fd);

	g_autofree uint8_t *page = g_malloc(page_bytes());
	ssize_t size = pread(fd, page, page_bytes(), 0);
	struct bytes found = first_page_identity((struct bytes){ page, MAX(size, 0) });
	return found.size == identity.size && memcmp(found.data, identity.data, found.size) == 0
		       ? MOVE_FD(fd)
		       : -ESTALE;
}

static int open_on_host(const char *path, struct bytes identity)
{
	AUTO(close) int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root_fd < 0 ? -errno : open_if_same(root_fd, path, identity);
}

static int find_file(const struct core_source *core, const struct map_entry *region,
		     struct bytes first_page)
{
	struct bytes identity = first_page_identity(first_page);
	int fd = open_if_same(core->memory->root_fd, region->path, identity);
	if (fd >= 0 || !core->has_own_root)
		return fd;

	int by_name = open_if_same(core->memory->root_fd, strrchr(region->path, '/'), identity);
	if (by_name >= 0)
		return by_name;

	/* Only a build id proves that this machine's file is the one that another machine had. */
	int on_host =
		first_page_build_id(first_page).size ? open_on_host(region->path, identity) : -1;
	if (on_host >= 0)
		return on_host;
	return by_name == -ENOENT ? fd : by_name;
}

static int open_file(struct memory_source *source, const struct map_entry *region)
{
	struct core_source *core = (struct core_source *)source;
	if (!region->path)
		return -ENOENT;

	g_autofree uint8_t *page = g_malloc(page_bytes());
	struct bytes first_page = first_page_in_core(core, region, page);
	int fd = find_file(core, region, first_page);
	if (fd >= 0 && !first_page_is_elf(first_page) && !core->unchecked_path)
		core->unchecked_path = region->path;
	return fd;
}

const char *core_unchecked_file(const struct core_file *core)
{
	return ((const struct core_source *)core->memory->source)->unchecked_path;
}

static void close_source(struct memory_source *source)
{
	core_segments_close(((struct core_source *)source)->segments);
	g_free(source);
}

/* Takes ownership of the segments. */
static struct memory_view *view_of(struct core_segments *segments, const struct core_notes *notes,
				   bool has_own_root)
{
	struct core_source *core =
		NEW(struct core_source, .source = { read_memory, open_file, close_source },
		    .segments = segments, .has_own_root = has_own_root);
	struct memory_view *memory = memory_view_new(&core->source, core_regions(segments, notes));

	core->memory = memory;
	memory->is_core = memory->is_still = true;
	return memory;
}

int core_open(const char *path, const char *root, struct memory_meter *meter, struct error *err,
	      struct core_file **out)
{
	AUTO(close) int root_fd = open(root ?: "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return error_errno(err, -errno, "cannot use %s as the folder of the core's program",
				   root ?: "/");

	struct core_segments *segments = NULL;
	int rc = core_segments_open(path, err, &segments);
	if (!segments)
		return rc;

	AUTO(core_notes_free)
	struct core_notes *notes =
		core_notes_read((struct bytes){ segments->notes->data, segments->notes->len });
	AUTO(core_close)
	struct core_file *core =
		NEW(struct core_file, .threads = g_array_ref(notes->threads), .pid = notes->pid,
		    .ppid = notes->ppid,
		    .comm = notes->comm ? g_strdup(notes->comm) : g_path_get_basename(path),
		    .signal = notes->signal, .wall_time_ns = segments->modified_ns,
		    .cut_bytes = segments->cut_bytes);

	core->memory = view_of(segments, notes, root != NULL);
	core->memory->root_fd = MOVE_FD(root_fd);
	core->memory->meter = meter;
	core_pages_find(segments, core->memory);
	if (memory_view_has_failed(core->memory))
		return error_set(err, -ECANCELED, "reading %s was cancelled", path);

	struct undumped undumped = core_regions_undumped(segments, notes, core->memory->regions);
	core->omitted_bytes = undumped.omitted_bytes;
	core->blank_bytes = undumped.blank_bytes;
	core->cmdline = core_command_line(core->memory, notes);
	/* gcore's is all that follows the last slash of a title, such as "redis-server
	 * /run/socket". */
	if (segments->is_gcore && core->cmdline[0] && *core->cmdline[0]) {
		g_autofree char *name = g_path_get_basename(core->cmdline[0]);
		g_free(core->comm);
		core->comm = g_strndup(name, MOST_COMM_BYTES);
	}
	/* A debugger stopped it with one of these, and let it go on. */
	if (segments->is_gcore &&
	    (core->signal == SIGSTOP || core->signal == SIGTRAP || core->signal == SIGINT))
		core->signal = 0;
	*out = MOVE(core);
	return 0;
}

void core_close(struct core_file *core)
{
	if (!core)
		return;
	g_clear_pointer(&core->memory, memory_view_close);
	g_array_unref(core->threads);
	g_free(core->comm);
	g_strfreev(core->cmdline);
	g_free(core);
}

bool core_is_elf(const char *path)
{
	AUTO(close) int path_fd = open(path, O_PATH | O_CLOEXEC);
	AUTO(close) int fd = path_fd < 0 ? -1 : root_reopen(path_fd);
	char magic[SELFMAG];

	return fd >= 0 && pread(fd, magic, SELFMAG, 0) == SELFMAG &&
	       memcmp(magic, ELFMAG, SELFMAG) == 0;
}
