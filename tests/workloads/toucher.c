/* Touches pages in each way that the kernel has, and never calls an allocator. Sizes are in KiB. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

#define PAGE 4096
#define HUGE_PAGE (2L << 20)

/* Mapped before any attach. Each command takes its memory from what is left. */
static char *unused;
static char *filled;
static long filled_bytes;
static pthread_barrier_t turn;

static char *take(long kib)
{
	char *start = unused + -(uintptr_t)unused % HUGE_PAGE;
	unused = start + (kib << 10);
	return start;
}

static char *map(long bytes)
{
	char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(start != MAP_FAILED);
	madvise(start, bytes, MADV_NOHUGEPAGE);
	return start;
}

__attribute__((always_inline)) static inline void write_pages(volatile char *start, long bytes)
{
	for (long at = 0; at < bytes; at += PAGE)
		start[at + PAGE - 1] = 1;
}

__attribute__((always_inline)) static inline void read_pages(const volatile char *start, long bytes)
{
	for (long at = 0; at < bytes; at += PAGE)
		(void)start[at];
}

FRAME static void fill(const long *args)
{
	filled = take(args[0]);
	filled_bytes = args[0] << 10;
	write_pages(filled, filled_bytes);
}

FRAME static void fill_huge(const long *args)
{
	char *start = take(args[0]);
	REQUIRE(madvise(start, args[0] << 10, MADV_HUGEPAGE) == 0);
	write_pages(start, args[0] << 10);
}

FRAME static void fill_by_read(const long *args)
{
	int zeros = open("/dev/zero", O_RDONLY);
	REQUIRE(read(zeros, take(args[0]), args[0] << 10) == args[0] << 10);
	close(zeros);
}

FRAME static void fill_and_move(const long *args)
{
	long bytes = args[0] << 10;
	char *start = take(args[0]);
	write_pages(start, bytes);
	REQUIRE(mremap(start, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, take(args[0])) !=
		MAP_FAILED);
}

FRAME static void only_read(const long *args)
{
	read_pages(take(args[0]), args[0] << 10);
}

FRAME static void fill_shared(const long *args)
{
	char *start = mmap(NULL, args[0] << 10, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			   -1, 0);
	REQUIRE(start != MAP_FAILED);
	write_pages(start, args[0] << 10);
}

/* A fork makes every page of the last `fill` fault again. */
FRAME static void write_after_fork(const long *args __attribute__((unused)))
{
	pid_t child = fork();
	if (!child)
		_exit(0);
	REQUIRE(waitpid(child, NULL, 0) == child);
	write_pages(filled, filled_bytes);
}

/* From the start of the last `fill`. */
static void give_back(const long *args)
{
	REQUIRE(madvise(filled, args[0] << 10, MADV_DONTNEED) == 0);
}

/* KIB ROUNDS: the last round stays. */
FRAME static void churn(const long *args)
{
	char *start = take(args[0]);
	for (long round = 0; round < args[1]; round++) {
		REQUIRE(madvise(start, args[0] << 10, MADV_DONTNEED) == 0);
		write_pages(start, args[0] << 10);
	}
}

FRAME static void *fill_in_old_thread(void *unused_argument)
{
	pthread_barrier_wait(&turn);
	write_pages(filled, filled_bytes);
	pthread_barrier_wait(&turn);
	return unused_argument;
}

FRAME static void *fill_in_new_thread(void *unused_argument)
{
	write_pages(filled, filled_bytes);
	return unused_argument;
}

static void old_thread(const long *args)
{
	filled = take(args[0]);
	filled_bytes = args[0] << 10;
	pthread_barrier_wait(&turn);
	pthread_barrier_wait(&turn);
}

static void new_thread(const long *args)
{
	pthread_t thread;
	filled = take(args[0]);
	filled_bytes = args[0] << 10;
	REQUIRE(!pthread_create(&thread, NULL, fill_in_new_thread, NULL));
	pthread_join(thread, NULL);
}

FRAME static void touch_and_unmap(long bytes)
{
	char *start = map(bytes);
	write_pages(start, bytes);
	munmap(start, bytes);
}

/* For ever. */
static void map_and_unmap(const long *args __attribute__((unused)))
{
	for (;;)
		munmap(map(PAGE), PAGE);
}

FRAME static void append(char *end, long bytes)
{
	write_pages(end, bytes);
}

/* For ever: one array fills at 100 steps a second, beside pages that come and go. */
static void *grow(void *step_bytes)
{
	for (char *end = map(1L << 30);; end += (long)step_bytes) {
		append(end, (long)step_bytes);
		touch_and_unmap(PAGE);
		usleep(10000);
	}
	return NULL;
}

static void start_growing(const long *args)
{
	pthread_t thread;
	REQUIRE(!pthread_create(&thread, NULL, grow, (void *)(args[0] << 10)));
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "fill", fill },
		{ "fill_huge", fill_huge },
		{ "fill_by_read", fill_by_read },
		{ "fill_and_move", fill_and_move },
		{ "fill_shared", fill_shared },
		{ "only_read", only_read },
		{ "write_after_fork", write_after_fork },
		{ "give_back", give_back },
		{ "churn", churn },
		{ "map_and_unmap", map_and_unmap },
		{ "old_thread", old_thread },
		{ "new_thread", new_thread },
		{ "start_growing", start_growing },
	};
	pthread_t thread;

	unused = map(1L << 30);
	pthread_barrier_init(&turn, NULL, 2);
	REQUIRE(!pthread_create(&thread, NULL, fill_in_old_thread, NULL));
	return serve(commands, LENGTH(commands), argc, argv);
}
