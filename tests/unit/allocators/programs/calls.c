/* Calls each entry point under a tracer. Never run it without one. */
#include "calls.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static void stop(const struct call_claim *claim)
{
	__asm__ volatile("int3" : : "D"(claim) : "memory");
}

void before_call(void)
{
	stop(NULL);
}

void after_call(const char *text, uintptr_t block, size_t size_bytes, uintptr_t freed)
{
	static struct call_claim claim;

	claim.block = block;
	claim.size_bytes = block ? size_bytes : 0;
	claim.freed = freed;
	strncpy(claim.text, text, sizeof(claim.text) - 1);
	stop(&claim);
}

static void call_standard(size_t size)
{
	void *out = NULL;

	PAIR(malloc(size), size, free(block));
	PAIR(calloc(3, size), 3 * size, free(block));
	PAIR(calloc(1, size), size, free(block));
	PAIR(memalign(64, size), size, free(block));
	PAIR(aligned_alloc(8, size), size, free(block));
	PAIR(posix_memalign(&out, 8, size) ? NULL : out, size, free(block));
	PAIR(posix_memalign(&out, 256, size) ? NULL : out, size, free(block));
	PAIR(valloc(size), size, free(block));

	void *block = RESIZES(NULL, realloc(NULL, size), size);
	block = RESIZES(block, realloc(block, size - 1), size - 1);
	block = RESIZES(block, realloc(block, 2 * size), 2 * size);
	block = RESIZES(block, reallocarray(block, 3, size), 3 * size);
	block = RESIZES(block, realloc(block, 0), 0);
	FREES(block, free(block));
}

static void fail_standard(size_t too_much)
{
	void *out = NULL;
	void *block = ALLOCATES(malloc(8), 8);

	ALLOCATES(malloc(too_much), too_much);
	ALLOCATES(calloc(too_much, 8), too_much);
	ALLOCATES(posix_memalign(&out, 3, 8) ? NULL : out, 8);
	block = RESIZES(block, realloc(block, too_much), too_much) ?: block;
	block = RESIZES(block, reallocarray(block, too_much, 8), too_much) ?: block;
	FREES(block, free(block));
}

int main(void)
{
	static const size_t sizes[] = { 24, 24, 8192, 3 << 20 };
	volatile size_t too_much = (size_t)1 << 62;

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		call_standard(sizes[i]);
		if (call_operators)
			call_operators(sizes[i]);
		if (call_extensions)
			call_extensions(sizes[i]);
	}
	fail_standard(too_much);
	return throw_from_operators ? throw_from_operators(too_much) : 0;
}
