#include "look/inspection.h"

#include "base/clock.h"
#include "heap/walk.h"
#include "leaks/thread_areas.h"
#include "memory/live_memory.h"
#include "modules/loaded_files.h"
#include "snapshot/pools.h"

#define MOST_UNREAD_SPANS 100000
#define PASSES_FOR_HOLDERS 3
#define MEMORY_PER_SYMBOL_BYTE 8

static uint64_t symbol_bytes(const struct look_options *options)
{
	return options->max_memory_bytes / MEMORY_PER_SYMBOL_BYTE;
}

static uint64_t table_bytes(const struct look_options *options)
{
	return options->max_memory_bytes - symbol_bytes(options);
}

struct inspection *inspection_new(struct memory_view *memory, const struct look_options *options)
{
	struct inspection *inspection =
		NEW(struct inspection, memory, *options, .unread = ARRAY_OF(struct span),
		    .pool_areas = ARRAY_OF(struct span), .has_table = !options->wants_no_types,
		    .began_ns = clock_now_ns());

	inspection->symbols.quota.limit_bytes = symbol_bytes(options);
	inspection->debug = *options->debug;
	inspection->debug.memory = &inspection->symbols;
	account_init(&inspection->account, memory);
	memory->meter = options->meter;
	if (options->meter) {
		options->meter->read_bytes = 0;
		options->meter->expected_bytes = PASSES_FOR_HOLDERS * spans_bytes(memory->runs);
	}
	return inspection;
}

void inspection_free(struct inspection *inspection)
{
	g_clear_pointer(&inspection->typer, typer_free);
	g_clear_pointer(&inspection->files, g_array_unref);
	g_clear_pointer(&inspection->heap_areas, g_array_unref);
	g_array_unref(inspection->unread);
	g_array_unref(inspection->pool_areas);
	block_table_clear(&inspection->table);
	account_clear(&inspection->account);
	g_clear_pointer(&inspection->stacks, g_array_unref);
	g_free(inspection->by_type);
	g_free(inspection->samples);
	g_free(inspection);
}

GArray *inspection_open_files(struct inspection *inspection)
{
	if (!inspection->files)
		inspection->files = loaded_files_open(inspection->memory, &inspection->debug);
	return inspection->files;
}

static void begin_typing(struct inspection *inspection)
{
	inspection->typer = typer_new(inspection->memory, inspection_open_files(inspection));
	inspection->by_type = g_new0(struct amount, MOST_TYPES);
	if (inspection->options.peeks)
		inspection->samples = g_new0(struct peek_samples, MOST_TYPES);
}

static void count_typed(struct inspection *inspection, uint16_t type, struct span block)
{
	amount_add_block(&inspection->by_type[type], block.end - block.start);
	if (inspection->samples)
		peeks_sample(&inspection->samples[type], block);
}

struct inspection_sink {
	struct walk_sink walk;
	struct inspection *inspection;
	uint32_t most_blocks;
};

static struct inspection *inspection_of(struct heap_sink *sink)
{
	return ((struct inspection_sink *)sink)->inspection;
}

static void see_allocator(struct walk_sink *sink, const char *name)
{
	inspection_of(&sink->sink)->account.allocator = name;
}

static void see_arena(struct heap_sink *sink, struct arena_facts arena)
{
	account_add_arena(&inspection_of(sink)->account, arena);
}

static void see_area(struct heap_sink *sink, struct span area, uint32_t arena)
{
	struct inspection *inspection = inspection_of(sink);

	account_add_area(&inspection->account, area, arena);
	if (g_str_equal(inspection->account.allocator, PYMALLOC_NAME))
		g_array_append_val(inspection->pool_areas, area);
}

static void give_up_table(struct inspection *inspection)
{
	struct memory_meter *meter = inspection->options.meter;

	inspection->has_table = false;
	block_table_clear(&inspection->table);
	if (meter)
		meter->expected_bytes = meter->expected_bytes / PASSES_FOR_HOLDERS;
}

static void add_unread(GArray *unread, struct span piece)
{
	if (unread->len < MOST_UNREAD_SPANS) {
		g_array_append_val(unread, piece);
		return;
	}
	struct span *last = &g_array_index(unread, struct span, unread->len - 1);
	*last = (struct span){ MIN(last->start, piece.start), MAX(last->end, piece.end) };
}

static void see_piece(struct heap_sink *sink, enum piece_kind kind, struct span piece)
{
	struct inspection *inspection = inspection_of(sink);
	uint16_t type = 0;

	if (kind != PIECE_BLOCK) {
		account_add_piece(&inspection->account, kind, piece);
		if (kind == PIECE_UNREAD)
			add_unread(inspection->unread, piece);
		return;
	}
	account_add_block(&inspection->account, piece);
	amount_add_block(&inspection->total, piece.end - piece.start);
	if (inspection->typer) {
		type = typer_classify(inspection->typer, piece);
		count_typed(inspection, type, piece);
	}
	if (!inspection->has_table)
		return;
	if (inspection->table.count == ((struct inspection_sink *)sink)->most_blocks)
		give_up_table(inspection);
	else
		block_table_add(&inspection->table, piece, type);
}

static uint32_t most_blocks(const struct look_options *options)
{
	return MIN(table_bytes(options) / INSPECTION_BYTES_PER_BLOCK, MOST_BLOCKS - 1);
}

bool inspection_has_room(const struct look_options *options, int64_t blocks)
{
	return blocks <= most_blocks(options);
}

static GArray *find_stacks(const struct memory_view *memory, const GArray *threads)
{
	g_autoptr(GArray) areas = thread_areas_find(memory, threads);
	GArray *stacks = ARRAY_OF(struct span);

	FOR_EACH(const struct thread_area, area, areas) {
		if (area->is_stack)
			g_array_append_val(stacks, area->span);
	}
	FOR_EACH(const struct map_entry, region, memory->regions) {
		if (region->is_main_stack)
			g_array_append_val(stacks, ((struct span){ region->start, region->end }));
	}
	spans_join(stacks);
	return stacks;
}

void inspection_walk(struct inspection *inspection, const GArray *threads)
{
	struct inspection_sink sink = {
		{ { see_arena, see_area, see_piece }, see_allocator },
		inspection,
		most_blocks(&inspection->options),
	};

	inspection->stacks = find_stacks(inspection->memory, threads);
	if (inspection->files && !inspection->options.wants_no_types)
		begin_typing(inspection);
	inspection->heap_areas = heap_walk(inspection->memory, &sink.walk);
	inspection->is_cut_short = memory_view_has_failed(inspection->memory);
	if (!inspection->memory->is_still && inspection->heap_areas->len)
		inspection->changed_bytes = (int64_t)live_memory_changed_bytes(inspection->memory);
	spans_join(inspection->unread);
	if (inspection->is_cut_short)
		give_up_table(inspection);
	if (inspection->has_table)
		block_table_index(&inspection->table);
}

uint64_t inspection_spare_bytes(const struct inspection *inspection)
{
	uint64_t count = inspection->table.count;
	return (table_bytes(&inspection->options) - count * INSPECTION_BYTES_PER_BLOCK) / 2 +
	       count * sizeof(uint32_t);
}

void inspection_refine_types(struct inspection *inspection)
{
	struct block_table *table = &inspection->table;

	if (!inspection->typer) {
		begin_typing(inspection);
		for (uint32_t i = 0; i < table->count; i++) {
			struct span block = block_span(&table->blocks[i]);
			table->blocks[i].type = typer_classify(inspection->typer, block);
			count_typed(inspection, table->blocks[i].type, block);
		}
		inspection->is_cut_short = memory_view_has_failed(inspection->memory);
	}
	typer_refine(inspection->typer, table);
	if (memory_view_has_failed(inspection->memory)) {
		give_up_table(inspection);
		return;
	}
	memset(inspection->by_type, 0, MOST_TYPES * sizeof(struct amount));
	if (inspection->samples)
		memset(inspection->samples, 0, MOST_TYPES * sizeof(struct peek_samples));
	for (uint32_t i = 0; i < table->count; i++)
		count_typed(inspection, table->blocks[i].type, block_span(&table->blocks[i]));
}
