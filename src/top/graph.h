/* top/graph.h: live bytes over the whole run, drawn with characters. */
#pragma once
#include "snapshot/snapshot.h"

/* Adds `height` styled lines of `width` columns, the scale included. */
void graph_fill(GPtrArray *lines, const struct process_snapshot *process, int width, int height,
		bool unicode);
