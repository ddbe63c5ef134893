#include "cli/leak_verdict.h"

#include "base/log.h"
#include "base/units.h"
#include "snapshot/leak_proof.h"
#include "snapshot/leaks.h"
#include "snapshot/look.h"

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
		log_notice("%s", warning_at(process->warnings, i)->text);
}

/* Logs the reason if it is not. */
static bool is_proof(const struct snapshot *snapshot, uint64_t limit_bytes)
{
	g_autofree char *gap = leak_proof_gap(snapshot, limit_bytes);
	if (gap) {
		log_notice("the scan for leaks proves nothing, as %s", gap);
		return false;
	}

	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		gap = leak_proof_gap_in(process, limit_bytes);
		if (gap) {
			log_notice("process %u may have leaked unseen, as %s", process->pid, gap);
			return false;
		}
	}
	return true;
}

static int exceeded(int64_t bytes, const struct leak_limit *limit)
{
	log_notice("%s leaked, and --fail-on-leak allows %s", units_size(bytes).text,
		   limit->bytes ? units_size((int64_t)limit->bytes).text : "none");
	return EXIT_LEAKED;
}

static bool has_only_looks(const struct snapshot *snapshot)
{
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		if (process->coverage.collection != NOT_COLLECTED)
			return false;
	}
	return snapshot->processes->len;
}

/* Status 0 needs every process to have been judged, and what was not read to fit the limit too. */
static int verdict_of_looks(const struct snapshot *snapshot, const struct leak_limit *limit)
{
	const struct process_snapshot *unjudged = NULL;
	int64_t bytes = 0, unread_bytes = 0;

	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		if (!process->look || !process->look->is_judged) {
			unjudged = unjudged ?: process;
			continue;
		}
		unread_bytes += process->look->unread_bytes;
		FOR_EACH(const struct type_stats, type, process->look->types)
			bytes += type->unreachable_bytes;
	}
	if (limit->is_set && (uint64_t)bytes > limit->bytes)
		return exceeded(bytes, limit);
	if (unjudged) {
		log_notice("process %u was not judged for leaks; %s", unjudged->pid,
			   unjudged->warnings->len
				   ? "see its warnings"
				   : "that takes a look with --leaks while it runs");
		return EXIT_FAILURE;
	}
	if (limit->is_set && (uint64_t)(bytes + unread_bytes) > limit->bytes) {
		log_notice("%s of the heap could not be judged; for a busy process, allow for that "
			   "with --fail-on-leak=SIZE",
			   units_size(unread_bytes).text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

int leak_verdict(const struct snapshot *snapshot, const struct options *options)
{
	const struct leak_limit *limit = &options->leak_limit;
	const struct process_snapshot *doubtful = NULL;
	bool has_scan = false;
	int64_t bytes = 0, blocks = 0;

	if (!limit->is_set && !options->engine.leaks)
		return EXIT_SUCCESS;
	if (has_only_looks(snapshot))
		return verdict_of_looks(snapshot, limit);
	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		struct leaked leaked = process_leak_totals(process).leaked;
		bytes += leaked_bytes(&leaked);
		blocks += leaked_blocks(&leaked);
		has_scan |= process_was_scanned(process);
		if (!doubtful && state_of(process) >= SCAN_DEGRADED)
			doubtful = process;
	}

	/* A block of no bytes takes memory too. */
	if (limit->is_set && (limit->bytes ? (uint64_t)bytes > limit->bytes : blocks > 0))
		return exceeded(bytes, limit);
	if (has_scan && !limit->is_set)
		return EXIT_SUCCESS;
	if (has_scan && !doubtful)
		return is_proof(snapshot, limit->bytes) ? EXIT_SUCCESS : EXIT_FAILURE;
	if (doubtful)
		explain(doubtful, options);
	else
		log_notice("no process was scanned for leaks");
	return EXIT_FAILURE;
}
