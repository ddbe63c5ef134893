/* thread_keys.h: what a thread has stored with pthread_setspecific, under glibc or musl. */
#pragma once
#include "state.h"

#define THREAD_KEYS 128 /* all of musl's, and the first of glibc's */
#define THREAD_KEY_PLACES (2 * THREAD_KEYS)

enum {
	GLIBC_KEY_BLOCKS = 0x510, /* from the thread pointer */
	GLIBC_KEYS_PER_BLOCK = 32,
	MUSL_KEY_VALUES = 0x80,
};

/* Even places are glibc's keys and odd ones musl's. Under the other library the result is just some
 * word, so the caller must check it. */
static __always_inline __u64 thread_key_value(__u64 thread_pointer, __u32 place)
{
	__u64 key = place / 2;
	bool is_musl = place % 2;
	__u64 table = is_musl ? MUSL_KEY_VALUES : GLIBC_KEY_BLOCKS + key / GLIBC_KEYS_PER_BLOCK * 8;
	__u64 values = read_word(thread_pointer + table);

	/* glibc has a sequence number before each value. */
	return values ? read_word(values +
				  (is_musl ? key * 8 : key % GLIBC_KEYS_PER_BLOCK * 16 + 8))
		      : 0;
}
