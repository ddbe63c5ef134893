/* Calls the C functions, every form of new and delete, and the functions particular to the
 * allocator that targets.mk links it with. */
#include <new>

#include "entry_points.h"

static const std::align_val_t aligned{ ALIGNMENT };
using std::nothrow;

PAIR(by_new, operator new(size), operator delete(p))
PAIR(by_new_array, operator new[](size), operator delete[](p))
PAIR(by_sized, operator new(size), operator delete(p, size))
PAIR(by_sized_array, operator new[](size), operator delete[](p, size))
PAIR(by_nothrow, operator new(size, nothrow), operator delete(p, nothrow))
PAIR(by_nothrow_array, operator new[](size, nothrow), operator delete[](p, nothrow))
PAIR(by_aligned, operator new(size, aligned), operator delete(p, aligned))
PAIR(by_aligned_array, operator new[](size, aligned), operator delete[](p, aligned))
PAIR(by_sized_aligned, operator new(size, aligned), operator delete(p, size, aligned))
PAIR(by_sized_aligned_array, operator new[](size, aligned), operator delete[](p, size, aligned))
PAIR(by_aligned_nothrow, operator new(size, aligned, nothrow), operator delete(p, aligned, nothrow))
PAIR(by_aligned_nothrow_array, operator new[](size, aligned, nothrow),
			       operator delete[](p, aligned, nothrow))

static void operator_calls(const long *)
{
	static const pair pairs[] = {
		by_new,
		by_new_array,
		by_sized,
		by_sized_array,
		by_nothrow,
		by_nothrow_array,
		by_aligned,
		by_aligned_array,
		by_sized_aligned,
		by_sized_aligned_array,
		by_aligned_nothrow,
		by_aligned_nothrow_array,
	};
	run_pairs(pairs, LENGTH(pairs));
}

#if defined(WITH_jemalloc)
#include <jemalloc/jemalloc.h>

PAIR(by_mallocx, mallocx(size, 0), dallocx(p, 0))
PAIR(by_mallocx_aligned, mallocx(size, MALLOCX_ALIGN(ALIGNMENT)),
     sdallocx(p, size, MALLOCX_ALIGN(ALIGNMENT)))
PAIR(by_mallocx_sized, mallocx(size, MALLOCX_ZERO), sdallocx(p, size, 0))
PAIR(by_rallocx, rallocx(OLD_BLOCK, size, 0), sdallocx(p, size, 0))
static const pair own_pairs[] = { by_mallocx, by_mallocx_aligned, by_mallocx_sized, by_rallocx };
#elif defined(WITH_tcmalloc)
#include <gperftools/tcmalloc.h>

PAIR(by_tc_malloc, tc_malloc(size), tc_free_sized(p, size))
PAIR(by_tc_skip_handler, tc_malloc_skip_new_handler(size), tc_cfree(p))
PAIR(by_tc_realloc, tc_realloc(OLD_BLOCK, size), tc_free(p))
PAIR(by_tc_new, tc_new(size), tc_delete_sized(p, size))
static const pair own_pairs[] = { by_tc_malloc, by_tc_skip_handler, by_tc_realloc, by_tc_new };
#elif defined(WITH_mimalloc)
#include <mimalloc.h>

PAIR(by_mi_malloc, mi_malloc(size), mi_free_size(p, size))
PAIR(by_mi_zalloc, mi_zalloc(size), mi_free(p))
PAIR(by_mi_mallocn, mi_mallocn(size / 8, 8), mi_cfree(p))
PAIR(by_mi_aligned, mi_malloc_aligned(size, ALIGNMENT), mi_free_aligned(p, ALIGNMENT))
PAIR(by_mi_heap_malloc, mi_heap_malloc(mi_heap_get_default(), size), mi_free(p))
PAIR(by_mi_realloc_aligned, mi_realloc_aligned(OLD_BLOCK, size, ALIGNMENT), mi_free(p))
PAIR(by_mi_new_n, mi_new_n(size / 8, 8), mi_free(p))
static const pair own_pairs[] = {
	by_mi_malloc,	   by_mi_zalloc,	  by_mi_mallocn, by_mi_aligned,
	by_mi_heap_malloc, by_mi_realloc_aligned, by_mi_new_n,
};
#else
PAIR(by_reallocarray, reallocarray(OLD_BLOCK, size / 8, 8), free(p))
static const pair own_pairs[] = { by_reallocarray };
#endif

static void own_calls(const long *)
{
	run_pairs(own_pairs, LENGTH(own_pairs));
}

static volatile size_t huge = SIZE_MAX / 4;

static void throw_bad_alloc()
{
	throw std::bad_alloc();
}

template <typename Call> static bool throws(Call call)
{
	try {
		call();
	} catch (const std::bad_alloc &) {
		return true;
	}
	return false;
}

/* fail WITH_HANDLER: asks every form of new for too much. */
static void failing_calls(const long *args)
{
	static void *volatile result;

	std::set_new_handler(args[0] ? throw_bad_alloc : nullptr);
	REQUIRE(throws([] { result = operator new(huge); }));
	REQUIRE(throws([] { result = operator new[](huge); }));
	REQUIRE(throws([] { result = operator new(huge, aligned); }));
	REQUIRE(throws([] { result = operator new[](huge, aligned); }));
	std::set_new_handler(nullptr);
	REQUIRE(!result);
}

static void failing_nothrow_calls(const long *)
{
	REQUIRE(!operator new(huge, nothrow) && !operator new[](huge, aligned, nothrow));
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "standard", standard_calls },
		{ "operators", operator_calls },
		{ "own", own_calls },
		{ "fail", failing_calls },
		{ "fail_nothrow", failing_nothrow_calls },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
