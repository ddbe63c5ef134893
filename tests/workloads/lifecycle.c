/* Forks, execs, loses threads and restricts itself on command, and allocates in between.
 * One thread of one process reads commands at any time; the others wait. */
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

static struct block held[100000];
static size_t held_count;
static size_t inherited_count;

static int serve_commands(int argc, char **argv);

static void hold(struct block block)
{
	REQUIRE(held_count < LENGTH(held));
	held[held_count++] = block;
}

/* keep COUNT SIZE */
FRAME static void keep(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		hold(TRACK(malloc(args[1]), args[1]));
}

/* keep_later COUNT SIZE: the same, from another stack. */
FRAME static void keep_later(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		hold(TRACK(malloc(args[1]), args[1]));
}

/* drop COUNT: frees the newest blocks. Inherited ones are not in this process's ledger. */
static void drop(const long *args)
{
	REQUIRE((size_t)args[0] <= held_count);
	for (long i = 0; i < args[0]; i++) {
		if (--held_count < inherited_count)
			free(held[--inherited_count].address);
		else
			release(held[held_count]);
	}
}

/* hog: fills megabyte after megabyte, until it is killed. */
FRAME static void hog(const long *args)
{
	(void)args;
	for (int i = 0; i < 1024; i++) {
		memset(TRACK(malloc(1 << 20), 1 << 20).address, 1, 1 << 20);
		print_ledger();
	}
	give_up(__LINE__, "no limit stopped it");
}

static void start_empty_ledger(void)
{
	memset(ledger, 0, sizeof(ledger));
	inherited_count = held_count;
}

static pid_t fork_as(pid_t pid)
{
	struct clone_args args = {
		.exit_signal = SIGCHLD,
		.set_tid = (uintptr_t)&pid,
		.set_tid_size = 1,
	};
	return (pid_t)syscall(SYS_clone3, &args, sizeof(args));
}

static void await_success(pid_t child)
{
	int status = -1;
	REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* fork [PID]: the child takes the commands, and the parent answers the one that ends it. */
static void fork_child(const long *args)
{
	pid_t child = args[0] ? fork_as((pid_t)args[0]) : fork();
	if (child == 0)
		start_empty_ledger();
	else
		await_success(child);
}

/* daemonise [MORE]: the grandchild takes the commands, in a session of its own, or its descendant
 * that many generations on. */
static void daemonise(const long *args)
{
	if (fork() != 0)
		_exit(0);
	REQUIRE(setsid() > 0);
	for (long i = 0; i <= args[0]; i++) {
		if (fork() != 0)
			_exit(0);
	}
	start_empty_ledger();
}

/* breed COUNT: forks a child each millisecond, which only waits to be killed. */
static void breed(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		pid_t child = fork();
		REQUIRE(child >= 0);
		if (child == 0) {
			for (;;)
				pause();
		}
		usleep(1000);
	}
}

static void *serve_after(void *thread)
{
	REQUIRE(pthread_join((pthread_t)thread, NULL) == 0);
	exit(serve_commands(0, NULL));
}

/* leave_thread: a new thread takes the commands, and this one, at first the main one, ends. */
static void leave_thread(const long *args)
{
	pthread_t successor;
	(void)args;
	REQUIRE(pthread_create(&successor, NULL, serve_after, (void *)pthread_self()) == 0);
	pthread_exit(NULL);
}

static void *exec_next(void *unused)
{
	const char *program = getenv("NEXT_PROGRAM");
	(void)unused;
	REQUIRE(program);
	execl(program, program, NULL);
	give_up(__LINE__, "exec failed");
}

/* exec IN_WORKER: becomes $NEXT_PROGRAM. */
static void exec(const long *args)
{
	pthread_t worker;
	if (!args[0])
		exec_next(NULL);
	REQUIRE(pthread_create(&worker, NULL, exec_next, NULL) == 0);
	pthread_join(worker, NULL);
}

#define ALLOW(call)                                                                                \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1),                                     \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* seccomp: from now on, any system call that the program does not need kills it. */
static void enter_seccomp(const long *args)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(read),
		ALLOW(write),
		ALLOW(brk),
		ALLOW(getpid),
		ALLOW(getrandom),
		ALLOW(exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = { LENGTH(filter), filter };
	(void)args;
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void *malloc_hook(size_t size)
{
	return calloc(1, size);
}

/* patch: writes a jump over the start of malloc, as hooking libraries do. */
static void patch_malloc(const long *args)
{
	unsigned char jump[12] = { 0x48, 0xb8, [10] = 0xff, 0xe0 }; /* movabs rax; jmp rax */
	void *hook = malloc_hook;
	char *entry = (char *)malloc;
	char *page = entry - (uintptr_t)entry % 4096;

	(void)args;
	memcpy(&jump[2], &hook, sizeof(hook));
	REQUIRE(mprotect(page, 8192, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
	memcpy(entry, jump, sizeof(jump));
	REQUIRE(mprotect(page, 8192, PROT_READ | PROT_EXEC) == 0);
}

/* exit STATUS */
static void leave(const long *args)
{
	exit((int)args[0]);
}

static int serve_commands(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "keep", keep },	   { "keep_later", keep_later },
		{ "drop", drop },	   { "hog", hog },
		{ "fork", fork_child },	   { "daemonise", daemonise },
		{ "breed", breed },	   { "leave_thread", leave_thread },
		{ "exec", exec },	   { "seccomp", enter_seccomp },
		{ "patch", patch_malloc }, { "exit", leave },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}

int main(int argc, char **argv)
{
	return serve_commands(argc, argv);
}
