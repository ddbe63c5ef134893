/* service/service.h: the daemon. docs/service.md says what it does.
 *
 * The main thread scans for processes, takes signals and admits clients. Each watch has a profiler
 * thread, which posts snapshots to the cache, for clients, and to the archive's thread, for the
 * disk. So neither a client nor a disk can hold up profiling. */
#pragma once
#include "base/error.h"

/* Until SIGTERM or SIGINT. Call it before any thread starts. */
int service_run(const char *config_path, struct error *err);
