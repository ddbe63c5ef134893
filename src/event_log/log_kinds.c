#include "event_log/log_kinds.h"

#include <inttypes.h>

#include "event_log/log_format.h"
#include "heapwatch/hash.h"

#define SEVERAL_STACKS UINT64_MAX
#define MOST_WORDS 8
#define LONGEST_LOOK_NS (1ULL << 50)

uint64_t log_stack_hash(const struct stack_event *stack)
{
	uint64_t hash = hw_mix(1 + (stack->depth ? stack->end : STACK_BROKEN));

	for (uint32_t i = 0; i < stack->depth; i++)
		hash = hw_mix(hash * 31 + stack->frames[i].offset);
	return hash;
}

struct logged_count *logged_count_new(struct kind_count *count, const struct profile *profile)
{
	const struct kind_share *shares = (const void *)count->shares->data;
	struct logged_count *logged =
		g_malloc(sizeof(*logged) + count->shares->len * sizeof(uint64_t));
	g_autoptr(GArray) frames = ARRAY_OF(struct frame);

	logged->count = kind_count_ref(count);
	for (guint i = 0; i < count->shares->len; i++) {
		if (i && shares[i].stack == shares[i - 1].stack) {
			logged->stack_hashes[i] = logged->stack_hashes[i - 1];
			continue;
		}
		struct stack_event stack = profile_stack_of_key(profile, shares[i].stack, frames);
		logged->stack_hashes[i] = log_stack_hash(&stack);
	}
	return logged;
}

void logged_count_free(struct logged_count *logged)
{
	kind_count_unref(logged->count);
	g_free(logged);
}

/* A log is of exact mode, in which every figure is whole and there is no variance. */
void logged_count_write(const struct logged_count *logged,
			void (*put)(void *context, const char *id, const char *text), void *context)
{
	const struct kind_count *count = logged->count;
	const uint64_t *hash = logged->stack_hashes;
	g_autoptr(GString) text = g_string_new(NULL);

	FOR_EACH(const struct kind_level, level, count->levels) {
		g_string_printf(text, "%" PRIu64 " %.0f %.0f %.0f", level->kind, level->bytes,
				level->tracked_bytes, level->blocks);
		put(context, LOG_KIND, text->str);
	}
	FOR_EACH(const struct kind_share, share, count->shares) {
		g_string_printf(text, "%" PRIu64 " %" PRIu64 " %.0f %.0f %u %u %u %u", *hash++,
				share->kind, share->bytes, share->asked_bytes, share->blocks,
				share->new_blocks, share->stale_blocks, share->twice_held_blocks);
		put(context, LOG_SHARE, text->str);
	}
	g_string_printf(text, "%u %u %" PRIu64, count->levels->len, count->shares->len,
			count->took_ns);
	put(context, LOG_LOOK, text->str);
}

GHashTable *log_stack_keys_new(void)
{
	GHashTable *keys = g_hash_table_new(NULL, NULL);

	/* A look can come before a stack has its frames. */
	log_stack_keys_add(keys, &(struct stack_event){ 0 }, stack_key(NO_NODE, STACK_BROKEN));
	return keys;
}

void log_stack_keys_add(GHashTable *keys, const struct stack_event *stack, uint64_t key)
{
	void *hash = GSIZE_TO_POINTER(log_stack_hash(stack)), *known;

	if (g_hash_table_lookup_extended(keys, hash, NULL, &known) &&
	    GPOINTER_TO_SIZE(known) != key)
		key = SEVERAL_STACKS;
	g_hash_table_insert(keys, hash, GSIZE_TO_POINTER(key));
}

/* False unless it begins with so many whole numbers, none of them negative. */
static bool read_numbers(const char *text, uint64_t *numbers, unsigned count)
{
	g_auto(GStrv) words = g_strsplit(text, " ", MOST_WORDS + 1);

	for (unsigned i = 0; i < count; i++) {
		if (!words[i] ||
		    !g_ascii_string_to_unsigned(words[i], 10, 0, UINT64_MAX, &numbers[i], NULL))
			return false;
	}
	return true;
}

/* Whether to add a row, which is the latest of `rows`. */
static bool admit(struct count_reader *reader, uint64_t rows, bool is_sound)
{
	reader->is_spoilt |= !is_sound || rows > KIND_COUNT_MOST_ROWS;
	if (!reader->is_spoilt && !reader->count)
		reader->count = kind_count_empty();
	return !reader->is_spoilt;
}

void count_reader_add_level(struct count_reader *reader, const char *text)
{
	enum {
		KIND,
		BYTES,
		TRACKED,
		BLOCKS,
		WORDS
	};
	uint64_t row[WORDS];
	bool is_sound = read_numbers(text, row, WORDS) && row[BYTES] <= BLOCK_MAX_BYTES &&
			row[TRACKED] <= row[BYTES] && row[BLOCKS] <= BLOCK_MAX_BYTES;

	if (admit(reader, ++reader->levels, is_sound))
		kind_count_add_level(reader->count,
				     (struct kind_level){ row[KIND], (double)row[BYTES],
							  (double)row[TRACKED], (double)row[BLOCKS],
							  0 });
}

void count_reader_add_share(struct count_reader *reader, const char *text, GHashTable *keys)
{
	enum {
		STACK,
		KIND,
		BYTES,
		ASKED,
		BLOCKS,
		NEW_BLOCKS,
		STALE,
		TWICE_HELD,
		WORDS
	};
	uint64_t row[WORDS];
	void *key = NULL;
	bool is_sound =
		read_numbers(text, row, WORDS) && MAX(row[BYTES], row[ASKED]) <= BLOCK_MAX_BYTES &&
		row[BLOCKS] && row[BLOCKS] <= UINT32_MAX && row[NEW_BLOCKS] <= row[BLOCKS] &&
		row[STALE] <= row[NEW_BLOCKS] && row[TWICE_HELD] <= row[NEW_BLOCKS] - row[STALE] &&
		g_hash_table_lookup_extended(keys, GSIZE_TO_POINTER(row[STACK]), NULL, &key) &&
		GPOINTER_TO_SIZE(key) != SEVERAL_STACKS;

	if (!admit(reader, ++reader->shares, is_sound))
		return;
	/* In a log, a block has a byte at least. */
	struct kind_share share = { .stack = GPOINTER_TO_SIZE(key),
				    .kind = row[KIND],
				    .bytes = (double)MAX(row[BYTES], row[BLOCKS]),
				    .asked_bytes = (double)MAX(row[ASKED], row[BLOCKS]),
				    .blocks = row[BLOCKS],
				    .new_blocks = row[NEW_BLOCKS],
				    .stale_blocks = row[STALE],
				    .twice_held_blocks = row[TWICE_HELD] };
	kind_count_add_share(reader->count, &share);
}

struct kind_count *count_reader_finish(struct count_reader *reader, const char *text)
{
	enum {
		LEVELS,
		SHARES,
		TOOK,
		WORDS
	};
	uint64_t row[WORDS] = { 0 };
	bool is_whole = read_numbers(text, row, WORDS) && row[LEVELS] == reader->levels &&
			row[SHARES] == reader->shares && row[TOOK] <= LONGEST_LOOK_NS;
	struct kind_count *count = admit(reader, 0, is_whole) ? MOVE(reader->count) : NULL;

	count_reader_clear(reader);
	if (!count)
		return NULL;
	count->took_ns = row[TOOK];
	kind_count_finish(count);
	return count;
}

void count_reader_clear(struct count_reader *reader)
{
	kind_count_unref(reader->count);
	*reader = (struct count_reader){ 0 };
}
