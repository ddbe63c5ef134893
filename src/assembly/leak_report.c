#include "assembly/leak_report.h"

#include "assembly/leak_excuses.h"
#include "modules/modules.h"
#include "symbols/names.h"
#include "unwind/code_map.h"

#define FAILURES_NAMED 5

static struct stack_leaks *stack_at(const GArray *stacks, size_t index)
{
	return &g_array_index(stacks, struct stack_leaks, index);
}

/* A file's variables follow its code. */
static bool name_global(struct leak_scan *scan, const GArray *code, uint64_t address,
			struct leak_holder *holder)
{
	const struct code_range *below = NULL;
	for (guint i = 0;
	     i < code->len && g_array_index(code, struct code_range, i).start <= address; i++)
		below = &g_array_index(code, struct code_range, i);
	if (!below || !module_is_intact(below->module))
		return false;
	/* Each of the interpreter's variables leads to every object. The look has their holders. */
	if (below->module->python) {
		holder->root = ROOT_NONE;
		return true;
	}

	g_autofree char *name = NULL;
	if (!names_lookup_variable(module_names(below->module), below->file_offset,
				   address - below->start, &name))
		return false;
	holder->global = name ? g_string_chunk_insert_const(scan->names, name) : NULL;
	holder->module = g_string_chunk_insert_const(scan->names, below->module->file.path);
	return true;
}

static struct leak_holder name_chain(struct leak_scan *scan, const struct leak_outcome *outcome,
				     struct chain chain)
{
	struct leak_holder holder = { .root = root_kind(chain.root), .via_node = NO_NODE };

	if (holder.root == ROOT_THREAD || holder.root == ROOT_REGISTER)
		holder.tid = root_place(chain.root);
	if (holder.root == ROOT_GLOBAL &&
	    !name_global(scan, outcome->code, root_place(chain.root), &holder))
		holder.root = ROOT_UNTRACKED;
	if (chain.via != NO_STACK && holder.root != ROOT_NONE) {
		holder.via_node = stack_at(outcome->reach->stacks, chain.via)->node;
		holder.via_end = stack_at(outcome->reach->stacks, chain.via)->end;
	}
	return holder;
}

static unsigned likeness(const struct leak_holder *a, const struct leak_holder *b)
{
	if (a->root != b->root || a->tid != b->tid || a->global != b->global ||
	    a->module != b->module)
		return 0;
	return HOLDER_SAMPLES + (a->via_node == b->via_node && a->via_end == b->via_end);
}

static struct leak_holder commonest_holder(struct leak_scan *scan,
					   const struct leak_outcome *outcome,
					   const struct holder_samples *samples)
{
	struct leak_holder holders[HOLDER_SAMPLES];
	unsigned best = 0, best_votes = 0;

	for (unsigned i = 0; i < HOLDER_SAMPLES; i++)
		holders[i] = name_chain(scan, outcome, samples->chains[i]);
	for (unsigned i = 0; i < HOLDER_SAMPLES; i++) {
		unsigned votes = 0;
		for (unsigned j = 0; j < HOLDER_SAMPLES; j++)
			votes += likeness(&holders[i], &holders[j]);
		if (votes > best_votes) {
			best = i;
			best_votes = votes;
		}
	}
	return holders[best];
}

/* `rows` has the index + 1 of each stack so far, by its key. */
static void merge_stack(struct leak_scan *scan, GHashTable *rows, const struct stack_leaks *stack)
{
	void *key = GSIZE_TO_POINTER(stack_key(stack->node, stack->end));
	size_t row = GPOINTER_TO_SIZE(g_hash_table_lookup(rows, key));

	if (!row) {
		g_array_append_vals(scan->stacks, stack, 1);
		g_hash_table_insert(rows, key, GSIZE_TO_POINTER(scan->stacks->len));
		return;
	}
	struct stack_leaks *sum = stack_at(scan->stacks, row - 1);
	if (stack->holder.root &&
	    (!sum->holder.root || stack->reachable_bytes > sum->reachable_bytes))
		sum->holder = stack->holder;
	stack_leaks_add(sum, stack);
}

/* Any block that seems lost may be one that a missing root leads to. */
static void withdraw_leaks(struct leak_scan *scan, GArray *stacks,
			   const struct leak_outcome *outcome, GArray *warnings)
{
	int64_t blocks = 0;

	FOR_EACH(struct stack_leaks, stack, stacks) {
		blocks += leaked_blocks(&stack->leaked);
		stack->leaked = (struct leaked){ 0 };
	}
	if (!blocks)
		return;
	scan->state = MAX(scan->state, SCAN_DEGRADED);
	WARN(warnings, WARNING_SCAN_LACKS_ROOTS, { blocks, outcome->pid },
	     { outcome->reach->doubt });
}

static void add_figures(struct leak_scan *scan, GHashTable *rows,
			const struct leak_outcome *outcome, const GPtrArray *suppressions,
			struct process_snapshot *process)
{
	const struct reach *reach = outcome->reach;
	g_autofree bool *suppressed = leak_excuses_find(outcome, suppressions, process);
	g_autoptr(GArray) stacks = reach_tally(reach, suppressed);

	if (reach->doubt)
		withdraw_leaks(scan, stacks, outcome, process->warnings);
	FOR_EACH(const struct holder_samples, samples, reach->samples)
		stack_at(stacks, samples->stack)->holder = commonest_holder(scan, outcome, samples);
	FOR_EACH(const struct stack_leaks, stack, stacks) {
		if (stack->reachable_blocks || stack->suppressed_blocks ||
		    leaked_blocks(&stack->leaked))
			merge_stack(scan, rows, stack);
	}
	scan->processes++;
	scan->time_ns = MAX(scan->time_ns, outcome->time_ns);
	scan->held_ns = MAX(scan->held_ns, outcome->held_ns);
	scan->read_bytes += outcome->read_bytes;
}

static void add_warnings(GArray *warnings, const struct leak_outcome *outcome, bool names_process)
{
	FOR_EACH(const struct warning, warning, outcome->warnings) {
		if (names_process)
			WARN(warnings, WARNING_OF_PROCESS, { outcome->pid }, { warning->text });
		else if (!warnings_have(warnings, warning))
			warnings_add_copy(warnings, warning);
	}
}

void leak_report_add(const GPtrArray *outcomes, const GPtrArray *suppressions,
		     struct process_snapshot *process)
{
	struct leak_scan *scan = leak_scan_new();
	g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
	unsigned failures = 0;

	FOR_EACH_POINTER(const struct leak_outcome, outcome, outcomes) {
		scan->state = MAX(scan->state, outcome->state);
		if (outcome->reach)
			add_figures(scan, rows, outcome, suppressions, process);
		bool is_missing = !outcome->reach && outcome->state != SCAN_DEGRADED;
		if (!is_missing || ++failures <= FAILURES_NAMED)
			add_warnings(process->warnings, outcome,
				     is_missing && process->process_count > 1);
	}
	if (failures > FAILURES_NAMED)
		WARN(process->warnings, WARNING_MORE_NOT_SCANNED,
		     .numbers = { failures - FAILURES_NAMED });
	leak_scan_sort(scan);
	process->leaks = scan;
}
