/* Threads that are forever entering and leaving calls that an interrupt would cut short, and one
 * that makes none. Each gives up if a result is not what it should be. */
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define BULK_BYTES (1 << 20)

static int ends[2];
static char sent[BULK_BYTES], received[BULK_BYTES];

static void send_bulk(void)
{
	REQUIRE(write(ends[0], sent, BULK_BYTES) == BULK_BYTES);
}

static void receive_bulk(void)
{
	REQUIRE(recv(ends[1], received, BULK_BYTES, MSG_WAITALL) == BULK_BYTES);
	usleep(500);
}

static void wait_for_events(void)
{
	int events = epoll_create1(0);
	REQUIRE(epoll_wait(events, &(struct epoll_event){ 0 }, 1, 1) == 0);
	close(events);
}

static void compute(void)
{
	free(malloc(100));
}

static struct worker {
	void (*step)(void);
	volatile long rounds;
} workers[] = { { send_bulk, 0 }, { receive_bulk, 0 }, { wait_for_events, 0 }, { compute, 0 } };

static void *work(void *argument)
{
	struct worker *self = argument;
	for (;; self->rounds++)
		self->step();
	return NULL;
}

/* block RAW: every signal, in this thread and those that it starts. The C library spares its own,
 * unless RAW is 1. */
static void block(const long *args)
{
	sigset_t all;
	sigfillset(&all);
	if (args[0])
		syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){ UINT64_MAX }, NULL, 8);
	else
		pthread_sigmask(SIG_SETMASK, &all, NULL);
}

static void *block_and_work(void *worker)
{
	block((long[]){ 1 });
	return work(worker);
}

/* start RAW: with 1, the threads block even the C library's signals. */
static void start(const long *args)
{
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	for (size_t i = 0; i < LENGTH(workers); i++)
		REQUIRE(!pthread_create(&(pthread_t){ 0 }, NULL, args[0] ? block_and_work : work,
					&workers[i]));
}

/* progress: answers once every thread has moved on. */
static void progress(const long *args __attribute__((unused)))
{
	for (size_t i = 0; i < LENGTH(workers); i++) {
		for (long goal = workers[i].rounds + 2; workers[i].rounds < goal;)
			usleep(500);
	}
}

/* lend: stays in vfork until the child has read a line. */
static void lend(const long *args __attribute__((unused)))
{
	char line[16];
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
	if (child == 0)
		_exit(!read_line(line, sizeof(line))); /* NOLINT(clang-analyzer-unix.Vfork) */
	REQUIRE(waitpid(child, NULL, 0) == child);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "block", block }, { "start", start }, { "progress", progress }, { "lend", lend }
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
