#include "walkers/jemalloc/bases.h"

#include <sys/param.h>

#include "walkers/jemalloc/extent.h"
#include "walkers/jemalloc/word_reader.h"

#define BASE_ALIGNMENT (UINT64_C(2) << 20)
#define MOST_CHAIN_BLOCKS 128 /* each is larger than the one before */
#define SMALLEST_HEADER_BYTES 192
#define LARGEST_HEADER_BYTES 2048

/* The last two words begin an extent's record, of the part that is still unused. */
struct base_header {
	uint64_t bytes;
	uint64_t older;
	uint64_t bits;
	uint64_t unused;
};

static bool read_base(const struct memory_view *memory, uint64_t address, struct jemalloc_base *out)
{
	struct base_header header;

	memory_view_read_fresh(memory, address, &header, sizeof(header));
	*out = (struct jemalloc_base){ { address, address + header.bytes }, .older = header.older };
	return jemalloc_build_of_base(header.bits, &out->build) &&
	       header.bytes % BASE_ALIGNMENT == 0 && header.older % BASE_ALIGNMENT == 0 &&
	       header.unused > address && header.unused <= out->span.end &&
	       spans_overlap(memory->regions, out->span) == header.bytes;
}

/* A first block's header ends in an empty bitmap, whose length depends on the build. The next
 * cache line begins with the arena's number and the address of its hooks. */
static uint32_t arena_of_first(const struct memory_view *memory, uint64_t block)
{
	struct word_reader words;

	word_reader_start(
		&words, memory,
		(struct span){ block + SMALLEST_HEADER_BYTES, block + LARGEST_HEADER_BYTES });
	if (!word_reader_next(&words) || words.address % JEMALLOC_LINE_BYTES)
		return 0;
	return words.value < JEMALLOC_MOST_ARENAS ? (uint32_t)words.value : 0;
}

static uint32_t arena_of_chain(const GArray *bases, const struct jemalloc_base *base)
{
	for (unsigned i = 0; base && base->older && i < MOST_CHAIN_BLOCKS; i++)
		base = spans_find(bases, base->older);
	return base && !base->older ? base->arena : 0;
}

GArray *jemalloc_bases_find(const struct memory_view *memory)
{
	GArray *bases = ARRAY_OF(struct jemalloc_base);
	uint64_t at = 0;

	FOR_EACH(const struct span, run, memory->runs) {
		for (at = MAX(at, roundup(run->start, BASE_ALIGNMENT));
		     at >= run->start && at < run->end;) {
			struct jemalloc_base base;

			if (!read_base(memory, at, &base)) {
				at += BASE_ALIGNMENT;
				continue;
			}
			base.arena = base.older ? 0 : arena_of_first(memory, at);
			g_array_append_val(bases, base);
			at = base.span.end;
		}
	}
	FOR_EACH(struct jemalloc_base, base, bases)
		base->arena = arena_of_chain(bases, base);
	return bases;
}
