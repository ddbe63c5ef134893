/* Blocks a thread in each kind of system call that a signal can cut short, sends it signals that
 * the process ignores, and requires the results that it gets when it runs alone. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "workload.h"

#define BYTES 1000000
#define FEW 10
#define PACKETS 600
#define TIMEOUT_MS 200
#define TICK_MS 10 /* by which the kernel may round a timeout down */

static char pattern[BYTES];
static const struct timespec timeout = { 0, TIMEOUT_MS * 1000000L };

struct trial {
	const char *name;
	void (*open)(struct trial *trial);
	long (*call)(struct trial *trial);
	void (*finish)(struct trial *trial); /* NULL if the call is to time out */
	long expected;			     /* or minus errno */

	int fd, peer;
	long result;
	long took_ms;
	char received[4 * FEW];
	pthread_t thread;
	_Atomic int tid;
	_Atomic bool is_over;
};

static void open_nothing(struct trial *trial)
{
	trial->fd = -1;
}

static void open_pipe(struct trial *trial)
{
	int ends[2];
	REQUIRE(pipe(ends) == 0);
	trial->fd = ends[1];
	trial->peer = ends[0];
}

static void open_pair(struct trial *trial, int type)
{
	int ends[2];
	REQUIRE(socketpair(AF_UNIX, type, 0, ends) == 0);
	trial->fd = ends[0];
	trial->peer = ends[1];
}

static void open_stream(struct trial *trial)
{
	open_pair(trial, SOCK_STREAM);
}

static void open_packets(struct trial *trial)
{
	open_pair(trial, SOCK_SEQPACKET);
}

static void set_option(int fd, int name, int value)
{
	REQUIRE(setsockopt(fd, SOL_SOCKET, name, &value, sizeof(value)) == 0);
}

static int with_timeouts(int fd)
{
	struct timeval time = { 0, TIMEOUT_MS * 1000L };
	REQUIRE(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time)) == 0 &&
		setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof(time)) == 0);
	return fd;
}

/* The kernel picks the address. */
static int listener(int family)
{
	struct sockaddr_in address = { family, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(family, SOCK_STREAM, 0);
	socklen_t length = family == AF_INET ? sizeof(address) : sizeof(sa_family_t);

	REQUIRE(bind(fd, (void *)&address, length) == 0 && listen(fd, 0) == 0);
	return fd;
}

static int connect_to(int fd, int server)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);
	REQUIRE(getsockname(server, (void *)&address, &length) == 0);
	return connect(fd, (void *)&address, length);
}

static void open_tcp(struct trial *trial)
{
	int server = listener(AF_INET);
	trial->fd = socket(AF_INET, SOCK_STREAM, 0);
	set_option(trial->fd, SO_SNDBUF, 65536);
	REQUIRE(connect_to(trial->fd, server) == 0);
	trial->peer = accept(server, NULL, NULL);
}

static void open_full_queue(struct trial *trial, int family)
{
	trial->peer = listener(family);
	REQUIRE(connect_to(socket(family, SOCK_STREAM, 0), trial->peer) == 0);
	REQUIRE(poll(&(struct pollfd){ trial->peer, POLLIN, 0 }, 1, -1) == 1);
	trial->fd = with_timeouts(socket(family, SOCK_STREAM, 0));
}

static void open_busy_tcp(struct trial *trial)
{
	open_full_queue(trial, AF_INET);
}

static void open_busy_local(struct trial *trial)
{
	open_full_queue(trial, AF_UNIX);
}

static void open_terminal(struct trial *trial, int least, int tenths)
{
	struct termios modes = { 0 };
	cfmakeraw(&modes);
	modes.c_cc[VMIN] = least;
	modes.c_cc[VTIME] = tenths;
	REQUIRE(openpty(&trial->peer, &trial->fd, NULL, &modes, NULL) == 0);
}

static void feed(int fd, size_t from, size_t count)
{
	REQUIRE(write(fd, pattern + from, count) == (ssize_t)count);
}

static void open_fed_terminal(struct trial *trial)
{
	open_terminal(trial, 4 * FEW, 0);
	feed(trial->peer, 0, FEW);
}

static void open_timed_terminal(struct trial *trial)
{
	open_terminal(trial, 0, TIMEOUT_MS / 100);
}

static void open_fed_stream(struct trial *trial)
{
	open_stream(trial);
	feed(trial->peer, 0, FEW);
}

static void open_fed_tcp(struct trial *trial)
{
	open_tcp(trial);
	feed(trial->peer, 0, FEW);
}

static void open_low_water(struct trial *trial)
{
	open_fed_stream(trial);
	set_option(trial->fd, SO_RCVLOWAT, 2 * FEW);
}

static void open_fed_packets(struct trial *trial)
{
	open_packets(trial);
	feed(trial->peer, 0, FEW);
}

static void open_timed(struct trial *trial)
{
	open_stream(trial);
	with_timeouts(trial->fd);
}

static void open_timed_fed(struct trial *trial)
{
	open_fed_stream(trial);
	with_timeouts(trial->fd);
}

static void open_timed_full(struct trial *trial)
{
	open_timed(trial);
	while (send(trial->fd, pattern, BYTES, MSG_DONTWAIT) > 0)
		continue;
}

static void open_event(struct trial *trial)
{
	trial->fd = eventfd(0, 0);
}

static long call_write(struct trial *trial)
{
	return write(trial->fd, pattern, BYTES);
}

static long call_send(struct trial *trial)
{
	return send(trial->fd, pattern, BYTES, 0);
}

static struct iovec thirds[] = { { pattern, FEW },
				 { pattern + FEW, BYTES / 2 - FEW },
				 { pattern + BYTES / 2, BYTES / 2 } };

static long call_writev(struct trial *trial)
{
	return writev(trial->fd, thirds, LENGTH(thirds));
}

static long call_pwritev2(struct trial *trial)
{
	return pwritev2(trial->fd, thirds, LENGTH(thirds), -1, 0);
}

static long call_sendmsg(struct trial *trial)
{
	return sendmsg(trial->fd, &(struct msghdr){ .msg_iov = thirds, .msg_iovlen = 3 }, 0);
}

static long call_sendfile(struct trial *trial)
{
	int file = memfd_create("pattern", 0);
	feed(file, 0, BYTES);
	return sendfile(trial->fd, file, &(off_t){ 0 }, BYTES);
}

static long call_splice(struct trial *trial)
{
	int ends[2];
	REQUIRE(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, BYTES) > 0);
	feed(ends[1], 0, BYTES);
	return splice(ends[0], NULL, trial->fd, NULL, (size_t)2 * BYTES, 0);
}

static long call_sendmmsg(struct trial *trial)
{
	static struct iovec parts[PACKETS];
	static struct mmsghdr messages[PACKETS];

	for (size_t i = 0; i < PACKETS; i++) {
		parts[i] = (struct iovec){ pattern + i * 1000, 1000 };
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &parts[i], .msg_iovlen = 1 };
	}
	return sendmmsg(trial->fd, messages, PACKETS, 0) * 1000L;
}

static long call_read(struct trial *trial)
{
	return read(trial->fd, trial->received, sizeof(trial->received));
}

static long call_preadv2(struct trial *trial)
{
	return preadv2(trial->fd, &(struct iovec){ trial->received, FEW }, 1, -1, 0);
}

static long call_recv_all(struct trial *trial)
{
	return recv(trial->fd, trial->received, sizeof(trial->received), MSG_WAITALL);
}

static long call_peek_all(struct trial *trial)
{
	return recv(trial->fd, trial->received, sizeof(trial->received), MSG_WAITALL | MSG_PEEK);
}

static long call_recvmsg_all(struct trial *trial)
{
	size_t half = sizeof(trial->received) / 2;
	struct iovec halves[] = { { trial->received, half }, { trial->received + half, half } };
	return recvmsg(trial->fd, &(struct msghdr){ .msg_iov = halves, .msg_iovlen = 2 },
		       MSG_WAITALL);
}

static long call_recvmmsg(struct trial *trial)
{
	struct iovec parts[] = { { trial->received, FEW }, { trial->received + FEW, 3UL * FEW } };
	struct mmsghdr messages[] = { { { .msg_iov = &parts[0], .msg_iovlen = 1 }, 0 },
				      { { .msg_iov = &parts[1], .msg_iovlen = 1 }, 0 } };

	REQUIRE(recvmmsg(trial->fd, messages, 2, 0, NULL) == 2);
	REQUIRE(recv(trial->fd, NULL, 0, MSG_DONTWAIT) < 0 && errno == EAGAIN);
	return messages[0].msg_len + messages[1].msg_len;
}

/* Of two requests, one is complete at once, and the other when the descriptor is readable. */
static long wait_for_aio(struct trial *trial, const struct timespec *limit)
{
	aio_context_t context = 0;
	struct iocb ready = { .aio_data = 1, .aio_lio_opcode = IOCB_CMD_POLL, .aio_buf = POLLOUT };
	struct iocb later = { .aio_data = 2, .aio_lio_opcode = IOCB_CMD_POLL, .aio_buf = POLLIN };
	struct io_event events[2] = { 0 };

	ready.aio_fildes = later.aio_fildes = trial->fd;
	REQUIRE(syscall(SYS_io_setup, 2, &context) == 0 &&
		syscall(SYS_io_submit, context, 2, (struct iocb *[]){ &ready, &later }) == 2);
	long count = syscall(SYS_io_getevents, context, 2, 2, events, limit);
	REQUIRE(events[0].data == 1 && events[1].data == (count == 2 ? 2 : 0));
	return count;
}

static long call_aio(struct trial *trial)
{
	return wait_for_aio(trial, NULL);
}

static long call_timed_aio(struct trial *trial)
{
	return wait_for_aio(trial, &timeout);
}

/* Submits a poll, and waits for it in the same call. Gives how many completed. */
static long call_ring(struct trial *trial)
{
	struct io_uring_params shape = { 0 };
	long ring = syscall(SYS_io_uring_setup, 1, &shape);
	char *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, (int)ring, 0);
	struct io_uring_sqe *request =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, (int)ring, IORING_OFF_SQES);

	REQUIRE(queues != MAP_FAILED && request != MAP_FAILED);
	*request = (struct io_uring_sqe){ .opcode = IORING_OP_POLL_ADD, .fd = trial->fd };
	request->poll32_events = POLLIN;
	*(uint32_t *)(queues + shape.sq_off.tail) = 1;
	REQUIRE(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
	return *(volatile uint32_t *)(queues + shape.cq_off.tail);
}

static long call_timed_ring(struct trial *trial)
{
	struct io_uring_getevents_arg wait = { .ts = (uintptr_t)&timeout };

	trial->fd = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });
	return syscall(SYS_io_uring_enter, trial->fd, 0, 1,
		       IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait, sizeof(wait));
}

static long call_endless_epoll(struct trial *trial)
{
	struct epoll_event event = { .events = EPOLLIN };
	int poller = epoll_create1(0);
	REQUIRE(epoll_ctl(poller, EPOLL_CTL_ADD, trial->fd, &event) == 0);
	return epoll_wait(poller, &event, 1, -1);
}

static long call_epoll(struct trial *trial)
{
	trial->fd = epoll_create1(0);
	return epoll_wait(trial->fd, &(struct epoll_event){ 0 }, 1, TIMEOUT_MS);
}

static long call_epoll_pwait2(struct trial *trial)
{
	trial->fd = epoll_create1(0);
	return epoll_pwait2(trial->fd, &(struct epoll_event){ 0 }, 1, &timeout, &(sigset_t){ 0 });
}

static long call_sigtimedwait(struct trial *trial __attribute__((unused)))
{
	return sigtimedwait(&(sigset_t){ 0 }, NULL, &timeout);
}

static long call_semtimedop(struct trial *trial __attribute__((unused)))
{
	int set = semget(IPC_PRIVATE, 1, 0600);
	long result = semtimedop(set, &(struct sembuf){ 0, -1, 0 }, 1, &timeout);
	semctl(set, 0, IPC_RMID);
	return result;
}

static long call_select(struct trial *trial __attribute__((unused)))
{
	return syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){ 0, TIMEOUT_MS * 1000L });
}

static long call_ppoll(struct trial *trial __attribute__((unused)))
{
	return ppoll(NULL, 0, &timeout, NULL);
}

static long call_nanosleep(struct trial *trial __attribute__((unused)))
{
	return nanosleep(&timeout, NULL);
}

static long call_accept(struct trial *trial)
{
	trial->fd = with_timeouts(listener(AF_UNIX));
	return accept(trial->fd, NULL, NULL);
}

static long call_connect(struct trial *trial)
{
	return connect_to(trial->fd, trial->peer);
}

static void drain(struct trial *trial)
{
	static char bytes[BYTES];

	for (long total = 0, count; total < trial->expected; total += count) {
		while (!poll(&(struct pollfd){ trial->peer, POLLIN, 0 }, 1, 1)) {
			if (trial->is_over && trial->result != trial->expected)
				return;
		}
		count = read(trial->peer, bytes, BYTES);
		REQUIRE(count > 0 && memcmp(bytes, pattern + total, count) == 0);
	}
}

static void feed_rest(struct trial *trial)
{
	feed(trial->peer, FEW, 3UL * FEW);
}

static void post_event(struct trial *trial)
{
	REQUIRE(eventfd_write(trial->fd, 1) == 0);
}

#define TRIAL(opener, caller, finisher, value)                                                     \
	{                                                                                          \
#caller " after " #opener, opener, caller, finisher, .expected = (value)           \
	}

static struct trial trials[] = {
	TRIAL(open_pipe, call_write, drain, BYTES),
	TRIAL(open_pipe, call_writev, drain, BYTES),
	TRIAL(open_pipe, call_pwritev2, drain, BYTES),
	TRIAL(open_timed_terminal, call_write, drain, BYTES),
	TRIAL(open_stream, call_write, drain, BYTES),
	TRIAL(open_stream, call_sendmsg, drain, BYTES),
	TRIAL(open_stream, call_splice, drain, BYTES),
	TRIAL(open_tcp, call_send, drain, BYTES),
	TRIAL(open_tcp, call_sendfile, drain, BYTES),
	TRIAL(open_packets, call_sendmmsg, drain, PACKETS * 1000L),
	TRIAL(open_fed_stream, call_recv_all, feed_rest, 4L * FEW),
	TRIAL(open_fed_stream, call_recvmsg_all, feed_rest, 4L * FEW),
	TRIAL(open_fed_tcp, call_peek_all, feed_rest, 4L * FEW),
	TRIAL(open_low_water, call_read, feed_rest, 4L * FEW),
	TRIAL(open_fed_terminal, call_read, feed_rest, 4L * FEW),
	TRIAL(open_fed_packets, call_recvmmsg, feed_rest, 4L * FEW),
	TRIAL(open_event, call_aio, post_event, 2),
	TRIAL(open_event, call_ring, post_event, 1),
	TRIAL(open_event, call_endless_epoll, post_event, 1),

	TRIAL(open_nothing, call_epoll, NULL, 0),
	TRIAL(open_nothing, call_epoll_pwait2, NULL, 0),
	TRIAL(open_nothing, call_sigtimedwait, NULL, -EAGAIN),
	TRIAL(open_nothing, call_semtimedop, NULL, -EAGAIN),
	TRIAL(open_nothing, call_select, NULL, 0),
	TRIAL(open_nothing, call_ppoll, NULL, 0),
	TRIAL(open_nothing, call_nanosleep, NULL, 0),
	TRIAL(open_nothing, call_timed_ring, NULL, -ETIME),
	TRIAL(open_nothing, call_accept, NULL, -EAGAIN),
	TRIAL(open_event, call_timed_aio, NULL, 1),
	TRIAL(open_timed, call_read, NULL, -EAGAIN),
	TRIAL(open_timed, call_preadv2, NULL, -EAGAIN),
	TRIAL(open_timed_fed, call_recv_all, NULL, FEW),
	TRIAL(open_timed_full, call_send, NULL, -EAGAIN),
	TRIAL(open_timed_terminal, call_read, NULL, 0),
	TRIAL(open_busy_tcp, call_connect, NULL, -EINPROGRESS),
	TRIAL(open_busy_local, call_connect, NULL, -EAGAIN),
};

#define EACH(trial)                                                                                \
	for (struct trial * (trial) = trials; (trial) < trials + LENGTH(trials); (trial)++)

static long now_ms(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *run(void *argument)
{
	struct trial *trial = argument;
	/* Many timeouts count from the kernel's last tick, which lags on a starved virtual machine.
	 */
	long began_ms = now_ms(CLOCK_MONOTONIC_COARSE);

	trial->tid = gettid();
	trial->result = trial->call(trial);
	trial->result = trial->result < 0 ? -errno : trial->result;
	trial->took_ms = now_ms(CLOCK_MONOTONIC) - began_ms;
	trial->is_over = true;
	return NULL;
}

static void start(struct trial *trial)
{
	trial->tid = 0;
	trial->is_over = false;
	trial->open(trial);
	REQUIRE(pthread_create(&trial->thread, NULL, run, trial) == 0);
}

static bool sleeps_undisturbed(int tid)
{
	char path[64], status[4096] = "";
	snprintf(path, sizeof(path), "/proc/%d/status", tid);
	int fd = open(path, O_RDONLY);
	bool is_read = read(fd, status, sizeof(status) - 1) > 0;

	close(fd);
	return is_read && strstr(status, "State:\tS") &&
	       strstr(status, "SigPnd:\t0000000000000000") &&
	       strstr(status, "ShdPnd:\t0000000000000000");
}

static void await_sleep(struct trial *trial)
{
	while (!trial->is_over && !sleeps_undisturbed(trial->tid))
		usleep(200);
}

static void disturb(struct trial *trial, int signal)
{
	await_sleep(trial);
	tgkill(getpid(), trial->tid, signal);
	await_sleep(trial);
}

static void judge(struct trial *trial)
{
	REQUIRE(pthread_join(trial->thread, NULL) == 0);
	if (trial->result != trial->expected ||
	    (trial->finish == feed_rest && memcmp(trial->received, pattern, trial->result) != 0) ||
	    (!trial->finish && trial->took_ms < TIMEOUT_MS - TICK_MS)) {
		fprintf(stderr, "%s gave %ld after %ld ms\n", trial->name, trial->result,
			trial->took_ms);
		_exit(1);
	}
}

static void block(const long *args __attribute__((unused)))
{
	EACH(trial)
	{
		if (!trial->finish)
			continue;
		start(trial);
		disturb(trial, SIGWINCH);
		disturb(trial, SIGUSR1);
	}
}

static void finish(const long *args __attribute__((unused)))
{
	EACH(trial)
	{
		if (!trial->finish)
			continue;
		trial->finish(trial);
		judge(trial);
	}
}

/* The signals end only when the calls do. */
static void time_out(const long *args __attribute__((unused)))
{
	EACH(trial)
	{
		if (!trial->finish)
			start(trial);
	}
	for (bool waits = true; waits; usleep(TICK_MS * 1000)) {
		waits = false;
		EACH(trial)
		{
			if (trial->finish || trial->is_over)
				continue;
			waits = true;
			tgkill(getpid(), trial->tid, SIGURG);
		}
	}
	EACH(trial)
	{
		if (!trial->finish)
			judge(trial);
	}
}

/* A child reads what the main thread writes, once the end of another child has woken that. */
static void outlive_child(const long *args __attribute__((unused)))
{
	struct trial trial = { .expected = BYTES, .tid = getpid() };
	int status;

	open_pipe(&trial);
	pid_t brief = fork();
	if (!brief)
		_exit(pause());
	pid_t reader = fork();
	if (!reader) {
		close(trial.fd);
		await_sleep(&trial);
		int handle = (int)syscall(SYS_pidfd_open, brief, 0);
		REQUIRE(kill(brief, SIGTERM) == 0 &&
			poll(&(struct pollfd){ handle, POLLIN, 0 }, 1, -1));
		disturb(&trial, SIGCHLD);
		drain(&trial);
		_exit(0);
	}
	REQUIRE(call_write(&trial) == BYTES);
	REQUIRE(waitpid(reader, &status, 0) == reader && !status && wait(NULL) == brief);
}

/* COUNT signals for the whole process. Any thread may be woken, and another take the signal. */
static void storm(const long *args)
{
	sigset_t mask;

	for (long i = 0; i < args[0]; i++) {
		kill(getpid(), i % 2 ? SIGWINCH : SIGCONT);
		kill(getpid(), SIGURG);
		sigprocmask(SIG_SETMASK, NULL, &mask);
	}
}

static void *send_storm(void *is_over)
{
	while (!*(_Atomic bool *)is_over) {
		storm((long[]){ 1 });
		usleep(100);
	}
	return NULL;
}

/* These never sleep, but end early if a signal is pending. */
static void fill(const long *args __attribute__((unused)))
{
	static char bytes[16 * BYTES];
	_Atomic bool is_over = false;
	pthread_t sender;

	REQUIRE(pthread_create(&sender, NULL, send_storm, &is_over) == 0);
	REQUIRE(getrandom(bytes, sizeof(bytes), 0) == sizeof(bytes));
	REQUIRE(read(open("/dev/zero", O_RDONLY), bytes, sizeof(bytes)) == sizeof(bytes));
	is_over = true;
	pthread_join(sender, NULL);
}

static void do_nothing(int signal __attribute__((unused)))
{
}

/* A signal that counts must still end a call, and a reader that leaves must too. */
static void interrupt(const long *args __attribute__((unused)))
{
	struct trial cut[] = {
		TRIAL(open_pipe, call_writev, drain, 65536),
		TRIAL(open_event, call_endless_epoll, post_event, -EINTR),
		TRIAL(open_pipe, call_write, drain, 65536),
	};

	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
	for (struct trial *trial = cut; trial < cut + LENGTH(cut); trial++) {
		start(trial);
		disturb(trial, SIGWINCH);
		if (trial->call == call_write)
			close(trial->peer);
		else
			pthread_kill(trial->thread, SIGUSR2);
		pthread_join(trial->thread, NULL);
		REQUIRE(trial->result == trial->expected);
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "block", block }, { "finish", finish },	{ "time_out", time_out },
		{ "storm", storm }, { "interrupt", interrupt }, { "outlive_child", outlive_child },
		{ "fill", fill },
	};

	for (size_t i = 0; i < BYTES; i++)
		pattern[i] = (char)(i % 251);
	signal(SIGUSR1, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	return serve(commands, LENGTH(commands), argc, argv);
}
