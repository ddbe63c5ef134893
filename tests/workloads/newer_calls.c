/* Calls the functions of newer_mimalloc.h. */
#include "entry_points.h"
#include "variants/newer_mimalloc.h"

#define BLOCK_BYTES 200

static size_t block_size;
static mi_theap_t *theap;

#define OLD hand_over(TRACK(mi_malloc(24), 24))

PAIR(by_umalloc, mi_umalloc(size, &block_size), mi_ufree(p, &block_size))
PAIR(by_umalloc_small, mi_umalloc_small(size, &block_size), mi_free_small(p))
PAIR(by_umalloc_aligned, mi_umalloc_aligned(size, ALIGNMENT, &block_size), mi_free(p))
PAIR(by_uzalloc_small, mi_uzalloc_small(size, &block_size), mi_free_small_nonnull(p))
PAIR(by_uzalloc_aligned, mi_uzalloc_aligned(size, ALIGNMENT, &block_size), mi_free(p))
PAIR(by_ucalloc, mi_ucalloc(size / 8, 8, &block_size), mi_free(p))
PAIR(by_urealloc, mi_urealloc(OLD, size, &block_size, &block_size), mi_free(p))
PAIR(by_theap_malloc, mi_theap_malloc(theap, size), mi_free(p))
PAIR(by_theap_zalloc_small, mi_theap_zalloc_small(theap, size), mi_free(p))
PAIR(by_theap_aligned, mi_theap_malloc_aligned(theap, size, ALIGNMENT), mi_free(p))
PAIR(by_theap_calloc, mi_theap_calloc(theap, size / 8, 8), mi_free(p))
PAIR(by_theap_realloc, mi_theap_realloc(theap, OLD, size), mi_free(p))

static void newer(const long *args)
{
	static const pair pairs[] = {
		by_umalloc,	  by_umalloc_small,   by_umalloc_aligned,
		by_uzalloc_small, by_uzalloc_aligned, by_ucalloc,
		by_urealloc,	  by_theap_malloc,    by_theap_zalloc_small,
		by_theap_aligned, by_theap_calloc,    by_theap_realloc,
	};
	(void)args;
	theap = mi_heap_theap(mi_heap_new());
	for (size_t i = 0; i < LENGTH(pairs); i++)
		pairs[i](BLOCK_BYTES + i * 8);
}

/* theap COUNT: fills a heap by its theap, then as the default, and destroys it. */
FRAME static void destroy_theap(const long *args)
{
	mi_heap_t *heap = mi_heap_new();

	for (long i = 0; i < args[0]; i++)
		untrack(TRACK(mi_theap_malloc(mi_heap_theap(heap), BLOCK_BYTES), BLOCK_BYTES));
	mi_theap_t *before = mi_theap_set_default(mi_heap_theap(heap));
	for (long i = 0; i < args[0]; i++)
		untrack(TRACK(mi_malloc(BLOCK_BYTES), BLOCK_BYTES));
	/* This one is the C library's, whatever mimalloc's default is. */
	TRACK(malloc(BLOCK_BYTES), BLOCK_BYTES);
	mi_theap_set_default(before);
	TRACK(mi_malloc(BLOCK_BYTES), BLOCK_BYTES);
	mi_heap_destroy(heap);
}

/* novel COUNT */
FRAME static void novel(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		mi_novel_free(1, mi_malloc(BLOCK_BYTES));
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "newer", newer },
		{ "theap", destroy_theap },
		{ "novel", novel },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
