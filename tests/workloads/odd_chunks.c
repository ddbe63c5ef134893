/* Puts glibc's heap into states that mislead a walker. It dumps its blocks as heap_ledger does. */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "workload.h"

#define MIB (1UL << 20)

static struct {
	uint64_t *address;
	size_t usable_bytes;
} entries[1 << 16];
static size_t count;

static void *enter(void *address)
{
	REQUIRE(address && count < LENGTH(entries));
	entries[count].address = address;
	entries[count++].usable_bytes = malloc_usable_size(address);
	return address;
}

static void *map(void *address, size_t bytes, int flags)
{
	address = mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
		       -1, 0);
	REQUIRE(address != MAP_FAILED);
	return address;
}

static void run_thread(void *(*run)(void *), const void *argument)
{
	pthread_t thread;

	REQUIRE(pthread_create(&thread, NULL, run, (void *)argument) == 0);
	REQUIRE(pthread_join(thread, NULL) == 0);
}

/* Keeps that many, and frees as many from between them. */
static void fill_with(void *(*allocate)(size_t), void (*give_back)(void *), long kept)
{
	void **freed = NULL;

	for (long i = 0; i < kept; i++) {
		size_t size = 24 + i * 37 % 700;
		void **block = allocate(size);

		*block = freed;
		freed = block;
		memset(enter(allocate(size)), 'x', size);
	}
	for (void **next; freed; freed = next) {
		next = *freed;
		give_back(freed);
	}
}

/* fill COUNT */
static void fill(const long *args)
{
	fill_with(malloc, free, args[0]);
}

static void *fill_and_exit(void *args)
{
	fill(args);
	return NULL;
}

/* fill_on_thread COUNT */
static void fill_on_thread(const long *args)
{
	run_thread(fill_and_exit, args);
}

/* fill_second COUNT: with a second C library. */
static void fill_second(const long *args)
{
	void *library = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
	void *(*second_malloc)(size_t) = library ? dlsym(library, "malloc") : NULL;

	REQUIRE(second_malloc && second_malloc != malloc);
	enter(second_malloc(MIB));
	fill_with(second_malloc, dlsym(library, "free"), args[0]);
}

/* own_break BYTES: takes them with sbrk, and prints where they are. */
static void own_break(const long *args)
{
	char *start = sbrk(args[0]), line[64];

	REQUIRE((intptr_t)start != -1);
	memset(start, 'y', args[0]);
	REQUIRE(write(STDOUT_FILENO, line, sprintf(line, "break %p\n", start)) > 0);
}

/* block_break: maps a page in the way of brk. */
static void block_break(const long *args __attribute__((unused)))
{
	uintptr_t page = getpagesize();
	map((void *)(((uintptr_t)sbrk(0) + 2 * page) & -page), page, MAP_FIXED_NOREPLACE);
}

/* mapped: chunks with mappings of their own, aligned, moved and cut, and each beside other memory.
 */
static void mapped(const long *args __attribute__((unused)))
{
	for (size_t alignment = 16; alignment <= 4 * MIB; alignment *= 2) {
		memset(enter(memalign(alignment, MIB)), 'z', MIB);
		memset(map(NULL, MIB / 8, 0), 'y', MIB / 8);
		enter(realloc(memalign(alignment, MIB), 9 * MIB + 4096));
		enter(realloc(memalign(alignment, 2 * MIB), MIB / 2));
	}
}

/* decoys: puts copies of a mapped chunk's header into other memory and into a block. */
static void decoys(const long *args __attribute__((unused)))
{
	const char *header = (char *)enter(malloc(MIB / 4)) - 16;
	char *other = memset(map(NULL, 2 * MIB, 0), 'y', 2 * MIB);
	char *block = enter(memalign(getpagesize(), 2 * MIB));

	memcpy(other + MIB / 4, header, 16);
	memcpy(other + MIB, header, 16);
	memcpy(block + MIB, header, 16);
}

/* stale_keys: makes live blocks that are exact copies of cached ones, and of an empty tcache. */
static void stale_keys(const long *args __attribute__((unused)))
{
	uint64_t *volatile cached = malloc(40);

	for (size_t size = 560; size < 800; size += 16)
		enter(calloc(1, size));
	for (int i = 0; i < 100; i++)
		enter(malloc(40));
	free(cached);
	for (size_t i = count - 100; i < count; i++) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it copies what free left there */
		memcpy(entries[i].address, cached, 16);
	}
}

static sem_t filled;

static void *fill_and_wait(void *args)
{
	fill(args);
	sem_post(&filled);
	pause();
	return NULL;
}

/* stack_in_block COUNT: fills on a thread whose stack, and so whose variables, are in a block. */
static void stack_in_block(const long *args)
{
	pthread_attr_t attributes;
	pthread_t thread;

	sem_init(&filled, 0, 0);
	pthread_attr_init(&attributes);
	REQUIRE(pthread_attr_setstack(&attributes, enter(malloc(MIB)), MIB) == 0);
	REQUIRE(pthread_create(&thread, &attributes, fill_and_wait, (void *)args) == 0);
	while (sem_wait(&filled))
		;
}

/* overwrite INDEX VALUE: sets the size of that block's chunk, as an overrun of the one before does.
 */
static void overwrite(const long *args)
{
	entries[args[0]].address[-1] = args[1];
}

/* forge_free INDEX: clears the flag by which the next chunk says that this block is used. */
static void forge_free(const long *args)
{
	entries[args[0]].address[entries[args[0]].usable_bytes / 8] &= ~1UL;
}

/* break_ring: clears each pointer to the main arena in the arena of the last block. */
static void break_ring(const long *args __attribute__((unused)))
{
	uint64_t *arena = *(uint64_t **)((uintptr_t)entries[count - 1].address & -(64 * MIB));
	int cleared = 0;

	for (size_t i = 0; i < 2200 / sizeof(*arena); i++) {
		Dl_info library;
		if (dladdr((void *)arena[i], &library)) {
			arena[i] = 0;
			cleared++;
		}
	}
	REQUIRE(cleared);
}

static void dump(const long *args __attribute__((unused)))
{
	char name[32];
	sprintf(name, "ledger.%d", getpid());
	int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	REQUIRE(write(fd, entries, count * sizeof(*entries)) ==
		(ssize_t)(count * sizeof(*entries)));
	close(fd);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "fill", fill },
		{ "fill_on_thread", fill_on_thread },
		{ "fill_second", fill_second },
		{ "own_break", own_break },
		{ "block_break", block_break },
		{ "mapped", mapped },
		{ "decoys", decoys },
		{ "stale_keys", stale_keys },
		{ "stack_in_block", stack_in_block },
		{ "overwrite", overwrite },
		{ "forge_free", forge_free },
		{ "break_ring", break_ring },
		{ "dump", dump },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
