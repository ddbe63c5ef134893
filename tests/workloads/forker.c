/* Forks on one CPU, just after waking, so as to preempt whatever runs there. */
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

static void *do_nothing(void *argument)
{
	return argument;
}

/* bustle: for ever, and ready to be preempted at any point, as in a tracepoint's program. */
static void bustle(const long *args)
{
	(void)args;
	REQUIRE(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }) == 0);
	print_ledger();
	for (pthread_t thread;; pthread_join(thread, NULL))
		REQUIRE(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
}

static void nap(long round)
{
	usleep(100 + round * 7919 % 200);
}

FRAME static void one_child(void)
{
	if (vfork() == 0) /* NOLINT: it only exits */
		_exit(0);
	REQUIRE(wait(NULL) > 0);
}

/* children COUNT: each ends at once. */
static void children(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		nap(i);
		one_child();
	}
}

/* namesakes COUNT: children that all get the same pid, as some do once pids wrap around. */
static void namesakes(const long *args)
{
	pid_t pid = 0;

	for (long i = 0; i < args[0]; i++) {
		struct clone_args clone = { .exit_signal = SIGCHLD,
					    .set_tid = pid ? (uintptr_t)&pid : 0,
					    .set_tid_size = pid ? 1 : 0 };
		pid = (pid_t)syscall(SYS_clone3, &clone, sizeof(clone));
		if (pid == 0)
			_exit(0);
		REQUIRE(pid > 0 && wait(NULL) == pid);
	}
}

/* map COUNT: single pages, which stay. */
FRAME static void map(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		nap(i);
		REQUIRE(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "bustle", bustle },
						   { "children", children },
						   { "namesakes", namesakes },
						   { "map", map } };
	cpu_set_t allowed, one;
	int cpu = 0;

	REQUIRE(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	while (!CPU_ISSET(cpu, &allowed))
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
	return serve(commands, LENGTH(commands), argc, argv);
}
