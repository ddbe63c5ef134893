/* A temporary directory that stands in for a target's root. */
#pragma once
#include <criterion/criterion.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"

struct scratch_root {
	char *path;
	int fd;
};

static inline struct scratch_root *scratch_root_new(void)
{
	struct scratch_root *root = g_new0(struct scratch_root, 1);
	root->path = g_dir_make_tmp("heapwatch-test-XXXXXX", NULL);
	g_assert(root->path);
	root->fd = open(root->path, O_PATH | O_CLOEXEC);
	return root;
}

static inline int scratch_remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
				       G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *walk)
{
	return remove(path);
}

static inline void scratch_root_free(struct scratch_root *root)
{
	nftw(root->path, scratch_remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	close(root->fd);
	g_free(root->path);
	g_free(root);
}
DEFINE_AUTO(struct scratch_root, scratch_root_free)

/* The path from outside, with its directories made. Release it with g_free. */
static inline char *scratch_path(const struct scratch_root *root, const char *inside)
{
	char *path = g_build_filename(root->path, inside, NULL);
	g_autofree char *directory = g_path_get_dirname(path);
	cr_assert_eq(g_mkdir_with_parents(directory, 0700), 0);
	return path;
}

/* Replaces the file with a new one. A size of -1 means text. */
static inline void scratch_write(const struct scratch_root *root, const char *inside,
				 const char *contents, ssize_t size)
{
	g_autofree char *path = scratch_path(root, inside);
	cr_assert(g_file_set_contents_full(path, contents, size, G_FILE_SET_CONTENTS_CONSISTENT,
					   0600, NULL));
}

static inline void scratch_link(const struct scratch_root *root, const char *inside,
				const char *target)
{
	g_autofree char *path = scratch_path(root, inside);
	cr_assert_eq(symlink(target, path), 0);
}

static inline void scratch_fifo(const struct scratch_root *root, const char *inside)
{
	g_autofree char *path = scratch_path(root, inside);
	cr_assert_eq(mkfifo(path, 0600), 0);
}
