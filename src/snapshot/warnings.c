#include "snapshot/warnings.h"

#include "base/units.h"
#include "snapshot/figures.h"

#define NOTABLE_BROKEN_SHARE 0.05
#define NOTABLE_GROWTH_BYTES (4 << 20)
/* The probes are quiet if all they saw allocated is less than this share of the growth. */
#define QUIET_SHARE 0.1
#define ESTIMATES "The figures are estimates"

G_GNUC_PRINTF(2, 3) static void warn(struct process_snapshot *process, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_ptr_array_add(process->warnings, g_strdup_vprintf(fmt, args));
	va_end(args);
}

static void list_drops(GString *list, int64_t count, const char *kind)
{
	if (count > 0)
		g_string_append_printf(list, "%s%s %s%s", list->len ? ", " : "",
				       units_count(count).text, kind, count == 1 ? "" : "s");
}

static void warn_of_drops(struct process_snapshot *process)
{
	const struct quality *quality = &process->quality;
	g_autoptr(GString) list = g_string_new(NULL);

	list_drops(list, quality->dropped_allocs, "allocation");
	list_drops(list, quality->dropped_frees, "free");
	list_drops(list, quality->dropped_mappings, "mapping change");
	if (list->len && quality->hit_thread_limit)
		warn(process,
		     "The figures are inexact: the targets have more threads than heapwatch's "
		     "table "
		     "holds, so it dropped %s. Watch fewer processes at once.",
		     list->str);
	else if (list->len)
		warn(process,
		     "The figures are inexact: heapwatch %s and dropped %s. Raise --ring-size, or "
		     "send fewer events with %s--sample-bytes.",
		     quality->hit_memory_limit ? "ran out of memory or fell behind"
					       : "fell behind the target",
		     list->str, coverage_is_sampled(&process->coverage) ? "a larger " : "");
	if (quality->uncertain_blocks > 0)
		warn(process,
		     "%s, so %s in %s block%s may or may not be live. That memory is counted as "
		     "uncertain, and is in no live figure or verdict. %s",
		     quality->dropped_frees ? "Frees were lost" : "Some frees could not be seen",
		     units_size(quality->uncertain_bytes).text,
		     units_count(quality->uncertain_blocks).text,
		     quality->uncertain_blocks == 1 ? "" : "s",
		     quality->dropped_frees
			     ? "Raise --ring-size, or send fewer events with --sample-bytes."
			     : "The probes were off for a time, a heap from before the attach was "
			       "destroyed (launch the program under heapwatch), or it frees "
			       "through "
			       "code that is not probed (build it without inlining its "
			       "allocator).");
	if (quality->hit_memory_limit)
		warn(process, "heapwatch reached its memory limit and stopped taking new blocks "
			      "and stacks, so the figures are inexact and too low. Raise "
			      "--max-memory, or track fewer blocks with --sample-bytes.");
}

static bool filters_sizes(const struct coverage *coverage)
{
	return coverage->min_size_bytes > 0 || coverage->max_size_bytes < UINT64_MAX;
}

static void warn_of_silence(struct process_snapshot *process)
{
	const struct coverage *coverage = &process->coverage;

	if (process->totals.allocs > 0 || process->quality.dropped_allocs > 0)
		return;
	warn(process,
	     "No allocations were seen, so this report cannot tell whether memory leaks. The "
	     "process may have been idle (watch it for longer, under load),%s%s or it may use an "
	     "allocator that is not probed (name it with --allocator).",
	     coverage_is_sampled(coverage)
		     ? " it may allocate too little to be sampled (lower --sample-bytes),"
		     : "",
	     filters_sizes(coverage) ? " its blocks may lie outside --min-size and --max-size,"
				     : "");
}

static void warn_of_unseen_growth(struct process_snapshot *process)
{
	const struct memory *memory = &process->memory;
	if (memory->anon_bytes == NOT_MEASURED || memory->anon_at_attach_bytes == NOT_MEASURED ||
	    process->quality.dropped_allocs > 0)
		return;

	int64_t growth = memory->anon_bytes - memory->anon_at_attach_bytes;
	int64_t seen = process->totals.alloc_bytes, mapped = process_mapped_bytes(process);
	/* Address space far beyond the growth is a reservation, and says nothing about it. */
	if (mapped <= 2 * growth || process_has_growing_mappings(process))
		seen += mapped;
	/* A few samples may be missing by chance. */
	int64_t notable = MAX(NOTABLE_GROWTH_BYTES, 8 * (int64_t)process->coverage.sample_bytes);
	if (growth < notable || (double)seen >= QUIET_SHARE * (double)growth)
		return;

	warn(process,
	     "Anonymous memory grew by %s while the probes saw only %s allocated. The process may "
	     "be filling memory that it already had or has reserved,%s or using an allocator that "
	     "is not probed (name it with --allocator).",
	     units_size(growth).text, units_size(seen).text,
	     filters_sizes(&process->coverage)
		     ? " allocating blocks outside --min-size and --max-size,"
		     : "");
}

static void warn_of_broken_stacks(struct process_snapshot *process)
{
	int64_t broken = 0;
	for (guint i = 0; i < process->stacks->len; i++) {
		const struct stack_stats *stack = process_stack(process, i);
		broken += stack->end == STACK_BROKEN ? stack->usage.allocs : 0;
	}

	double share = (double)broken / (double)MAX(process->totals.allocs, 1);
	if (share >= NOTABLE_BROKEN_SHARE)
		warn(process,
		     "%.0f%% of allocations have a stack that stops early, so their outer callers "
		     "are missing. The usual cause is code with neither unwind tables nor frame "
		     "pointers: build it with -fasynchronous-unwind-tables, or have its JIT keep "
		     "frame pointers.",
		     100 * share);
}

static void warn_of_sampling(struct process_snapshot *process)
{
	if (!coverage_is_sampled(&process->coverage))
		return;

	g_autofree char *margin = NULL;
	if (process->live_bytes_error > 0 && process->is_difference)
		margin = g_strdup_printf(
			" The change in the live total is within %s, 19 times in 20.",
			units_size(2 * process->live_bytes_error).text);
	else if (process->live_bytes_error > 0 && process->totals.live_bytes > 0)
		margin = g_strdup_printf(" The live total of %s is within %s, 19 times in 20.",
					 units_size(process->totals.live_bytes).text,
					 units_size(2 * process->live_bytes_error).text);
	/* Three intervals escape every sample with a chance of e^-3. */
	else if (!process->is_difference && process->totals.live_blocks == 0 &&
		 !process_lost_events(process))
		margin = g_strdup_printf(
			" No sample is live, so the live total is under %s, 19 times in 20.",
			units_size(3 * (int64_t)process->coverage.sample_bytes).text);
	warn(process,
	     ESTIMATES ", from one sample in every %s allocated; a stack that holds "
		       "less may not show.%s Lower --sample-bytes for closer figures.",
	     units_size((int64_t)process->coverage.sample_bytes).text, margin ?: "");
}

void warnings_add(struct process_snapshot *process)
{
	warn_of_drops(process);
	warn_of_silence(process);
	warn_of_unseen_growth(process);
	warn_of_broken_stacks(process);
	warn_of_sampling(process);
}

void warnings_restate_margin(struct process_snapshot *change)
{
	for (guint i = 0; i < change->warnings->len; i++) {
		if (g_str_has_prefix(change->warnings->pdata[i], ESTIMATES)) {
			g_ptr_array_remove_index(change->warnings, i);
			warn_of_sampling(change);
			return;
		}
	}
}
