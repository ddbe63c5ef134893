#include "gate/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "gate/layout.h"
#include "proc/files.h"

/* Any file can have the name, but only the kernel makes files on the device that memfds have. */
static bool is_gate_file(int path_fd, const char *link, struct statx *status)
{
	AUTO(close) int own = memfd_create(GATE_NAME, MFD_CLOEXEC);
	g_autofree char *name = g_file_read_link(link, NULL);
	const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
	struct statx model;

	return statx(own, "", flags, STATX_TYPE, &model) == 0 &&
	       statx(path_fd, "", flags, STATX_TYPE | STATX_SIZE, status) == 0 &&
	       status->stx_dev_major == model.stx_dev_major &&
	       status->stx_dev_minor == model.stx_dev_minor && S_ISREG(status->stx_mode) &&
	       g_strcmp0(name, "/memfd:" GATE_NAME " (deleted)") == 0;
}

int gate_file_open(struct process *process, uint64_t address, bool is_new)
{
	struct proc_path name = proc_mapped_file_name(address, address + GATE_CODE_BYTES);
	AUTO(close) int path_fd = process_open_file(process, name.text, O_PATH);
	if (path_fd < 0)
		return path_fd;

	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", path_fd);
	struct statx status;
	if (!is_gate_file(path_fd, link, &status) || (is_new && status.stx_size))
		return -EMEDIUMTYPE;
	/* O_NONBLOCK, or a lease on the file would hold the open up. */
	int fd = open(link, (is_new ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? -errno : fd;
}
