/* Leaves its only pointers to blocks with the kernel. Whatever a function named keep_* allocates
 * is still there, and whatever lose_* does has been given back and dropped. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <mqueue.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "scrub.h"

#define EACH 20
#define ENTRIES 4
#define SOURCE(name)                                                                               \
	FRAME static void *name(void)                                                              \
	{                                                                                          \
		return calloc(1, 100);                                                             \
	}

SOURCE(keep_in_timer)
SOURCE(lose_with_timer)
SOURCE(keep_in_signal)
SOURCE(keep_in_thread_signal)
SOURCE(keep_in_queue)
SOURCE(keep_in_queue_for_thread)
SOURCE(keep_as_robust_list)
SOURCE(keep_in_aio)
SOURCE(keep_in_aio_ring)
SOURCE(lose_from_aio)
SOURCE(keep_in_read)
SOURCE(keep_in_link)
SOURCE(keep_in_timeout)
SOURCE(keep_in_worker)
SOURCE(keep_in_deferred_work)
SOURCE(keep_in_completion)
SOURCE(keep_in_submission)
SOURCE(keep_in_closed_ring)
SOURCE(lose_from_ring)

struct ring {
	int fd;
	struct io_uring_params params;
	char *shared;
	struct io_uring_sqe *sqes;
	unsigned prepared;
};

static int empty_pipe(void)
{
	int ends[2];
	REQUIRE(pipe(ends) == 0);
	return ends[0];
}

static timer_t make_timer(void *value)
{
	timer_t timer;
	struct sigevent event = { .sigev_signo = SIGUSR1, .sigev_value.sival_ptr = value };
	REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	return timer;
}

static void timers(const long *args __attribute__((unused)))
{
	for (int i = 0; i < EACH; i++) {
		make_timer(keep_in_timer());
		timer_delete(make_timer(lose_with_timer()));
	}
	scrub();
}

static void signals(const long *args __attribute__((unused)))
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	sigprocmask(SIG_BLOCK, &set, NULL);

	for (int i = 0; i < EACH; i++) {
		union sigval value = { .sival_ptr = keep_in_signal() };
		REQUIRE(sigqueue(getpid(), SIGRTMIN, value) == 0);
		value.sival_ptr = keep_in_thread_signal();
		REQUIRE(pthread_sigqueue(pthread_self(), SIGRTMIN, value) == 0);
	}
	scrub();
}

static void notify(int how, void *value)
{
	char name[64];
	sprintf(name, "/heapwatch-test-%d", getpid());
	struct mq_attr size = { .mq_maxmsg = 1, .mq_msgsize = 1 };
	mqd_t queue = mq_open(name, O_RDWR | O_CREAT, 0600, &size);
	struct sigevent event = { .sigev_notify = how,
				  .sigev_signo = SIGUSR1,
				  .sigev_value.sival_ptr = value };

	event.sigev_notify_function = (void (*)(union sigval))(void *)free;
	REQUIRE(queue >= 0 && mq_unlink(name) == 0 && mq_notify(queue, &event) == 0);
}

static void queues(const long *args __attribute__((unused)))
{
	for (int i = 0; i < EACH; i++) {
		notify(SIGEV_SIGNAL, keep_in_queue());
		notify(SIGEV_THREAD, keep_in_queue_for_thread());
	}
	scrub();
}

FRAME static void keep_as_signal_stack(void)
{
	stack_t stack = { .ss_sp = malloc(65536), .ss_size = 65536 };
	REQUIRE(sigaltstack(&stack, NULL) == 0);
}

static void thread(const long *args __attribute__((unused)))
{
	keep_as_signal_stack();
	REQUIRE(syscall(SYS_set_robust_list, keep_as_robust_list(),
			sizeof(struct robust_list_head)) == 0);
	scrub();
}

FRAME static void poll_with_aio(aio_context_t context, int fd, void *data)
{
	struct iocb request = { .aio_data = (uintptr_t)data,
				.aio_lio_opcode = IOCB_CMD_POLL,
				.aio_fildes = fd,
				.aio_buf = POLLIN };
	REQUIRE(syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request }) == 1);
}

FRAME static void take_from_aio(aio_context_t context)
{
	struct io_event event;
	REQUIRE(syscall(SYS_io_getevents, context, 1, 1, &event, NULL) == 1);
}

static void aio(const long *args __attribute__((unused)))
{
	aio_context_t context = 0;
	int empty = empty_pipe(), full[2];

	REQUIRE(pipe(full) == 0 && write(full[1], "", 1) == 1);
	REQUIRE(syscall(SYS_io_setup, 4 * EACH, &context) == 0);
	for (int i = 0; i < EACH; i++) {
		poll_with_aio(context, full[0], lose_from_aio());
		take_from_aio(context);
	}
	for (int i = 0; i < EACH; i++) {
		poll_with_aio(context, empty, keep_in_aio());
		poll_with_aio(context, full[0], keep_in_aio_ring());
	}
	scrub();
}

static struct ring open_ring(unsigned entries, unsigned flags)
{
	struct ring ring = { .params.flags = flags };
	ring.fd = (int)syscall(SYS_io_uring_setup, entries, &ring.params);
	REQUIRE(ring.fd >= 0);

	ring.shared = mmap(NULL, ring.params.sq_off.array + entries * sizeof(unsigned),
			   PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, IORING_OFF_SQ_RING);
	ring.sqes = mmap(NULL, entries * sizeof(*ring.sqes), PROT_READ | PROT_WRITE, MAP_SHARED,
			 ring.fd, IORING_OFF_SQES);
	REQUIRE(ring.shared != MAP_FAILED && ring.sqes != MAP_FAILED);
	return ring;
}

static volatile unsigned *word_at(const struct ring *ring, unsigned offset)
{
	return (volatile unsigned *)(ring->shared + offset);
}

FRAME static void prepare(struct ring *ring, struct io_uring_sqe entry, void *data)
{
	unsigned index = ring->prepared++ % ring->params.sq_entries;
	entry.user_data = (uintptr_t)data;
	ring->sqes[index] = entry;
	word_at(ring, ring->params.sq_off.array)[index] = index;
}

static void submit(struct ring *ring)
{
	unsigned count = ring->prepared - *word_at(ring, ring->params.sq_off.tail);
	*word_at(ring, ring->params.sq_off.tail) = ring->prepared;
	REQUIRE(syscall(SYS_io_uring_enter, ring->fd, count, 0, 0, NULL, 0) == count);
}

/* Returns the ring with no copy of the data left in its entries. */
FRAME static struct ring submit_each(unsigned flags, struct io_uring_sqe entry, void *(*data)(void))
{
	struct ring ring = open_ring(ENTRIES, flags);

	for (int i = 0; i < EACH; i++) {
		prepare(&ring, entry, data());
		if (entry.flags & IOSQE_IO_LINK)
			prepare(&ring, (struct io_uring_sqe){ 0 }, keep_in_link());
		submit(&ring);
	}
	memset(ring.sqes, 0, ENTRIES * sizeof(*ring.sqes));
	return ring;
}

static struct io_uring_sqe read_of(int fd, unsigned flags)
{
	static char byte;
	return (struct io_uring_sqe){ .opcode = IORING_OP_READ,
				      .flags = flags,
				      .fd = fd,
				      .addr = (uintptr_t)&byte,
				      .len = 1 };
}

static void defer_work(void)
{
	static const char bytes[EACH];
	int ends[2];

	REQUIRE(pipe(ends) == 0);
	submit_each(IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN, read_of(ends[0], 0),
		    keep_in_deferred_work);
	REQUIRE(write(ends[1], bytes, EACH) == EACH);
}

/* A splice always goes to a worker thread. With one of those, the rest queue up. */
static void block_worker(void)
{
	unsigned one_each[] = { 1, 1 };
	int ends[2];

	REQUIRE(pipe(ends) == 0);
	REQUIRE(syscall(SYS_io_uring_register, open_ring(1, 0).fd, IORING_REGISTER_IOWQ_MAX_WORKERS,
			one_each, 2) == 0);
	submit_each(0,
		    (struct io_uring_sqe){ .opcode = IORING_OP_SPLICE,
					   .fd = ends[1],
					   .off = -1,
					   .splice_fd_in = empty_pipe(),
					   .splice_off_in = -1,
					   .len = 1 },
		    keep_in_worker);
}

static void uring(const long *args __attribute__((unused)))
{
	static const struct __kernel_timespec hour = { .tv_sec = 3600 };
	const struct io_uring_sqe nothing = { 0 };
	struct ring taken = open_ring(2 * EACH, 0), filled = open_ring(2 * EACH, 0);

	submit_each(0, read_of(empty_pipe(), IOSQE_IO_LINK), keep_in_read);
	submit_each(0,
		    (struct io_uring_sqe){
			    .opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&hour, .len = 1 },
		    keep_in_timeout);
	submit_each(0, nothing, keep_in_completion); /* more than the ring holds */
	defer_work();
	for (int i = 0; i < EACH; i++) {
		prepare(&filled, nothing, keep_in_submission());
		prepare(&taken, nothing, lose_from_ring());
	}
	submit(&taken);
	*word_at(&taken, taken.params.cq_off.head) = EACH;
	scrub();
}

static void worker(const long *args __attribute__((unused)))
{
	block_worker();
	scrub();
}

/* Its mapping keeps the ring alive, where no descriptor leads to it. */
static void closed_ring(const long *args __attribute__((unused)))
{
	close(submit_each(0, read_of(empty_pipe(), 0), keep_in_closed_ring).fd);
	scrub();
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "timers", timers }, { "signals", signals },
		{ "queues", queues }, { "thread", thread },
		{ "aio", aio },	      { "uring", uring },
		{ "worker", worker }, { "closed_ring", closed_ring },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
