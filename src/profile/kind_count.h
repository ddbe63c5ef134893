/* profile/kind_count.h: a look's count of the heap by kind, and which kinds each stack's blocks
 * are of. Blocks are of one family if they have the same holder and type, and of one kind if they
 * also have much the same size. Once it is finished, a count never changes. */
#pragma once
#include "profile/block.h"

/* A kind has its family in the high bits, above a class of sizes. */
#define KIND_CLASS_BITS 12

static inline uint64_t kind_family(uint64_t kind)
{
	return kind >> KIND_CLASS_BITS << KIND_CLASS_BITS;
}

static inline unsigned kind_class(uint64_t kind)
{
	return kind - kind_family(kind);
}

unsigned kind_class_of_size(uint64_t usable_bytes); /* rises with the size */

struct kind_level {
	uint64_t kind;
	double bytes; /* usable */
	double tracked_bytes;
	double blocks;
	double variance; /* of tracked_bytes, under sampling */
};

/* One stack's tracked blocks of one kind. The bytes are of all that they stand for. */
struct kind_share {
	uint64_t stack; /* a stack_key */
	uint64_t kind;
	double bytes; /* usable */
	double asked_bytes;
	double variance;
	uint32_t blocks;
	uint32_t new_blocks;   /* allocated since the look before */
	uint32_t stale_blocks; /* of those, with old pointers alone; see struct counted_block */
	uint32_t twice_held_blocks; /* with both an old pointer and a new one */
	uint32_t fresh_blocks;
};

void kind_share_add(struct kind_share *sum, const struct kind_share *part);

#define KIND_COUNT_MOST_ROWS 4096

/* Of more kinds or shares than that, it has only the largest. Each share has a level. */
struct kind_count {
	uint64_t time_ns;     /* since the start of the run; at first that of the list */
	uint64_t previous_ns; /* of the look before, or 0; set it before adding blocks */
	uint64_t took_ns;     /* from the list to the end of the look */
	GArray *levels;	      /* struct kind_level, by kind */
	GArray *shares;	      /* struct kind_share, by stack and kind */

	/* Until it is finished. */
	struct kind_tables *tables;
	const struct block_list *list;
};

/* See also profile/kind_tally.h. */
struct kind_count *kind_count_empty(void);
void kind_count_add_level(struct kind_count *count, struct kind_level part);
void kind_count_add_share(struct kind_count *count, const struct kind_share *part);
void kind_count_finish(struct kind_count *count);

/* A finished count of several heaps together, with the time of the latest. */
struct kind_count *kind_count_sum(const GPtrArray *counts);

struct kind_count *kind_count_ref(struct kind_count *count);
void kind_count_unref(struct kind_count *count); /* accepts NULL */
DEFINE_AUTO(struct kind_count, kind_count_unref)

uint64_t kind_count_bytes(const struct kind_count *count); /* the memory that it takes */

static inline const struct kind_level *kind_count_level(const struct kind_count *count, guint index)
{
	return &g_array_index(count->levels, struct kind_level, index);
}

static inline const struct kind_share *kind_count_share(const struct kind_count *count, guint index)
{
	return &g_array_index(count->shares, struct kind_share, index);
}

/* The index of the first level, or share, that is not before this one. */
guint kind_count_find_level(const struct kind_count *count, uint64_t kind);
guint kind_count_find_share(const struct kind_count *count, uint64_t stack, uint64_t kind);

bool kind_count_has_level(const struct kind_count *count, uint64_t kind, guint *index);
