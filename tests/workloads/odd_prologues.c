/* Allocators whose first instructions are awkward to move, each under a prefix of its own. */
#include "workload.h"

static _Alignas(16) char pool[1 << 20];
static size_t used;

__attribute__((used)) FRAME static void *take(size_t size)
{
	used += (size + 15) & -16UL;
	REQUIRE(used <= sizeof(pool));
	return pool + used - size;
}

#define FUNCTION(name, body)                                                                       \
	__asm__(".pushsection .text\n.p2align 4\n.globl " name "\n.type " name                     \
		", @function\n" name ":\n.cfi_startproc\n" body "\n.cfi_endproc\n.size " name      \
		", . - " name "\n.p2align 4\n.popsection")

/* A call among the first five bytes, and a function shorter than those. */
FUNCTION("calling_malloc", "push %rbx\n.cfi_def_cfa_offset 16\ncall take\n"
			   "pop %rbx\n.cfi_def_cfa_offset 8\nret");
FUNCTION("calling_free", "ret");

FUNCTION("branching_malloc", "endbr64\ntest %edi, %edi\njnz 1f\ninc %edi\n1: jmp take");
FUNCTION("branching_free", "endbr64\nincq used(%rip)\ndecq used(%rip)\nret");

/* A loop that leads back into them. */
FUNCTION("looping_malloc", "xor %eax, %eax\n1: inc %eax\ncmp $3, %eax\njne 1b\njmp take");
FUNCTION("looping_free", "ret");

void *calling_malloc(size_t size), *branching_malloc(size_t size), *looping_malloc(size_t size);
void calling_free(void *block), branching_free(void *block), looping_free(void *block);

/* use WHICH COUNT SIZE: frees every second block. */
FRAME static void use(const long *args)
{
	void *(*const allocate[])(size_t) = { calling_malloc, branching_malloc, looping_malloc };
	void (*const give_back[])(void *) = { calling_free, branching_free, looping_free };

	for (long i = 0; i < args[1]; i++) {
		struct block block = TRACK(allocate[args[0]](args[2]), args[2]);
		if (i % 2) {
			untrack(block);
			give_back[args[0]](block.address);
		}
	}
}

int main(int argc, char **argv)
{
	static const struct command commands[] = { { "use", use } };
	return serve(commands, LENGTH(commands), argc, argv);
}
