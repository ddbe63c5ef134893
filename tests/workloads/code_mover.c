/* Copies its own code and runs the copy, as huge-page loaders and hooking libraries do. */
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define PAGE 4096UL
#define CODE (PROT_READ | PROT_EXEC)
#define DATA (PROT_READ | PROT_WRITE)
#define BOTH (PROT_READ | PROT_WRITE | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static struct block blocks[2000];
static size_t block_count;

/* keep COUNT SIZE */
FRAME static void keep(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		blocks[block_count++] = TRACK(malloc(args[1]), args[1]);
}

/* keep_later COUNT SIZE */
FRAME static void keep_later(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		blocks[block_count++] = TRACK(malloc(args[1]), args[1]);
}

/* drop COUNT: the newest. */
static void drop(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		release(blocks[--block_count]);
}

static char *code, *copy;
static size_t code_bytes;

__attribute__((always_inline)) static inline long bare_call(long number, void *address, long bytes,
							    long protection, long flags)
{
	register long r10 __asm__("r10") = flags;
	register long r8 __asm__("r8") = -1;
	register long r9 __asm__("r9") = 0;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(address), "S"(bytes), "d"(protection), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

/* It has a page of its own after the other code, and calls nothing while that is away. */
__attribute__((section("mover"), aligned(PAGE), noinline)) static void
copy_back(bool unmaps_first, int protection, bool protects)
{
	char *to = code, *from = copy;
	size_t bytes = code_bytes;

	if (unmaps_first)
		bare_call(SYS_munmap, code, (long)code_bytes, 0, 0);
	bare_call(SYS_mmap, code, (long)code_bytes, protection, ANONYMOUS | MAP_FIXED);
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
	if (protects)
		bare_call(SYS_mprotect, code, (long)code_bytes, CODE, 0);
}

static int find_code(struct dl_phdr_info *file, size_t size, void *wanted)
{
	(void)size;
	for (int i = 0; i < file->dlpi_phnum; i++) {
		uintptr_t start = file->dlpi_addr + file->dlpi_phdr[i].p_vaddr;
		uintptr_t end = start + file->dlpi_phdr[i].p_memsz;
		if (file->dlpi_phdr[i].p_type != PT_LOAD || (uintptr_t)wanted < start ||
		    (uintptr_t)wanted >= end)
			continue;
		if ((uintptr_t)copy_back > start && (uintptr_t)copy_back < end)
			end = (uintptr_t)copy_back;
		code = (char *)(start & -PAGE);
		code_bytes = (end - (uintptr_t)code + PAGE - 1) & -PAGE;
	}
	return 0;
}

static char *new_pages(size_t bytes, int protection)
{
	char *pages = mmap(NULL, bytes, protection, ANONYMOUS, -1, 0);
	REQUIRE(pages != MAP_FAILED);
	return pages;
}

/* copy LIBC: of the program's code, or of the file that has malloc. */
static void take_copy(const long *args)
{
	dl_iterate_phdr(find_code, args[0] ? (void *)malloc : (void *)keep);
	copy = memcpy(new_pages(code_bytes, DATA), code, code_bytes);
}

static void by_mremap(const long *args)
{
	(void)args;
	REQUIRE(mprotect(copy, code_bytes, CODE) == 0);
	REQUIRE(mremap(copy, code_bytes, code_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, code) == code);
}

/* memfd SHARED */
static void by_memfd(const long *args)
{
	int fd = memfd_create("code", MFD_CLOEXEC);
	int flags = MAP_FIXED | (args[0] ? MAP_SHARED : MAP_PRIVATE);
	REQUIRE(write(fd, copy, code_bytes) == (ssize_t)code_bytes);
	REQUIRE(mmap(code, code_bytes, CODE, flags, fd, 0) == code && close(fd) == 0);
}

/* copy_back UNMAPS_FIRST EXECUTABLE_AT_ONCE STAYS_WRITABLE */
static void by_copying_back(const long *args)
{
	copy_back(args[0], args[1] ? BOTH : DATA, !args[2]);
	REQUIRE(munmap(copy, code_bytes) == 0);
}

/* An allocator of its own, so that the length of its first instructions is known. */
#ifdef HOOKABLE
#define HOOKED_BYTES 5
void *__libc_malloc(size_t size); /* NOLINT */
void __libc_free(void *address);  /* NOLINT */
static void *(*unhooked)(size_t size);
static long hooked_calls;

__asm__(".pushsection allocator, \"ax\"\n"
	".balign 4096\n"
	".globl malloc\n"
	".type malloc, @function\n"
	"malloc:\n"
	".cfi_startproc\n"
	"push %rbp\n"
	".cfi_adjust_cfa_offset 8\n"
	"mov %rsp, %rbp\n"
	"nop\n"
	"call __libc_malloc@PLT\n"
	"pop %rbp\n"
	".cfi_adjust_cfa_offset -8\n"
	"ret\n"
	".cfi_endproc\n"
	".size malloc, . - malloc\n"
	".balign 4096\n"
	".popsection\n");

void free(void *address) /* NOLINT: the header names it with underscores */
{
	__libc_free(address);
}

static void *hook_of_malloc(size_t size)
{
	hooked_calls++;
	return unhooked(size);
}

static void protect_malloc(int protection)
{
	REQUIRE(mprotect((void *)((uintptr_t)malloc & -PAGE), PAGE, protection) == 0);
}

/* hook UNPROTECTS_FIRST */
static void hook(const long *args)
{
	static const uint8_t far_jump[] = { 0xff, 0x25, 0, 0, 0, 0 };
	char *start = (char *)malloc, *rest = start + HOOKED_BYTES;
	char *trampoline = new_pages(PAGE, DATA);
	int32_t distance = (int32_t)((char *)hook_of_malloc - rest);

	if (args[0])
		protect_malloc(BOTH);
	memcpy(mempcpy(mempcpy(trampoline, start, HOOKED_BYTES), far_jump, sizeof(far_jump)), &rest,
	       sizeof(rest));
	if (!args[0])
		protect_malloc(BOTH);
	*start = (char)0xe9;
	memcpy(start + 1, &distance, sizeof(distance));
	protect_malloc(CODE);
	REQUIRE(mprotect(trampoline, PAGE, CODE) == 0);

	unhooked = (void *)trampoline;
	free(malloc(1));
	REQUIRE(hooked_calls == 1);
}

/* As for a patch of some other function in the same page. */
static void unprotect_briefly(const long *args)
{
	(void)args;
	protect_malloc(BOTH);
	protect_malloc(CODE);
}
#endif

/* The child takes the further commands, and the parent ends as the child does. */
static void fork_child(const long *args)
{
	int status;
	(void)args;
	if (fork() == 0)
		return;
	REQUIRE(wait(&status) > 0);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void exec_again(const long *args)
{
	(void)args;
	execl("/proc/self/exe", "code_mover", "copy", "mremap", "keep 10 100", NULL);
	REQUIRE(!"exec");
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "keep", keep },
		{ "keep_later", keep_later },
		{ "drop", drop },
		{ "copy", take_copy },
		{ "mremap", by_mremap },
		{ "memfd", by_memfd },
		{ "copy_back", by_copying_back },
		{ "fork", fork_child },
		{ "exec", exec_again },
#ifdef HOOKABLE
		{ "hook", hook },
		{ "unprotect_briefly", unprotect_briefly },
#endif
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
