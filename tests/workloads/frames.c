/* Stacks that are hard to unwind, or hard to keep apart. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "workload.h"

FRAME static void leaf(void)
{
	TRACK(malloc(40), 40);
}

static inline void keep_on_stack(void *buffer)
{
	__asm__ volatile("" : : "r"(buffer) : "memory");
}

FRAME static void descend(long levels)
{
	if (levels > 1)
		descend(levels - 1);
	else
		leaf();
}

/* deep LEVELS */
FRAME static void deep(const long *args)
{
	descend(args[0]);
}

FRAME static void handler(int number)
{
	(void)number;
	leaf();
}

FRAME static void interrupted(int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
	raise(SIGUSR1);
}

FRAME static void in_handler(const long *args)
{
	(void)args;
	interrupted(0);
}

FRAME static void on_signal_stack(const long *args)
{
	static char memory[1 << 16];
	stack_t stack = { .ss_sp = memory, .ss_size = sizeof(memory) };

	(void)args;
	REQUIRE(sigaltstack(&stack, NULL) == 0);
	interrupted(SA_ONSTACK);
}

/* With both of these, gcc describes the frame by a DWARF expression. */
FRAME static void realigned(const long *args)
{
	_Alignas(128) char aligned[128];

	keep_on_stack(aligned);
	keep_on_stack(alloca(args[0] + 1));
	leaf();
}

/* variable BYTES: the frame is found through rbp, and its size differs from call to call. */
FRAME static void variable(const long *args)
{
	keep_on_stack(alloca(args[0] + 1));
	leaf();
}

/* Most of these frames' pages are never touched. */
#define DEFINE_WIDE(name, bytes)                                                                   \
	FRAME static void name(const long *args)                                                   \
	{                                                                                          \
		char buffer[bytes];                                                                \
		(void)args;                                                                        \
		keep_on_stack(buffer);                                                             \
		leaf();                                                                            \
	}

DEFINE_WIDE(wide, 100000)
DEFINE_WIDE(huge, 3 << 20)

FRAME static void *thread_body(void *unused)
{
	leaf();
	return unused;
}

static void in_thread(const long *args)
{
	pthread_t thread;

	(void)args;
	REQUIRE(pthread_create(&thread, NULL, thread_body, NULL) == 0);
	pthread_join(thread, NULL);
}

FRAME static void coroutine_body(void)
{
	leaf();
}

static void in_coroutine(const long *args)
{
	static char memory[1 << 16];
	ucontext_t caller, coroutine;

	(void)args;
	REQUIRE(getcontext(&coroutine) == 0);
	coroutine.uc_stack = (stack_t){ .ss_sp = memory, .ss_size = sizeof(memory) };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, coroutine_body, 0);
	REQUIRE(swapcontext(&caller, &coroutine) == 0);
}

/* A stack of digit_N frames spells a number, units outermost, and allocates one byte more. */
static void (*const digits[10])(long number, long rest, int places);
static long leaks_per_stack;

#define DEFINE_DIGIT(n)                                                                            \
	FRAME static void digit_##n(long number, long rest, int places)                            \
	{                                                                                          \
		if (places > 1)                                                                    \
			digits[rest / 10 % 10](number, rest / 10, places - 1);                     \
		else if (!leaks_per_stack)                                                         \
			free(malloc(number + 1));                                                  \
		else                                                                               \
			for (volatile long i = 0; i < leaks_per_stack; i++)                        \
				REQUIRE(malloc(16));                                               \
	}

DEFINE_DIGIT(0)
DEFINE_DIGIT(1)
DEFINE_DIGIT(2)
DEFINE_DIGIT(3)
DEFINE_DIGIT(4)
DEFINE_DIGIT(5)
DEFINE_DIGIT(6)
DEFINE_DIGIT(7)
DEFINE_DIGIT(8)
DEFINE_DIGIT(9)

static void (*const digits[10])(long number, long rest, int places) = {
	digit_0, digit_1, digit_2, digit_3, digit_4, digit_5, digit_6, digit_7, digit_8, digit_9,
};

/* spell COUNT PLACES LEAKS: with LEAKS, each stack keeps that many small blocks instead. */
static void spell(const long *args)
{
	leaks_per_stack = args[2];
	for (long number = 0; number < args[0]; number++)
		digits[number % 10](number, number, (int)args[1]);
}

/* spell_below COUNT PLACES: under a large frame that is in use. */
FRAME static void spell_below(const long *args)
{
	char buffer[1 << 16] = { 0 };

	keep_on_stack(buffer);
	spell(args);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "deep", deep },
		{ "in_handler", in_handler },
		{ "on_signal_stack", on_signal_stack },
		{ "realigned", realigned },
		{ "variable", variable },
		{ "wide", wide },
		{ "huge", huge },
		{ "in_thread", in_thread },
		{ "in_coroutine", in_coroutine },
		{ "spell", spell },
		{ "spell_below", spell_below },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
