#include "capture/tables.h"

#include <pthread.h>

#include "snapshot/leaks.h"
#include "snapshot/look.h"

#define PLACE(member) offsetof(ROW, member), sizeof(((ROW *)0)->member)
/* clang-format off */
#define COLUMN(name, type, member) { name, COLUMN_##type, PLACE(member), .most = UINT64_MAX }
#define NUMBER(name, member, limit) { name, COLUMN_NUMBER, PLACE(member), .most = (limit) }
#define NEVER_NULL(name, type, member) { name, COLUMN_##type, PLACE(member), .most = 0 }
/* For a new member: older captures still open, and older versions open the new ones. */
#define ADDED(name, type, member, most) { name, COLUMN_##type, PLACE(member), most, true, .checksum = SECOND_CHECKSUM }
/* The same, for one that no report shows. */
#define UNCHECKED(name, type, member, most) { name, COLUMN_##type, PLACE(member), most, true, .checksum = NO_CHECKSUM }
/* A column for each figure of a list, whose record is the row, or a member of it. */
#define FIGURES(list) { .figures = (list) }
#define FIGURES_IN(member, list) { .offset = offsetof(ROW, member), .figures = (list) }
#define CALL_FIGURES(list) { .is_of_calls = true, .figures = (list) }
/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses): offsetof takes no parentheses around a member */
#define TREND(prefix, trend)                                                                       \
	NUMBER(prefix "verdict", trend.verdict, VERDICT_SHRINKING),                                \
		COLUMN(prefix "bytes_per_hour", RATE, trend.bytes_per_hour)
#define GROWTH FIGURES_IN(growth, grown_figures), TREND("", growth.trend)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Captures hold these as numbers, so new values go at the end. */
_Static_assert(VERDICT_SHRINKING == 5 && END_BUDGET == 6 && MODE_INJECT == 2 && STACK_BROKEN == 2 &&
		       SCAN_FAILED == 3 && ROOT_KERNEL == 6 && WARNING_MISSING_BINARY == 49 &&
		       TYPE_PYTHON == 4 && LOOK_HOLDERS == 2 && DOUBT_FREE_LIST == 10,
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
	ADDED("max_sample_bytes", NUMBER, coverage.max_sample_bytes, INT64_MAX),
	COLUMN("min_size_bytes", NUMBER, coverage.min_size_bytes),
	COLUMN("max_size_bytes", NUMBER, coverage.max_size_bytes),
	COLUMN("older_than_ns", NUMBER, coverage.older_than_ns),
	NUMBER("from_start", coverage.from_start, true),
	COLUMN("filter_focus", TEXT, filter.focus),
	COLUMN("filter_ignore", TEXT, filter.ignore),
	NEVER_NULL("hidden_mapped_bytes", FIGURE, filter.hidden_mapped_bytes),
	NUMBER("is_difference", is_difference, true),
	NUMBER("is_comparison", is_comparison, true),
	NUMBER("since_ns", since_ns, INT64_MAX),
	NUMBER("duration_ns", duration_ns, INT64_MAX),
	COLUMN("estimated_slowdown", REAL, estimated_slowdown),
	{ "probe_cores", COLUMN_REAL, PLACE(probe_cores), UINT64_MAX, .optional = true },
	NUMBER("end_reason", end.reason, END_BUDGET),
	COLUMN("end_status", STATUS, end.status),
	{ .offset = offsetof(ROW, totals), .is_of_calls = true, .figures = usage_figures },
	CALL_FIGURES(total_figures),
	TREND("", trend),
	NUMBER("trend_window_ns", trend_window_ns, INT64_MAX),
	CALL_FIGURES(quality_figures),
	NUMBER("hit_memory_limit", quality.hit_memory_limit, true),
	FIGURES(memory_figures),
	FIGURES(cgroup_figures),
	TREND("anon_", memory.anon_trend),
	ADDED("has_touches", NUMBER, has_touches, true),
	ADDED("rss_verdict", NUMBER, memory.rss_trend.verdict, VERDICT_SHRINKING),
	ADDED("rss_bytes_per_hour", RATE, memory.rss_trend.bytes_per_hour, UINT64_MAX),
	ADDED("shared_verdict", NUMBER, memory.shared_trend.verdict, VERDICT_SHRINKING),
	ADDED("shared_bytes_per_hour", RATE, memory.shared_trend.bytes_per_hour, UINT64_MAX),
	ADDED("hidden_shared_bytes", FIGURE, filter.hidden_shared_bytes, 0),
};
#undef ROW

#define ROW struct stack_stats
static const struct column stack_columns[] = {
	COLUMN("node", NODE, node),	  NUMBER("stack_end", end, STACK_BROKEN),
	FIGURES_IN(usage, usage_figures), TREND("", trend),
	FIGURES(stack_figures),		  ADDED("doubt", NUMBER, doubt, DOUBTS - 1),
};
#undef ROW

#define ROW struct mapping_stats
static const struct column mapping_columns[] = {
	COLUMN("node", NODE, node),
	NUMBER("stack_end", end, STACK_BROKEN),
	FIGURES(mapping_figures),
	TREND("", trend),
	ADDED("kind", NUMBER, kind, MAPPING_KINDS - 1),
	ADDED("only_reserves", NUMBER, only_reserves, true),
};
#undef ROW

#define ROW struct touch_stats
static const struct column touch_columns[] = {
	COLUMN("node", NODE, node),
	NUMBER("stack_end", end, STACK_BROKEN),
	FIGURES(touch_figures),
	TREND("", trend),
};
#undef ROW

#define ROW struct thread_stats
static const struct column thread_columns[] = {
	NUMBER("tid", tid, UINT32_MAX),
	COLUMN("name", CHARS, name),
	FIGURES(thread_figures),
};
#undef ROW

static const struct column size_columns[] = { CALL_FIGURES(size_class_figures) };

#define ROW struct timeline_point
static const struct column timeline_columns[] = {
	NUMBER("time_ns", time_ns, INT64_MAX),
	CALL_FIGURES(timeline_figures),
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
	FIGURES(leak_figures),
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
	NEVER_NULL("text", TEXT, text),
	UNCHECKED("kind", NUMBER, kind, INT32_MAX), /* a later version may have more */
	UNCHECKED("number_1", LEVEL, numbers[0], 0),
	UNCHECKED("number_2", LEVEL, numbers[1], 0),
	UNCHECKED("number_3", LEVEL, numbers[2], 0),
	UNCHECKED("number_4", LEVEL, numbers[3], 0),
	UNCHECKED("number_5", LEVEL, numbers[4], 0),
};
#undef ROW

#define ROW struct look
static const struct column look_columns[] = {
	NUMBER("time_ns", time_ns, INT64_MAX),
	NUMBER("took_ns", took_ns, INT64_MAX),
	NUMBER("held_ns", held_ns, INT64_MAX),
	NUMBER("stopped", stopped, true),
	NUMBER("is_core", is_core, true),
	NUMBER("is_judged", is_judged, true),
	NUMBER("depth", depth, LOOK_HOLDERS),
	NUMBER("looks", looks, UINT32_MAX),
	NUMBER("first_look_ns", first_look_ns, INT64_MAX),
	FIGURES(look_figures),
	GROWTH,
	TREND("rss_", rss_trend),
	FIGURES_IN(resident, resident_figures),
	{ "cgroup_", .offset = offsetof(ROW, cgroup), .figures = cgroup_usage_figures },
};
#undef ROW

#define ROW struct arena_stats
static const struct column arena_columns[] = {
	NEVER_NULL("allocator", NAME, allocator),
	NUMBER("number", number, UINT32_MAX),
	FIGURES(arena_figures),
	FIGURES_IN(resident, resident_figures),
};
#undef ROW

#define ROW struct type_stats
static const struct column type_columns[] = {
	NEVER_NULL("name", NAME, name),
	NUMBER("kind", kind, TYPE_PYTHON),
	FIGURES(type_figures),
	GROWTH,
};
#undef ROW

#define ROW struct holder_stats
static const struct column holder_columns[] = {
	NEVER_NULL("name", NAME, name), NUMBER("root", root, ROOT_KERNEL),
	COLUMN("module", NAME, module), NUMBER("is_several", is_several, true),
	FIGURES(holder_figures),	GROWTH,
};
#undef ROW

#define ROW struct holding
static const struct column holding_columns[] = {
	COLUMN("type", INDEX, type),
	COLUMN("holder", INDEX, holder),
	FIGURES(holding_figures),
	GROWTH,
	COLUMN("probable_node", NODE, probable_node),
	NUMBER("probable_stack_end", probable_end, STACK_BROKEN),
};
#undef ROW

#define ROW struct branch
static const struct column branch_columns[] = {
	COLUMN("parent", INDEX, parent),
	COLUMN("holder", INDEX, holder),
	COLUMN("type", INDEX, type),
	FIGURES(branch_figures),
};
#undef ROW

static const struct column text_columns[] = { { "text", COLUMN_TEXT, .size = sizeof(char *) } };

#define ROWS(columns, type) columns, G_N_ELEMENTS(columns), sizeof(type)
#define AT(member) offsetof(struct process_snapshot, member)
#define REQUIRED false, FIRST_CHECKSUM
#define OF_LOOK(member) IN_LOOK_ARRAY, offsetof(struct look, member), 0, true, SECOND_CHECKSUM

/* clang-format off */
static struct table_spec tables[] = {
	{ "process_rows", "processes", ROWS(process_columns, struct process_snapshot), IN_PLACE, 0, 1, REQUIRED },
	{ "argument_rows", "arguments", ROWS(text_columns, char *), IN_STRV, AT(cmdline), 0, REQUIRED },
	{ "warning_rows", "warnings", ROWS(warning_columns, struct warning), IN_ARRAY, AT(warnings), 0, REQUIRED },
	{ "stack_rows", "stacks", ROWS(stack_columns, struct stack_stats), IN_ARRAY, AT(stacks), 0, REQUIRED },
	{ "mapping_rows", "mappings", ROWS(mapping_columns, struct mapping_stats), IN_ARRAY, AT(mappings), 0, REQUIRED },
	{ "thread_rows", "threads", ROWS(thread_columns, struct thread_stats), IN_ARRAY, AT(threads), 0, REQUIRED },
	{ "size_class_rows", "size_classes", ROWS(size_columns, struct size_class), IN_PLACE, AT(size_classes), SIZE_CLASSES, REQUIRED },
	{ "timeline_rows", "timeline", ROWS(timeline_columns, struct timeline_point), IN_ARRAY, AT(timeline), 0, REQUIRED },
	{ "leak_scan_rows", "leak_scans", ROWS(scan_columns, struct leak_scan), IN_SCAN, AT(leaks), 1, true, FIRST_CHECKSUM },
	{ "leak_rows", "leaks", ROWS(leak_columns, struct stack_leaks), IN_SCAN_STACKS, AT(leaks), 0, true, FIRST_CHECKSUM },
	{ "look_rows", "looks", ROWS(look_columns, struct look), IN_LOOK, AT(look), 1, true, SECOND_CHECKSUM },
	{ "arena_rows", "arenas", ROWS(arena_columns, struct arena_stats), OF_LOOK(arenas) },
	{ "type_rows", "types", ROWS(type_columns, struct type_stats), OF_LOOK(types) },
	{ "holder_rows", "holders", ROWS(holder_columns, struct holder_stats), OF_LOOK(holders) },
	{ "holding_rows", "holdings", ROWS(holding_columns, struct holding), OF_LOOK(holdings) },
	{ "branch_rows", "branches", ROWS(branch_columns, struct branch), OF_LOOK(branches) },
	{ "touch_rows", "touches", ROWS(touch_columns, struct touch_stats), IN_ARRAY, AT(touches), 0, true, SECOND_CHECKSUM },
	{ 0 },
};
/* clang-format on */

static struct column column_of_figure(const struct figure *figure, const struct column *list)
{
	bool is_added_up = figure->kind != FIGURE_SHARED && figure->kind != FIGURE_STATISTIC;

	return (struct column){
		.name = g_strconcat(list->name ?: "", figure->column ?: figure->key, NULL),
		.type = figure->kind == FIGURE_AGE ? COLUMN_AGE
			: is_added_up		   ? COLUMN_FIGURE
						   : COLUMN_LEVEL,
		.offset = list->offset + figure->offset,
		.size = sizeof(int64_t),
		.most = figure->measured == MEASURED_ALWAYS ? 0 : UINT64_MAX,
		.optional = figure->is_newer,
		/* A reading of the process's memory may stand beside them. */
		.is_of_calls = list->is_of_calls &&
			       !(figure->kind == FIGURE_READING && figure->unit == UNIT_SIZE),
		.checksum = figure->is_newer ? SECOND_CHECKSUM : FIRST_CHECKSUM,
	};
}

static void expand_figures(void)
{
	for (struct table_spec *table = tables; table->name; table++) {
		GArray *columns = ARRAY_OF(struct column);
		for (size_t i = 0; i < table->column_count; i++) {
			const struct column *given = &table->columns[i];
			if (!given->figures) {
				g_array_append_vals(columns, given, 1);
				continue;
			}
			FOR_EACH_FIGURE(figure, given->figures) {
				struct column column = column_of_figure(figure, given);
				g_array_append_val(columns, column);
			}
		}
		table->column_count = columns->len;
		table->columns = (void *)g_array_free(columns, FALSE);
	}
}

const struct table_spec *capture_tables(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, expand_figures);
	return tables;
}

static void *member_of(const struct table_spec *table, const struct process_snapshot *process)
{
	if (table->container == IN_LOOK_ARRAY)
		return process->look ? (char *)process->look + table->offset : NULL;
	return (char *)process + table->offset;
}

size_t table_row_count(const struct table_spec *table, const struct process_snapshot *process)
{
	void *member = member_of(table, process);

	switch (table->container) {
	case IN_ARRAY:
		return (*(GArray **)member)->len;
	case IN_LOOK_ARRAY:
		return member ? (*(GArray **)member)->len : 0;
	case IN_LOOK:
		return process->look != NULL;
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

	if (table->container == IN_ARRAY || (table->container == IN_LOOK_ARRAY && rows))
		rows = (*(GArray **)rows)->data;
	else if (table->container == IN_LOOK)
		rows = process->look;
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
	} else if (table->container == IN_LOOK && !process->look) {
		process->look = look_new();
	} else if (table->container == IN_LOOK_ARRAY && member) {
		GArray *rows = g_array_set_size(*(GArray **)member, position + 1);
		memset(rows->data + position * table->row_bytes, 0, table->row_bytes);
	} else if (position >= table->fixed_rows) {
		return NULL;
	}
	return (void *)table_row(table, process, position);
}
