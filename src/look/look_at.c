#include "look/look_at.h"

#include <errno.h>

#include "base/clock.h"
#include "core/core_file.h"
#include "leaks/kernel_roots.h"
#include "leaks/scan.h"
#include "leaks/stacks.h"
#include "look/conclusion.h"
#include "look/look_warnings.h"
#include "memory/live_memory.h"
#include "modules/loaded_files.h"
#include "ptrace/hold.h"

#define STOP_TIMEOUT_NS (5 * NS_PER_S)
#define NEEDS_MEMORY "its blocks need more memory; raise --max-memory"

/* A look up to the end of any stop. */
struct reading {
	struct inspection *inspection;
	struct scan scan;
	struct graph graph;
	bool has_graph;
	struct error failure; /* why not, if it has a table */
};

static void clear_reading(struct reading *reading)
{
	graph_clear(&reading->graph);
	g_clear_pointer(&reading->inspection, inspection_free);
}

static void read_heap(struct reading *reading, const GArray *threads)
{
	struct inspection *inspection = reading->inspection;

	inspection_walk(inspection, threads);
	if (!inspection->has_table || !inspection->heap_areas->len)
		return;

	/* Where nothing is judged, the conclusion alone reads the references of Python's objects.
	 */
	g_autofree bool *skips_type =
		threads || !inspection->typer ? NULL : typer_python_types(inspection->typer);
	reading->scan = (struct scan){ .memory = inspection->memory,
				       .blocks = &inspection->table,
				       .heap_areas = inspection->heap_areas,
				       .unread = inspection->unread,
				       .threads = threads,
				       .skips_type = skips_type,
				       .max_memory_bytes = inspection_spare_bytes(inspection) };
	reading->has_graph = scan_run(&reading->scan, &reading->failure, &reading->graph) == 0 &&
			     !memory_view_has_failed(inspection->memory);
	reading->scan.skips_type = NULL;
}

static GArray *code_of(struct inspection *inspection)
{
	const GArray *files = inspection_open_files(inspection);
	GArray *code = ARRAY_OF(struct mapped_code);

	FOR_EACH(const struct map_entry, region, inspection->memory->regions) {
		const struct loaded_file *file = loaded_files_find(files, region->start);
		if (!region->is_code || !file || !file->elf)
			continue;
		struct mapped_code mapped = { { region->start, region->end },
					      region->file_offset,
					      &file->file };
		g_array_append_val(code, mapped);
	}
	return code;
}

static int finish(struct reading *reading, uint32_t pid, bool was_still, struct error *err,
		  struct look **out)
{
	struct inspection_end end = { pid, reading->has_graph ? &reading->graph : NULL, was_still };

	if (reading->has_graph) {
		g_autoptr(GArray) code = code_of(reading->inspection);
		scan_finish(&reading->scan, &reading->graph, code);
	}
	return inspection_conclude(reading->inspection, end, err, out);
}

int look_at_running(struct process *process, const struct look_options *options, struct error *err,
		    struct look **out)
{
	AUTO(memory_view_close) struct memory_view *memory = NULL;
	__attribute__((cleanup(clear_reading))) struct reading reading = { 0 };

	int rc = live_memory_of_running(process_live_tid(process), options->meter, err, &memory);
	if (options->meter && options->meter->is_cancelled)
		return error_set(err, -ECANCELED, "the look was interrupted");
	if (rc < 0)
		return rc;
	/* Its id may have passed to another process. */
	if (process_has_ended(process) && !options->accepts_part)
		return error_set(err, -ESRCH, "it has ended");

	reading.inspection = inspection_new(memory, options);
	inspection_open_files(reading.inspection);
	read_heap(&reading, NULL);
	return finish(&reading, process_pid(process), false, err, out);
}

static int judge(struct process *process, const struct look_options *options, struct error *err,
		 struct look **out)
{
	AUTO(memory_view_close) struct memory_view *memory = NULL;
	__attribute__((cleanup(clear_reading))) struct reading reading = { 0 };
	AUTO(hold_end) struct hold *hold = NULL;

	hold_prepare();
	scan_prepare();
	int rc = hold_begin_reading(process, STOP_TIMEOUT_NS, err, &hold);
	if (rc < 0 || (rc = live_memory_of_stopped(hold_thread(hold, 0)->tid, err, &memory)) < 0)
		return rc;

	reading.inspection = inspection_new(memory, options);
	read_heap(&reading, hold_threads(hold));
	if (!hold_is_intact(hold))
		return error_set(err, -ESRCH, "it was killed, or ran, during the stop");
	uint64_t began_ns = hold_began_ns(hold);
	g_clear_pointer(&hold, hold_end);

	uint64_t held_ns = clock_now_ns() - began_ns;
	if (!reading.has_graph)
		return error_set(err, reading.failure.code ?: -ENOMEM, "%s",
				 reading.failure.code ? reading.failure.text : NEEDS_MEMORY);
	rc = finish(&reading, process_pid(process), true, err, out);
	if (rc == 0)
		(*out)->held_ns = held_ns;
	return rc;
}

int look_at_stopped(struct process *process, const struct look_options *options, struct error *err,
		    struct look **out)
{
	struct look_options totals = { .max_memory_bytes = options->max_memory_bytes,
				       .debug = options->debug,
				       .meter = options->meter,
				       .wants_no_types = true };
	AUTO(look_unref) struct look *first = NULL;
	struct error cause;

	/* The process is not stopped for a look that could judge nothing. */
	int rc = look_at_running(process, &totals, err, &first);
	if (!first)
		return rc;

	g_autofree char *doubt = kernel_roots_foresee_doubt(process);
	if (first->depth == LOOK_PAGES)
		rc = error_set(&cause, -ENOENT, "no blocks were found");
	else if (doubt)
		rc = error_set(&cause, -EPERM, "%s", doubt);
	else if (!inspection_has_room(options, first->blocks))
		rc = error_set(&cause, -ENOMEM, NEEDS_MEMORY);
	else
		rc = judge(process, options, &cause, out);
	if (rc == 0)
		return 0;

	rc = look_at_running(process, options, err, out);
	if (rc == 0)
		WARN((*out)->warnings, WARNING_NOT_JUDGED, .names = { cause.text });
	return rc;
}

int look_at_core(struct core_file *core, const struct look_options *options, struct error *err,
		 struct look **out)
{
	__attribute__((cleanup(clear_reading))) struct reading reading = {
		.inspection = inspection_new(core->memory, options)
	};

	core->memory->has_busy_thread = !core->threads->len;
	FOR_EACH(const struct held_thread, thread, core->threads)
		core->memory->has_busy_thread |=
			memory_view_is_busy_call(system_call_in(&thread->registers).number);
	inspection_open_files(reading.inspection);
	read_heap(&reading, core->threads);
	if (!reading.graph.doubt && (core->cut_bytes || core->omitted_bytes))
		reading.graph.doubt =
			g_strdup("the only pointer to one may be in what the core lacks");

	int rc = finish(&reading, core->pid, true, err, out);
	if (rc < 0)
		return rc;
	if (look_has_unreachable(*out) && core->blank_bytes)
		WARN((*out)->warnings, WARNING_CORE_BLANK,
		     .numbers = { (int64_t)core->blank_bytes });
	/* The heap may well be of a known allocator. */
	if (core->cut_bytes || core->omitted_bytes)
		warnings_remove((*out)->warnings, WARNING_UNKNOWN_ALLOCATOR);
	if (core_unchecked_file(core))
		WARN((*out)->warnings, WARNING_CORE_UNCHECKED,
		     .names = { core_unchecked_file(core) });
	if (core->cut_bytes)
		WARN((*out)->warnings, WARNING_CORE_CUT, .numbers = { (int64_t)core->cut_bytes });
	if (core->omitted_bytes)
		WARN((*out)->warnings, WARNING_CORE_FILTERED,
		     .numbers = { (int64_t)core->omitted_bytes });
	return 0;
}
