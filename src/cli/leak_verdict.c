#include "cli/leak_verdict.h"

#include "base/log.h"
#include "base/units.h"
#include "model/figures.h"
#include "model/leaks.h"

/* A program that calls exec takes its heap with it, so there is nothing to scan. */
static enum scan_state state_of(const struct process_snapshot *process)
{
	if (process->leaks)
		return process->leaks->state;
	return process->end.reason == END_EXEC ? SCAN_WHOLE : SCAN_FAILED;
}

static void explain(const struct process_snapshot *process, const struct options *options)
{
	log_notice("process %u was %s for leaks%s", process->pid,
		   state_of(process) == SCAN_FAILED ? "not scanned" : "scanned only in part",
		   process->leaks ? "; see its warnings"
				  : "; record with --leaks, and report on the end of one run");
	for (guint i = 0; options->quiet && process->leaks && i < process->warnings->len; i++)
		log_notice("%s", (const char *)process->warnings->pdata[i]);
}

int leak_verdict(const struct snapshot *snapshot, const struct options *options)
{
	const struct leak_limit *limit = &options->leak_limit;
	const struct process_snapshot *doubtful = NULL;
	bool has_scan = false, saw_blocks = false;
	int64_t bytes = 0;

	if (!limit->is_set && !options->engine.leaks)
		return EXIT_SUCCESS;
	for (guint i = 0; i < snapshot->processes->len; i++) {
		const struct process_snapshot *process = snapshot_process(snapshot, i);
		bytes += process_leaked_bytes(process);
		has_scan |= process_was_scanned(process);
		saw_blocks |= process_was_scanned(process) && process->totals.allocs;
		if (!doubtful && state_of(process) >= SCAN_DEGRADED)
			doubtful = process;
	}

	if (limit->is_set && (uint64_t)bytes > limit->bytes) {
		log_notice("%s leaked, and --fail-on-leak allows %s", units_size(bytes).text,
			   limit->bytes ? units_size((int64_t)limit->bytes).text : "none");
		return EXIT_LEAKED;
	}
	if (limit->is_set ? saw_blocks && !doubtful : has_scan)
		return EXIT_SUCCESS;
	if (doubtful)
		explain(doubtful, options);
	else if (has_scan)
		log_notice("no allocations were seen, so the scan for leaks proves nothing; put "
			   "the target under load, or add --follow-forks");
	else
		log_notice("no process was scanned for leaks");
	return EXIT_FAILURE;
}
