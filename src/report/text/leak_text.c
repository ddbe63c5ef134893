#include "report/text/leak_text.h"

#include "base/text.h"
#include "report/text/amounts.h"
#include "report/text/styled.h"
#include "snapshot/leak_proof.h"
#include "snapshot/leaks.h"

#define MAX_NAME_WIDTH 48

static void append_amount(GString *text, int64_t bytes, int64_t blocks)
{
	g_string_append_printf(text, "%s in %s block%s", units_size(bytes).text,
			       units_count(blocks).text, plural(blocks));
}

static char *describe_leaked(const struct process_snapshot *process, const struct stack_leaks *all)
{
	bool is_whole = process->leaks->state == SCAN_WHOLE && !process_is_filtered(process) &&
			!process->coverage.older_than_ns;

	if (!leaked_blocks(&all->leaked)) {
		if (!all->reachable_blocks && !all->suppressed_blocks && !process->totals.allocs)
			return g_strdup(CAUTION "The scan for leaks had no blocks to judge." PLAIN);
		g_autofree char *gap = leak_proof_gap_in(process, 0);
		if (!is_whole || gap)
			return g_strdup(CAUTION "No leaks among the blocks that were judged," PLAIN
						" which are not all.");
		if (process->coverage.from_start)
			return g_strdup(CALM "No leaks found." PLAIN);
		return g_strdup(CALM "No leaks found" PLAIN
				     " among the blocks allocated since the attach.");
	}

	GString *text = g_string_new(ALERT "Leaked: " PLAIN BOLD);
	g_string_append(text, is_whole ? "" : "at least ");
	append_amount(text, leaked_bytes(&all->leaked), leaked_blocks(&all->leaked));
	g_string_append(text, PLAIN " that the program can no longer reach");
	if (all->leaked.indirect_blocks)
		g_string_append_printf(text, " (%s indirectly)",
				       units_size(all->leaked.indirect_bytes).text);
	return g_string_free(g_string_append_c(text, '.'), FALSE);
}

void leak_text_add_findings(GPtrArray *sentences, const struct process_snapshot *process)
{
	if (!process_was_scanned(process))
		return;

	const struct leak_scan *scan = process->leaks;
	struct stack_leaks all = process_leak_totals(process);
	GString *rest = g_string_new("Reachable: ");

	append_amount(rest, all.reachable_bytes, all.reachable_blocks);
	g_string_append(rest, "; reachable memory can still grow without bound.");
	if (all.suppressed_blocks) {
		g_string_append(rest, " Suppressed: ");
		append_amount(rest, all.suppressed_bytes, all.suppressed_blocks);
		g_string_append_c(rest, '.');
	}
	g_ptr_array_add(sentences, describe_leaked(process, &all));
	g_ptr_array_add(sentences, g_string_free(rest, FALSE));
	lines_add(sentences, DIM "The scan at %s read %s, and held %s for %s." PLAIN,
		  units_time(scan->time_ns).text, units_size(scan->read_bytes).text,
		  scan->processes > 1 ? "each process" : "the process",
		  units_time(scan->held_ns).text);
}

static void append_global(GString *text, const struct leak_holder *holder)
{
	g_autofree char *file = g_path_get_basename(holder->module ?: "?");
	g_autofree char *module = text_printable(file);
	g_autofree char *whole = holder->global ? text_printable(holder->global) : NULL;
	g_autofree char *name = whole ? styled_clip(whole, MAX_NAME_WIDTH) : NULL;

	if (name)
		g_string_append_printf(text, "the global " BOLD "%s" PLAIN " in %s", name, module);
	else
		g_string_append_printf(text, "a global in %s", module);
}

static void append_holder(GString *text, struct labeler *labeler, const struct leak_holder *holder)
{
	g_string_append(text, "held by ");
	if (holder->root == ROOT_GLOBAL)
		append_global(text, holder);
	else if (holder->root == ROOT_THREAD)
		g_string_append_printf(text, "the stack or TLS of thread %u", holder->tid);
	else if (holder->root == ROOT_REGISTER)
		g_string_append_printf(text, "a register of thread %u", holder->tid);
	else if (holder->root == ROOT_KERNEL)
		g_string_append(text, "the kernel");
	else if (holder->root == ROOT_EPOLL)
		g_string_append(text, "an epoll instance");
	else
		g_string_append(text, "a mapping or an untracked block");

	if (holder->via_node == NO_NODE)
		return;
	const struct label *label = label_of_stack(labeler, holder->via_node);
	g_autofree char *name = label_show(labeler, label, MAX_NAME_WIDTH);
	g_string_append_printf(text, ", through a block from " BOLD "%s" PLAIN "%s%s", name,
			       label->source ? " " : "", label->source ?: "");
}

static void append_blocks(GString *text, int64_t blocks, const char *how)
{
	if (blocks)
		g_string_append_printf(text, "%s%s block%s %s", text->len ? "; " : "",
				       units_count(blocks).text, plural(blocks), how);
}

char *leak_text_of_stack(struct labeler *labeler, const struct process_snapshot *process,
			 size_t index)
{
	const struct stack_leaks *leaks =
		process_stack_leaks(process, process_stack(process, index));
	GString *text = g_string_new(NULL);

	append_blocks(text, leaks->leaked.blocks, "leaked directly");
	append_blocks(text, leaks->leaked.indirect_blocks, "leaked indirectly");
	append_blocks(text, leaks->suppressed_blocks, "suppressed");
	if (leaks->holder.root) {
		append_blocks(text, leaks->reachable_blocks, "");
		append_holder(text, labeler, &leaks->holder);
	}
	return g_string_free(text, !text->len);
}
