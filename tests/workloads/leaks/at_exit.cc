/* Ends in the way that its argument names, with no care for the stale pointers that it leaves.
 * Whatever a function named lose_* allocates is leaked, and whatever keep_* does is not. */
#include <pthread.h>

#include "workload.h"

#define SLOTS 24 /* more than the frames of exit cover */

FRAME static int *lose_early()
{
	return new int;
}

FRAME static int *lose_late()
{
	return new int;
}

FRAME static int *keep_in_frame()
{
	return new int;
}

FRAME static uintptr_t keep_in_saved_register()
{
	return ~reinterpret_cast<uintptr_t>(new int);
}

#define FILL(slots, source)                                                                        \
	int *volatile slots[SLOTS];                                                                \
	for (auto &slot : (slots))                                                                 \
	slot = source()

__attribute__((constructor)) static void start_up(int, char **argv)
{
	if (strcmp(argv[1], "constructor") == 0) {
		FILL(slots, lose_early);
	}
}

FRAME static void leave_behind()
{
	FILL(slots, lose_late);
}

FRAME static void *exit_from_frame(void *)
{
	FILL(slots, keep_in_frame);
	exit(0);
}

FRAME static void exit_with_registers()
{
	uintptr_t first = keep_in_saved_register(), second = keep_in_saved_register();
	asm volatile("not %%rbx\n mov %1, %%r15\n not %%r15\n xor %%edi, %%edi\n"
		     "and $-16, %%rsp\n call exit@PLT"
		     : "+b"(first)
		     : "r"(second)
		     : "r15");
}

int main(int, char **argv)
{
	auto is = [&](const char *name) { return strcmp(argv[1], name) == 0; };

	if (is("return")) {
		FILL(slots, lose_late);
	} else if (is("exit") || is("quick_exit")) {
		void (*end)(int) = is("exit") ? exit : quick_exit;
		leave_behind();
		end(0);
	} else if (is("frame")) {
		exit_from_frame(nullptr);
	} else if (is("handler")) {
		REQUIRE(atexit([] {
				FILL(slots, keep_in_frame);
				_exit(0);
			}) == 0);
	} else if (is("registers")) {
		exit_with_registers();
	} else if (is("thread")) {
		pthread_t thread;
		FILL(slots, keep_in_frame);
		REQUIRE(pthread_create(&thread, nullptr, exit_from_frame, nullptr) == 0);
		pthread_join(thread, nullptr);
	}
	return 0;
}
