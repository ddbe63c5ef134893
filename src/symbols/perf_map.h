/* symbols/perf_map.h: the names that a JIT writes to /tmp/perf-PID.map. Thread-safe. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/quota.h"

struct perf_map;

/* root_fd is borrowed, and pid is the process's id in its own namespace. The file need not exist
 * yet. One last written before not_before_ns (Unix time) is a dead process's, and is ignored.
 * `quota` may be NULL. */
struct perf_map *perf_map_new(int root_fd, uint32_t pid, int64_t not_before_ns,
			      struct quota *quota);
void perf_map_free(struct perf_map *map); /* accepts NULL */
DEFINE_AUTO(struct perf_map, perf_map_free)

/* Reads what was written since the last call. True if an address that perf_map_find had named
 * now has another name, or none. */
bool perf_map_refresh(struct perf_map *map);

/* The number of the name that the latest entry for this address has, or 0. Equal names have
 * equal numbers. */
uint32_t perf_map_find(struct perf_map *map, uint64_t address);

/* Valid as long as the map. */
const char *perf_map_name(struct perf_map *map, uint32_t number);
