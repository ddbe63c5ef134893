#include "engine/control/stopped_scan.h"

#include <errno.h>

#include "base/units.h"
#include "memory/live_memory.h"
#include "ptrace/tracee.h"

static int search(struct stopped_scan *stopped, uint64_t max_bytes, struct error *err)
{
	const struct nodes *nodes = &stopped->nodes;

	if (nodes_bytes(nodes) > max_bytes)
		return -ENOMEM;
	stopped->scan = (struct scan){ .memory = stopped->memory,
				       .blocks = nodes->blocks,
				       .heap_areas = nodes->areas,
				       .unread = nodes->unread,
				       .threads = stopped->scan.threads,
				       .nodes = nodes,
				       .max_memory_bytes = max_bytes - nodes_bytes(nodes) };
	return scan_run(&stopped->scan, err, &stopped->graph);
}

uint64_t stopped_scan_look_bytes(const struct look_options *look)
{
	uint64_t bytes = look->max_memory_bytes;
	return bytes - MIN(bytes, look->tracked->count * sizeof(struct listed_block));
}

/* A busy thread's blocks are often in a part of the heap that the walk could not read. */
static bool join(struct stopped_scan *stopped, struct inspection *inspection)
{
	struct block_table *table = &inspection->table;
	uint32_t walked = table->count;

	nodes_join(&stopped->nodes, table, inspection->heap_areas, inspection->unread);
	if (!inspection_has_room(&inspection->options, stopped->nodes.blocks->count))
		return false;
	if (!nodes_complete_walk(&stopped->nodes, table, inspection->unread)) {
		stopped->no_look_cause = "the walk of the heap did not find every tracked block, "
					 "so only those were judged";
		return false;
	}
	if (table->count != walked) {
		inspection->total = (struct amount){ 0 };
		for (uint32_t i = 0; i < table->count; i++)
			amount_add_block(&inspection->total, block_bytes(&table->blocks[i]));
	}
	return true;
}

/* False if the heap's blocks do not fit. */
static bool walk_for_look(struct stopped_scan *stopped, struct look_options look)
{
	stopped->no_look_cause = NO_MEMORY_TO_JUDGE;
	look.max_memory_bytes = stopped_scan_look_bytes(&look);
	look.tracks_every_block &= !stopped->nodes.list->left_out;
	AUTO(inspection_free)
	struct inspection *inspection = inspection_new(stopped->memory, &look);

	inspection_walk(inspection, stopped->scan.threads);
	if (!inspection->has_table)
		return false;
	if (join(stopped, inspection))
		stopped->inspection = MOVE(inspection);
	return true;
}

/* If the whole heap does not fit, only the tracked blocks are nodes. */
int stopped_scan_run(struct stopped_scan *stopped, const GArray *threads, uint64_t max_bytes,
		     const struct look_options *look, struct error *err)
{
	struct nodes *nodes = &stopped->nodes;
	int rc = live_memory_of_stopped(g_array_index(threads, struct held_thread, 0).tid, err,
					&stopped->memory);
	if (rc < 0)
		return rc;

	stopped->scan.threads = threads;
	nodes_begin(nodes, stopped->memory);
	if (!look || !walk_for_look(stopped, *look))
		nodes_walk(nodes, stopped->memory, max_bytes, !look);
	rc = search(stopped, max_bytes, err);
	if (rc == -ENOMEM && nodes->blocks->count > nodes->list->count) {
		g_clear_pointer(&stopped->inspection, inspection_free);
		nodes_walk(nodes, stopped->memory, max_bytes, false);
		rc = search(stopped, max_bytes, err);
	}
	if (rc == -ENOMEM)
		error_set(err, rc, "its blocks and pointers need over %s; raise --max-memory",
			  units_size((int64_t)max_bytes).text);
	return rc;
}

struct reach *stopped_scan_reach(struct stopped_scan *stopped, GArray *code, uint64_t born_by_ns)
{
	struct graph *graph = &stopped->graph;

	if (graph->lacks_kernel_roots && !graph->doubt)
		graph->doubt = g_strdup("the pointers that the kernel holds could not be read");
	scan_finish(&stopped->scan, graph, code);
	return reach_new(graph, &stopped->nodes, born_by_ns);
}

struct stopped_look *stopped_scan_take_look(struct stopped_scan *stopped)
{
	struct nodes *nodes = &stopped->nodes;

	if (!stopped->inspection)
		return NULL;
	uint64_t pointer_bytes = graph_pointer_bytes(&stopped->graph);
	if (pointer_bytes > inspection_spare_bytes(stopped->inspection))
		return NULL;

	struct stopped_look *look =
		NEW(struct stopped_look, MOVE(stopped->memory), MOVE(stopped->inspection),
		    stopped->graph, *nodes->list, .bytes = nodes_bytes(nodes) + 2 * pointer_bytes);
	stopped->graph = (struct graph){ 0 };
	*nodes->list = (struct block_list){ 0 };
	return look;
}

void stopped_scan_clear(struct stopped_scan *stopped)
{
	graph_clear(&stopped->graph);
	nodes_clear(&stopped->nodes);
	g_clear_pointer(&stopped->inspection, inspection_free);
	g_clear_pointer(&stopped->memory, memory_view_close);
}
