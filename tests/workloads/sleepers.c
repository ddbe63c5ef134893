/* sleepers [KIND]: a thread asleep in each kind of system call, or only a main thread asleep in
 * one. With "list", it names the kinds.
 *
 * Each prints "asleep KIND TID" before its call, and "result KIND VALUE ERRNO" after it. At the end
 * of input another process ends the calls: it takes or gives the rest of the data, or sends a
 * signal. A call that returns before that gives up. No timeout is short enough to run out. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <mqueue.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "workload.h"

#define LONG_S 3000
#define LONG_MS (LONG_S * 1000)
#define LONG_TIME (&(struct timespec){ LONG_S, 0 })
#define BULK_BYTES (1 << 20)
#define PART_BYTES 10
#define WHOLE_BYTES 20

enum ending {
	BY_SIGNAL,
	BY_DRAINING,
	BY_FEEDING,
};

/* In memory that the waker shares, as it does the descriptors. */
static struct sleeper {
	const struct kind *kind;
	pid_t tid;
	enum ending ending;
	int peer;
	volatile bool is_due, is_done;
} * sleepers;

static __thread struct sleeper *self;
static __thread char small[WHOLE_BYTES];
static char bulk[BULK_BYTES];
static struct iovec halves[] = { { bulk, BULK_BYTES / 2 }, { bulk, BULK_BYTES / 2 } };
static pid_t waker;

struct kind {
	const char *name;
	long (*call)(void);
};

static void announce(void)
{
	dprintf(STDOUT_FILENO, "asleep %s %d\n", self->kind->name, self->tid);
}

static int ended(enum ending ending, const int ends[2])
{
	self->ending = ending;
	self->peer = ends[1];
	if (ending == BY_FEEDING)
		REQUIRE(write(ends[1], bulk, PART_BYTES) == PART_BYTES);
	return ends[0];
}

static int set_option(int fd, int option, const void *value, socklen_t bytes)
{
	REQUIRE(setsockopt(fd, SOL_SOCKET, option, value, bytes) == 0);
	return fd;
}

static int with_number(int fd, int option, int value)
{
	return set_option(fd, option, &value, sizeof(value));
}

static int timed(int fd)
{
	struct timeval limit = { LONG_S, 0 };
	set_option(fd, SO_RCVTIMEO, &limit, sizeof(limit));
	return set_option(fd, SO_SNDTIMEO, &limit, sizeof(limit));
}

static int quiet_pipe(void)
{
	int ends[2];
	REQUIRE(pipe(ends) == 0);
	return ends[0];
}

static int slow_pipe(void)
{
	int ends[2];
	REQUIRE(pipe(ends) == 0);
	return ended(BY_DRAINING, (int[]){ ends[1], ends[0] });
}

static int local(int type, enum ending ending)
{
	int ends[2];
	REQUIRE(socketpair(AF_UNIX, type, 0, ends) == 0);
	return ended(ending, ends);
}

static __thread struct sockaddr_in address;

static int listener(void)
{
	int fd = with_number(socket(AF_INET, SOCK_STREAM, 0), SO_RCVBUF, 8192);
	socklen_t bytes = sizeof(address);

	address = (struct sockaddr_in){ AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	REQUIRE(bind(fd, &address, bytes) == 0 && listen(fd, 0) == 0);
	REQUIRE(getsockname(fd, &address, &bytes) == 0);
	return fd;
}

/* Returns once the connection fills the listener's queue. */
static int client_of(int server)
{
	int fd = with_number(socket(AF_INET, SOCK_STREAM, 0), SO_SNDBUF, 65536);
	REQUIRE(connect(fd, &address, sizeof(address)) == 0);
	REQUIRE(poll(&(struct pollfd){ server, POLLIN, 0 }, 1, -1) == 1);
	return fd;
}

static int tcp(enum ending ending)
{
	int server = listener(), client = client_of(server);
	return ended(ending, (int[]){ client, accept(server, NULL, NULL) });
}

static int unwelcome_client(void)
{
	client_of(listener());
	return socket(AF_INET, SOCK_STREAM, 0);
}

static int terminal(enum ending ending, cc_t least_bytes, cc_t tenths)
{
	int ends[2];
	struct termios raw = { .c_cflag = CS8 | CREAD };
	raw.c_cc[VMIN] = least_bytes;
	raw.c_cc[VTIME] = tenths;
	REQUIRE(openpty(&ends[1], &ends[0], NULL, &raw, NULL) == 0);
	return ended(ending, ends);
}

static int bulk_file(void)
{
	int fd = memfd_create("bulk", 0);
	REQUIRE(pwrite(fd, bulk, BULK_BYTES, 0) == BULK_BYTES);
	return fd;
}

static int reopened(int fd)
{
	char path[32];
	sprintf(path, "/proc/self/fd/%d", fd);
	return open(path, O_RDWR);
}

static struct flock whole_file = { .l_type = F_WRLCK };

static int locked_file(void)
{
	int fd = bulk_file();
	REQUIRE(flock(fd, LOCK_EX) == 0 && fcntl(fd, F_OFD_SETLK, &whole_file) == 0);
	return reopened(fd);
}

static mqd_t message_queue(int messages)
{
	char name[32];
	sprintf(name, "/sleepers-%d", self->tid);
	mqd_t queue = mq_open(name, O_RDWR | O_CREAT, 0600,
			      &(struct mq_attr){ .mq_maxmsg = 1, .mq_msgsize = WHOLE_BYTES });
	REQUIRE(queue >= 0 && mq_unlink(name) == 0);
	REQUIRE(!messages || mq_send(queue, small, 1, 0) == 0);
	return queue;
}

static int full_system_v_queue(void)
{
	static const long message[1000] = { 1 };
	int queue = msgget(IPC_PRIVATE, 0600);
	while (msgsnd(queue, message, 4096, IPC_NOWAIT) == 0)
		continue;
	return queue;
}

/* With one event ready, if `is_half_done`. */
static aio_context_t aio(bool is_half_done)
{
	aio_context_t context = 0;
	struct iocb request = { .aio_lio_opcode = IOCB_CMD_PREAD,
				.aio_fildes = bulk_file(),
				.aio_buf = (uintptr_t)small,
				.aio_nbytes = 1 };
	REQUIRE(syscall(SYS_io_setup, 2, &context) == 0);
	REQUIRE(!is_half_done || syscall(SYS_io_submit, context, 1, &(void *){ &request }) == 1);
	return context;
}

/* With one request, which does nothing, ready to be submitted. */
static int uring(void)
{
	struct io_uring_params layout = { 0 };
	int ring = (int)syscall(SYS_io_uring_setup, 2, &layout);
	char *queue =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	REQUIRE(queue != MAP_FAILED);
	*(uint32_t *)(queue + layout.sq_off.tail) = 1;
	return ring;
}

static sigset_t *only(int signal)
{
	static __thread sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, signal);
	return &set;
}

#define ONE(bytes) (&(struct iovec){ small, bytes })
#define MESSAGE(vector, count)                                                                     \
	{                                                                                          \
		.msg_iov = (vector), .msg_iovlen = (count)                                         \
	}
#define WORD (&(uint32_t){ 0 })
#define EVENT (&(struct epoll_event){ 0 })
#define EVENTS ((struct io_event[2]){ 0 })
#define TAKE (&(struct sembuf){ .sem_op = -1 })
#define READABLE (&(struct pollfd){ (int)fd, POLLIN, 0 })
#define BATCH(vector, count)                                                                       \
	((struct mmsghdr[]){ { MESSAGE(vector, count), 0 }, { MESSAGE(vector, count), 0 } })
#define URING_TIMEOUT (&(struct io_uring_getevents_arg){ .ts = (uintptr_t)LONG_TIME })
#define DEADLINE (&(struct timespec){ time(NULL) + LONG_S, 0 })

/* A name, what makes `fd`, and the call. */
#define KINDS(X)                                                                                   \
	X(write_pipe, slow_pipe(), write(fd, bulk, BULK_BYTES))                                    \
	X(writev_pipe, slow_pipe(), writev(fd, halves, 2))                                         \
	X(pwritev2_pipe, slow_pipe(), pwritev2(fd, halves, 2, -1, 0))                              \
	X(write_terminal, terminal(BY_DRAINING, 1, 0), write(fd, bulk, BULK_BYTES))                \
	X(send_local, local(SOCK_STREAM, BY_DRAINING), send(fd, bulk, BULK_BYTES, 0))              \
	X(send_tcp, tcp(BY_DRAINING), send(fd, bulk, BULK_BYTES, 0))                               \
	X(send_timed, timed(local(SOCK_STREAM, BY_DRAINING)), send(fd, bulk, BULK_BYTES, 0))       \
	X(sendmsg, tcp(BY_DRAINING), sendmsg(fd, &(struct msghdr)MESSAGE(halves, 2), 0))           \
	X(sendmmsg, local(SOCK_STREAM, BY_DRAINING), sendmmsg(fd, BATCH(halves, 2), 2, 0))         \
	X(sendfile, tcp(BY_DRAINING), sendfile(fd, bulk_file(), NULL, BULK_BYTES))                 \
	X(splice, quiet_pipe(), splice(fd, NULL, bulk_file(), NULL, 1, 0))                         \
	X(tee, slow_pipe(), (self->ending = BY_SIGNAL, tee(quiet_pipe(), fd, 1, 0)))               \
	X(vmsplice, quiet_pipe(), vmsplice(fd, ONE(1), 1, 0))                                      \
	X(recv_all, local(SOCK_STREAM, BY_FEEDING), recv(fd, small, WHOLE_BYTES, MSG_WAITALL))     \
	X(recvmsg_all, tcp(BY_FEEDING),                                                            \
	  recvmsg(fd, &(struct msghdr)MESSAGE(ONE(WHOLE_BYTES), 1), MSG_WAITALL))                  \
	X(recvmmsg, local(SOCK_DGRAM, BY_FEEDING),                                                 \
	  recvmmsg(fd, BATCH(ONE(WHOLE_BYTES), 1), 2, 0, NULL))                                    \
	X(read_low_water, with_number(local(SOCK_STREAM, BY_FEEDING), SO_RCVLOWAT, WHOLE_BYTES),   \
	  read(fd, small, WHOLE_BYTES))                                                            \
	X(read_terminal, terminal(BY_FEEDING, WHOLE_BYTES, 0), read(fd, small, WHOLE_BYTES))       \
	X(recv_timed, timed(tcp(BY_SIGNAL)), recv(fd, small, 1, 0))                                \
	X(preadv2_timed, timed(tcp(BY_SIGNAL)), preadv2(fd, ONE(1), 1, -1, 0))                     \
	X(accept, listener(), accept(fd, NULL, NULL))                                              \
	X(accept_timed, timed(listener()), accept4(fd, NULL, NULL, 0))                             \
	X(connect_timed, timed(unwelcome_client()), connect(fd, &address, sizeof(address)))        \
	X(read_pipe, quiet_pipe(), read(fd, small, 1))                                             \
	X(read_eventfd, eventfd(0, 0), read(fd, small, 8))                                         \
	X(read_timerfd, timerfd_create(CLOCK_MONOTONIC, 0), read(fd, small, 8))                    \
	X(read_signalfd, signalfd(-1, only(SIGUSR2), 0), read(fd, bulk, 128))                      \
	X(read_inotify, inotify_init(), read(fd, bulk, 4096))                                      \
	X(open_fifo, mkfifo("fifo", 0600), open("fifo", O_RDONLY))                                 \
	X(flock, locked_file(), flock(fd, LOCK_EX))                                                \
	X(fcntl_lock, locked_file(), fcntl(fd, F_OFD_SETLKW, &whole_file))                         \
	X(epoll_wait, epoll_create1(0), epoll_wait(fd, EVENT, 1, -1))                              \
	X(epoll_wait_timed, epoll_create1(0), epoll_wait(fd, EVENT, 1, LONG_MS))                   \
	X(epoll_pwait_timed, epoll_create1(0), epoll_pwait(fd, EVENT, 1, LONG_MS, only(SIGURG)))   \
	X(epoll_pwait2_timed, epoll_create1(0), epoll_pwait2(fd, EVENT, 1, LONG_TIME, NULL))       \
	X(poll, quiet_pipe(), poll(READABLE, 1, LONG_MS))                                          \
	X(ppoll_timed, quiet_pipe(), ppoll(READABLE, 1, LONG_TIME, only(SIGURG)))                  \
	X(select, 0, select(0, NULL, NULL, NULL, NULL))                                            \
	X(pselect_timed, 0, pselect(0, NULL, NULL, NULL, LONG_TIME, NULL))                         \
	X(nanosleep, 0, syscall(SYS_nanosleep, LONG_TIME, NULL))                                   \
	X(clock_nanosleep, 0, clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, DEADLINE, NULL))      \
	X(futex, 0, syscall(SYS_futex, WORD, FUTEX_WAIT, 0, LONG_TIME))                            \
	X(pause, 0, pause())                                                                       \
	X(sigsuspend, 0, sigsuspend(only(SIGURG)))                                                 \
	X(sigwaitinfo, 0, sigwaitinfo(only(SIGUSR2), NULL))                                        \
	X(sigwait_timed, 0, sigtimedwait(only(SIGUSR2), NULL, LONG_TIME))                          \
	X(wait4, 0, wait4(waker, NULL, 0, NULL))                                                   \
	X(waitid, 0, waitid(P_PID, waker, &(siginfo_t){ 0 }, WEXITED))                             \
	X(semop, semget(IPC_PRIVATE, 1, 0600), semop(fd, TAKE, 1))                                 \
	X(semop_timed, semget(IPC_PRIVATE, 1, 0600), semtimedop(fd, TAKE, 1, LONG_TIME))           \
	X(msgrcv, msgget(IPC_PRIVATE, 0600), msgrcv(fd, small, 1, 0, 0))                           \
	X(msgsnd, full_system_v_queue(), msgsnd(fd, (long[1000]){ 1 }, 4096, 0))                   \
	X(mq_receive_timed, message_queue(0),                                                      \
	  mq_timedreceive(fd, small, WHOLE_BYTES, NULL, DEADLINE))                                 \
	X(mq_send, message_queue(1), mq_send(fd, small, 1, 0))                                     \
	X(aio_timed, aio(false), syscall(SYS_io_getevents, fd, 1, 2, EVENTS, LONG_TIME))           \
	X(aio_batch, aio(true), syscall(SYS_io_getevents, fd, 2, 2, EVENTS, NULL))                 \
	X(aio_masked_timed, aio(false),                                                            \
	  syscall(SYS_io_pgetevents, fd, 1, 2, EVENTS, LONG_TIME, NULL))                           \
	X(uring_batch, uring(),                                                                    \
	  syscall(SYS_io_uring_enter, fd, 1, 2, IORING_ENTER_GETEVENTS, NULL, 0))                  \
	X(uring_timed, uring(),                                                                    \
	  syscall(SYS_io_uring_enter, fd, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG,     \
		  URING_TIMEOUT, sizeof(struct io_uring_getevents_arg)))

#define DEFINE(name, preparation, call)                                                            \
	static long in_##name(void)                                                                \
	{                                                                                          \
		__attribute__((unused)) long fd = (long)(preparation);                             \
		announce();                                                                        \
		return (call);                                                                     \
	}
#define LIST(name, preparation, call) { #name, in_##name },

KINDS(DEFINE) /* NOLINT(bugprone-narrowing-conversions,cppcoreguidelines-narrowing-conversions) */
static const struct kind kinds[] = { KINDS(LIST) };

FRAME static void after_waking(void)
{
	static void *volatile kept;
	kept = malloc(100);
	REQUIRE(kept);
}

static void *sleep_in_call(void *sleeper)
{
	self = sleeper;
	self->tid = gettid();
	long result = self->kind->call();
	int error = result < 0 ? errno : 0;

	after_waking();
	dprintf(STDOUT_FILENO, "result %s %ld %d\n", self->kind->name, result, error);
	REQUIRE(self->is_due);
	self->is_done = true;
	return NULL;
}

static void end_call(struct sleeper *sleeper, pid_t pid)
{
	sleeper->is_due = true;
	if (sleeper->ending == BY_FEEDING)
		REQUIRE(write(sleeper->peer, bulk, PART_BYTES) == PART_BYTES);

	for (struct pollfd data = { sleeper->peer, POLLIN, 0 }; !sleeper->is_done;) {
		if (sleeper->ending == BY_SIGNAL)
			tgkill(pid, sleeper->tid, SIGUSR1);
		if (poll(&data, sleeper->ending == BY_DRAINING, 1) == 1)
			REQUIRE(read(data.fd, bulk, BULK_BYTES) > 0);
	}
}

__attribute__((noreturn)) static void run_waker(pid_t pid)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (read(STDIN_FILENO, small, 1) > 0)
		continue;
	for (struct sleeper *sleeper = sleepers; sleeper->kind; sleeper++)
		end_call(sleeper, pid);
	for (;;)
		pause();
}

static void do_nothing(int signal __attribute__((unused)))
{
}

int main(int argc, char **argv)
{
	pthread_t threads[LENGTH(kinds)];
	pid_t pid = getpid();
	size_t count = 0;

	sleepers = mmap(NULL, (LENGTH(kinds) + 1) * sizeof(*sleepers), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (const struct kind *kind = kinds; kind < kinds + LENGTH(kinds); kind++) {
		if (argc > 1 && strcmp(argv[1], "list") == 0)
			puts(kind->name);
		else if (argc == 1 || strcmp(argv[1], kind->name) == 0)
			sleepers[count++].kind = kind;
	}
	if (!count)
		return 0;

	/* System V objects would outlive the process. */
	REQUIRE(unshare(CLONE_NEWIPC) == 0);
	REQUIRE(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = do_nothing }, NULL) == 0);
	waker = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
	if (waker == 0)
		run_waker(pid);

	if (argc > 1)
		return sleep_in_call(sleepers) != NULL;
	for (size_t i = 0; i < count; i++)
		REQUIRE(pthread_create(&threads[i], NULL, sleep_in_call, &sleepers[i]) == 0);
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
