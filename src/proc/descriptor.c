#include "proc/descriptor.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "proc/files.h"

#define PIDFD_OF_THREAD O_EXCL /* from Linux 6.9 */
#define NS_PER_TENTH (NS_PER_S / 10)

static int borrow(uint32_t pid, uint32_t tid, int fd)
{
	AUTO(close) int owner = (int)syscall(SYS_pidfd_open, tid, PIDFD_OF_THREAD);
	if (owner < 0)
		owner = (int)syscall(SYS_pidfd_open, pid, 0);
	return (int)syscall(SYS_pidfd_getfd, owner, fd, 0);
}

static int option(int socket, int name)
{
	int value = 0;
	getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) });
	return value;
}

static uint64_t timeout_ns(int socket, int name)
{
	struct timeval time = { 0 };
	getsockopt(socket, SOL_SOCKET, name, &time, &(socklen_t){ sizeof(time) });
	return time.tv_sec > UINT32_MAX ? 0 : time.tv_sec * NS_PER_S + time.tv_usec * 1000ULL;
}

static short events_of(int fd)
{
	struct pollfd poller = { fd, POLLIN | POLLOUT, 0 };
	poll(&poller, 1, 0);
	return poller.revents;
}

static struct descriptor read_socket(int socket)
{
	bool is_stream = option(socket, SO_TYPE) == SOCK_STREAM;

	return (struct descriptor){ .kind = is_stream ? DESCRIPTOR_STREAM : DESCRIPTOR_PACKETS,
				    .is_local = option(socket, SO_DOMAIN) == AF_UNIX,
				    .events = events_of(socket),
				    .least_read_bytes = is_stream ? option(socket, SO_RCVLOWAT) : 0,
				    .receive_timeout_ns = timeout_ns(socket, SO_RCVTIMEO),
				    .send_timeout_ns = timeout_ns(socket, SO_SNDTIMEO) };
}

static struct descriptor read_terminal(int device, dev_t number)
{
	struct termios modes;
	if (tcgetattr(device, &modes) < 0)
		return (struct descriptor){ .kind = DESCRIPTOR_OTHER };

	/* The master of a pseudo-terminal shows the modes of its other side. */
	struct descriptor terminal = { .kind = DESCRIPTOR_TERMINAL, .events = events_of(device) };
	if (!(modes.c_lflag & ICANON) && number != makedev(TTYAUX_MAJOR, 2)) {
		terminal.least_read_bytes = modes.c_cc[VMIN];
		terminal.receive_timeout_ns = modes.c_cc[VTIME] * NS_PER_TENTH;
	}
	return terminal;
}

/* /dev/zero, full, random and urandom. */
static bool is_endless(dev_t number)
{
	unsigned which = minor(number);
	return major(number) == MEM_MAJOR && (which == 5 || which == 7 || which == 8 || which == 9);
}

struct descriptor descriptor_read(uint32_t pid, uint32_t tid, int fd)
{
	struct statx file = { 0 };

	/* A file is neither synchronised nor borrowed: the stopped thread may be its server. */
	statx(AT_FDCWD, proc_path(tid, "fd/%d", fd).text, AT_STATX_DONT_SYNC, STATX_TYPE, &file);
	dev_t number = makedev(file.stx_rdev_major, file.stx_rdev_minor);
	if (S_ISREG(file.stx_mode) || S_ISBLK(file.stx_mode))
		return (struct descriptor){ .kind = DESCRIPTOR_FILE };
	if (S_ISFIFO(file.stx_mode))
		return (struct descriptor){ .kind = DESCRIPTOR_PIPE };
	if (S_ISCHR(file.stx_mode) && is_endless(number))
		return (struct descriptor){ .kind = DESCRIPTOR_ENDLESS };
	if (!S_ISCHR(file.stx_mode) && !S_ISSOCK(file.stx_mode))
		return (struct descriptor){ .kind = DESCRIPTOR_OTHER };

	AUTO(close) int copy = borrow(pid, tid, fd);
	return S_ISSOCK(file.stx_mode) ? read_socket(copy) : read_terminal(copy, number);
}

int descriptor_take_error(uint32_t pid, uint32_t tid, int fd)
{
	AUTO(close) int copy = borrow(pid, tid, fd);
	return option(copy, SO_ERROR);
}
