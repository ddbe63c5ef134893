/* snapshot/history.h: a run's snapshots in memory, thinned to as many as are affordable, for the
 * formats that show several. Thread-safe. */
#pragma once
#include "snapshot/snapshot.h"

struct history;

struct history *history_new(uint64_t max_memory_bytes);
void history_free(struct history *history);
DEFINE_AUTO(struct history, history_free)

void history_add(struct history *history, const struct snapshot *snapshot);

/* Those taken before this one, oldest first, as struct report_options wants them. */
GPtrArray *history_before(struct history *history, const struct snapshot *snapshot);
