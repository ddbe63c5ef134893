#include "walkers/glibc/pieces.h"

/* A free chunk's header and four links, which a trim leaves. */
#define FREE_RECORD_BYTES 48U

void glibc_pieces_begin(struct glibc_pieces *pieces, uint64_t start, uint32_t arena)
{
	pieces->area_start = start;
	pieces->arena = arena;
}

static void hand_over(struct glibc_pieces *pieces, uint64_t end)
{
	struct heap_sink *sink = pieces->sink;

	if (pieces->area_start < end)
		sink->area(sink, (struct span){ pieces->area_start, end }, pieces->arena);
	for (size_t i = 0; i < pieces->count; i++)
		sink->piece(sink, pieces->batch[i].kind, pieces->batch[i].span);
	pieces->area_start = end;
	pieces->count = 0;
}

void glibc_pieces_flush(struct glibc_pieces *pieces)
{
	if (pieces->count)
		hand_over(pieces, pieces->batch[pieces->count - 1].span.end);
}

void glibc_pieces_end(struct glibc_pieces *pieces, uint64_t end)
{
	glibc_pieces_end_free(pieces);
	hand_over(pieces, end);
}

static void append(struct glibc_pieces *pieces, enum piece_kind kind, uint64_t start, uint64_t end)
{
	if (start < end)
		pieces->batch[pieces->count++] = (struct batched_piece){ { start, end }, kind };
}

static void append_free(struct glibc_pieces *pieces, struct span whole, struct span returnable)
{
	if (returnable.start < returnable.end) {
		append(pieces, PIECE_FREE, whole.start, returnable.start);
		append(pieces, PIECE_RETURNABLE, returnable.start, returnable.end);
		whole.start = returnable.end;
	}
	append(pieces, PIECE_FREE, whole.start, whole.end);
	pieces->free = (struct span){ 0 };
}

void glibc_pieces_end_free(struct glibc_pieces *pieces)
{
	struct span chunks = pieces->free;

	if (chunks.end)
		append_free(pieces, glibc_usable_span(chunks),
			    (struct span){
				    glibc_round_up(chunks.start + FREE_RECORD_BYTES, page_bytes()),
				    chunks.end & -page_bytes() });
}

void glibc_pieces_add_top(struct glibc_pieces *pieces, struct span top, uint64_t trim_unit_bytes)
{
	uint64_t start = pieces->free.end ? pieces->free.start : top.start, trimmed = 0;

	if (trim_unit_bytes && top.end - start > CHUNK_LEAST_BYTES)
		trimmed = (top.end - start - CHUNK_LEAST_BYTES - 1) / trim_unit_bytes *
			  trim_unit_bytes;
	append_free(pieces, (struct span){ start + CHUNK_HEADER, top.end },
		    (struct span){ top.end - trimmed, top.end });
}
