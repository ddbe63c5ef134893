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

int stopped_look_finish(struct stopped_look *stopped, uint32_t pid, struct memory_meter *meter,
			struct look_kinds *kinds, struct error *err, struct look **out)
{
	struct look_options *options = &stopped->inspection->options;
	struct inspection_end end = { pid, &stopped->graph, .was_still = true };

	options->tracked = &stopped->tracked;
	options->kinds = kinds;
	options->meter = stopped->memory->meter = meter;
	meter->expected_bytes = spans_bytes(stopped->memory->runs);

	int rc = inspection_conclude(stopped->inspection, end, err, out);
	if (rc == 0)
		(*out)->held_ns = stopped->held_ns;
	stopped_look_free(stopped);
	return rc;
}
