#include "symbols/perf_map.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/span_tree.h"
#include "proc/root.h"
#include "symbols/module_file.h"

#define MAX_FILE_MIB 256
#define MAX_NAMES_MIB 64
#define MAX_RANGES 1000000
#define MAX_NAME_BYTES 1024
#define MAX_LINE_BYTES 65536
#define NAME_OVERHEAD_BYTES 48
/* A range and its node in a tree. */
#define ENTRY_BYTES 80
#define FINGERPRINT_BYTES 1024
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct jit_function {
	uint64_t start;
	uint64_t end;
	uint32_t name_number;
};

/* How far the file has been read, and what it was like then. */
struct read_progress {
	struct stat status;
	off_t offset;
	bool in_long_line;
	uint64_t fingerprint;
};

struct perf_map {
	GMutex lock;
	int root_fd;
	char *path;
	int64_t not_before_ns;
	struct read_progress progress;
	bool refused;	     /* past a limit, for good */
	GTree *ranges;	     /* struct jit_function */
	GPtrArray *names;    /* by number; the first is NULL */
	GHashTable *numbers; /* by name */
	size_t name_bytes;
	struct claim claim;
	/* For each address that was ever named, its number when last checked. */
	GHashTable *answers;
	bool answers_in_doubt;
};

struct perf_map *perf_map_new(int root_fd, uint32_t pid, int64_t not_before_ns, struct quota *quota)
{
	struct perf_map *map = NEW(struct perf_map, .root_fd = root_fd,
				   .not_before_ns = not_before_ns, .claim.quota = quota);
	g_mutex_init(&map->lock);
	map->path = g_strdup_printf("/tmp/perf-%u.map", pid);
	map->ranges = span_tree_new();
	map->names = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(map->names, NULL);
	map->numbers = g_hash_table_new(g_str_hash, g_str_equal);
	map->answers = g_hash_table_new(NULL, NULL);
	return map;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	g_hash_table_unref(map->answers);
	g_hash_table_unref(map->numbers);
	g_ptr_array_unref(map->names);
	g_tree_unref(map->ranges);
	claim_release(&map->claim);
	g_free(map->path);
	g_mutex_clear(&map->lock);
	g_free(map);
}

static uint32_t number_of(struct perf_map *map, const char *name)
{
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(map->numbers, name));
	if (number)
		return number;

	char *copy = g_strdup(name);
	number = map->names->len;
	g_ptr_array_add(map->names, copy);
	g_hash_table_insert(map->numbers, copy, GUINT_TO_POINTER(number));
	map->name_bytes += strlen(name) + NAME_OVERHEAD_BYTES;
	return number;
}

static bool take_hex(char **text, uint64_t *value)
{
	char *digits = *text + strspn(*text, " \t");
	if (!g_ascii_isxdigit(*digits))
		return false;

	errno = 0;
	*value = g_ascii_strtoull(digits, text, 16);
	return errno == 0 && g_ascii_isspace(**text);
}

/* "START SIZE name", with both numbers in hex. Any other line is skipped. */
static void read_line(struct perf_map *map, char *line)
{
	uint64_t start;
	uint64_t size;

	if (g_str_has_prefix(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	if (!take_hex(&line, &start) || !take_hex(&line, &size) || start + size <= start)
		return;

	char *name = g_strstrip(line);
	name[strnlen(name, MAX_NAME_BYTES)] = '\0';
	if (!*name)
		return;

	struct jit_function function = { start, start + size, number_of(map, name) };
	for (void *old; (old = span_tree_first(map->ranges, start, function.end));) {
		span_tree_cut(map->ranges, old, sizeof(function), start, function.end);
		map->answers_in_doubt = true;
	}
	span_tree_insert(map->ranges, &function, sizeof(function));
}

/* Returns how many bytes are done with. An unfinished line waits, unless it is too long. */
static size_t read_lines(struct perf_map *map, char *text, size_t size)
{
	char *line = text;

	for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
		*end = '\0';
		if (!map->progress.in_long_line)
			read_line(map, line);
		map->progress.in_long_line = false;
	}
	if (line > text || size < MAX_LINE_BYTES)
		return line - text;
	map->progress.in_long_line = true;
	return size;
}

static void update_claim(struct perf_map *map)
{
	uint64_t bytes = map->name_bytes + (size_t)g_tree_nnodes(map->ranges) * ENTRY_BYTES;

	if (bytes > map->claim.bytes)
		claim_grow(&map->claim, bytes - map->claim.bytes);
	else
		claim_shrink(&map->claim, map->claim.bytes - bytes);
}

static bool is_within_limits(const struct perf_map *map)
{
	return !map->claim.was_refused && map->progress.status.st_size <= MAX_FILE_MIB << 20 &&
	       map->name_bytes <= MAX_NAMES_MIB << 20 &&
	       (size_t)g_tree_nnodes(map->ranges) <= MAX_RANGES;
}

static void read_new_lines(struct perf_map *map, int fd)
{
	struct read_progress *progress = &map->progress;
	char buffer[MAX_LINE_BYTES];

	while (progress->offset < progress->status.st_size && is_within_limits(map)) {
		ssize_t size = pread(fd, buffer, MAX_LINE_BYTES, progress->offset);
		size_t done = size > 0 ? read_lines(map, buffer, size) : 0;
		if (done == 0)
			break;
		progress->offset += done;
		update_claim(map);
	}
}

static uint32_t hash_part(int fd, off_t offset, size_t size)
{
	char part[FINGERPRINT_BYTES + 1] = { 0 };
	return pread(fd, part, size, offset) < 0 ? 0 : g_str_hash(part);
}

/* Covers both ends of what was read, which a rewrite moves and an append leaves alone. */
static uint64_t fingerprint(int fd, off_t end)
{
	size_t size = MIN(end, FINGERPRINT_BYTES);
	return (uint64_t)hash_part(fd, 0, size) << 32 | hash_part(fd, end - size, size);
}

static __int128 modified_ns(const struct stat *status)
{
	return (__int128)status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
}

static void start_over(struct perf_map *map)
{
	g_tree_remove_all(map->ranges);
	map->progress = (struct read_progress){ 0 };
	map->answers_in_doubt = true;
}

/* False if there was nothing new. A file that has gone keeps its names, as the code remains. */
static bool read_file(struct perf_map *map)
{
	AUTO(close) int fd = root_open(map->root_fd, map->path);
	struct stat now;
	if (fd < 0 || fstat(fd, &now) < 0 || modified_ns(&now) < map->not_before_ns)
		return false;

	struct read_progress *progress = &map->progress;
	const struct stat *before = &progress->status;
	bool same_file = now.st_dev == before->st_dev && now.st_ino == before->st_ino;
	if (same_file && now.st_size == before->st_size && modified_ns(&now) == modified_ns(before))
		return false;

	if (!same_file || now.st_size <= before->st_size ||
	    fingerprint(fd, progress->offset) != progress->fingerprint)
		start_over(map);
	progress->status = now;
	read_new_lines(map, fd);
	progress->fingerprint = fingerprint(fd, progress->offset);
	return true;
}

/* What was read so far goes too: the unread lines may have overridden it. */
static void refuse(struct perf_map *map)
{
	if (map->claim.was_refused)
		log_notice("%s does not fit in memory, so new JIT frames stay unnamed; %s",
			   map->path, RAISE_MEMORY_CAP);
	else
		log_notice("%s is past the limit of %d MiB, %d entries or %d MiB of names, so new "
			   "JIT frames stay unnamed; have the runtime list less (node: "
			   "--perf-basic-prof-only-functions)",
			   map->path, MAX_FILE_MIB, MAX_RANGES, MAX_NAMES_MIB);
	start_over(map);
	update_claim(map);
	map->refused = true;
}

static uint32_t number_at(const struct perf_map *map, uint64_t address)
{
	const struct jit_function *function = span_tree_first(map->ranges, address, address + 1);
	return function ? function->name_number : 0;
}

static bool update_answers(struct perf_map *map)
{
	GHashTableIter iterator;
	void *address;
	void *before;
	bool changed = false;

	map->answers_in_doubt = false;
	g_hash_table_iter_init(&iterator, map->answers);
	while (g_hash_table_iter_next(&iterator, &address, &before)) {
		uint32_t number = number_at(map, (uintptr_t)address);
		changed |= number != GPOINTER_TO_UINT(before);
		g_hash_table_iter_replace(&iterator, GUINT_TO_POINTER(number));
		/* A rewrite that was caught halfway brings the name back without overlapping. */
		map->answers_in_doubt |= number == 0;
	}
	return changed;
}

bool perf_map_refresh(struct perf_map *map)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);

	if (map->refused || !read_file(map))
		return false;
	if (!is_within_limits(map))
		refuse(map);
	return map->answers_in_doubt && update_answers(map);
}

uint32_t perf_map_find(struct perf_map *map, uint64_t address)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);

	uint32_t number = number_at(map, address);
	if (number)
		g_hash_table_insert(map->answers, (void *)address, GUINT_TO_POINTER(number));
	return number;
}

const char *perf_map_name(struct perf_map *map, uint32_t number)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);

	return g_ptr_array_index(map->names, number);
}
