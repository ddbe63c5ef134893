/* event_log/log_kinds.h: a look's count by kind, as the text of frames: one for each row, and one
 * that ends the count. A stack_key means nothing outside its profile, so a row names its stack by a
 * hash. Private to this folder. */
#pragma once
#include "profile/kind_count.h"
#include "profile/profile.h"

/* Of what is the same in a replay: the frames' offsets, and how the stack ends. */
uint64_t log_stack_hash(const struct stack_event *stack);

struct logged_count {
	struct kind_count *count;
	uint64_t stack_hashes[]; /* one for each share */
};

struct logged_count *logged_count_new(struct kind_count *count, const struct profile *profile);
void logged_count_free(struct logged_count *logged);

/* Calls `put` for each frame in turn. */
void logged_count_write(const struct logged_count *logged,
			void (*put)(void *context, const char *id, const char *text),
			void *context);

/* A replayed program's stack_keys, by log_stack_hash. */
GHashTable *log_stack_keys_new(void);
void log_stack_keys_add(GHashTable *keys, const struct stack_event *stack, uint64_t key);

/* The rows that have been read of one count. Start with zeros. */
struct count_reader {
	struct kind_count *count; /* or NULL */
	uint64_t levels;
	uint64_t shares;
	bool is_spoilt;
};

void count_reader_add_level(struct count_reader *reader, const char *text);
void count_reader_add_share(struct count_reader *reader, const char *text, GHashTable *keys);

/* The finished count, with no time yet. NULL if a row was missing or unsound, or named no one
 * stack: the other stacks of its kind would be blamed for its blocks. */
struct kind_count *count_reader_finish(struct count_reader *reader, const char *text);
void count_reader_clear(struct count_reader *reader);
