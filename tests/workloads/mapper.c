/* Maps, remaps and unmaps memory on command. Lengths and offsets are in pages. */
#include <fcntl.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static char *regions[8];

/* map REGION PAGES [BYTES_SHORT] */
FRAME static void map_region(const long *args)
{
	regions[args[0]] = mmap(NULL, args[1] * PAGE - args[2], READ_WRITE, ANONYMOUS, -1, 0);
	REQUIRE(regions[args[0]] != MAP_FAILED);
}

/* write REGION PAGES */
static void write_region(const long *args)
{
	memset(regions[args[0]], 1, args[1] * PAGE);
}

/* map_zero REGION PAGES */
FRAME static void map_zero(const long *args)
{
	int fd = open("/dev/zero", O_RDWR);
	regions[args[0]] = mmap(NULL, args[1] * PAGE, READ_WRITE, MAP_PRIVATE, fd, 0);
	REQUIRE(regions[args[0]] != MAP_FAILED && close(fd) == 0);
}

/* cover REGION OFFSET PAGES: new memory in place of part of a region. */
FRAME static void cover_region(const long *args)
{
	char *start = regions[args[0]] + args[1] * PAGE;
	REQUIRE(mmap(start, args[2] * PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == start);
}

/* cover_with_file REGION OFFSET PAGES */
FRAME static void cover_with_file(const long *args)
{
	char *start = regions[args[0]] + args[1] * PAGE;
	int fd = open("/proc/self/exe", O_RDONLY);
	REQUIRE(mmap(start, args[2] * PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == start);
	close(fd);
}

/* remap REGION PAGES NEW_PAGES */
FRAME static void remap_region(const long *args)
{
	regions[args[0]] = mremap(regions[args[0]], args[1] * PAGE, args[2] * PAGE, MREMAP_MAYMOVE);
	REQUIRE(regions[args[0]] != MAP_FAILED);
}

/* unmap REGION OFFSET PAGES */
static void unmap(const long *args)
{
	REQUIRE(munmap(regions[args[0]] + args[1] * PAGE, args[2] * PAGE) == 0);
}

/* fail REGION: calls that the kernel refuses. */
FRAME static void fail(const long *args)
{
	REQUIRE(mmap(NULL, 1L << 60, READ_WRITE, ANONYMOUS, -1, 0) == MAP_FAILED);
	REQUIRE(mremap(regions[args[0]], PAGE, 1L << 60, MREMAP_MAYMOVE) == MAP_FAILED);
	REQUIRE(munmap(regions[args[0]] + 1, PAGE) != 0);
}

/* big_blocks: so large that any allocator maps memory for them. */
FRAME static void big_blocks(const long *args)
{
	(void)args;
	struct block block = TRACK(malloc(64 << 20), 64 << 20);
	untrack(block);
	TRACK(realloc(block.address, 128 << 20), 128 << 20);
	TRACK(calloc(1, 64 << 20), 64 << 20);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "map", map_region },
		{ "write", write_region },
		{ "map_zero", map_zero },
		{ "cover", cover_region },
		{ "cover_with_file", cover_with_file },
		{ "remap", remap_region },
		{ "unmap", unmap },
		{ "fail", fail },
		{ "big_blocks", big_blocks },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
