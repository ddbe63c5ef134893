/* walkers/glibc/chunk.h: the words of a chunk, and what a chunk and the header after it amount to.
 * A chunk's address is that of its header, and the program's pointer is just past that. */
#pragma once
#include "walkers/glibc/survey.h"

enum chunk_word {
	CHUNK_PREVIOUS_SIZE, /* only if the previous chunk is free; otherwise its last word */
	CHUNK_SIZE,	     /* with the flags */
	CHUNK_FORWARD,
	CHUNK_BACK, /* in a tcache, the key */
	CHUNK_WORDS,
};

#define CHUNK_PREVIOUS_USED 1U
#define CHUNK_MAPPED 2U
#define CHUNK_NOT_MAIN 4U
#define CHUNK_LOW_BITS 15U

#define CHUNK_ALIGNMENT 16U
#define CHUNK_HEADER 16U
#define CHUNK_LEAST_BYTES 32U
#define CHUNK_MOST_FAST_BYTES 176U
#define CHUNK_FENCE (CHUNK_HEADER | CHUNK_PREVIOUS_USED)

enum chunk_shape {
	CHUNK_IS_USED, /* or in a tcache or a fastbin */
	CHUNK_IS_BINNED,
	CHUNK_IS_FENCE,
	CHUNK_IS_BROKEN,
};

/* What holds for every chunk of a heap. */
struct chunk_rules {
	uint64_t end;	      /* of the heap, rounded down to the alignment */
	uint64_t reach;	      /* of any size; a running process's top may have grown past the end */
	uint64_t last_end;    /* of the last chunk or fence, or 0 if a fence may end at any page */
	uint64_t arena_flag;  /* which a used chunk has */
	uint64_t wrong_flags; /* which no chunk has */
};

static inline struct chunk_rules chunk_rules_of(const struct memory_view *memory,
						const struct glibc_heap *heap)
{
	uint64_t arena_flag = heap->arena->is_main ? 0 : CHUNK_NOT_MAIN;
	uint64_t end = heap->span.end & ~(uint64_t)CHUNK_LOW_BITS;
	uint64_t last_end = heap->is_break ? 0 : end;

	if (heap->size_address)
		last_end = heap->span.start + glibc_fresh_word(memory, heap->size_address);
	return (struct chunk_rules){ end, end + (memory->is_still ? 0 : 1U << 30), last_end,
				     arena_flag,
				     CHUNK_LOW_BITS & ~(CHUNK_PREVIOUS_USED | arena_flag) };
}

static inline uint64_t chunk_bytes(uint64_t size_word)
{
	return size_word & ~(uint64_t)CHUNK_LOW_BITS;
}

/* Whether the size word is well formed, and leaves room for another header. */
static inline bool chunk_has_next(const struct chunk_rules *rules, uint64_t chunk,
				  uint64_t size_word)
{
	return !(size_word & rules->wrong_flags) && size_word >= CHUNK_HEADER &&
	       chunk_bytes(size_word) < rules->end - chunk;
}

/* Without the arena's record, the top is known only as the chunk that reaches the heap's end. */
static inline bool chunk_reaches_end(const struct chunk_rules *rules, uint64_t chunk,
				     uint64_t size_word)
{
	return size_word == (((rules->last_end ?: rules->end) - chunk) | CHUNK_PREVIOUS_USED);
}

static inline bool chunk_may_be_link(uint64_t word)
{
	return word % sizeof(word) == 0 && word - page_bytes() < ADDRESS_LIMIT;
}

/* From 2.32, links of tcaches and fastbins are stored XOR a part of their own address. */
static inline uint64_t chunk_reveal(uint64_t chunk, uint64_t link)
{
	return link ^ (chunk + CHUNK_HEADER) >> 12;
}

/* For a chunk that chunk_has_next accepts. `next` is the header after it. */
static inline enum chunk_shape chunk_shape_of(const struct chunk_rules *rules, uint64_t chunk,
					      const uint64_t *words, const uint64_t *next)
{
	uint64_t size = chunk_bytes(words[CHUNK_SIZE]), next_word = next[CHUNK_SIZE];
	bool has_arena_flag = (words[CHUNK_SIZE] & CHUNK_NOT_MAIN) == rules->arena_flag;

	if (G_UNLIKELY(size < CHUNK_LEAST_BYTES || next_word < CHUNK_HEADER)) {
		/* The main arena's fence is two headers, and the others' ends with a size of 0. */
		bool is_fence = rules->arena_flag
					? next_word == CHUNK_PREVIOUS_USED &&
						  size <= CHUNK_LEAST_BYTES && !has_arena_flag
					: next_word == CHUNK_FENCE;
		uint64_t end = rules->last_end ?: glibc_round_up(chunk + size, page_bytes());

		return is_fence && end - chunk - size <= CHUNK_LEAST_BYTES ? CHUNK_IS_FENCE
									   : CHUNK_IS_BROKEN;
	}
	if (next_word & rules->wrong_flags || chunk_bytes(next_word) > rules->reach - chunk - size)
		return CHUNK_IS_BROKEN;
	if (next_word & CHUNK_PREVIOUS_USED)
		return has_arena_flag ? CHUNK_IS_USED : CHUNK_IS_BROKEN;

	/* One clear bit is too little to call a block free by. */
	return next[CHUNK_PREVIOUS_SIZE] == size && chunk_may_be_link(words[CHUNK_FORWARD]) &&
			       chunk_may_be_link(words[CHUNK_BACK])
		       ? CHUNK_IS_BINNED
		       : CHUNK_IS_BROKEN;
}

/* Whether both neighbours in a bin point back. That takes reads of other pages. */
static inline bool chunk_is_linked(const struct memory_view *memory, uint64_t chunk,
				   const uint64_t *words)
{
	const size_t word = sizeof(*words);

	return memory_view_word(memory, words[CHUNK_FORWARD] + CHUNK_BACK * word) == chunk &&
	       memory_view_word(memory, words[CHUNK_BACK] + CHUNK_FORWARD * word) == chunk;
}

static inline uint64_t chunk_size_word(const struct memory_view *memory, uint64_t chunk)
{
	return memory_view_word(memory, chunk + CHUNK_SIZE * sizeof(uint64_t));
}
