/* report/text/caveats.h: what a reader must know before trusting the figures, for the formats
 * that other programs show. */
#pragma once
#include "snapshot/snapshot.h"

/* Stands for the callers of a stack that is cut or broken. */
#define UNKNOWN_CALLERS "(callers unknown)"

/* Adds printable sentences, each after `prefix`, to an array that owns them: estimates, limits and
 * warnings. */
void caveats_add(GPtrArray *sentences, const char *prefix, const struct process_snapshot *process);

/* The same for every process, each sentence naming its process if there are several. Unless the
 * stacks are those of holders, a process that was only looked at is said to be left out. */
GPtrArray *caveats_of_snapshot(const struct snapshot *snapshot, bool shows_holders);
