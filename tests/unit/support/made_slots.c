#include "support/made_slots.h"

#include "base/page.h"
#include "walkers/mimalloc/mimalloc.h"
#include "walkers/tcmalloc/tcmalloc.h"

void made_slots_put(struct made_slots *made, uint64_t address, uint64_t word)
{
	uint64_t *place = made_memory_at(made->memory, address);

	if (!place)
		return;
	*place = word;
	g_array_append_val(made->words, address);
}

void made_slots_add_region(struct made_slots *made, struct span span, size_t written_bytes)
{
	GArray *regions = made->memory->regions;

	made_memory_add(made->memory, span.start, written_bytes, NULL);
	g_array_index(regions, struct map_entry, regions->len - 1).end = span.end;
}

void made_slots_add_block(struct made_slots *made, uint64_t start, uint64_t bytes)
{
	g_array_append_val(made->blocks, ((struct span){ start, start + bytes }));
}

void made_slots_add_small(struct made_slots *made, uint64_t start)
{
	made->small_slots = start;
	made_slots_put(made, start + 32, 0);
	made_slots_put(made, start + 96, start + 160);
	made_slots_put(made, start + 160, 0);
	for (uint64_t slot = 0; slot < 8; slot++) {
		if (slot % 2 == 0 || slot == 7)
			made_slots_add_block(made, start + slot * 32, 32);
	}
}

static struct made_slots *made_of(struct heap_sink *sink)
{
	return (struct made_slots *)((char *)sink - offsetof(struct made_slots, sink));
}

static void on_arena(struct heap_sink *sink, struct arena_facts arena)
{
	made_of(sink)->threads = arena.threads;
}

static void on_area(struct heap_sink *sink, struct span area, uint32_t arena)
{
	struct made_slots *made = made_of(sink);

	/* Edits can make two copies of an allocator out of one, and heap_walk drops what overlaps.
	 */
	g_assert(area.start < area.end && (arena || area.start >= made->rest.end));
	g_array_append_val(made->areas, area);
	made->rest = area;
}

static void on_piece(struct heap_sink *sink, enum piece_kind kind, struct span piece)
{
	struct made_slots *made = made_of(sink);

	g_assert(made->rest.start <= piece.start && piece.start < piece.end &&
		 piece.end <= made->rest.end);
	g_array_append_val(made->pieces[kind], piece);
	made->rest.start = piece.end;
	memory_view_ahead(made->memory, piece.start, 8);
}

struct made_slots *made_slots_new(enum made_slots_version version)
{
	struct made_slots *made =
		NEW(struct made_slots, made_memory_new(), version, ARRAY_OF(uint64_t),
		    ARRAY_OF(struct span), .sink = { on_arena, on_area, on_piece },
		    .areas = ARRAY_OF(struct span));

	for (size_t i = 0; i < G_N_ELEMENTS(made->pieces); i++)
		made->pieces[i] = ARRAY_OF(struct span);
	if (version < MADE_MIMALLOC_2_0)
		made_tcmalloc_lay_out(made);
	else
		made_mimalloc_lay_out(made);
	return made;
}

void made_slots_free(struct made_slots *made)
{
	memory_view_close(made->memory);
	g_array_unref(made->words);
	g_array_unref(made->blocks);
	g_array_unref(made->areas);
	for (size_t i = 0; i < G_N_ELEMENTS(made->pieces); i++)
		g_array_unref(made->pieces[i]);
	g_free(made);
}

static void keep_written_pages(struct made_slots *made)
{
	GArray *runs = made->memory->runs;

	g_array_set_size(runs, 0);
	FOR_EACH(const uint64_t, address, made->words) {
		uint64_t page = *address & -page_bytes();

		if (!runs->len || g_array_index(runs, struct span, runs->len - 1).start != page)
			g_array_append_val(runs, ((struct span){ page, page + page_bytes() }));
	}
	spans_join(runs);
	FOR_EACH(const struct map_entry, region, made->memory->regions) {
		size_t i = spans_from(runs, region->end);
		struct span *run = i < runs->len ? &g_array_index(runs, struct span, i) : NULL;

		if (run && run->start < region->end) {
			struct span rest = { region->end, run->end };
			run->end = region->end;
			g_array_insert_val(runs, i + 1, rest);
		}
	}
}

bool made_slots_walk(struct made_slots *made)
{
	g_autoptr(GArray) claimed = ARRAY_OF(struct span);
	walker *walk = made->version < MADE_MIMALLOC_2_0 ? tcmalloc_walk : mimalloc_walk;

	keep_written_pages(made);
	bool has_heap = walk(made->memory, claimed, &made->sink);
	g_assert(has_heap == (made->areas->len > 0));
	return has_heap;
}
