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

/* False if the heap's blocks do not fit. */
static bool walk_for_look(struct stopped_scan *stopped, struct look_options look,
			  uint64_t max_bytes)
{
	uint64_t list_bytes = stopped->nodes.list->count * sizeof(struct listed_block);
	look.max_memory_bytes = max_bytes - MIN(max_bytes, list_bytes);
	look.tracks_every_block &= !stopped->nodes.list->left_out;
	AUTO(inspection_free)
	struct inspection *inspection = inspection_new(stopped->memory, &look);

	inspection_walk(inspection, stopped->scan.threads);
	if (!inspection->has_table)
		return false;
	nodes_join(&stopped->nodes, &inspection->table, inspection->heap_areas, inspection->unread);
	if (stopped->nodes.blocks == &inspection->table)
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
	if (!look || !walk_for_look(stopped, *look, max_bytes))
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

struct look *stopped_scan_look(struct stopped_scan *stopped, uint32_t pid)
{
	struct inspection *inspection = stopped->inspection;
	struct inspection_end end = { pid, &stopped->graph, .was_still = true };
	struct look *look = NULL;
	struct error unused;

	if (!inspection)
		return NULL;

	uint64_t pointer_bytes = graph_pointer_bytes(&stopped->graph);
	nodes_clear(&stopped->nodes);
	if (pointer_bytes <= inspection_spare_bytes(inspection))
		inspection_finish(inspection, end, &unused, &look);
	return look;
}

void stopped_scan_clear(struct stopped_scan *stopped)
{
	graph_clear(&stopped->graph);
	nodes_clear(&stopped->nodes);
	g_clear_pointer(&stopped->inspection, inspection_free);
	g_clear_pointer(&stopped->memory, memory_view_close);
}
