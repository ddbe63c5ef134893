/* Fills one of jemalloc's arenas or mimalloc's heaps, and frees it all at once. */
#include "workload.h"

#define BLOCK_BYTES 200UL

#ifdef WITH_jemalloc
#include <jemalloc/jemalloc.h>

static unsigned heap;
#define FLAGS (MALLOCX_ARENA(heap) | MALLOCX_TCACHE_NONE)
#define HEAP_MALLOC(size) mallocx(size, FLAGS)
#define HEAP_REALLOC(address, size) rallocx(address, size, FLAGS)

/* With `by_mib`, as programs do that call it often. */
static int control(const char *name, bool by_mib, void *old, void *new)
{
	size_t mib[4], length = LENGTH(mib), size = sizeof(unsigned);
	size_t *old_size = old ? &size : NULL, new_size = new ? size : 0;

	if (!by_mib)
		return mallctl(name, old, old_size, new, new_size);
	REQUIRE(mallctlnametomib(name, mib, &length) == 0);
	return mallctlbymib(mib, length, old, old_size, new, new_size);
}

/* A thread's cache would mix the arenas' blocks. */
static void make_heap(void)
{
	REQUIRE(mallctl("thread.tcache.enabled", NULL, NULL, &(bool){ false }, sizeof(bool)) == 0);
	REQUIRE(control("arenas.create", false, &heap, NULL) == 0);
}

static void set_default(bool is_heap, bool by_mib)
{
	unsigned arena = is_heap ? heap : 0;
	REQUIRE(control("thread.arena", by_mib, NULL, &arena) == 0);
}

static void empty_heap(bool resets, bool by_mib)
{
	char name[32];
	sprintf(name, "arena.%u.%s", heap, resets ? "reset" : "destroy");
	REQUIRE(control(name, by_mib, NULL, NULL) == 0);
}

/* An arena that a thread uses cannot be destroyed. */
static void spare_blocks(void)
{
	char name[32];
	sprintf(name, "arena.%u.destroy", heap);
	set_default(true, false);
	REQUIRE(control(name, false, NULL, NULL) == EFAULT);
	REQUIRE(control(name, true, NULL, NULL) == EFAULT);
	set_default(false, false);
}
#else
#include <mimalloc.h>

static mi_heap_t *heap;
#define HEAP_MALLOC(size) mi_heap_malloc(heap, size)
#define HEAP_REALLOC(address, size) mi_heap_realloc(heap, address, size)

static void make_heap(void)
{
	heap = mi_heap_new();
}

static void set_default(bool is_heap, bool by_mib)
{
	(void)by_mib;
	mi_heap_set_default(is_heap ? heap : mi_heap_get_backing());
}

static void empty_heap(bool resets, bool by_mib)
{
	(void)resets, (void)by_mib;
	mi_heap_destroy(heap);
}

/* A deleted heap's blocks stay, and the next heap may get its address. */
static void spare_blocks(void)
{
	mi_heap_delete(heap);
	make_heap();
	mi_heap_destroy(heap);
}
#endif

static struct block in_heap[4096];
static size_t in_heap_count;

static void note(struct block block)
{
	REQUIRE(in_heap_count < LENGTH(in_heap));
	in_heap[in_heap_count++] = block;
}

static void make(const long *args)
{
	(void)args;
	make_heap();
}

/* fill COUNT: frees one block in four. */
FRAME static void fill(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		struct block block = TRACK(HEAP_MALLOC(BLOCK_BYTES), BLOCK_BYTES);
		if (i % 4)
			note(block);
		else
			release(block);
	}
}

/* default COUNT BY_MIB */
FRAME static void fill_as_default(const long *args)
{
	set_default(true, args[1]);
	for (long i = 0; i < args[0]; i++)
		note(TRACK(malloc(BLOCK_BYTES), BLOCK_BYTES));
	set_default(false, args[1]);
}

#define OLD(call) hand_over(TRACK(call, BLOCK_BYTES))

static void *hand_over(struct block block)
{
	untrack(block);
	return block.address;
}

/* A block that moves changes its heap, and one that stays does not. */
FRAME static void resize(const long *args)
{
	static void *volatile kept[2];
	size_t moved = 16 * BLOCK_BYTES, same = BLOCK_BYTES - 1;

	(void)args;
	note(TRACK(HEAP_REALLOC(OLD(malloc(BLOCK_BYTES)), moved), moved));
	kept[0] = TRACK(HEAP_REALLOC(OLD(malloc(BLOCK_BYTES)), same), same).address;
	kept[1] = TRACK(realloc(OLD(HEAP_MALLOC(BLOCK_BYTES)), moved), moved).address;
	note(TRACK(realloc(OLD(HEAP_MALLOC(BLOCK_BYTES)), same), same));
	REQUIRE(kept[0] != kept[1]);
}

/* empty RESETS BY_MIB */
static void empty(const long *args)
{
	empty_heap(args[0], args[1]);
	while (in_heap_count) {
		untrack(in_heap[--in_heap_count]);
		in_heap[in_heap_count].address = NULL;
	}
}

static void spare(const long *args)
{
	(void)args;
	spare_blocks();
}

/* lose COUNT */
FRAME static void lose_blocks(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		TRACK(malloc(3 * BLOCK_BYTES), 3 * BLOCK_BYTES);
}

#ifndef WITH_jemalloc
FRAME static void copy_strings(const long *args)
{
	static char text[3 * 4096];

	(void)args;
	memset(text, 'x', sizeof(text) - 1);
	const char *tail = text + sizeof(text) - 41;
	TRACK(mi_strdup(text), sizeof(text));
	TRACK(mi_strndup(text, 50), 51);
	TRACK(mi_strndup(tail, 100), 41);
	release(TRACK(mi_heap_strdup(heap, tail), 41));
	note(TRACK(mi_heap_strndup(heap, text, 500), 501));
	REQUIRE(!mi_strdup(NULL));
}
#endif

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "make", make },
		{ "fill", fill },
		{ "default", fill_as_default },
		{ "resize", resize },
		{ "empty", empty },
		{ "spare", spare },
		{ "lose", lose_blocks },
#ifndef WITH_jemalloc
		{ "strings", copy_strings },
#endif
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
