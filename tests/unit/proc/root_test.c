#include <errno.h>

#include "proc/root.h"
#include "support/deadline.h"
#include "support/scratch_root.h"

TestSuite(root, .init = set_deadline);

static char first_byte(const struct scratch_root *root, const char *path)
{
	AUTO(close) int fd = root_open(root->fd, path);
	char byte = '\0';
	cr_expect_eq(read(fd, &byte, 1), 1, "%s", path);
	return byte;
}

Test(root, absolute_links_and_dot_dot_resolve_inside_the_root)
{
	AUTO(scratch_root_free) struct scratch_root *root = scratch_root_new();
	scratch_write(root, "/data/file", "x", -1);
	scratch_link(root, "/absolute", "/data/file");
	scratch_link(root, "/data/climbing", "../../../../data/file");

	cr_expect_eq(first_byte(root, "/data/file"), 'x');
	cr_expect_eq(first_byte(root, "/absolute"), 'x');
	cr_expect_eq(first_byte(root, "/data/climbing"), 'x');
	cr_expect_eq(first_byte(root, "../../data/file"), 'x');
}

Test(root, nothing_leads_to_a_file_outside)
{
	AUTO(scratch_root_free) struct scratch_root *root = scratch_root_new();
	AUTO(scratch_root_free) struct scratch_root *outside = scratch_root_new();
	scratch_write(outside, "/file", "x", -1);
	g_autofree char *absolute = scratch_path(outside, "/file");
	g_autofree char *relative = g_strconcat("..", strrchr(outside->path, '/'), "/file", NULL);
	scratch_link(root, "/absolute", absolute);
	scratch_link(root, "/relative", relative);

	cr_assert_eq(faccessat(root->fd, "relative", R_OK, 0), 0);
	cr_expect_eq(root_open(root->fd, "/absolute"), -ENOENT);
	cr_expect_eq(root_open(root->fd, "/relative"), -ENOENT);
	cr_expect_eq(root_open(root->fd, relative), -ENOENT);
}

Test(root, only_regular_files_with_contents_are_opened)
{
	AUTO(scratch_root_free) struct scratch_root *root = scratch_root_new();
	scratch_fifo(root, "/folder/fifo");
	scratch_write(root, "/empty", "", -1);
	scratch_link(root, "/loop", "/loop");

	cr_expect_eq(root_open(root->fd, "/folder/fifo"), -EINVAL);
	cr_expect_eq(root_open(root->fd, "/folder"), -EINVAL);
	cr_expect_eq(root_open(root->fd, "/empty"), -EINVAL);
	cr_expect_eq(root_open(root->fd, "/loop"), -ELOOP);
}

Test(root, a_descriptor_link_in_proc_is_not_followed)
{
	AUTO(scratch_root_free) struct scratch_root *root = scratch_root_new();
	scratch_write(root, "/file", "x", -1);
	AUTO(close) int file_fd = root_open(root->fd, "/file");
	AUTO(close) int own_root_fd = open("/", O_PATH | O_CLOEXEC);
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file_fd);

	cr_expect_eq(root_open(own_root_fd, link), -ELOOP);
}

Test(root, a_deleted_file_can_be_reopened)
{
	AUTO(scratch_root_free) struct scratch_root *root = scratch_root_new();
	scratch_write(root, "/file", "x", -1);
	AUTO(close) int path_fd = openat(root->fd, "file", O_PATH | O_CLOEXEC);
	cr_assert_eq(unlinkat(root->fd, "file", 0), 0);

	AUTO(close) int fd = root_reopen(path_fd);
	char byte = '\0';
	cr_expect_eq(read(fd, &byte, 1), 1);
	cr_expect_eq(byte, 'x');
}
