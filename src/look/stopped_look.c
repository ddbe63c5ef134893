#include "look/stopped_look.h"

#include "look/conclusion.h"

void stopped_look_free(struct stopped_look *stopped)
{
	graph_clear(&stopped->graph);
	inspection_free(stopped->inspection);
	memory_view_close(stopped->memory);
	block_list_clear(&stopped->tracked);
	g_free(stopped);
}

/* The debug search's own memory for symbols belongs to another thread. */
int stopped_look_finish(struct stopped_look *stopped, uint32_t pid, struct memory_meter *meter,
			struct error *err, struct look **out)
{
	struct look_options *options = &stopped->inspection->options;
	struct symbol_memory symbols = { .quota.limit_bytes = stopped->symbol_bytes };
	struct debug_search debug = *options->debug;
	struct inspection_end end = { pid, &stopped->graph, .was_still = true };

	debug.memory = &symbols;
	options->debug = &debug;
	options->tracked = &stopped->tracked;
	options->meter = stopped->memory->meter = meter;
	meter->expected_bytes = spans_bytes(stopped->memory->runs);

	int rc = inspection_conclude(stopped->inspection, end, err, out);
	if (rc == 0)
		(*out)->held_ns = stopped->held_ns;
	stopped_look_free(stopped);
	return rc;
}
