#include "look/conclusion.h"

#include <errno.h>

#include "base/clock.h"
#include "look/cgroup_usage.h"
#include "look/holders.h"
#include "look/kinds.h"
#include "look/look_warnings.h"
#include "look/probable.h"
#include "look/weak_edges.h"

/* Returns the graph, or NULL if it has outgrown the limit on memory. */
static struct graph *follow_python(struct inspection *inspection, struct graph *graph,
				   bool was_still, struct python_roots *roots)
{
	AUTO(python_heap_free) struct python_heap *heap = typer_take_python_heap(inspection->typer);

	if (graph && !graph->doubt &&
	    typer_python(inspection->typer).refusal == PYTHON_FREE_THREADED)
		graph->doubt =
			g_strdup("a free-threaded Python keeps objects that no pointer leads to");
	if (graph && heap &&
	    !python_graph_rewrite(graph, heap, was_still && !graph->doubt,
				  inspection_spare_bytes(inspection), roots))
		return NULL;
	return graph;
}

/* Blocks of an allocator that is not tracked come from no tracked stack, and have no known age.
 * Returns for each holding whether it has any. */
static bool *set_aside_pools(const struct inspection *inspection, const struct look *look,
			     uint32_t *holding_of)
{
	const struct block_table *table = &inspection->table;
	bool *has_any = g_new0(bool, look->holdings->len + 1);
	uint32_t i = 0;

	if (inspection->options.tracks_pools)
		return has_any;
	FOR_EACH(const struct span, area, inspection->pool_areas) {
		for (; i < table->count && block_address(&table->blocks[i]) < area->end; i++) {
			if (block_address(&table->blocks[i]) < area->start)
				continue;
			has_any[holding_of[i]] = true;
			holding_of[i] = NOT_JOINED;
		}
	}
	return has_any;
}

/* `pointer_ages` is NULL unless kinds are to be counted. */
static void join_tracked(const struct inspection *inspection, struct look *look,
			 uint32_t *holding_of, const uint8_t *pointer_ages)
{
	const struct look_options *options = &inspection->options;
	const struct block_table *table = &inspection->table;
	g_autofree bool *is_set_aside = set_aside_pools(inspection, look, holding_of);

	probable_assign(look, table, holding_of, options->tracked, options->tracks_every_block);
	for (guint i = 0; i < look->holdings->len; i++) {
		struct holding *holding = look_holding(look, i);
		if (is_set_aside[i])
			holding->older_blocks = holding->older_bytes = NOT_MEASURED;
	}
	/* Blocks that could not be read would seem to have gone. */
	if (pointer_ages && !inspection->is_cut_short)
		look_kinds_count(options->kinds, look, table, holding_of, options->tracked,
				 pointer_ages);
}

static void add_contents(struct inspection *inspection, struct inspection_end end,
			 struct look *look)
{
	struct block_table *table = &inspection->table;
	struct graph *graph = inspection->has_table ? end.graph : NULL;
	__attribute__((cleanup(python_roots_clear))) struct python_roots python = { 0 };

	if (inspection->typer)
		graph = follow_python(inspection, graph, end.was_still, &python);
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
	bool counts_kinds = options->kinds && options->tracked;
	g_autofree uint8_t *pointer_ages =
		counts_kinds ? look_kinds_age_pointers(options->kinds, graph, table) : NULL;
	struct holders_input input = {
		graph,	 table,	 inspection->files, inspection->unread, inspection->memory,
		end.pid, &python
	};
	g_autofree uint16_t *holder_of = holders_add(look, input);
	g_autofree uint32_t *holding_of =
		is_joined || options->peeks ? g_new(uint32_t, table->count + 1) : NULL;

	if (memory_view_is_cancelled(inspection->memory))
		return;
	tally_holdings(look, inspection->memory, table, holder_of, holding_of);
	if (options->peeks)
		peeks_add(look, table, holding_of, inspection->typer);
	if (is_joined)
		join_tracked(inspection, look, holding_of, pointer_ages);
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

int inspection_conclude(struct inspection *inspection, struct inspection_end end, struct error *err,
			struct look **out)
{
	struct memory_view *memory = inspection->memory;
	AUTO(look_unref) struct look *look = look_new();

	memory->is_still = memory->is_core;
	inspection_open_files(inspection);
	look->stopped = end.was_still;
	look->is_core = memory->is_core;
	if (inspection->has_table && inspection->account.arenas->len)
		inspection_refine_types(inspection);
	if (memory_view_has_failed(memory) && !memory_view_is_cancelled(memory) &&
	    !inspection->options.accepts_part)
		return error_set(err, -ESRCH, "it ended, or called exec, during the look");
	add_account(inspection, look);
	if (look->arenas->len && !memory_view_is_cancelled(memory))
		add_contents(inspection, end, look);
	if (memory_view_is_cancelled(memory))
		return error_set(err, -ECANCELED, "the look was interrupted");
	look_warnings_add(inspection, end, look);
	look->took_ns = clock_now_ns() - inspection->began_ns;
	*out = MOVE(look);
	return 0;
}
