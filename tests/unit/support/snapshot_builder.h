/* support/snapshot_builder.h: snapshots for tests, from stacks written as text.
 *
 * A stack is its frames, innermost first, with " < " between them: "put@svc.c:9 < main".
 * A frame is "function" or "function@file:line", or "module+0x10" for one with no name.
 * "function in module" is in another module. A file that ends in .py or > makes a Python frame.
 * "inner@a.h:3 | outer@a.c:9" is one location, with inner inlined. "" is an unknown stack. */
#pragma once
#include "report/formats/format_table.h"
#include "snapshot/snapshot.h"

#define BUILT_MODULE "/usr/bin/svc"

/* Appends a running process, watched exactly for a minute. The snapshot owns it. */
struct process_snapshot *build_process(struct snapshot *snapshot, uint32_t pid, const char *comm);

/* Each returns a record to adjust, which is valid until the next is added. A stack's usage is
 * added to the process's totals. */
struct stack_stats *build_stack(struct process_snapshot *process, const char *frames,
				struct usage usage);
struct mapping_stats *build_mapping(struct process_snapshot *process, const char *frames,
				    int64_t count, int64_t live_bytes);
struct touch_stats *build_touch(struct process_snapshot *process, const char *frames,
				int64_t resident_bytes);
void build_thread(struct process_snapshot *process, struct thread_stats thread);

/* The usage of blocks that were allocated and are all still live. */
struct usage held(int64_t blocks, int64_t bytes);

/* What a format writes. Release it with g_free. */
char *render(const char *format, const struct snapshot *snapshot, struct report_options options);
