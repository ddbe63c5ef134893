/* Every entry point of the allocator, and every way in which a call can turn out. */
#include <malloc.h>

#include "workload.h"

/* Volatile, so that the compiler does not object to it. */
static volatile size_t too_much = SIZE_MAX;

#define DEFINE_CALLER(name, size, call)                                                            \
	FRAME static struct block name(void)                                                       \
	{                                                                                          \
		return TRACK(call, size);                                                          \
	}

static inline void *posix_aligned(size_t alignment, size_t size)
{
	void *address;
	return posix_memalign(&address, alignment, size) ? NULL : address;
}

DEFINE_CALLER(by_malloc, 101, malloc(101))
DEFINE_CALLER(by_malloc_of_nothing, 0, malloc(0))
DEFINE_CALLER(by_malloc_mapped, 40 << 20, malloc(40 << 20))
DEFINE_CALLER(by_calloc, 7 * 13, calloc(7, 13))
DEFINE_CALLER(by_realloc, 103, realloc(NULL, 103))
DEFINE_CALLER(by_reallocarray, 5 * 21, reallocarray(NULL, 5, 21))
DEFINE_CALLER(by_posix_memalign, 107, posix_aligned(256, 107))
DEFINE_CALLER(by_aligned_alloc, 512, aligned_alloc(256, 512))
DEFINE_CALLER(by_memalign, 109, memalign(256, 109))
DEFINE_CALLER(by_valloc, 111, valloc(111))
DEFINE_CALLER(by_pvalloc, 113, pvalloc(113))
/* glibc hands these on to malloc. */
DEFINE_CALLER(by_small_posix_memalign, 115, posix_aligned(8, 115))
DEFINE_CALLER(by_small_memalign, 117, memalign(8, 117))

static void keep_two_of_three(struct block (*allocate)(void))
{
	allocate();
	release(allocate());
	allocate();
}

static void common_entry_points(const long *args)
{
	(void)args;
	struct block (*const callers[])(void) = {
		by_malloc,
		by_malloc_of_nothing,
		by_malloc_mapped,
		by_calloc,
		by_realloc,
		by_reallocarray,
		by_posix_memalign,
		by_aligned_alloc,
		by_memalign,
		by_valloc,
		by_small_posix_memalign,
		by_small_memalign,
	};
	for (size_t i = 0; i < LENGTH(callers); i++)
		keep_two_of_three(callers[i]);
}

static void entry_points(const long *args)
{
	common_entry_points(args);
	keep_two_of_three(by_pvalloc);
}

FRAME static struct block original(size_t size)
{
	return TRACK(malloc(size), size);
}

static void failures(const long *args)
{
	(void)args;
	struct block kept = original(100);
	/* A failed posix_memalign leaves its result alone, so it still looks like a block. */
	void *stale = kept.address;

	REQUIRE(!malloc(too_much));
	REQUIRE(!calloc(too_much / 2 + 2, 2)); /* the product wraps round to 2 */
	REQUIRE(posix_memalign(&stale, 3, 64) == EINVAL);
	REQUIRE(posix_memalign(&stale, 64, too_much) == ENOMEM);
	REQUIRE(!aligned_alloc(64, too_much - 63));
	REQUIRE(!valloc(too_much));
	REQUIRE(!realloc(NULL, too_much));
	REQUIRE(!realloc(kept.address, too_much));
	REQUIRE(!reallocarray(kept.address, too_much / 2 + 2, 2));
	REQUIRE(!reallocarray(kept.address, too_much / 2 + 1, 2)); /* wraps round to 0 */
	free(NULL);
}

/* Each returns whether the block moved. */
#define DEFINE_RESIZER(name, call)                                                                 \
	FRAME static bool name(struct block old, size_t size)                                      \
	{                                                                                          \
		uintptr_t before = (uintptr_t)old.address;                                         \
		untrack(old);                                                                      \
		return (uintptr_t)TRACK(call, size).address != before;                             \
	}

DEFINE_RESIZER(grow_in_place, realloc(old.address, size))
DEFINE_RESIZER(grow_by_moving, realloc(old.address, size))
DEFINE_RESIZER(shrink, realloc(old.address, size))
DEFINE_RESIZER(grow_mapped, realloc(old.address, size))
DEFINE_RESIZER(grow_array, reallocarray(old.address, size / 8, 8))

static void resizes(const long *args)
{
	(void)args;
	REQUIRE(!grow_in_place(original(2000), 3000));

	struct block hemmed_in = original(2001);
	original(2002);
	REQUIRE(grow_by_moving(hemmed_in, 9000));

	REQUIRE(!shrink(original(5000), 50));
	grow_mapped(original(40 << 20), 90 << 20);
	grow_array(original(16), 8000);

	struct block doomed = original(77);
	untrack(doomed);
	REQUIRE(!realloc(doomed.address, 0));
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "common_entry_points", common_entry_points },
		{ "entry_points", entry_points },
		{ "failures", failures },
		{ "resizes", resizes },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
