/* Allocates in threads, coroutines and processes that are not what the gate might expect. */
#include <asm/prctl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "workload.h"

#define BLOCK_BYTES 64
#define SMALL_STACK_BYTES (16 << 10)
#define LARGE_STACK_BYTES (256 << 10)
#define TRAP_FLAG 0x100

static _Alignas(1 << 16) char small_stacks[2][SMALL_STACK_BYTES];
static long pairs;

/* An allocator that needs no thread-local storage. Its blocks are only addresses. */
void *bare_malloc(size_t size);
void bare_free(void *block);
static uintptr_t bare_next = 1 << 20;
static void *volatile bare_freed;

FRAME void *bare_malloc(size_t size)
{
	return (void *)__atomic_fetch_add(&bare_next, size, __ATOMIC_RELAXED);
}

FRAME void bare_free(void *block)
{
	bare_freed = block;
}

/* The ledger's own counters would keep the threads from allocating at the same instant. */
static void enter_pairs(const char *function, long count)
{
	struct account *account = account_of(function);
	account->allocs += count;
	account->frees += count;
	account->alloc_bytes += count * BLOCK_BYTES;
	account->freed_bytes += count * BLOCK_BYTES;
}

static void take_own_cpu(size_t number)
{
	cpu_set_t allowed, one;
	CPU_ZERO(&one);
	REQUIRE(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	number %= CPU_COUNT(&allowed);
	for (int cpu = 0; !CPU_COUNT(&one); cpu++) {
		if (CPU_ISSET(cpu, &allowed) && !number--)
			CPU_SET(cpu, &one);
	}
	REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
}

FRAME static void *churn(void *number)
{
	if (number)
		take_own_cpu((size_t)number);
	for (long i = 0; i < pairs; i++)
		free(malloc(BLOCK_BYTES));
	return NULL;
}

static pthread_t start_on(char *stack, size_t bytes, size_t number)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	REQUIRE(pthread_attr_setstack(&attributes, stack, bytes) == 0);
	REQUIRE(pthread_create(&thread, &attributes, churn, (void *)number) == 0);
	return thread;
}

/* pair PAIRS DISTANCE: two threads at once, on small stacks that start so far apart. */
static void pair(const long *args)
{
	char *stacks = mmap(NULL, args[1] + SMALL_STACK_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(stacks != MAP_FAILED);
	pairs = args[0];
	pthread_t first = start_on(stacks, SMALL_STACK_BYTES, 2);
	pthread_t second = start_on(stacks + args[1], SMALL_STACK_BYTES, 1);
	REQUIRE(pthread_join(first, NULL) == 0 && pthread_join(second, NULL) == 0);
	enter_pairs("churn", 2 * pairs);
}

/* succession THREADS PAIRS: one thread after another, each with a thread pointer of its own. */
static void succession(const long *args)
{
	static char stacks[4 << 20];
	const size_t step = 64;
	REQUIRE(args[0] * step + SMALL_STACK_BYTES <= sizeof(stacks));
	pairs = args[1];
	for (long i = 0; i < args[0]; i++)
		REQUIRE(!pthread_join(start_on(stacks + i * step, SMALL_STACK_BYTES, 0), NULL));
	enter_pairs("churn", args[0] * pairs);
}

static bool drops_tls;

FRAME static int churn_bare(void *number)
{
	take_own_cpu((size_t)number);
	if (drops_tls)
		syscall(SYS_arch_prctl, ARCH_SET_FS, 0);
	for (long i = 0; i < pairs; i++)
		bare_free(bare_malloc(BLOCK_BYTES));
	return 0;
}

/* bare PAIRS DROPS: two threads with the main thread's thread pointer, or else with none. */
static void bare(const long *args)
{
	const int flags = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_PARENT_SETTID |
			  CLONE_CHILD_CLEARTID;
	static pid_t tids[LENGTH(small_stacks)];
	pairs = args[0];
	drops_tls = args[1];

	/* The loader's resolver needs the thread pointer, so this is called once beforehand. */
	syscall(SYS_getpid);
	for (size_t i = 0; i < LENGTH(tids); i++)
		REQUIRE(clone(churn_bare, small_stacks[i] + SMALL_STACK_BYTES, flags, (void *)i,
			      &tids[i], NULL, &tids[i]) > 0);
	for (size_t i = 0; i < LENGTH(tids); i++) {
		for (pid_t tid; (tid = __atomic_load_n(&tids[i], __ATOMIC_ACQUIRE));)
			syscall(SYS_futex, &tids[i], FUTEX_WAIT, tid, NULL);
	}
	enter_pairs("churn_bare", 2 * pairs);
}

static int wait_for_ever(void *unused)
{
	(void)unused;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;)
		pause();
	return 0;
}

/* share: starts another process in this one's memory. */
static void share(const long *args)
{
	(void)args;
	REQUIRE(clone(wait_for_ever, small_stacks[0] + SMALL_STACK_BYTES, CLONE_VM, NULL) > 0);
}

/* Further into malloc, a coroutine would hold what the next one needs. */
static ucontext_t scheduler, coroutines[8];
static size_t current, steps;

static void on_step(int signal, siginfo_t *info, void *context)
{
	greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
	(void)signal, (void)info;

	if ((steps || saved[REG_RIP] == (greg_t)malloc) && steps++ == current) {
		saved[REG_EFL] &= ~TRAP_FLAG;
		REQUIRE(swapcontext(&coroutines[current], &scheduler) == 0);
	}
}

FRAME static void allocate_in_steps(void)
{
	__asm__ volatile("sub $128, %%rsp\n pushf\n orq %0, (%%rsp)\n popf\n add $128, %%rsp" ::"i"(
		TRAP_FLAG));
	release(TRACK(malloc(100), 100));
}

/* suspend: a signal handler switches away from a coroutine at each of malloc's first steps. */
static void suspend(const long *args)
{
	static char stacks[LENGTH(coroutines)][LARGE_STACK_BYTES];
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };
	(void)args;

	free(malloc(1));
	REQUIRE(sigaction(SIGTRAP, &action, NULL) == 0);
	for (current = 0; current < LENGTH(coroutines); current++) {
		ucontext_t *next = &coroutines[current];
		REQUIRE(getcontext(next) == 0);
		next->uc_stack = (stack_t){ .ss_sp = stacks[current], .ss_size = sizeof(*stacks) };
		next->uc_link = &scheduler;
		makecontext(next, allocate_in_steps, 0);
		steps = 0;
		REQUIRE(swapcontext(&scheduler, next) == 0);
	}
}

static void resume(const long *args)
{
	(void)args;
	for (current = 0; current < LENGTH(coroutines); current++)
		REQUIRE(swapcontext(&scheduler, &coroutines[current]) == 0);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "pair", pair },   { "succession", succession }, { "bare", bare },
		{ "share", share }, { "suspend", suspend },	  { "resume", resume },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
