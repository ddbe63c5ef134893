/* A program with a malloc of its own over glibc's, in the middle of which other things happen. */
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include "workload.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */

/* With a header, a block that is counted at the wrong level has the wrong size and address. */
#define HEADER_BYTES 16

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_realloc(void *block, size_t size) __asm__("__libc_realloc");
void real_free(void *block) __asm__("__libc_free");

static void nothing(void)
{
}

/* Runs before and after the real allocator, as a lock and an unlock would. */
static void (*volatile interlude)(void) = nothing;

FRAME void *malloc(size_t size)
{
	interlude();
	char *start = real_malloc(HEADER_BYTES + size);
	interlude();
	return start + HEADER_BYTES;
}

FRAME void *realloc(void *block, size_t size)
{
	interlude();
	char *start =
		real_realloc(block ? (char *)block - HEADER_BYTES : NULL, HEADER_BYTES + size);
	interlude();
	return start + HEADER_BYTES;
}

FRAME static char *allocate_from_large_frame(size_t size)
{
	volatile char message[4096];
	message[0] = 0;
	return (char *)real_malloc(HEADER_BYTES + size) + message[0];
}

__attribute__((noinline)) void *calloc(size_t count, size_t size)
{
	return memset(allocate_from_large_frame(count * size) + HEADER_BYTES, 0, count * size);
}

FRAME void free(void *block)
{
	if (block)
		real_free((char *)block - HEADER_BYTES);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static long rounds;

#define MAX_FIBERS 2048
#define FIBER_STACK_BYTES 8192

static struct fiber {
	ucontext_t context;
	bool is_done;
} fibers[MAX_FIBERS];
static long fiber_count;
static ucontext_t home;
static struct fiber *volatile running; /* one at a time, in whichever thread */

static void yield(void)
{
	if (running)
		swapcontext(&running->context, &home);
}

FRAME static void keep_in_fiber(void)
{
	for (long i = 0; i < rounds; i++)
		TRACK(malloc(1000), 1000);
	running->is_done = true;
	yield();
}

FRAME static void churn_in_fiber(void)
{
	for (long i = 0; i < rounds; i++) {
		struct block block = TRACK(malloc(300), 300);
		untrack(block);
		release(TRACK(realloc(block.address, 3000), 3000));
	}
	running->is_done = true;
	yield();
}

static void *resume_each(void *unused)
{
	for (struct fiber *fiber = fibers; fiber < fibers + fiber_count; fiber++) {
		running = fiber;
		if (!fiber->is_done)
			swapcontext(&home, &fiber->context);
	}
	running = NULL;
	return unused;
}

/* fibers COUNT ROUNDS MIGRATE GAP: each yields inside the allocator; with MIGRATE, to go on in a
 * new thread every time. GAP unused stacks lie between two of theirs. */
static void run_fibers(const long *args)
{
	static char stacks[MAX_FIBERS][FIBER_STACK_BYTES];

	fiber_count = args[0];
	rounds = args[1];
	REQUIRE(fiber_count >= 2 && fiber_count * (1 + args[3]) <= MAX_FIBERS);
	for (long i = 0; i < fiber_count; i++) {
		fibers[i].is_done = false;
		getcontext(&fibers[i].context);
		fibers[i].context.uc_stack =
			(stack_t){ stacks[i * (1 + args[3])], 0, FIBER_STACK_BYTES };
		makecontext(&fibers[i].context, i % 2 ? churn_in_fiber : keep_in_fiber, 0);
	}

	interlude = yield;
	while (!fibers[1].is_done) {
		pthread_t thread;
		if (args[2])
			REQUIRE(!pthread_create(&thread, NULL, resume_each, NULL) &&
				!pthread_join(thread, NULL));
		else
			resume_each(NULL);
	}
	interlude = nothing;
}

static jmp_buf way_out;

static void jump_out(void)
{
	interlude = nothing;
	longjmp(way_out, 1);
}

FRAME static void give_up_in_malloc(int depth)
{
	if (depth)
		give_up_in_malloc(depth - 1);
	interlude = jump_out;
	REQUIRE(malloc(1));
}

/* Its buffer keeps what the call that was left had put on the stack. */
FRAME static void keep_below_buffer(size_t buffer_bytes)
{
	char buffer[buffer_bytes];
	__asm__ volatile("" : : "r"(buffer) : "memory");
	TRACK(malloc(77), 77);
}

FRAME static void jump_then_keep(int depth, size_t buffer_bytes)
{
	if (!setjmp(way_out))
		give_up_in_malloc(depth);
	keep_below_buffer(buffer_bytes);
}

/* jump: leaves malloc by longjmp, then allocates from every depth around the one that it left. */
static void jump(const long *args)
{
	(void)args;
	for (int depth = 0; depth < 4; depth++) {
		for (size_t bytes = 16; bytes < 2000; bytes += 48)
			jump_then_keep(depth, bytes);
	}
}

static void interrupt(void)
{
	interlude = nothing;
	raise(SIGUSR1);
}

FRAME static void on_signal(int number)
{
	(void)number;
	TRACK(malloc(500), 500);
}

/* signals ROUNDS WHERE: a handler allocates inside each malloc, on the same stack (0), or on
 * one that lies below (1) or above it (2). */
FRAME static void signals(const long *args)
{
	static char below[65536];
	char above[sizeof(below)];
	stack_t stack = { args[1] == 1 ? below : above, args[1] ? 0 : SS_DISABLE, sizeof(below) };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };

	REQUIRE(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
	for (long i = 0; i < args[0]; i++) {
		interlude = interrupt;
		TRACK(malloc(40), 40);
	}
}

/* clear ROUNDS */
FRAME static void clear(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		TRACK(calloc(3, 50), 150);
}

static int depth_seen;

static void look_back(void)
{
	void *frames[32];
	interlude = nothing;
	depth_seen = backtrace(frames, LENGTH(frames));
}

/* look_back: prints how many frames backtrace() finds from inside malloc. */
static void print_depth(const long *args)
{
	(void)args;
	interlude = look_back;
	free(malloc(1));
	dprintf(STDERR_FILENO, "%d frames\n", depth_seen);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "fibers", run_fibers },     { "jump", jump },
		{ "signals", signals },	      { "clear", clear },
		{ "look_back", print_depth },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
