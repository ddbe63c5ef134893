/* host/host_scan.h: keeps a table of the host's processes up to date from /proc, on threads of its
 * own. It needs no privilege. Kernel threads, zombies and heapwatch itself are left out. */
#pragma once
#include "host/host_table.h"

struct host_totals {
	int64_t memory_bytes;
	int64_t available_bytes;
	int64_t swapped_bytes;
	uint64_t followed_ns;
};

struct host_scan;

/* Returns with the first reading taken. Later ones come at that interval, or less often if they
 * would take over a tenth of a core. */
struct host_scan *host_scan_start(uint64_t interval_ns);
void host_scan_stop(struct host_scan *scan);
DEFINE_AUTO(struct host_scan, host_scan_stop)

/* Readable when there is news since the last host_scan_rows. Never read it. */
int host_scan_fd(const struct host_scan *scan);

GArray *host_scan_rows(struct host_scan *scan, struct host_totals *totals); /* struct host_row */
