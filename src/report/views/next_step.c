#include "report/views/next_step.h"

#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "snapshot/figures.h"

/* A run that is over has to be made again, from its start. */
static char *describe_wait(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;
	bool is_running = process->end.reason == END_RUNNING;

	if (answer->wait_ns == NOT_MEASURED || answer->wait_ns <= 0)
		return g_strdup(is_running ? "keep watching" : "watch for longer");
	if (is_running)
		return g_strdup_printf("keep watching for about %s",
				       amount_wait((uint64_t)answer->wait_ns).text);
	return g_strdup_printf("watch for longer, with -d %s",
			       amount_wait(process->duration_ns + (uint64_t)answer->wait_ns).text);
}

static char *describe_step(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;
	g_autofree char *wait = describe_wait(answer);

	switch (answer->step) {
	case STEP_WAIT:
		return MOVE(wait);
	case STEP_SAMPLE_MORE:
		if (coverage_is_paced(&process->coverage))
			return g_strdup_printf(
				"%s, or set --sample-bytes well below %s", wait,
				units_size((int64_t)process->coverage.sample_bytes).text);
		return g_strconcat(wait, ", or lower --sample-bytes", NULL);
	case STEP_ALLOW_LOOKS:
		return g_strdup(process_wanted_looks(process)
					? "start the program under heapwatch, so that every "
					  "block is seen"
					: "attach without --no-inspect, or start the program "
					  "under heapwatch");
	case STEP_SCAN:
		return g_strdup("--leaks tells whether anything still points to those blocks");
	case STEP_SEE_HOLDER:
		return g_strdup("find what should remove those blocks from their holder; --view "
				"holders shows the path");
	case STEP_SEE_MAPPINGS:
		return g_strdup("find what should unmap them; --view mappings lists them all");
	case STEP_SEE_TOUCHES:
		return g_strdup("find what that code keeps filling; --view touches lists all that "
				"touches new pages");
	case STEP_ASK_RUNTIME:
		return g_strdup(answer->collected_heap
					? answer->collected_heap->advice
					: collected_heap_advice(process, answer->labeler,
								cause_at(answer->causes, 0)));
	case STEP_INJECT:
		return g_strdup("--inject gives the lines that allocate those objects");
	case STEP_INSPECT:
		if (process->end.reason == END_RUNNING || process->end.reason == END_DETACHED ||
		    process->end.reason == END_BUDGET)
			return g_strdup_printf("heapwatch inspect -p %u -d 1m shows which part of "
					       "the memory grows",
					       process->pid);
		return g_strdup("run heapwatch inspect -d 1m on it while it grows");
	default:
		return NULL;
	}
}

char *answer_next_step(const struct answer *answer)
{
	g_autofree char *step = describe_step(answer);

	return step ? g_strconcat(BOLD "Next:" PLAIN " ", step, ".", NULL) : NULL;
}
