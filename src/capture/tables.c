#include "capture/tables.h"

#include "snapshot/leaks.h"

#define PLACE(member) offsetof(ROW, member), sizeof(((ROW *)0)->member)
#define COLUMN(name, type, member)                                                                 \
	{                                                                                          \
		name, COLUMN_##type, PLACE(member), UINT64_MAX, false                              \
	}
#define FIGURE(name, member)                                                                       \
	{                                                                                          \
		name, COLUMN_FIGURE, PLACE(member), 0, false                                       \
	}
#define MAYBE(name, member) COLUMN(name, FIGURE, member)
#define LEVEL(name, member) COLUMN(name, LEVEL, member)
#define NUMBER(name, member, most)                                                                 \
	{                                                                                          \
		name, COLUMN_NUMBER, PLACE(member), most, false                                    \
	}
/* For a new member: older captures still open. */
#define ADDED(name, type, member, most)                                                            \
	{                                                                                          \
		name, COLUMN_##type, PLACE(member), most, true                                     \
	}

/* NOLINTBEGIN(bugprone-macro-parentheses): offsetof takes no parentheses around a member */
#define USAGE(usage)                                                                               \
	FIGURE("allocs", usage.allocs), FIGURE("frees", usage.frees),                              \
		FIGURE("alloc_bytes", usage.alloc_bytes),                                          \
		FIGURE("live_blocks", usage.live_blocks), FIGURE("live_bytes", usage.live_bytes),  \
		FIGURE("peak_bytes", usage.peak_bytes), MAYBE("temporary", usage.temporary)
#define TREND(prefix, trend)                                                                       \
	NUMBER(prefix "verdict", trend.verdict, VERDICT_SHRINKING),                                \
		COLUMN(prefix "bytes_per_hour", RATE, trend.bytes_per_hour)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Captures hold these as numbers, so new values go at the end. */
_Static_assert(VERDICT_SHRINKING == 5 && END_BUDGET == 6 && MODE_INJECT == 2 && STACK_BROKEN == 2 &&
		       SCAN_FAILED == 3 && ROOT_KERNEL == 6 && WARNING_MISSING_BINARY == 49,
	       "an enum's values are part of the capture format");

#define ROW struct process_snapshot
static const struct column process_columns[] = {
	NUMBER("pid", pid, UINT32_MAX),
	NUMBER("ppid", ppid, UINT32_MAX),
	NUMBER("process_count", process_count, UINT32_MAX),
	COLUMN("comm", TEXT, comm),
	COLUMN("allocator", TEXT, allocator),
	COLUMN("mode", MODE, coverage),
	NUMBER("sample_bytes", coverage.sample_bytes, INT64_MAX),
	COLUMN("min_size_bytes", NUMBER, coverage.min_size_bytes),
	COLUMN("max_size_bytes", NUMBER, coverage.max_size_bytes),
	COLUMN("older_than_ns", NUMBER, coverage.older_than_ns),
	NUMBER("from_start", coverage.from_start, true),
	COLUMN("filter_focus", TEXT, filter.focus),
	COLUMN("filter_ignore", TEXT, filter.ignore),
	FIGURE("hidden_mapped_bytes", filter.hidden_mapped_bytes),
	NUMBER("is_difference", is_difference, true),
	NUMBER("is_comparison", is_comparison, true),
	NUMBER("since_ns", since_ns, INT64_MAX),
	NUMBER("duration_ns", duration_ns, INT64_MAX),
	COLUMN("estimated_slowdown", REAL, estimated_slowdown),
	ADDED("probe_cores", REAL, probe_cores, UINT64_MAX),
	NUMBER("end_reason", end.reason, END_BUDGET),
	COLUMN("end_status", STATUS, end.status),
	USAGE(totals),
	MAYBE("reallocs", reallocs),
	MAYBE("live_bytes_error", live_bytes_error),
	TREND("", trend),
	NUMBER("trend_window_ns", trend_window_ns, INT64_MAX),
	FIGURE("dropped_allocs", quality.dropped_allocs),
	FIGURE("dropped_frees", quality.dropped_frees),
	FIGURE("dropped_mappings", quality.dropped_mappings),
	MAYBE("unknown_frees", quality.unknown_frees),
	FIGURE("uncertain_blocks", quality.uncertain_blocks),
	FIGURE("uncertain_bytes", quality.uncertain_bytes),
	FIGURE("incomplete_stacks", quality.incomplete_stacks),
	NUMBER("hit_memory_limit", quality.hit_memory_limit, true),
	MAYBE("rss_bytes", memory.rss_bytes),
	MAYBE("anon_bytes", memory.anon_bytes),
	MAYBE("anon_at_attach_bytes", memory.anon_at_attach_bytes),
	MAYBE("pinned_page_bytes", memory.pinned_page_bytes),
	LEVEL("cgroup_limit_bytes", memory.cgroup_limit_bytes),
	LEVEL("cgroup_used_bytes", memory.cgroup_used_bytes),
	TREND("anon_", memory.anon_trend),
};
#undef ROW

#define ROW struct stack_stats
static const struct column stack_columns[] = {
	COLUMN("node", NODE, node),
	NUMBER("stack_end", end, STACK_BROKEN),
	USAGE(usage),
	TREND("", trend),
	MAYBE("live_bytes_error", live_bytes_error),
	LEVEL("min_size_bytes", min_size_bytes),
	LEVEL("max_size_bytes", max_size_bytes),
	LEVEL("min_lifetime_ns", min_lifetime_ns),
	LEVEL("mean_lifetime_ns", mean_lifetime_ns),
	LEVEL("max_lifetime_ns", max_lifetime_ns),
	COLUMN("oldest_live_at_ns", AGE, oldest_live_ns),
	MAYBE("migrated_cpu", migrated_cpu),
	MAYBE("lifetime_overlaps", lifetime_overlaps),
	MAYBE("same_alloc_cpu", same_alloc_cpu),
	MAYBE("same_free_cpu", same_free_cpu),
};
#undef ROW

#define ROW struct mapping_stats
static const struct column mapping_columns[] = {
	COLUMN("node", NODE, node), NUMBER("stack_end", end, STACK_BROKEN),
	FIGURE("count", count),	    FIGURE("live_bytes", live_bytes),
	TREND("", trend),
};
#undef ROW

#define ROW struct thread_stats
static const struct column thread_columns[] = {
	NUMBER("tid", tid, UINT32_MAX),	    COLUMN("name", CHARS, name),
	FIGURE("allocs", allocs),	    FIGURE("alloc_bytes", alloc_bytes),
	FIGURE("freed_bytes", freed_bytes),
};
#undef ROW

#define ROW struct size_class
static const struct column size_columns[] = {
	FIGURE("allocs", allocs),
	FIGURE("live_blocks", live_blocks),
};
#undef ROW

#define ROW struct timeline_point
static const struct column timeline_columns[] = {
	NUMBER("time_ns", time_ns, INT64_MAX),
	FIGURE("live_bytes", live_bytes),
	MAYBE("rss_bytes", rss_bytes),
};
#undef ROW

#define ROW struct leak_scan
static const struct column scan_columns[] = {
	NUMBER("state", state, SCAN_FAILED),	     NUMBER("processes", processes, UINT32_MAX),
	NUMBER("time_ns", time_ns, INT64_MAX),	     NUMBER("held_ns", held_ns, INT64_MAX),
	NUMBER("read_bytes", read_bytes, INT64_MAX),
};
#undef ROW

#define ROW struct stack_leaks
static const struct column leak_columns[] = {
	COLUMN("node", NODE, node),
	NUMBER("stack_end", end, STACK_BROKEN),
	FIGURE("blocks", leaked.blocks),
	FIGURE("bytes", leaked.bytes),
	FIGURE("indirect_blocks", leaked.indirect_blocks),
	FIGURE("indirect_bytes", leaked.indirect_bytes),
	FIGURE("suppressed_blocks", suppressed_blocks),
	FIGURE("suppressed_bytes", suppressed_bytes),
	FIGURE("reachable_blocks", reachable_blocks),
	FIGURE("reachable_bytes", reachable_bytes),
	NUMBER("root", holder.root, ROOT_KERNEL),
	NUMBER("root_tid", holder.tid, UINT32_MAX),
	COLUMN("root_name", HOLDER, holder.global),
	COLUMN("root_module", HOLDER, holder.module),
	COLUMN("via_node", NODE, holder.via_node),
	NUMBER("via_stack_end", holder.via_end, STACK_BROKEN),
};
#undef ROW

#define ROW struct warning
static const struct column warning_columns[] = {
	{ "text", COLUMN_TEXT, PLACE(text), 0, false },
	ADDED("kind", NUMBER, kind, WARNING_KINDS - 1),
	ADDED("number_1", LEVEL, numbers[0], 0),
	ADDED("number_2", LEVEL, numbers[1], 0),
	ADDED("number_3", LEVEL, numbers[2], 0),
	ADDED("number_4", LEVEL, numbers[3], 0),
	ADDED("number_5", LEVEL, numbers[4], 0),
};
#undef ROW

static const struct column text_columns[] = { { "text", COLUMN_TEXT, 0, sizeof(char *), 0,
						false } };

#define ROWS(columns, type) columns, G_N_ELEMENTS(columns), sizeof(type)
#define AT(member) offsetof(struct process_snapshot, member)

/* clang-format off */
const struct table_spec capture_tables[] = {
	{ "process_rows", "processes", ROWS(process_columns, struct process_snapshot), IN_PLACE, 0, 1, false },
	{ "argument_rows", "arguments", ROWS(text_columns, char *), IN_STRV, AT(cmdline), 0, false },
	{ "warning_rows", "warnings", ROWS(warning_columns, struct warning), IN_ARRAY, AT(warnings), 0, false },
	{ "stack_rows", "stacks", ROWS(stack_columns, struct stack_stats), IN_ARRAY, AT(stacks), 0, false },
	{ "mapping_rows", "mappings", ROWS(mapping_columns, struct mapping_stats), IN_ARRAY, AT(mappings), 0, false },
	{ "thread_rows", "threads", ROWS(thread_columns, struct thread_stats), IN_ARRAY, AT(threads), 0, false },
	{ "size_class_rows", "size_classes", ROWS(size_columns, struct size_class), IN_PLACE, AT(size_classes), SIZE_CLASSES, false },
	{ "timeline_rows", "timeline", ROWS(timeline_columns, struct timeline_point), IN_ARRAY, AT(timeline), 0, false },
	{ "leak_scan_rows", "leak_scans", ROWS(scan_columns, struct leak_scan), IN_SCAN, AT(leaks), 1, true },
	{ "leak_rows", "leaks", ROWS(leak_columns, struct stack_leaks), IN_SCAN_STACKS, AT(leaks), 0, true },
	{ 0 },
};
/* clang-format on */

static void *member_of(const struct table_spec *table, const struct process_snapshot *process)
{
	return (char *)process + table->offset;
}

size_t table_row_count(const struct table_spec *table, const struct process_snapshot *process)
{
	void *member = member_of(table, process);

	switch (table->container) {
	case IN_ARRAY:
		return (*(GArray **)member)->len;
	case IN_STRV:
		return *(char ***)member ? g_strv_length(*(char ***)member) : 0;
	case IN_SCAN:
		return process->leaks != NULL;
	case IN_SCAN_STACKS:
		return process->leaks ? process->leaks->stacks->len : 0;
	default:
		return table->fixed_rows;
	}
}

const void *table_row(const struct table_spec *table, const struct process_snapshot *process,
		      size_t position)
{
	void *rows = member_of(table, process);

	if (table->container == IN_ARRAY)
		rows = (*(GArray **)rows)->data;
	else if (table->container == IN_STRV)
		rows = *(char ***)rows;
	else if (table->container == IN_SCAN)
		rows = process->leaks;
	else if (table->container == IN_SCAN_STACKS && process->leaks)
		rows = process->leaks->stacks->data;
	return (char *)rows + position * table->row_bytes;
}

void *table_add_row(const struct table_spec *table, struct process_snapshot *process,
		    size_t position)
{
	void *member = member_of(table, process);

	if (table->container == IN_ARRAY) {
		g_array_set_size(*(GArray **)member, position + 1);
	} else if (table->container == IN_STRV) {
		char ***words = member;
		*words = g_renew(char *, *words, position + 2);
		(*words)[position] = (*words)[position + 1] = NULL;
	} else if (table->container == IN_SCAN && !process->leaks) {
		process->leaks = leak_scan_new();
	} else if (table->container == IN_SCAN_STACKS && process->leaks) {
		g_array_set_size(process->leaks->stacks, position + 1);
	} else if (position >= table->fixed_rows) {
		return NULL;
	}
	return (void *)table_row(table, process, position);
}
