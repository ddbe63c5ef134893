#include "look/inspection.h"

#include <errno.h>

#include "base/clock.h"
#include "heap/walk.h"
#include "leaks/thread_areas.h"
#include "look/cgroup_usage.h"
#include "look/holders.h"
#include "look/probable.h"
#include "look/weak_edges.h"
#include "memory/live_memory.h"
#include "modules/loaded_files.h"

/* With one pointer to it. Each further pointer takes twice its size in a graph. */
#define BYTES_PER_BLOCK 40
#define MOST_UNREAD_SPANS 100000
#define NEGLIGIBLE_PARTS 1000
#define NEGLIGIBLE_CHANGE_BYTES (4 << 20)
#define NEGLIGIBLE_UNREAD_BYTES (256 << 10)
#define PASSES_FOR_HOLDERS 3

struct inspection *inspection_new(struct memory_view *memory, const struct look_options *options)
{
	struct inspection *inspection =
		NEW(struct inspection, memory, *options, .unread = ARRAY_OF(struct span),
		    .has_table = !options->wants_no_types, .began_ns = clock_now_ns());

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
		inspection->files =
			loaded_files_open(inspection->memory, inspection->options.debug);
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
	account_add_area(&inspection_of(sink)->account, area, arena);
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
	return MIN(options->max_memory_bytes / BYTES_PER_BLOCK, MOST_BLOCKS - 1);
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
	return (inspection->options.max_memory_bytes - count * BYTES_PER_BLOCK) / 2 +
	       count * sizeof(uint32_t);
}

/* If the process goes meanwhile, the types from the walk stand. */
static void type_table(struct inspection *inspection)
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

static void add_contents(struct inspection *inspection, struct inspection_end end,
			 struct look *look)
{
	struct block_table *table = &inspection->table;
	struct graph *graph = inspection->has_table ? end.graph : NULL;

	look->blocks = inspection->total.blocks;
	look->bytes = inspection->total.bytes;
	look->depth = graph ? LOOK_HOLDERS : LOOK_TYPES;
	look->is_judged = end.was_still && graph && !graph->doubt;
	if (!inspection->typer)
		return;
	if (graph)
		weak_edges_mark(graph, table, inspection->typer);
	block_table_drop_index(table);

	g_autofree uint16_t *row_of = tally_types(look, inspection->typer, inspection->by_type);
	if (!graph) {
		for (uint32_t type = 0; inspection->samples && type < MOST_TYPES; type++) {
			if (inspection->by_type[type].blocks)
				peeks_read(look, row_of[type], &inspection->samples[type],
					   inspection->typer);
		}
		tally_holdings_of_types(look);
		return;
	}
	for (uint32_t i = 0; i < table->count; i++)
		table->blocks[i].type = row_of[table->blocks[i].type];

	const struct look_options *options = &inspection->options;
	bool is_joined = options->tracked || options->tracks_every_block;
	struct holders_input input = {
		graph, table, inspection->files, inspection->unread, inspection->memory, end.pid
	};
	g_autofree uint16_t *holder_of = holders_add(look, input);
	g_autofree uint32_t *holding_of =
		is_joined || options->peeks ? g_new(uint32_t, table->count + 1) : NULL;

	if (memory_view_is_cancelled(inspection->memory))
		return;
	tally_holdings(look, table, holder_of, holding_of);
	if (is_joined)
		probable_assign(look, table, holding_of, options->tracked,
				options->tracks_every_block);
	if (options->peeks)
		peeks_add(look, table, holding_of, inspection->typer);
	look_sort(look);
}

/* Of a walk that was cut short nothing counts, and then no anonymous memory is known for what it
 * is. */
static void add_account(struct inspection *inspection, struct look *look)
{
	if (inspection->is_cut_short) {
		account_clear(&inspection->account);
		account_init(&inspection->account, inspection->memory);
		g_array_set_size(inspection->heap_areas, 0);
	}
	account_finish(
		&inspection->account,
		(struct claims){ inspection->heap_areas, inspection->stacks, inspection->files },
		look);
	if (inspection->is_cut_short) {
		look->resident.other_bytes += look->resident.mapped_bytes;
		look->resident.mapped_bytes = NOT_MEASURED;
	}
	look->unread_bytes = inspection->account.unread_bytes;
	if (!inspection->memory->is_core)
		cgroup_usage_read(inspection->memory, &look->cgroup);
}

static void warn_of_files(const struct inspection *inspection, struct look *look)
{
	const char *first = NULL;
	int64_t count = 0;

	FOR_EACH(const struct loaded_file, file, inspection->files) {
		if (!file->elf) {
			first = first ?: file->file.path;
			count++;
		}
	}
	if (count)
		WARN(look->warnings, WARNING_FILES_MISSING, .numbers = { count, look->is_core },
		     .names = { first });
}

bool inspection_found_unreachable(const struct look *look)
{
	FOR_EACH(const struct type_stats, type, look->types) {
		if (type->unreachable_blocks > 0)
			return true;
	}
	return false;
}

static void warn(const struct inspection *inspection, struct inspection_end end, struct look *look)
{
	int64_t swapped_bytes = 0;
	bool is_gone = memory_view_has_failed(inspection->memory) && look->depth != LOOK_HOLDERS;

	if (is_gone)
		WARN(look->warnings, WARNING_LOOK_CUT_SHORT,
		     .numbers = { look->depth == LOOK_TYPES });
	else if (look->depth == LOOK_PAGES)
		WARN(look->warnings, WARNING_UNKNOWN_ALLOCATOR, .numbers = { 0 });
	if (look->depth == LOOK_PAGES)
		return;
	FOR_EACH(const struct arena_stats, arena, look->arenas)
		swapped_bytes += end.was_still ? 0 : arena->resident.swapped_bytes;
	if (swapped_bytes && look->resident.swapped_bytes)
		WARN(look->warnings, WARNING_SWAP_UNREAD, .numbers = { swapped_bytes });
	/* A few blocks of a running process are always changing. */
	if (look->unread_bytes >
	    (end.was_still ? 0 : MAX(look->bytes / NEGLIGIBLE_PARTS, NEGLIGIBLE_UNREAD_BYTES)))
		WARN(look->warnings, WARNING_HEAP_UNREAD,
		     .numbers = { look->unread_bytes, !end.was_still });
	if (inspection->changed_bytes > MAX(look->rss_bytes / 100, NEGLIGIBLE_CHANGE_BYTES))
		WARN(look->warnings, WARNING_HEAP_CHANGED,
		     .numbers = { inspection->changed_bytes });
	if (inspection->options.wants_no_types)
		return;
	if (look->depth == LOOK_TYPES && !is_gone)
		WARN(look->warnings, WARNING_NO_HOLDERS,
		     .numbers = { MAX(look->blocks * BYTES_PER_BLOCK,
				      (int64_t)inspection->options.max_memory_bytes),
				  look->blocks });
	if (end.was_still && end.graph && end.graph->doubt)
		WARN(look->warnings, WARNING_NOT_JUDGED, .names = { end.graph->doubt });
	if (inspection_found_unreachable(look) && end.graph->lacks_kernel_roots)
		WARN(look->warnings, WARNING_KERNEL_ROOTS_UNREAD, .numbers = { !look->is_core });
	warn_of_files(inspection, look);
}

int inspection_finish(struct inspection *inspection, struct inspection_end end, struct error *err,
		      struct look **out)
{
	struct memory_view *memory = inspection->memory;
	AUTO(look_unref) struct look *look = look_new();

	memory->is_still = memory->is_core;
	inspection_open_files(inspection);
	look->stopped = end.was_still;
	look->is_core = memory->is_core;
	if (inspection->has_table && inspection->account.arenas->len)
		type_table(inspection);
	if (!memory_view_is_cancelled(memory) && memory_view_has_failed(memory) &&
	    !inspection->options.accepts_part)
		return error_set(err, -ESRCH, "it ended, or called exec, during the look");
	add_account(inspection, look);
	if (look->arenas->len && !memory_view_is_cancelled(memory))
		add_contents(inspection, end, look);
	if (memory_view_is_cancelled(memory))
		return error_set(err, -ECANCELED, "the look was interrupted");
	warn(inspection, end, look);
	look->took_ns = clock_now_ns() - inspection->began_ns;
	*out = MOVE(look);
	return 0;
}
