#include "proc/memfds.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/collections.h"
#include "proc/maps_parser.h"

#define MOST_DESCRIPTORS 16384
#define STAT_BLOCK_BYTES 512

/* By inode, the bytes of each memfd. The name comes first, as a stat may wait for a server. */
static GHashTable *list_memfds(DIR *descriptors)
{
	GHashTable *sizes = g_hash_table_new(NULL, NULL);
	const struct dirent *entry;

	for (int i = 0; i < MOST_DESCRIPTORS && (entry = readdir(descriptors)); i++) {
		char name[sizeof(MEMFD_PREFIX)] = "";
		struct statx facts;

		if (readlinkat(dirfd(descriptors), entry->d_name, name, sizeof(name) - 1) > 0 &&
		    g_str_equal(name, MEMFD_PREFIX) &&
		    !statx(dirfd(descriptors), entry->d_name, AT_STATX_DONT_SYNC,
			   STATX_INO | STATX_BLOCKS, &facts))
			g_hash_table_insert(sizes, GSIZE_TO_POINTER(facts.stx_ino),
					    GSIZE_TO_POINTER(facts.stx_blocks * STAT_BLOCK_BYTES));
	}
	return sizes;
}

static void add_size(void *inode G_GNUC_UNUSED, void *bytes, void *sum)
{
	*(uint64_t *)sum += GPOINTER_TO_SIZE(bytes);
}

bool memfds_unmapped_bytes(struct process *process, uint64_t *out)
{
	int fd = process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);
	DIR *descriptors = fd < 0 ? NULL : fdopendir(fd);
	if (!descriptors) {
		auto_close(&fd);
		return false;
	}
	g_autoptr(GHashTable) sizes = list_memfds(descriptors);
	closedir(descriptors);

	g_autofree char *maps =
		g_hash_table_size(sizes) ? process_read_maps(process) : g_strdup("");
	if (!maps)
		return false;
	g_autoptr(GArray) entries = maps_parse(maps);
	FOR_EACH(const struct map_entry, entry, entries) {
		if (entry->path && g_str_has_prefix(entry->path, MEMFD_PREFIX))
			g_hash_table_remove(sizes, GSIZE_TO_POINTER(entry->inode));
	}
	*out = 0;
	g_hash_table_foreach(sizes, add_size, out);
	return true;
}
