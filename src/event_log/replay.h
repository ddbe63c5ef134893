/* event_log/replay.h: event logs, heapwatch's or Sysprof's, through a profile. They are untrusted
 * and are never altered. Several are laid side by side, each from time 0. */
#pragma once
#include "base/error.h"
#include "snapshot/snapshot.h"
#include "symbols/module_file.h"

struct replay_options {
	struct coverage coverage; /* its sizes and age */
	bool merge;
	uint64_t max_memory_bytes;
	struct debug_search debug;

	/* Snapshots are taken at those of these times that are not 0, this many times at even
	 * steps, and at the end. */
	uint64_t stops_ns[2];
	unsigned steps;

	void (*progress)(void *context, double share); /* or NULL */
	void *context;
};

/* Appends a struct snapshot * and a struct moment for each snapshot. */
int replay_logs(const char *const *paths, size_t count, const struct replay_options *options,
		struct error *err, GPtrArray *snapshots, GArray *moments);
