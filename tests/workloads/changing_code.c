/* Allocates through code that comes and goes: plugins, a late allocator and a JIT. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "workload.h"

typedef void *(*allocate_fn)(size_t size);

/* plugin SECOND COUNT SIZE: loads one, allocates through it and unloads it. */
FRAME static void use_plugin(const long *args)
{
	static void *earlier_address;
	const char *name = args[0] ? "plugin_two" : "plugin_one";
	void *plugin = dlopen(args[0] ? "libplugin_two.so" : "libplugin_one.so", RTLD_NOW);
	REQUIRE(plugin);
	allocate_fn allocate = dlsym(plugin, name);

	REQUIRE(allocate && (!earlier_address || earlier_address == allocate));
	earlier_address = allocate;
	for (long i = 0; i < args[1]; i++)
		track(name, allocate(args[2]), args[2]);
	REQUIRE(dlclose(plugin) == 0);
}

static allocate_fn late_malloc;
static void (*late_free)(void *address);

static void load_allocator(const long *args)
{
	void *library = dlopen("libmimalloc.so.2", RTLD_NOW);
	(void)args;
	REQUIRE(library);
	late_malloc = dlsym(library, "mi_malloc");
	late_free = dlsym(library, "mi_free");
}

/* swap_heap SECOND: loads a library with an allocator, at the addresses of the last one. */
static void swap_heap(const long *args)
{
	static void *library, *earlier_address;
	REQUIRE(!library || dlclose(library) == 0);
	library = dlopen(args[0] ? "libheap_two.so" : "libheap_one.so", RTLD_NOW);
	REQUIRE(library);

	void *page = (void *)((uintptr_t)dlsym(library, "malloc") & -4096UL);
	REQUIRE(!earlier_address || earlier_address == page);
	earlier_address = page;
}

/* use_allocator COUNT SIZE: frees every other block. */
FRAME static void use_allocator(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		struct block block = TRACK(late_malloc(args[1]), args[1]);
		if (i % 2) {
			untrack(block);
			late_free(block.address);
		}
	}
}

/* push rbp; mov rbp, rsp; call rsi; pop rbp; ret */
static const unsigned char jit_code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3 };
static void *(*jit_function)(size_t size, allocate_fn allocate);
static const char *jit_name;

/* jit_memory MEMFD: where later code goes. Shared memory, or a memfd as in .NET and Erlang. */
static void jit_memory(const long *args)
{
	int fd = args[0] ? memfd_create("code", 0) : -1;

	REQUIRE(!args[0] || ftruncate(fd, 4096) == 0);
	jit_function = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_SHARED | (args[0] ? 0 : MAP_ANONYMOUS), fd, 0);
}

/* compile SECOND: each function takes the place of the one before. */
static void compile(const long *args)
{
	if (!jit_function)
		jit_function = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(jit_function != MAP_FAILED);
	memcpy(jit_function, jit_code, sizeof(jit_code));
	jit_name = args[0] ? "jit two" : "jit one";
}

/* announce: adds the current function to the perf map. */
static void announce(const long *args)
{
	char text[128];
	(void)args;
	sprintf(text, "/tmp/perf-%d.map", getpid());
	int fd = open(text, O_WRONLY | O_CREAT | O_APPEND, 0644);
	int length = sprintf(text, "%lx %zx %s\n", (long)jit_function, sizeof(jit_code), jit_name);
	REQUIRE(write(fd, text, length) == length && close(fd) == 0);
}

/* run_jit COUNT SIZE */
FRAME static void run_jit(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		track(jit_name, jit_function(args[1], malloc), args[1]);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "plugin", use_plugin },	    { "load_allocator", load_allocator },
		{ "use_allocator", use_allocator }, { "compile", compile },
		{ "announce", announce },	    { "run_jit", run_jit },
		{ "swap_heap", swap_heap },	    { "jit_memory", jit_memory },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
