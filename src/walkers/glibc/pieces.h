/* walkers/glibc/pieces.h: turns chunks into the sink's areas and pieces.
 *
 * They wait here until the walk is done with the view's buffer, which the sink may refill. Each
 * batch is an area, so a heap's end need not be known before the walk comes to it. Free neighbours
 * are joined, as malloc_trim would join them first. */
#pragma once
#include "walkers/glibc/chunk.h"
#include "walkers/walker.h"

#define BATCH_PIECES 8192
#define BATCH_SPARE 8 /* for the pieces that one call adds */

struct batched_piece {
	struct span span;
	enum piece_kind kind;
};

struct glibc_pieces {
	struct heap_sink *sink;
	uint32_t arena;
	uint64_t area_start;
	struct span free; /* the latest chunks, if they are free; otherwise empty */
	size_t count;
	struct batched_piece batch[BATCH_PIECES + BATCH_SPARE];
};

void glibc_pieces_begin(struct glibc_pieces *pieces, uint64_t start, uint32_t arena);

/* Hands over the batch. Call it before the next piece once this is true. */
void glibc_pieces_flush(struct glibc_pieces *pieces);
static inline bool glibc_pieces_are_full(const struct glibc_pieces *pieces)
{
	return pieces->count >= BATCH_PIECES;
}

/* What follows `end` is not the allocator's, until the next glibc_pieces_begin. */
void glibc_pieces_end(struct glibc_pieces *pieces, uint64_t end);

/* Ends the free chunks so far, since the next is not one that they would join. */
void glibc_pieces_end_free(struct glibc_pieces *pieces);

static inline void glibc_pieces_add(struct glibc_pieces *pieces, enum piece_kind kind,
				    struct span span)
{
	if (pieces->free.end)
		glibc_pieces_end_free(pieces);
	pieces->batch[pieces->count++] = (struct batched_piece){ span, kind };
}

/* The bytes that a chunk gives the program. They include the first word of the next header. */
static inline struct span glibc_usable_span(struct span chunk)
{
	return (struct span){ chunk.start + CHUNK_HEADER, chunk.end + sizeof(uint64_t) };
}

/* A chunk of a bin or a fastbin. */
static inline void glibc_pieces_add_free(struct glibc_pieces *pieces, struct span chunk)
{
	pieces->free =
		(struct span){ pieces->free.end ? pieces->free.start : chunk.start, chunk.end };
}

/* malloc_trim shortens the top by a multiple of `trim_unit_bytes`, or not at all if that is 0. */
void glibc_pieces_add_top(struct glibc_pieces *pieces, struct span top, uint64_t trim_unit_bytes);
