/* proc/fields.h: the kernel's text files, and the "name value" lines that many of them hold. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The whole of a file under a directory, or NULL. `length` may be NULL. */
char *fields_read(int directory_fd, const char *name, size_t *length);

/* Likewise for maps or smaps. NULL too if an exit or an exec may have cut the text short. */
char *fields_read_maps(int directory_fd, const char *name);

/* The strings of a file such as cmdline, each ended by a NUL. NULL if there are none. */
char **fields_read_strings(int directory_fd, const char *name);

/* What follows `name` and blanks at the start of a line, or NULL. `text` may be NULL. */
const char *fields_find(const char *text, const char *name);

/* The decimal number there, the size that it gives in kB, or the hexadecimal mask; or 0. */
uint64_t fields_number(const char *text, const char *name);
uint64_t fields_bytes(const char *text, const char *name);
uint64_t fields_mask(const char *text, const char *name);

/* Numbered as in proc(5). */
enum stat_field {
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_START_TICKS = 22,
	STAT_START_CODE = 26,
	STAT_END_CODE = 27,
	STAT_START_STACK = 28,
};
#define KERNEL_THREAD_FLAG 0x00200000

/* A field of a stat file, or 0. The name before them may hold anything. */
uint64_t fields_of_stat(const char *stat, enum stat_field number);
