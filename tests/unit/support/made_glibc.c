#include "support/made_glibc.h"

#include "base/collections.h"
#include "walkers/glibc/glibc.h"

#define PAGE 0x1000ULL
#define KEY 0x9d3c51e7a6b2f418ULL
#define WORD(address) (*made_glibc_words(made, address))

/* Where the next chunk of a heap goes. */
struct made_cursor {
	uint64_t chunk;
	uint64_t flags;
	uint64_t arena;
	uint64_t tcache;
};

static uint64_t bins_of(const struct made_glibc *made, uint64_t arena)
{
	return arena + (made->version >= 43 ? 24 : 112);
}

static uint64_t hidden(const struct made_glibc *made, uint64_t place, uint64_t link)
{
	return made->version >= 32 ? link ^ place >> 12 : link;
}

static uint64_t cut(struct made_glibc *made, struct made_cursor *at, uint64_t size)
{
	WORD(at->chunk + 8) = size | at->flags;
	at->flags |= 1;
	at->chunk += size;
	return at->chunk - size;
}

static uint64_t add_block(struct made_glibc *made, struct made_cursor *at, uint64_t size)
{
	uint64_t chunk = cut(made, at, size);

	memset(made_glibc_words(made, chunk + 16), 'x', size - 8);
	g_array_append_val(made->blocks, ((struct span){ chunk + 16, chunk + size + 8 }));
	return chunk;
}

static void add_tcache(struct made_glibc *made, struct made_cursor *at)
{
	int version = made->version;

	at->tcache = 16 + cut(made, at,
			      version >= 43   ? 0x310
			      : version == 42 ? 0x300
			      : version >= 30 ? 0x290
					      : 0x250);
	for (int bin = 0; version >= 42 && bin < 76; bin++)
		((uint16_t *)made_glibc_words(made, at->tcache))[bin] = version >= 43 ? 16 : 7;
}

uint64_t made_glibc_push_cached(struct made_glibc *made, uint64_t tcache, uint64_t block,
				uint64_t bin)
{
	int version = made->version;
	uint64_t head = tcache + (version >= 42 ? 152 : version >= 30 ? 128 : 64) + 8 * bin;
	uint64_t next = WORD(head);
	void *counts = made_glibc_words(made, tcache);

	WORD(head) = block;
	if (version >= 30)
		((uint16_t *)counts)[bin] += version >= 42 ? -1 : 1;
	else
		((uint8_t *)counts)[bin]++;
	return next;
}

static uint64_t add_cached(struct made_glibc *made, struct made_cursor *at, uint64_t size,
			   uint64_t bin)
{
	uint64_t block = cut(made, at, size) + 16;
	uint64_t next = made_glibc_push_cached(made, at->tcache, block, bin);

	WORD(block) = hidden(made, block, next);
	WORD(block + 8) = made->version >= 34 ? KEY : made->version >= 29 ? at->tcache : 0;
	return block - 16;
}

static uint64_t add_fast(struct made_glibc *made, struct made_cursor *at)
{
	if (made->version >= 43)
		return add_block(made, at, 48);

	uint64_t chunk = cut(made, at, 48);
	WORD(chunk + 16) = hidden(made, chunk + 16, WORD(at->arena + 24));
	WORD(at->arena + 24) = chunk;
	WORD(at->arena + 8) = 1;
	return chunk;
}

/* It goes first in the unsorted bin. */
static uint64_t add_binned(struct made_glibc *made, struct made_cursor *at, uint64_t size)
{
	uint64_t chunk = cut(made, at, size), bin = bins_of(made, at->arena) - 16;

	WORD(chunk + 8) = size | 1;
	WORD(chunk + 16) = WORD(bin + 16);
	WORD(chunk + 24) = bin;
	WORD(WORD(bin + 16) + 24) = chunk;
	WORD(bin + 16) = chunk;
	WORD(at->chunk) = size;
	at->flags &= ~1ULL;
	return chunk;
}

static void add_top(struct made_glibc *made, struct made_cursor *at, uint64_t end)
{
	WORD(at->chunk + 8) = (end - at->chunk) | 1;
	WORD(bins_of(made, at->arena) - 16) = at->chunk;
}

static void add_arena(struct made_glibc *made, uint64_t arena, uint64_t next)
{
	uint64_t bins = bins_of(made, arena);

	for (uint64_t bin = bins; bin < bins + 127 * 16ULL; bin += 16)
		WORD(bin) = WORD(bin + 8) = bin - 16;
	WORD(arena) = 2ULL << 32; /* not contiguous */
	WORD(bins + 2048) = next;
	WORD(bins + 2064) = 1;
	WORD(bins + 2072) = WORD(bins + 2080) = 2ULL * MADE_GLIBC_REGION_BYTES;
}

static void add_settings(struct made_glibc *made, uint64_t address)
{
	uint64_t first_break = address + (made->version >= 35 ? 96 : 72);

	made->mapped_count = first_break - (made->version >= 35 ? 36 : 32);
	WORD(address) = WORD(address + 8) = WORD(address + 16) = 128 << 10;
	WORD(address + 24) = 8;
	memcpy(made_memory_at(made->memory, made->mapped_count), (int32_t[]){ 2, 65536, 2 }, 12);
	memcpy(made_glibc_words(made, first_break - 16),
	       (uint64_t[]){ 12 * PAGE, 12 * PAGE, MADE_BREAK, 64, 1032, 7 }, 48);
}

static void add_mapped(struct made_glibc *made, uint64_t start, uint64_t offset)
{
	uint64_t short_bytes = made->version >= 43 ? 16 : 0;

	WORD(start + 8) = (6 * PAGE - short_bytes) | 2;
	WORD(start + offset) = offset;
	WORD(start + offset + 8) = (6 * PAGE - offset - short_bytes) | 2;
	g_array_append_val(made->blocks, ((struct span){ start + offset + 16,
							 start + 6 * PAGE - short_bytes / 2 }));
}

static void add_variables(struct made_glibc *made, uint64_t address, const struct made_cursor *at)
{
	WORD(address) = at->tcache;
	WORD(address + (made->version >= 43 ? 72 : 16)) = at->arena;
}

static void fill_main_arena(struct made_glibc *made)
{
	struct made_cursor at = { MADE_BREAK, 1, .arena = made->main_arena };
	uint64_t fence = MADE_BREAK + MADE_GLIBC_REGION_BYTES - 32;

	add_block(made, &at, 32);
	add_tcache(made, &at);
	made->tcache = at.tcache;
	made->cached[1] = add_cached(made, &at, 64, 2);
	made->cached[0] = add_cached(made, &at, 64, 2);
	if (made->version >= 42)
		add_cached(made, &at, 3008, 65);
	made->fast[1] = add_fast(made, &at);
	add_block(made, &at, 48);
	made->fast[0] = add_fast(made, &at);
	made->binned = add_binned(made, &at, 3 * PAGE);
	for (size_t i = 0; i < G_N_ELEMENTS(made->row); i++)
		made->row[i] = add_block(made, &at, 512);
	add_block(made, &at, fence - at.chunk);
	WORD(fence + 8) = WORD(fence + 24) = 0x11;
	add_variables(made, MADE_MAPPINGS + 15 * PAGE, &at);

	at.chunk = MADE_SCATTERED;
	add_block(made, &at, 1008);
	add_binned(made, &at, 256);
	add_block(made, &at, 80);
	add_top(made, &at, MADE_SCATTERED + MADE_GLIBC_REGION_BYTES);
}

static void fill_other_arena(struct made_glibc *made)
{
	uint64_t header_bytes = made->other_arena - MADE_FIRST_HEAP;
	uint64_t fence = MADE_FIRST_HEAP + MADE_GLIBC_REGION_BYTES - 32;
	struct made_cursor at = { (bins_of(made, made->other_arena) + 2088 + 15) & -16ULL, 5,
				  .arena = made->other_arena };

	for (uint64_t heap = MADE_FIRST_HEAP, previous = 0; previous != MADE_SECOND_HEAP;
	     previous = heap, heap = MADE_SECOND_HEAP)
		memcpy(made_glibc_words(made, heap),
		       (uint64_t[]){ at.arena, previous, MADE_GLIBC_REGION_BYTES,
				     MADE_GLIBC_REGION_BYTES },
		       32);
	add_tcache(made, &at);
	for (int i = 0; i < 40; i++)
		add_block(made, &at, 1024);
	add_binned(made, &at, fence - at.chunk);
	WORD(fence + 8) = WORD(fence + 16) = 0x10;
	WORD(fence + 24) = 1;
	add_variables(made, MADE_MAPPINGS + 14 * PAGE, &at);

	at.chunk = MADE_SECOND_HEAP + header_bytes;
	at.flags = 5;
	add_block(made, &at, 96);
	add_fast(made, &at);
	add_block(made, &at, 96);
	add_top(made, &at, MADE_SECOND_HEAP + MADE_GLIBC_REGION_BYTES);
}

static struct made_glibc *made_of(struct heap_sink *sink)
{
	return (void *)((char *)sink - offsetof(struct made_glibc, sink));
}

static void on_arena(struct heap_sink *sink, struct arena_facts arena)
{
	g_array_append_val(made_of(sink)->arenas, arena);
}

static void on_area(struct heap_sink *sink, struct span area, uint32_t arena G_GNUC_UNUSED)
{
	g_assert(area.start < area.end);
	g_array_append_val(made_of(sink)->areas, area);
	made_of(sink)->rest = area;
}

static void on_piece(struct heap_sink *sink, enum piece_kind kind, struct span piece)
{
	struct made_glibc *made = made_of(sink);

	g_assert(made->rest.start <= piece.start && piece.start < piece.end &&
		 piece.end <= made->rest.end);
	made->rest.start = piece.end;
	g_array_append_val(made->pieces[kind], piece);
}

struct made_glibc *made_glibc_new(int version)
{
	static const uint64_t anonymous[] = { MADE_BREAK, MADE_FIRST_HEAP, MADE_SECOND_HEAP,
					      MADE_SCATTERED, MADE_MAPPINGS };
	struct made_glibc *made =
		NEW(struct made_glibc, made_memory_new(), version, MADE_LIBRARY_DATA + 0xc60,
		    MADE_FIRST_HEAP + (version >= 35 ? 48 : 32), .blocks = ARRAY_OF(struct span),
		    .sink = { on_arena, on_area, on_piece }, .areas = ARRAY_OF(struct span),
		    .arenas = ARRAY_OF(struct arena_facts));

	for (size_t i = 0; i < G_N_ELEMENTS(made->pieces); i++)
		made->pieces[i] = ARRAY_OF(struct span);
	for (size_t i = 0; i < G_N_ELEMENTS(anonymous); i++)
		made_memory_add(made->memory, anonymous[i], MADE_GLIBC_REGION_BYTES, NULL);
	made_memory_add(made->memory, MADE_LIBRARY_DATA, MADE_GLIBC_REGION_BYTES, "/lib/libc.so.6");
	g_array_index(made->memory->regions, struct map_entry, 0).is_break = true;

	add_arena(made, made->main_arena, made->other_arena);
	add_arena(made, made->other_arena, made->main_arena);
	add_settings(made, MADE_LIBRARY_DATA + 0x360);
	fill_main_arena(made);
	fill_other_arena(made);
	add_mapped(made, MADE_MAPPINGS, 0);
	add_mapped(made, MADE_MAPPINGS + 6 * PAGE, PAGE - 16);
	g_array_sort(made->blocks, spans_compare);
	return made;
}

void made_glibc_free(struct made_glibc *made)
{
	for (size_t i = 0; i < G_N_ELEMENTS(made->pieces); i++)
		g_array_unref(made->pieces[i]);
	g_array_unref(made->blocks);
	g_array_unref(made->areas);
	g_array_unref(made->arenas);
	memory_view_close(made->memory);
	g_free(made);
}

void made_glibc_swap_out(struct made_glibc *made, uint64_t page)
{
	GArray *runs = made->memory->runs;
	const struct span *run = spans_find(runs, page);

	made->memory->is_still = false;
	if (!run)
		return;

	struct span parts[] = { { run->start, page }, { page + PAGE, run->end } };
	g_array_remove_index(runs, spans_from(runs, page));
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		if (parts[i].start < parts[i].end)
			g_array_append_val(runs, parts[i]);
	}
	g_array_sort(runs, spans_compare);
	g_array_append_val(made->memory->swapped, ((struct span){ page, page + PAGE }));
	spans_join(made->memory->swapped);
}

bool made_glibc_walk(struct made_glibc *made)
{
	g_autoptr(GArray) claimed = ARRAY_OF(struct span);
	bool has_heap = glibc_walk(made->memory, claimed, &made->sink);

	g_array_sort(made->areas, spans_compare);
	return has_heap;
}
