#include "ptrace/remainder.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/page.h"
#include "proc/descriptor.h"
#include "ptrace/seccomp.h"
#include "ptrace/tracee.h"

#define MOST_BYTES_IN_A_CALL (INT_MAX & -page_bytes()) /* the kernel's MAX_RW_COUNT */
#define NS_PER_US 1000

/* Newer than the headers. */
#define RING_ABSOLUTE_TIMER (1U << 5)
#define RING_REGISTERED_ARGUMENTS (1U << 6)

#define DATA_ADDRESS(work, field) ((work)->data_address + offsetof(union remainder_data, field))

struct unfinished {
	const struct interruption *cut;
	const uint64_t *args;
	uint64_t data_address;
	struct remainder *rest;
};

static bool peek(const struct unfinished *work, uint64_t address, void *bytes, size_t length)
{
	return tracee_read(work->cut->tid, address, bytes, length);
}

static bool did_nothing(long result)
{
	return result == -EINTR || result == -KERNEL_ERESTARTSYS ||
	       result == -KERNEL_ERESTARTNOHAND || result == -KERNEL_ERESTART_RESTARTBLOCK;
}

/* For a call with no timeout. Some fail with EINTR even though no handler runs. */
static enum remainder_kind again(const struct unfinished *work)
{
	return work->rest->done || work->cut->result == -EINTR ? REMAINDER_CALLS : REMAINDER_NONE;
}

static uint64_t time_left_ns(const struct unfinished *work, uint64_t since_ns, uint64_t timeout_ns)
{
	uint64_t deadline_ns = work->cut->deadline_ns ?: since_ns + timeout_ns;
	uint64_t now_ns = clock_now_ns();

	work->rest->deadline_ns = deadline_ns;
	return deadline_ns - MIN(now_ns, deadline_ns);
}

static enum remainder_kind shorten_milliseconds(const struct unfinished *work, int index)
{
	int timeout_ms = (int)work->args[index];
	if (timeout_ms < 0)
		return again(work);

	uint64_t left_ns = time_left_ns(work, work->cut->began_ns, timeout_ms * NS_PER_MS);
	work->rest->first.args[index] = (left_ns + NS_PER_MS - 1) / NS_PER_MS;
	return REMAINDER_CALLS;
}

static bool read_time(const struct unfinished *work, uint64_t address, uint64_t unit_ns,
		      uint64_t *ns)
{
	uint64_t time[2];
	if (!peek(work, address, time, sizeof(time)) || time[0] > UINT32_MAX)
		return false;
	*ns = time[0] * NS_PER_S + time[1] * unit_ns;
	return true;
}

/* Points *address to a shorter copy. */
static enum remainder_kind shorten_timespec(const struct unfinished *work, uint64_t *address)
{
	uint64_t timeout_ns;
	if (!read_time(work, *address, 1, &timeout_ns))
		return again(work);

	uint64_t left_ns = time_left_ns(work, work->cut->began_ns, timeout_ns);
	work->rest->data.timeout =
		(struct timespec){ (time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S) };
	*address = DATA_ADDRESS(work, timeout);
	return REMAINDER_CALLS;
}

/* The kernel has written back the time that was left, but the stop would be added to it. */
static enum remainder_kind shorten_in_place(const struct unfinished *work, int index,
					    uint64_t unit_ns)
{
	uint64_t timeout_ns;
	if (!read_time(work, work->args[index], unit_ns, &timeout_ns))
		return again(work);

	uint64_t left =
		(time_left_ns(work, work->cut->ended_ns, timeout_ns) + unit_ns - 1) / unit_ns;
	uint64_t time[] = { left / (NS_PER_S / unit_ns), left % (NS_PER_S / unit_ns) };
	tracee_write(work->cut->tid, work->args[index], time, sizeof(time));
	return REMAINDER_CALLS;
}

/* The kernel keeps the deadline itself, but goes on through a call that a filter may forbid. */
static enum remainder_kind rest_of_sleep(const struct unfinished *work)
{
	uint64_t *args = work->rest->first.args;
	long number = work->cut->call.number;

	if (!seccomp_may_forbid(work->cut->tid, SYS_restart_syscall))
		return REMAINDER_NONE;
	if (number == OLD_SYS_poll)
		shorten_milliseconds(work, 2);
	else if (number == SYS_nanosleep)
		shorten_timespec(work, &args[0]);
	else if (number == SYS_clock_nanosleep && (int)args[0] >= 0 &&
		 (int)args[0] != CLOCK_PROCESS_CPUTIME_ID)
		shorten_timespec(work, &args[2]);
	else if (number == SYS_futex && ((int)args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT)
		shorten_timespec(work, &args[3]);
	return REMAINDER_CALLS;
}

static enum remainder_kind rest_of_aio(const struct unfinished *work)
{
	uint64_t *args = work->rest->first.args;
	uint64_t done = work->rest->done;

	if (done && done >= args[1])
		return REMAINDER_NONE;
	args[1] -= done;
	args[2] -= done;
	args[3] += done * sizeof(struct io_event);
	return shorten_timespec(work, &args[4]);
}

/* An interrupted wait gives the number submitted, or 0 if there are some completions. To wait again
 * for completions that are there takes no time. */
static enum remainder_kind rest_of_ring(const struct unfinished *work)
{
	struct remainder *rest = work->rest;
	uint32_t flags = work->args[3];
	uint64_t *timeout = &rest->data.ring_arguments[2];

	if (!(flags & IORING_ENTER_GETEVENTS) ||
	    (rest->done && rest->done != (uint32_t)work->args[1]))
		return REMAINDER_NONE;
	rest->first.args[1] = 0;
	if ((flags & (IORING_ENTER_EXT_ARG | RING_ABSOLUTE_TIMER | RING_REGISTERED_ARGUMENTS)) ==
		    IORING_ENTER_EXT_ARG &&
	    peek(work, work->args[4], rest->data.ring_arguments,
		 sizeof(rest->data.ring_arguments))) {
		rest->first.args[4] = DATA_ADDRESS(work, ring_arguments);
		shorten_timespec(work, timeout);
	}
	/* With completions there, a wait that times out gives 0 too. */
	return REMAINDER_CALLS;
}

static struct descriptor descriptor_at(const struct unfinished *work, int index)
{
	return descriptor_read(work->cut->pid, work->cut->tid, (int)work->args[index]);
}

/* For a timeout that belongs to the descriptor, and so cannot be shortened. Some cover the whole
 * call, and others each wait within it. */
static enum remainder_kind await_descriptor(const struct unfinished *work,
					    const struct descriptor *file, short event,
					    bool covers_each_wait)
{
	const struct interruption *cut = work->cut;
	struct remainder *rest = work->rest;
	uint64_t timeout_ns = event == POLLIN ? file->receive_timeout_ns : file->send_timeout_ns;
	if (!timeout_ns)
		return again(work);

	if (covers_each_wait && cut->has_moved_data)
		rest->deadline_ns = (cut->slept_once ? cut->began_ns : cut->ended_ns) + timeout_ns;
	else
		rest->deadline_ns = cut->deadline_ns ?: cut->began_ns + timeout_ns;
	rest->needs_waking = true;

	/* What it waited for may have come while the thread waited for its tracer. */
	if (clock_now_ns() < rest->deadline_ns || file->events & (event | POLLERR))
		return REMAINDER_CALLS;
	if (!rest->done && file->kind != DESCRIPTOR_TERMINAL)
		rest->done = -EAGAIN;
	return REMAINDER_OVERDUE;
}

static enum remainder_kind rest_of_connect(const struct unfinished *work)
{
	struct descriptor socket = descriptor_at(work, 0);

	/* A local socket that is not connected polls as writable. */
	if (socket.is_local)
		socket.events = 0;
	enum remainder_kind kind = await_descriptor(work, &socket, POLLOUT, false);
	if (kind == REMAINDER_OVERDUE && !socket.is_local)
		work->rest->done = -EINPROGRESS;
	return kind;
}

enum layout {
	LAYOUT_BUFFER,
	LAYOUT_VECTOR,
	LAYOUT_MESSAGE,
};

/* The buffers of a call that has moved some of its bytes. */
struct buffers {
	struct iovec piece; /* what is left of the one that it was at */
	struct iovec *next; /* in the thread's memory */
	size_t next_count;
	bool has_control;
};

/* False if no bytes are left. */
static bool find_buffers(const struct unfinished *work, enum layout layout, struct buffers *out)
{
	struct msghdr message = { .msg_iov = GSIZE_TO_POINTER(work->args[1]),
				  .msg_iovlen = layout == LAYOUT_BUFFER ? 1 : work->args[2] };
	struct iovec all[IOV_MAX];
	size_t skipped = work->rest->done;

	if (skipped >= MOST_BYTES_IN_A_CALL ||
	    (layout == LAYOUT_MESSAGE && !peek(work, work->args[1], &message, sizeof(message))) ||
	    message.msg_iovlen > IOV_MAX)
		return false;
	if (layout == LAYOUT_BUFFER)
		all[0] =
			(struct iovec){ message.msg_iov, MIN(work->args[2], MOST_BYTES_IN_A_CALL) };
	else if (!peek(work, (uintptr_t)message.msg_iov, all, message.msg_iovlen * sizeof(*all)))
		return false;

	for (size_t i = 0; i < message.msg_iovlen; skipped -= all[i++].iov_len) {
		if (skipped < all[i].iov_len) {
			uint64_t start = (uintptr_t)all[i].iov_base + skipped;
			struct iovec piece = { GSIZE_TO_POINTER(start), all[i].iov_len - skipped };
			*out = (struct buffers){ piece, message.msg_iov + i + 1,
						 message.msg_iovlen - i - 1, message.msg_control };
			return true;
		}
	}
	return false;
}

/* The piece comes first, and then the program's own list from there on. */
static void move_buffers(const struct unfinished *work, enum layout layout,
			 const struct buffers *buffers)
{
	struct remainder *rest = work->rest;
	struct iovec *piece = GSIZE_TO_POINTER(DATA_ADDRESS(work, piece));

	rest->second = rest->first;
	rest->first_whole = buffers->next_count ? (long)buffers->piece.iov_len : 0;
	rest->data.piece = buffers->piece;
	if (layout == LAYOUT_BUFFER) {
		rest->first.args[1] = (uintptr_t)buffers->piece.iov_base;
		rest->first.args[2] = buffers->piece.iov_len;
		rest->first.args[4] = rest->first.args[5] = 0; /* the peer's address */
	} else if (layout == LAYOUT_VECTOR) {
		rest->first.args[1] = (uintptr_t)piece;
		rest->first.args[2] = 1;
		rest->second.args[1] = (uintptr_t)buffers->next;
		rest->second.args[2] = buffers->next_count;
	} else {
		rest->data.piece_message = (struct msghdr){ .msg_iov = piece, .msg_iovlen = 1 };
		rest->data.rest_message = (struct msghdr){ .msg_iov = buffers->next,
							   .msg_iovlen = buffers->next_count };
		rest->first.args[1] = DATA_ADDRESS(work, piece_message);
		rest->second.args[1] = DATA_ADDRESS(work, rest_message);
	}
}

/* `flags` is the argument that has them, or NULL. */
static enum remainder_kind rest_of_send(const struct unfinished *work, enum layout layout,
					uint64_t *flags)
{
	struct descriptor file = descriptor_at(work, 0);
	struct buffers buffers;

	if (work->rest->done) {
		/* An error that cut it short is for the next call to find. */
		if (file.kind <= DESCRIPTOR_FILE || file.events & (POLLERR | POLLHUP) ||
		    !find_buffers(work, layout, &buffers))
			return REMAINDER_NONE;
		if (flags)
			*flags = (*flags & ~MSG_FASTOPEN) | MSG_NOSIGNAL;
		move_buffers(work, layout, &buffers);
	}
	return await_descriptor(work, &file, POLLOUT, file.is_local);
}

/* Waits only for the bytes that are missing, and then takes whatever has come with them. */
static void stop_at_low_water(const struct unfinished *work, enum layout layout,
			      struct buffers buffers, size_t missing, bool is_socket)
{
	size_t spare = buffers.piece.iov_len - missing;

	buffers.piece.iov_len = missing;
	buffers.next_count = 0;
	move_buffers(work, layout, &buffers);
	if (is_socket && spare && !seccomp_may_forbid(work->cut->tid, SYS_recvfrom)) {
		uint64_t end = (uintptr_t)buffers.piece.iov_base + missing;
		work->rest->first_whole = (long)missing;
		work->rest->second =
			(struct system_call){ SYS_recvfrom,
					      { work->args[0], end, spare, MSG_DONTWAIT } };
	}
}

static enum remainder_kind rest_of_receive(const struct unfinished *work, enum layout layout,
					   uint64_t flags)
{
	struct descriptor file = descriptor_at(work, 0);
	bool is_terminal = file.kind == DESCRIPTOR_TERMINAL;
	size_t done = work->rest->done;
	size_t least = file.least_read_bytes;
	struct buffers buffers;

	/* Between bytes is the only time that such a terminal counts. */
	if (!done && is_terminal && least)
		return again(work);
	if (!done)
		return await_descriptor(work, &file, POLLIN, false);

	if (file.kind == DESCRIPTOR_ENDLESS ||
	    (file.kind == DESCRIPTOR_STREAM && flags & MSG_WAITALL))
		least = SIZE_MAX;
	if (done >= least || flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE) ||
	    file.events & POLLERR || !find_buffers(work, layout, &buffers))
		return REMAINDER_NONE;
	/* The room for control messages has been overwritten, and descriptors would be lost. */
	if (buffers.has_control && file.is_local)
		return REMAINDER_NONE;

	if (flags & MSG_PEEK) {
		file.events = 0;
		enum remainder_kind kind = await_descriptor(work, &file, POLLIN, false);
		work->rest->done = kind == REMAINDER_CALLS ? 0 : work->rest->done;
		return kind;
	}
	if (least - done <= buffers.piece.iov_len)
		stop_at_low_water(work, layout, buffers, least - done, !is_terminal);
	else
		move_buffers(work, layout, &buffers);
	return await_descriptor(work, &file, POLLIN, is_terminal);
}

static bool sent_whole_message(const struct unfinished *work, uint64_t address)
{
	struct mmsghdr message;
	if (!peek(work, address, &message, sizeof(message)))
		return false;

	struct remainder sent = { .done = message.msg_len };
	struct unfinished one = { work->cut, (uint64_t[]){ 0, address, 0 }, 0, &sent };
	return !find_buffers(&one, LAYOUT_MESSAGE, &(struct buffers){ 0 });
}

static enum remainder_kind rest_of_batch(const struct unfinished *work, short event)
{
	const struct interruption *cut = work->cut;
	struct descriptor socket = descriptor_at(work, 0);
	uint64_t *args = work->rest->first.args;
	uint32_t done = work->rest->done, count = MIN((uint32_t)args[2], IOV_MAX);

	args[1] += done * sizeof(struct mmsghdr);
	args[2] = count - done;
	if (done && (done >= count || args[3] & (MSG_DONTWAIT | MSG_WAITFORONE)))
		return REMAINDER_NONE;
	if (done && event == POLLOUT && !sent_whole_message(work, args[1] - sizeof(struct mmsghdr)))
		return REMAINDER_NONE;

	/* recvmmsg may leave the interruption in the socket, as the next call's error. */
	int error = done && event == POLLIN && cut->has_moved_data
			    ? descriptor_take_error(cut->pid, cut->tid, (int)args[0])
			    : 0;
	if (error && !did_nothing(-error))
		return REMAINDER_NONE;
	socket.events &= ~POLLERR;
	return await_descriptor(work, &socket, event, true);
}

/* The kernel has moved the offsets on. */
static enum remainder_kind rest_of_copy(const struct unfinished *work, int to_index,
					int length_index)
{
	struct descriptor to = descriptor_at(work, to_index);
	uint64_t length = MIN(work->args[length_index], MOST_BYTES_IN_A_CALL);
	uint64_t done = work->rest->done;

	/* A copy to a pipe ends when that is full. */
	if (done &&
	    (done >= length || to.kind == DESCRIPTOR_PIPE || to.events & (POLLERR | POLLHUP)))
		return REMAINDER_NONE;
	work->rest->first.args[length_index] = length - done;
	return await_descriptor(work, &to, POLLOUT, true);
}

static enum remainder_kind rest_of_splice(const struct unfinished *work)
{
	struct descriptor from = descriptor_at(work, 0);

	if (from.kind != DESCRIPTOR_PIPE)
		return work->rest->done ? REMAINDER_NONE
					: await_descriptor(work, &from, POLLIN, false);
	/* One that has begun ends when the pipe is empty. */
	if (work->rest->done)
		work->rest->first.args[5] |= SPLICE_F_NONBLOCK;
	return rest_of_copy(work, 2, 4);
}

static enum remainder_kind rest_of_random(const struct unfinished *work)
{
	uint64_t *args = work->rest->first.args;
	uint64_t done = work->rest->done, length = MIN(args[1], MOST_BYTES_IN_A_CALL);

	args[0] += done;
	args[1] = length - done;
	return done < length ? again(work) : REMAINDER_NONE;
}

/* Of calls that may have done a part of their work. */
static enum remainder_kind rest_of_transfer(const struct unfinished *work)
{
	uint64_t *args = work->rest->first.args;

	switch (work->cut->call.number) {
	case SYS_write:
		return rest_of_send(work, LAYOUT_BUFFER, NULL);
	case SYS_writev:
	case SYS_pwritev2:
		return rest_of_send(work, LAYOUT_VECTOR, NULL);
	case SYS_sendto:
		return rest_of_send(work, LAYOUT_BUFFER, &args[3]);
	case SYS_sendmsg:
		return rest_of_send(work, LAYOUT_MESSAGE, &args[2]);
	case SYS_read:
	case SYS_pread64:
		return rest_of_receive(work, LAYOUT_BUFFER, 0);
	case SYS_readv:
	case SYS_preadv:
	case SYS_preadv2:
		return rest_of_receive(work, LAYOUT_VECTOR, 0);
	case SYS_recvfrom:
		return rest_of_receive(work, LAYOUT_BUFFER, args[3]);
	case SYS_recvmsg:
		return rest_of_receive(work, LAYOUT_MESSAGE, args[2]);
	case SYS_sendmmsg:
		return rest_of_batch(work, POLLOUT);
	case SYS_recvmmsg:
		return rest_of_batch(work, POLLIN);
	case SYS_sendfile:
		return rest_of_copy(work, 0, 3);
	case SYS_copy_file_range:
		return rest_of_copy(work, 2, 4);
	case SYS_splice:
		return rest_of_splice(work);
	case SYS_getrandom:
		return rest_of_random(work);
	case SYS_io_getevents:
	case SYS_io_pgetevents:
		return rest_of_aio(work);
	case SYS_io_uring_enter:
		return rest_of_ring(work);
	default:
		return work->rest->done ? REMAINDER_NONE : again(work);
	}
}

static enum remainder_kind rest_of_wait(const struct unfinished *work)
{
	uint64_t *args = work->rest->first.args;
	struct descriptor listener;

	if (work->cut->result == -KERNEL_ERESTART_RESTARTBLOCK)
		return rest_of_sleep(work);
	switch (work->cut->call.number) {
	case OLD_SYS_epoll_wait:
	case SYS_epoll_pwait:
		return shorten_milliseconds(work, 3);
	case SYS_epoll_pwait2:
	case SYS_semtimedop:
		return shorten_timespec(work, &args[3]);
	case SYS_rt_sigtimedwait:
		return shorten_timespec(work, &args[2]);
	case OLD_SYS_select:
		return shorten_in_place(work, 4, NS_PER_US);
	case SYS_pselect6:
		return shorten_in_place(work, 4, 1);
	case SYS_ppoll:
		return shorten_in_place(work, 2, 1);
	case SYS_connect:
		return rest_of_connect(work);
	case SYS_accept:
	case SYS_accept4:
		listener = descriptor_at(work, 0);
		return await_descriptor(work, &listener, POLLIN, false);
	case SYS_close: /* the descriptor is gone all the same */
		return REMAINDER_NONE;
	default:
		return rest_of_transfer(work);
	}
}

enum remainder_kind remainder_of(const struct interruption *interruption, uint64_t data_address,
				 struct remainder *out)
{
	long result = interruption->result;
	struct unfinished work = { interruption, interruption->call.args, data_address, out };

	*out = (struct remainder){ .done = MAX(result, 0), .first = interruption->call };
	if (did_nothing(result))
		return rest_of_wait(&work);
	if (result > 0 || (!result && interruption->call.number == SYS_io_uring_enter))
		return rest_of_transfer(&work);
	return REMAINDER_NONE;
}
