/* calls.h: how a traced program says what each of its allocator calls did. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* The program stops at a breakpoint before a call, with rdi 0, and after it, with rdi pointing to
 * one of these. */
struct call_claim {
	char text[96];
	uint64_t block, size_bytes; /* what the call returned, if anything */
	uint64_t freed;
};

#ifdef __cplusplus
extern "C" {
#endif

void before_call(void);
void after_call(const char *text, uintptr_t block, size_t size_bytes, uintptr_t freed);

/* Each is there only if its file is linked in. */
__attribute__((weak)) void call_operators(size_t size);
__attribute__((weak)) int throw_from_operators(size_t too_much); /* 0 if all were caught */
__attribute__((weak)) void call_extensions(size_t size);

#ifdef __cplusplus
}
#endif

#define ALLOCATES(call, size)                                                                      \
	({                                                                                         \
		before_call();                                                                     \
		void *block_ = (call);                                                             \
		after_call(#call, (uintptr_t)block_, size, 0);                                     \
		block_;                                                                            \
	})

#define RESIZES(old, call, size)                                                                   \
	({                                                                                         \
		volatile uintptr_t old_ = (uintptr_t)(old);                                        \
		before_call();                                                                     \
		void *resized_ = (call);                                                           \
		after_call(#call, (uintptr_t)resized_, size, resized_ || (size) == 0 ? old_ : 0);  \
		resized_;                                                                          \
	})

#define FREES(block, call)                                                                         \
	({                                                                                         \
		volatile uintptr_t freed_ = (uintptr_t)(block);                                    \
		before_call();                                                                     \
		call;                                                                              \
		after_call(#call, 0, 0, freed_);                                                   \
	})

/* `release` sees the block as `block`. */
#define PAIR(allocate, size, release)                                                              \
	({                                                                                         \
		void *block = ALLOCATES(allocate, size);                                           \
		FREES(block, release);                                                             \
	})
