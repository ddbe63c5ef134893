/* Leaks through each kind of allocator, and has a suppression of its own. */
#include "scrub.h"

static void *volatile sink;

#ifdef COMPUTED
#define OWN_SUPPRESSIONS (getenv("SUPPRESSIONS") ?: own)
#else
#define OWN_SUPPRESSIONS own
#endif

const char *own = "# Known.\nleak:lose_knowingly\n";

extern "C" const char *__lsan_default_suppressions() // NOLINT: LeakSanitizer's name
{
#ifdef LITERAL
	return "leak:lose_knowingly";
#else
	return OWN_SUPPRESSIONS;
#endif
}

/* When optimised, it jumps to the allocator and is in no stack. */
__attribute__((noinline)) static void *allocate_aligned()
{
	return aligned_alloc(64, 64);
}

#define LOSE(name, allocation)                                                                     \
	FRAME static void name()                                                                   \
	{                                                                                          \
		sink = allocation;                                                                 \
	}

LOSE(lose_knowingly, malloc(10))
LOSE(lose_plain, malloc(20))
LOSE(lose_copy, strdup("text"))
LOSE(lose_zeroed, calloc(1, 200))
LOSE(lose_object, new int)
LOSE(lose_array, new int[10])
LOSE(lose_wrapped, allocate_aligned())

int main()
{
	lose_knowingly();
	lose_plain();
	lose_copy();
	lose_zeroed();
	lose_object();
	lose_array();
	lose_wrapped();
	sink = nullptr;
	scrub();
}
