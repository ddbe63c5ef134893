/* Takes memory of each kind from outside the allocator. The ledger has address space. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "workload.h"

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define MOST_KEPT 4096

enum kind {
	ANONYMOUS,
	BREAK,
	SHARED,
	MEMFD,
	SYSTEM_V,
	TMPFS,
	DISK_FILE,
	KINDS
};

static struct queue {
	struct block blocks[MOST_KEPT];
	long first;
	long end;
} queues[KINDS];

static void *checked(void *start)
{
	REQUIRE(start != MAP_FAILED);
	return start;
}

/* Closes `fd`. */
static void *map_new_file(int fd, long bytes)
{
	REQUIRE(ftruncate(fd, bytes) == 0);
	void *start = checked(mmap(NULL, bytes, READ_WRITE, MAP_SHARED, fd, 0));
	close(fd);
	return start;
}

FRAME static struct block take_anonymous(long bytes)
{
	return TRACK(checked(mmap(NULL, bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
		     bytes);
}

FRAME static struct block take_brk(long bytes)
{
	return TRACK(checked(sbrk(bytes)), bytes);
}

FRAME static struct block take_shared(long bytes)
{
	return TRACK(checked(mmap(NULL, bytes, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
		     bytes);
}

FRAME static struct block take_memfd(long bytes)
{
	return TRACK(map_new_file(memfd_create("segment", 0), bytes), bytes);
}

/* It asks for a little less, and the segment goes with its last user. */
FRAME static struct block take_sysv(long bytes)
{
	int id = shmget(IPC_PRIVATE, bytes - 100, 0600);
	void *start = shmat(id, NULL, 0);
	REQUIRE(shmctl(id, IPC_RMID, NULL) == 0);
	return TRACK(checked(start), bytes);
}

FRAME static struct block take_tmpfs(long bytes)
{
	return TRACK(map_new_file(open("/dev/shm", O_TMPFILE | O_RDWR, 0600), bytes), bytes);
}

/* It cannot be written. */
FRAME static struct block take_file(long bytes)
{
	int fd = open("/bin/sh", O_RDONLY);
	void *start = checked(mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0));
	close(fd);
	return TRACK(start, bytes);
}

/* keep KIND COUNT PAGES TOUCHED_PAGES */
static void keep(const long *args)
{
	static struct block (*const takers[KINDS])(long) = { take_anonymous, take_brk,	take_shared,
							     take_memfd,     take_sysv, take_tmpfs,
							     take_file };
	struct queue *queue = &queues[args[0]];

	for (long i = 0; i < args[1]; i++) {
		REQUIRE(queue->end < MOST_KEPT);
		struct block block = takers[args[0]](args[2] * PAGE);
		memset(block.address, 1, args[3] * PAGE);
		queue->blocks[queue->end++] = block;
	}
}

/* drop KIND COUNT: the oldest or, of the break, the newest. */
static void drop(const long *args)
{
	struct queue *queue = &queues[args[0]];

	for (long i = 0; i < args[1]; i++) {
		struct block block =
			queue->blocks[args[0] == BREAK ? --queue->end : queue->first++];
		untrack(block);
		if (args[0] == BREAK)
			checked(sbrk(-(long)block.size));
		else if (args[0] == SYSTEM_V)
			REQUIRE(shmdt(block.address) == 0);
		else
			REQUIRE(munmap(block.address, block.size) == 0);
	}
}

/* turn KIND KEPT DROPPED: segments of 16 pages. */
static void turn(const long *args)
{
	keep((long[]){ args[0], args[1], 16, 16 });
	drop((long[]){ args[0], args[2] });
}

/* commit COUNT: such segments, over a reservation that the first call makes. */
FRAME static void commit(const long *args)
{
	static char *next;
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;

	next = next ?: checked(mmap(NULL, 16 * PAGE * MOST_KEPT, PROT_NONE, flags, -1, 0));
	for (long i = 0; i < args[0]; i++, next += 16 * PAGE)
		memset(checked(mmap(next, 16 * PAGE, READ_WRITE, flags | MAP_FIXED, -1, 0)), 1,
		       16 * PAGE);
}

/* leak KIND: such a segment every 20 ms, for over a minute. */
static void leak(const long *args)
{
	for (int i = 0; i < MOST_KEPT; i++) {
		turn((long[]){ args[0], 1, 0 });
		usleep(20000);
	}
}

/* hoard PAGES: a memfd that is written and kept open twice, and one that is mapped too. */
static void hoard(const long *args)
{
	int unmapped = memfd_create("hoard", 0), mapped = memfd_create("hoard", 0);

	REQUIRE(fallocate(unmapped, 0, 0, args[0] * PAGE) == 0 && dup(unmapped) >= 0);
	memset(map_new_file(dup(mapped), PAGE), 1, PAGE);
}

/* fail: calls that the kernel refuses. */
static void fail(const long *args)
{
	(void)args;
	REQUIRE(shmat(-1, NULL, 0) == MAP_FAILED && sbrk(1L << 46) == MAP_FAILED);
	REQUIRE(shmdt(queues[MEMFD].blocks[queues[MEMFD].first].address) != 0);
}

/* small_blocks COUNT: for which the allocator moves the break itself. */
FRAME static void small_blocks(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		TRACK(malloc(10000), 10000);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "keep", keep },     { "drop", drop },
		{ "turn", turn },     { "leak", leak },
		{ "commit", commit }, { "hoard", hoard },
		{ "fail", fail },     { "small_blocks", small_blocks },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
