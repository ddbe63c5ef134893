/* Counts a thread's instructions with the trap flag, which needs no hardware counter, and unlike
 * callgrind works in a process that heapwatch can attach to. */
#include <signal.h>
#include <stddef.h>

void steps_begin(void);
long steps_end(void);

static volatile long steps;

/* A string instruction traps at each repetition, and counts once. */
static void count(int number __attribute__((unused)), siginfo_t *info,
		  void *context __attribute__((unused)))
{
	static void *latest;

	steps += info->si_addr != latest;
	latest = info->si_addr;
}

void steps_begin(void)
{
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = count, .sa_flags = SA_SIGINFO },
		  NULL);
	steps = 0;
	__asm__ volatile("pushf\n orq $0x100, (%%rsp)\n popf" ::: "cc", "memory");
}

long steps_end(void)
{
	__asm__ volatile("pushf\n andq $~0x100, (%%rsp)\n popf" ::: "cc", "memory");
	return steps;
}
