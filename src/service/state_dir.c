#include "service/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/clock.h"

#define STEM_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_"
#define TIME_FORM "00000000T000000Z-"

static const char *const endings[] = {
	".hw", ".txt", ".html", ".hw-wal", ".hw-journal", ".hw-shm"
};

/* A service that was killed may have left a file half written. */
static void remove_temporary_files(const char *path, int fd)
{
	AUTO(closedir) DIR *directory = opendir(path);

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		if (g_str_has_prefix(entry->d_name, ATOMIC_FILE_PREFIX))
			unlinkat(fd, entry->d_name, 0);
	}
}

int state_dir_open(const char *path, struct error *err, int *fd)
{
	bool exists = g_mkdir_with_parents(path, 0700) == 0;
	AUTO(close) int opened = exists ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (opened < 0 || faccessat(opened, ".", W_OK, AT_EACCESS) < 0)
		return error_set(err, -errno, "cannot write in %s: %s; choose another state_dir",
				 path, g_strerror(errno));
	if (flock(opened, LOCK_EX | LOCK_NB) < 0)
		return error_set(err, -EBUSY,
				 "another heapwatch daemon uses %s; stop it, or choose another "
				 "state_dir",
				 path);
	remove_temporary_files(path, opened);
	*fd = MOVE_FD(opened);
	return 0;
}

int state_dir_restore(const char *path, int fd, struct error *err)
{
	struct stat held, named;
	if (fstat(fd, &held) == 0 && held.st_nlink && stat(path, &named) == 0 &&
	    held.st_dev == named.st_dev && held.st_ino == named.st_ino)
		return 0;

	AUTO(close) int fresh = -1;
	int rc = state_dir_open(path, err, &fresh);
	/* Under systemd the directory is a mount of the unit's own, which only a start makes. */
	if (rc == -EROFS)
		return error_set(err, rc, "%s was removed; restart the service", path);
	if (rc < 0)
		return rc;
	return dup3(fresh, fd, O_CLOEXEC) < 0 ? error_errno(err, -errno, "cannot open %s", path)
					      : 1;
}

bool state_dir_is_own(const char *name)
{
	for (size_t i = 0; TIME_FORM[i]; i++) {
		if (TIME_FORM[i] == '0' ? !g_ascii_isdigit(name[i]) : name[i] != TIME_FORM[i])
			return false;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
		if (strcmp(name + strspn(name, STEM_CHARACTERS), endings[i]) == 0)
			return true;
	}
	return false;
}

struct stem_files {
	char *stem;
	uint64_t bytes;
	int64_t written_ns; /* 0 if it has no file */
};

static void add_file(int fd, const char *name, struct stem_files *files)
{
	struct stat status;
	if (fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return;
	files->bytes += MAX(status.st_blocks * 512, status.st_size);
	files->written_ns = MAX(files->written_ns,
				status.st_mtim.tv_sec * (int64_t)NS_PER_S + status.st_mtim.tv_nsec);
}

static struct stem_files files_of(int fd, const char *stem)
{
	struct stem_files files = { 0 };
	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
		g_autofree char *name = g_strconcat(stem, endings[i], NULL);
		add_file(fd, name, &files);
	}
	return files;
}

uint64_t state_dir_bytes_of(int fd, const char *stem)
{
	return files_of(fd, stem).bytes;
}

char *state_dir_new_stem(int fd, const char *watch, const struct process_snapshot *process,
			 int64_t wall_time_ns, GHashTable *in_use)
{
	g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(
		(wall_time_ns - (int64_t)process->duration_ns) / (int64_t)NS_PER_S);
	g_autofree char *time = g_date_time_format(start, "%Y%m%dT%H%M%SZ");
	g_autofree char *first =
		g_strcanon(g_strdup_printf("%s-%s-%s-%u", time, watch, process->comm, process->pid),
			   STEM_CHARACTERS, '_');
	char *stem = g_strdup(first);

	for (unsigned again = 2;
	     files_of(fd, stem).written_ns || g_hash_table_contains(in_use, stem); again++) {
		g_free(stem);
		stem = g_strdup_printf("%s_%u", first, again);
	}
	return stem;
}

static int later_name_first(const void *a, const void *b)
{
	return strcmp(*(char *const *)b, *(char *const *)a);
}

GPtrArray *state_dir_list(int fd)
{
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	int own = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(closedir) DIR *directory = own < 0 ? NULL : fdopendir(own);

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		if (state_dir_is_own(entry->d_name))
			g_ptr_array_add(names, g_strdup(entry->d_name));
	}
	g_ptr_array_sort(names, later_name_first);
	return names;
}

void state_dir_remove(int fd, const char *stem)
{
	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
		g_autofree char *name = g_strconcat(stem, endings[i], NULL);
		unlinkat(fd, name, 0);
	}
}

static int older_first(const void *left, const void *right)
{
	const struct stem_files *a = left, *b = right;
	return COMPARE(a->written_ns, b->written_ns);
}

/* Cuts the names down to their stems, which the groups borrow. */
static GArray *group_by_stem(int fd, const GPtrArray *names)
{
	GArray *groups = g_array_new(FALSE, TRUE, sizeof(struct stem_files));
	struct stem_files *last = NULL;

	FOR_EACH_POINTER(char, name, names) {
		size_t length = strcspn(name, ".");
		if (!last || strncmp(last->stem, name, length) != 0 || last->stem[length]) {
			g_array_append_val(groups, ((struct stem_files){ .stem = name }));
			last = &g_array_index(groups, struct stem_files, groups->len - 1);
		}
		add_file(fd, name, last);
		name[length] = '\0';
	}
	g_array_sort(groups, older_first);
	return groups;
}

uint64_t state_dir_prune(int fd, int64_t oldest_s, uint64_t max_bytes, GHashTable *in_use)
{
	g_autoptr(GPtrArray) names = state_dir_list(fd);
	g_autoptr(GArray) groups = group_by_stem(fd, names);
	uint64_t bytes = 0;

	FOR_EACH(const struct stem_files, files, groups)
		bytes += files->bytes;
	FOR_EACH(const struct stem_files, files, groups) {
		if (g_hash_table_contains(in_use, files->stem) ||
		    (bytes <= max_bytes && files->written_ns / (int64_t)NS_PER_S >= oldest_s))
			continue;
		state_dir_remove(fd, files->stem);
		bytes -= files->bytes;
	}
	return bytes;
}
