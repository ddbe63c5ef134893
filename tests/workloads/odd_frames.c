/* Stacks through frames that only assembly makes. Each ends in a block, a mapping and a touch. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE_BYTES 4096
#define BLOCK_BYTES (1 << 20) /* so that every one is sampled */

/* It leaves rbx alone, so the walk has to begin with the right one. */
FRAME static void leaf(void)
{
	void *volatile block = malloc(BLOCK_BYTES);
	REQUIRE(block);

	volatile char *page =
		mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(page != MAP_FAILED);
	*page = 1;
}

/* Two ways for assembly to realign the stack: the loader's, and OpenSSL's. */
void based_on_rbx(void (*call)(void)), keeps_its_sp(void (*call)(void));
__asm__(".pushsection .text\n"
	".type based_on_rbx, @function\n"
	"based_on_rbx: .cfi_startproc\n"
	"	push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
	"	mov %rsp, %rbx; .cfi_def_cfa_register %rbx\n"
	"	sub $1000, %rsp; and $-64, %rsp\n"
	"	call *%rdi\n"
	"	mov %rbx, %rsp; pop %rbx; .cfi_def_cfa %rsp, 8; .cfi_restore %rbx\n"
	"	ret; .cfi_endproc\n"
	".size based_on_rbx, . - based_on_rbx\n"
	".type keeps_its_sp, @function\n"
	"keeps_its_sp: .cfi_startproc\n"
	"	mov %rsp, %rax; sub $1000, %rsp; and $-64, %rsp; mov %rax, 24(%rsp)\n"
	"	.cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8\n" /* CFA = *(rsp + 24) + 8 */
	"	call *%rdi\n"
	"	mov 24(%rsp), %rsp; .cfi_def_cfa %rsp, 8\n"
	"	ret; .cfi_endproc\n"
	".size keeps_its_sp, . - keeps_its_sp\n"
	".popsection");

FRAME static void uses_rbx(void)
{
	__asm__ volatile("xor %%ebx, %%ebx" : : : "rbx");
	based_on_rbx(leaf);
}

FRAME static void on_rbx(const long *args)
{
	(void)args;
	based_on_rbx(uses_rbx);
}

FRAME static void on_kept_sp(const long *args)
{
	(void)args;
	keeps_its_sp(leaf);
}

static void *find_function(const char *library_name, const char *name)
{
	void *library = dlopen(library_name, RTLD_LAZY);
	REQUIRE(library);
	void *function = dlsym(library, name);
	REQUIRE(function);
	return function;
}

/* Boost.Context's own, whose header is for C++. */
struct transfer {
	void *from, *data;
};
static void *(*make_fcontext)(void *top, size_t bytes, void (*body)(struct transfer));
static struct transfer (*jump_fcontext)(void *to, void *data);

FRAME static void fiber_body(struct transfer start)
{
	leaf();
	jump_fcontext(start.from, NULL);
}

static void in_fiber(const long *args)
{
	static char memory[1 << 16];

	(void)args;
	make_fcontext = find_function("libboost_context.so.1.74.0", "make_fcontext");
	jump_fcontext = find_function("libboost_context.so.1.74.0", "jump_fcontext");
	jump_fcontext(make_fcontext(memory + sizeof(memory), sizeof(memory), fiber_body), NULL);
}

/* For another tracer to probe: more returns than are usual, and two of them in one slot. */
FRAME static void probed(long levels)
{
	if (levels > 1)
		probed(levels - 1);
	else
		leaf();
}

__attribute__((noinline, used)) static void jumps_to_probed(long levels)
{
	probed(levels);
}

FRAME static void under_probes(const long *args)
{
	jumps_to_probed(args[0]);
}

/* The loader allocates the library's thread-local variable, and binds its function. */
FRAME static void in_loader(const long *args)
{
	void (*use)(void (*)(void)) = find_function("libbound_late.so", "use_both");

	(void)args;
	use(leaf);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "on_rbx", on_rbx },	    { "on_kept_sp", on_kept_sp },
		{ "in_fiber", in_fiber },   { "under_probes", under_probes },
		{ "in_loader", in_loader },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
