#include "report/formats/writers.h"

#include "report/formats/json_look.h"
#include "report/ranking.h"
#include "snapshot/leaks.h"

#define SCHEMA_VERSION 1

/* For figures of calls: no record, if none were collected. */
static const void *if_collected(const struct process_snapshot *process, const void *record)
{
	return coverage_has_calls(&process->coverage) ? record : NULL;
}

static void write_frames(struct json_stream *json, struct frame_cache *cache, uint32_t node,
			 enum stack_end end)
{
	static const char *const ends[] = {
		[STACK_COMPLETE] = "complete", [STACK_CUT] = "cut", [STACK_BROKEN] = "broken"
	};

	json_write_frames(json, "frames", cache, node);
	if (node == NO_NODE)
		end = STACK_BROKEN;
	json_stream_bool(json, "complete", end == STACK_COMPLETE);
	json_stream_string(json, "stack_end", ends[end]);
}

static void write_holder(struct json_stream *json, struct frame_cache *cache,
			 const struct leak_holder *holder)
{
	if (!holder->root)
		return;
	json_stream_open(json, "held_by", '{');
	json_stream_string(json, "root", root_kind_name(holder->root));
	json_stream_string(json, "name", holder->global);
	json_stream_string(json, "module", holder->module);
	json_stream_int(json, "tid", holder->tid ?: NOT_MEASURED);
	if (holder->via_node != NO_NODE) {
		json_stream_open(json, "through", '{');
		write_frames(json, cache, holder->via_node, holder->via_end);
		json_stream_close(json, '}');
	}
	json_stream_close(json, '}');
}

static void write_scan(struct json_stream *json, const struct process_snapshot *process)
{
	const struct leak_scan *scan = process->leaks;

	json_open_line(json, "leak_scan", '{');
	json_stream_string(json, "state", scan_state_name(scan->state));
	if (process_was_scanned(process)) {
		struct stack_leaks totals = process_leak_totals(process);
		json_stream_int(json, "time_ns", (int64_t)scan->time_ns);
		json_stream_int(json, "held_ns", (int64_t)scan->held_ns);
		json_stream_int(json, "read_bytes", scan->read_bytes);
		json_write_figures(json, leak_figures, &totals);
	}
	json_stream_close(json, '}');
}

static void write_stack(struct json_stream *json, struct frame_cache *cache,
			const struct stack_stats *stack)
{
	json_open_line(json, NULL, '{');
	write_frames(json, cache, stack->node, stack->end);
	json_write_figures(json, usage_figures, &stack->usage);
	json_write_figures(json, stack_figures, stack);
	json_write_trend(json, "trend", stack->trend);
	json_stream_string(json, "doubt", doubt_name(stack->doubt));
	if (process_was_scanned(cache->process)) {
		const struct stack_leaks *leaks = process_stack_leaks(cache->process, stack);
		json_write_figures(json, leak_figures, leaks);
		write_holder(json, cache, &leaks->holder);
	}
	json_stream_close(json, '}');
}

static void write_mapping(struct json_stream *json, struct frame_cache *cache,
			  const struct mapping_stats *mapping)
{
	json_open_line(json, NULL, '{');
	write_frames(json, cache, mapping->node, mapping->end);
	json_stream_string(json, "kind", mapping_kind_name(mapping->kind));
	json_write_figures(json, mapping_figures, mapping);
	json_write_trend(json, "trend", mapping->trend);
	json_stream_bool(json, "only_reserves", mapping->only_reserves);
	json_stream_close(json, '}');
}

static void write_stacks_and_mappings(struct json_stream *json, struct frame_cache *cache,
				      enum metric sort)
{
	const struct process_snapshot *process = cache->process;

	g_autoptr(GArray) stacks = rank_stacks(process, sort);
	json_open_line(json, "stacks", '[');
	for (guint i = 0; i < stacks->len; i++)
		write_stack(json, cache, process_stack(process, rank_at(stacks, i)->index));
	json_stream_close(json, ']');

	g_autoptr(GArray) mappings = rank_mappings(process, sort);
	json_open_line(json, "mappings", '[');
	for (guint i = 0; i < mappings->len; i++)
		write_mapping(json, cache, process_mapping(process, rank_at(mappings, i)->index));
	json_stream_close(json, ']');
}

static void write_touches(struct json_stream *json, struct frame_cache *cache, enum metric sort)
{
	if (!cache->process->has_touches) {
		json_stream_string(json, "touches", NULL);
		return;
	}

	g_autoptr(GArray) ranks = rank_touches(cache->process, sort);
	json_open_line(json, "touches", '[');
	FOR_EACH(const struct rank, rank, ranks) {
		const struct touch_stats *touch = process_touch(cache->process, rank->index);
		json_open_line(json, NULL, '{');
		write_frames(json, cache, touch->node, touch->end);
		json_write_figures(json, touch_figures, touch);
		json_write_trend(json, "trend", touch->trend);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

static void write_function(struct json_stream *json, const struct function_index *index,
			   const struct function_totals *totals)
{
	const struct function *function = function_at(index, totals->function);
	const struct location *location = process_location(index->process, function->location);
	const struct symbol *symbol = &location->symbols[function->symbol];
	const char *name = symbol->function;

	json_open_line(json, NULL, '{');
	json_stream_string(json, "function", name);
	json_stream_string(json, "module", location->module->path);
	json_stream_int(json, "offset", name ? NOT_MEASURED : (int64_t)location->offset);
	if (language_name(symbol->language)) {
		json_stream_string(json, "language", language_name(symbol->language));
		json_stream_string(json, "file", symbol->file);
	}
	json_stream_int(json, "own_bytes", totals->own.usage.alloc_bytes);
	json_stream_int(json, "total_bytes", totals->total.usage.alloc_bytes);
	json_stream_int(json, "own_allocs", totals->own.usage.allocs);
	json_stream_int(json, "total_allocs", totals->total.usage.allocs);
	json_stream_int(json, "own_live_bytes", totals->own.usage.live_bytes);
	json_stream_int(json, "total_live_bytes", totals->total.usage.live_bytes);
	json_stream_close(json, '}');
}

static void write_functions(struct json_stream *json, const struct process_snapshot *process,
			    enum metric sort)
{
	AUTO(function_index_free) struct function_index *index = function_index_new(process);
	g_autoptr(GArray) totals = function_totals_new(index);
	g_autoptr(GArray) ranks = rank_functions(totals, sort, false);

	json_open_line(json, "functions", '[');
	FOR_EACH(const struct rank, rank, ranks) {
		const struct function_totals *entry =
			&g_array_index(totals, struct function_totals, rank->index);
		if (entry->function != NO_FUNCTION)
			write_function(json, index, entry);
	}
	json_stream_close(json, ']');
}

static void write_threads(struct json_stream *json, const GArray *threads)
{
	json_open_line(json, "threads", '[');
	FOR_EACH(const struct thread_stats, thread, threads) {
		g_autofree char *name = g_strndup(thread->name, sizeof(thread->name));
		json_open_line(json, NULL, '{');
		json_stream_int(json, "tid", thread->tid);
		json_stream_string(json, "name", *name ? name : NULL);
		json_write_figures(json, thread_figures, thread);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

static void write_size_classes(struct json_stream *json, const struct process_snapshot *process)
{
	json_open_line(json, "size_classes", '[');
	for (int c = 0; c < SIZE_CLASSES; c++) {
		json_open_line(json, NULL, '{');
		json_stream_int(json, "min", size_class_min_bytes(c));
		json_stream_int(json, "max", size_class_max_bytes(c));
		json_write_figures(json, size_class_figures,
				   if_collected(process, &process->size_classes[c]));
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');

	int busiest = process_busiest_size_class(process);
	json_stream_int(json, "busiest_size_class", busiest < 0 ? NOT_MEASURED : busiest);
}

static void write_timeline(struct json_stream *json, const struct process_snapshot *process)
{
	json_open_line(json, "timeline", '[');
	FOR_EACH(const struct timeline_point, point, process->timeline) {
		struct timeline_point shown = *point;
		if (!coverage_has_calls(&process->coverage))
			shown.live_bytes = NOT_MEASURED;
		json_open_line(json, NULL, '{');
		json_stream_int(json, "time_ns", (int64_t)point->time_ns);
		json_write_figures(json, timeline_figures, &shown);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

static int64_t unless(uint64_t value, uint64_t unset)
{
	return value == unset ? NOT_MEASURED : (int64_t)value;
}

static void write_identity(struct json_stream *json, const struct process_snapshot *process)
{
	json_stream_int(json, "pid", process->pid);
	json_stream_int(json, "ppid", process->ppid);
	json_stream_int(json, "process_count", process->process_count);
	json_stream_string(json, "comm", process->comm);
	json_stream_open(json, "cmdline", '[');
	for (char **word = process->cmdline; word && *word; word++)
		json_stream_string(json, NULL, *word);
	json_stream_close(json, ']');
	json_stream_string(json, "allocator", process->allocator);
}

static void write_coverage(struct json_stream *json, const struct coverage *coverage)
{
	json_stream_newline(json);
	json_stream_string(json, "method", collection_name(coverage->collection));
	json_stream_string(json, "mode",
			   coverage_has_calls(coverage) ? mode_name(coverage_mode(coverage))
							: NULL);
	json_stream_int(json, "sample_bytes", unless(coverage->sample_bytes, 0));
	json_stream_int(json, "max_sample_bytes", unless(coverage->max_sample_bytes, 0));
	json_stream_open(json, "coverage", '{');
	json_stream_bool(json, "from_start", coverage->from_start);
	json_stream_int(json, "min_size_bytes", unless(coverage->min_size_bytes, 0));
	json_stream_int(json, "max_size_bytes", unless(coverage->max_size_bytes, UINT64_MAX));
	json_stream_int(json, "older_than_ns", unless(coverage->older_than_ns, 0));
	json_stream_close(json, '}');
}

static void write_run(struct json_stream *json, const struct process_snapshot *process)
{
	struct process_end end = process->end;
	int64_t status = end.status < 0 ? NOT_MEASURED : end.status;
	bool killed = end.reason == END_SIGNAL || end.reason == END_OOM;

	json_stream_newline(json);
	json_stream_int(json, "duration_ns", (int64_t)process->duration_ns);
	if (process->is_difference)
		json_stream_int(json, "since_ns", (int64_t)process->since_ns);
	json_stream_real(json, "estimated_slowdown", process->estimated_slowdown);
	json_stream_real(json, "probe_cores", process->probe_cores);
	json_stream_open(json, "end", '{');
	json_stream_string(json, "reason", end_reason_name(end.reason));
	json_stream_int(json, "status", end.reason == END_EXITED ? status : NOT_MEASURED);
	json_stream_int(json, "signal", killed ? status : NOT_MEASURED);
	json_stream_close(json, '}');
}

static void write_totals(struct json_stream *json, const struct process_snapshot *process)
{
	json_open_line(json, "totals", '{');
	json_write_figures(json, usage_figures, if_collected(process, &process->totals));
	json_write_figures(json, total_figures, if_collected(process, process));
	json_stream_close(json, '}');
	json_stream_newline(json);
	json_write_trend(json, "trend", process->trend);
	json_stream_int(json, "trend_window_ns", (int64_t)process->trend_window_ns);
}

static void write_filter(struct json_stream *json, const struct process_snapshot *process)
{
	struct tally kept = process_tally(process);

	json_open_line(json, "filter", '{');
	json_stream_string(json, "focus", process->filter.focus);
	json_stream_string(json, "ignore", process->filter.ignore);
	json_stream_open(json, "totals", '{');
	json_write_figures(json, usage_figures, if_collected(process, &kept.usage));
	json_stream_close(json, '}');
	json_stream_close(json, '}');
}

static void write_quality(struct json_stream *json, const struct process_snapshot *process)
{
	json_open_line(json, "quality", '{');
	json_write_figures(json, quality_figures, if_collected(process, process));
	json_stream_bool(json, "hit_memory_limit", process->quality.hit_memory_limit);
	json_stream_open(json, "warnings", '[');
	for (guint i = 0; i < process->warnings->len; i++)
		json_stream_string(json, NULL, warning_at(process->warnings, i)->text);
	json_stream_close(json, ']');
	json_stream_close(json, '}');
}

static void write_memory(struct json_stream *json, const struct process_snapshot *process)
{
	json_open_line(json, "memory", '{');
	json_write_figures(json, memory_figures, process);
	json_stream_int(json, "mapped_bytes",
			coverage_has_calls(&process->coverage) ? process_mapped_bytes(process)
							       : NOT_MEASURED);
	json_write_trend(json, "anon_trend", process->memory.anon_trend);
	json_write_trend(json, "shared_trend", process->memory.shared_trend);
	json_write_figures(json, cgroup_figures, process);
	json_stream_int(json, "time_to_limit_ns", process_time_left_ns(process));
	json_write_resident(json, process);
	json_stream_close(json, '}');
}

static void write_process(struct json_stream *json, const struct process_snapshot *process,
			  enum metric sort)
{
	AUTO(frame_cache_free) struct frame_cache *cache = frame_cache_new(process);

	json_open_line(json, NULL, '{');
	write_identity(json, process);
	write_coverage(json, &process->coverage);
	write_run(json, process);
	write_totals(json, process);
	if (process_is_filtered(process))
		write_filter(json, process);
	write_quality(json, process);
	write_memory(json, process);
	if (process->leaks)
		write_scan(json, process);
	json_write_contents(json, cache);
	write_stacks_and_mappings(json, cache, sort);
	write_touches(json, cache, sort);
	write_functions(json, process, sort);
	write_threads(json, process->threads);
	write_size_classes(json, process);
	write_timeline(json, process);
	json_stream_close(json, '}');
}

int json_report_write(FILE *out, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err G_GNUC_UNUSED)
{
	struct json_stream json = json_stream_start(out);

	json_stream_open(&json, NULL, '{');
	json_stream_int(&json, "schema", SCHEMA_VERSION);
	json_stream_string(&json, "heapwatch_version", HEAPWATCH_VERSION);
	json_stream_int(&json, "wall_time_ns", snapshot->wall_time_ns);
	json_stream_open(&json, "processes", '[');
	for (guint i = 0; i < snapshot->processes->len; i++)
		write_process(&json, snapshot->processes->pdata[i], options->sort);
	json_stream_close(&json, ']');
	json_stream_close(&json, '}');
	json_stream_finish(&json);
	return 0;
}
