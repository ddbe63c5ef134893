#include "report/text/look_findings.h"

#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/look_names.h"
#include "report/text/remedies.h"
#include "report/text/resident_text.h"
#include "report/text/styled.h"
#include "snapshot/look_rows.h"

#define PATH_WIDTH 76
#define LARGE_PART_SHARE 0.25 /* of resident memory */
#define SECOND_SHARE 0.15     /* of the heap, for a second holder or type to be named */
#define NAMED_AS_LARGEST 2

/* Each follows "So much is". The heap's two parts have sentences of their own. */
/* clang-format off */
static const char *const part_findings[RESIDENT_PARTS] = {
	[RESIDENT_PART(allocator)] = "the allocator's own headers and tables",
	[RESIDENT_PART(stack)] = "the stacks of threads, which keep every page that they have touched",
	[RESIDENT_PART(mapped)] = ("in direct mappings, which the heap does not explain: the program, "
				   "its runtime or another allocator mapped them"),
	[RESIDENT_PART(data)] = "the global variables of the program and its libraries",
	[RESIDENT_PART(shared)] = "shared memory, which every process that has touched it counts",
	[RESIDENT_PART(file)] = "code and mapped files, which the kernel can drop and read again",
	[RESIDENT_PART(other)] = "memory that heapwatch cannot place",
};
/* clang-format on */

/* Appends ": A 1 MiB, B 2 KiB" for the largest of some types, or ", all A". */
static void append_types(GString *text, const struct look *look, GArray *types, int64_t whole,
			 int64_t blocks)
{
	ranks_sort(types);
	if (blocks == 1) {
		uint32_t only = rank_at(types, 0)->index;
		g_autofree char *name = name_of_type(look, only, FINDING_NAME_WIDTH);
		if (look_type(look, only)->kind != TYPE_SIZE)
			g_string_append_printf(text, ", of type " BOLD "%s" PLAIN, name);
		return;
	}
	for (guint i = 0; i < MIN(types->len, MAX_TYPES_NAMED); i++) {
		const struct rank *type = rank_at(types, i);
		g_autofree char *name = name_of_type(look, type->index, FINDING_NAME_WIDTH);
		if (!i && bounded_share(type->by[0], whole) > 1 - MINOR_SHARE) {
			g_string_append_printf(text, ", %sall " BOLD "%s" PLAIN,
					       types->len > 1 ? "nearly " : "", name);
			return;
		}
		if (!i || bounded_share(type->by[0], whole) >= MINOR_SHARE)
			g_string_append_printf(text, "%s " BOLD "%s" PLAIN " %s", i ? "," : ":",
					       name, units_size(type->by[0]).text);
	}
}

static void add_unreachable(GPtrArray *sentences, const struct process_snapshot *process)
{
	const struct look *look = process->look;
	const char *scope = is_look_alone(process) ? "" : " in the whole heap";
	g_autoptr(GArray) types = ranks_new(0);
	int64_t bytes = 0, blocks = 0;

	for (guint i = 0; i < look->types->len; i++) {
		const struct type_stats *type = look_type(look, i);
		if (type->unreachable_blocks <= 0)
			continue;
		ranks_add(types, i, or_zero(type->unreachable_bytes), 0, 0);
		bytes = bounded_sum(bytes, type->unreachable_bytes);
		blocks = bounded_sum(blocks, type->unreachable_blocks);
	}
	if (!blocks) {
		if (look->unread_bytes > 0 || look->resident.swapped_bytes > 0)
			lines_add(sentences, "No block that could be read is unreachable.");
		else
			lines_add(sentences, CALM "No block%s is unreachable." PLAIN, scope);
		return;
	}

	GString *text = g_string_new(NULL);
	g_string_printf(text, ALERT "Unreachable%s:" PLAIN " " BOLD "%s" PLAIN " in %s block%s",
			scope, units_size(bytes).text, units_count(blocks).text, plural(blocks));
	append_types(text, look, types, bytes, blocks);
	g_ptr_array_add(sentences, g_string_free(g_string_append_c(text, '.'), FALSE));
}

/* While a process runs, a pointer can move past the scan, or lie in a register. */
static void add_unheld(GPtrArray *sentences, const struct look *look)
{
	g_autoptr(GArray) types = ranks_new(0);
	int64_t bytes = 0;

	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->holder != NO_HOLDER && !look_is_held(look, holding->holder)) {
			ranks_add(types, holding->type, or_zero(holding->bytes), 0, 0);
			bytes = bounded_sum(bytes, holding->bytes);
		}
	}
	if (bytes < NOTABLE_LOOK_BYTES / 4 || bounded_share(bytes, look->bytes) < MINOR_SHARE)
		return;

	GString *text = g_string_new(NULL);
	g_string_printf(text, "No pointer was found to " BOLD "%s" PLAIN, units_size(bytes).text);
	append_types(text, look, types, bytes, NOT_MEASURED);
	g_string_append(text, look->stopped ? "." : ". --leaks tells whether that is lost.");
	g_ptr_array_add(sentences, g_string_free(text, FALSE));
}

static char *describe_holder(const struct look *look, uint32_t index)
{
	const struct holder_stats *holder = look_holder(look, index);
	g_autofree char *name = name_of_holder(look, index, FINDING_NAME_WIDTH);
	uint32_t pile = look_pile_of(look, index);
	GString *text = g_string_new(NULL);

	/* A variable's name keeps its case. */
	if (g_str_has_prefix(name, "a ") || g_str_has_prefix(name, "the ") ||
	    g_str_has_prefix(name, "thread "))
		*name = g_ascii_toupper(*name);
	g_string_printf(text, BOLD "%s" PLAIN " hold%s " BOLD "%s" PLAIN ", %s of the heap", name,
			holder->is_several ? "" : "s", units_size(holder->retained_bytes).text,
			amount_share(holder->retained_bytes, look->bytes).text);
	if (pile != NO_BRANCH &&
	    bounded_share(look_branch(look, pile)->retained_bytes, holder->retained_bytes) > 0.5) {
		g_autofree char *path = path_to_branch(look, pile, PATH_WIDTH);
		g_string_append_printf(text, ", mostly in %s", path);
	}
	return g_string_free(g_string_append_c(text, '.'), FALSE);
}

static void add_largest_holders(GPtrArray *sentences, const struct look *look)
{
	g_autoptr(GArray) ranks = ranks_new(0);

	for (guint i = 0; i < look->holders->len; i++) {
		const struct holder_stats *holder = look_holder(look, i);
		if (look_is_held(look, i) && strcmp(holder->name, FOLDED_NAME) != 0)
			ranks_add(ranks, i, holder->retained_bytes, 0, 0);
	}
	ranks_sort(ranks);
	for (guint i = 0; i < MIN(ranks->len, NAMED_AS_LARGEST); i++) {
		if (bounded_share(rank_at(ranks, i)->by[0], look->bytes) >=
		    (i ? SECOND_SHARE : MINOR_SHARE))
			g_ptr_array_add(sentences, describe_holder(look, rank_at(ranks, i)->index));
	}
}

static void add_largest_types(GPtrArray *sentences, const struct look *look)
{
	g_autoptr(GArray) types = ranks_new(0);

	for (guint i = 0; i < look->types->len; i++)
		ranks_add(types, i, or_zero(look_type(look, i)->bytes), 0, 0);
	if (!types->len)
		return;

	GString *text = g_string_new(NULL);
	g_string_printf(text, "The heap has %s in %s block%s", amount_plain_bytes(look->bytes).text,
			units_count(or_zero(look->blocks)).text, plural(look->blocks));
	append_types(text, look, types, look->bytes, look->blocks);
	g_ptr_array_add(sentences, g_string_free(g_string_append_c(text, '.'), FALSE));
}

/* The tables have the blocks' whole sizes, and the account only their resident part. */
static void add_untouched(GPtrArray *sentences, const struct look *look)
{
	int64_t resident = look->resident.heap_in_use_bytes;
	int64_t absent = bounded_rest(look->bytes, resident);

	if (resident == NOT_MEASURED || absent < NOTABLE_LOOK_BYTES ||
	    bounded_share(absent, look->bytes) < LARGE_PART_SHARE)
		return;
	lines_add(sentences, "The blocks add up to " BOLD "%s" PLAIN ", but only %s of that is %s.",
		  units_size(look->bytes).text, units_size(resident).text,
		  look->is_core
			  ? "dumped: the rest is untouched, all zeros, or missing from the core"
		  : look->resident.swapped_bytes > 0
			  ? "resident: the rest is untouched or swapped out"
			  : "resident: the rest is untouched");
}

static void add_filled(GPtrArray *sentences, const struct process_snapshot *process)
{
	if (process->is_difference && process->look->filled_bytes >= NOTABLE_LOOK_BYTES)
		lines_add(sentences,
			  "A further " BOLD "%s" PLAIN " of the blocks that it already had is now "
			  "written, as when a buffer fills.",
			  units_size(process->look->filled_bytes).text);
}

static bool is_partial_core(const struct process_snapshot *process)
{
	FOR_EACH(const struct warning, warning, process->warnings) {
		if (warning->kind == WARNING_CORE_CUT || warning->kind == WARNING_CORE_FILTERED)
			return true;
	}
	return false;
}

/* A heap that could not be looked for lies in one of these two parts. */
static const char *part_finding(const struct process_snapshot *process, size_t part)
{
	if (part == RESIDENT_PART(mapped) && is_partial_core(process))
		return "anonymous memory, which may be of a heap whose tables the core lacks";
	if (part == RESIDENT_PART(other) && process->look->resident.mapped_bytes == NOT_MEASURED)
		return "memory that the look had not yet placed when it was cut short";
	return part_findings[part];
}

static void add_part(GPtrArray *sentences, const struct process_snapshot *process, size_t part)
{
	const struct look *look = process->look;
	guint before = sentences->len;

	if (part == RESIDENT_PART(heap_free)) {
		lines_add(sentences,
			  "What is free but kept is no leak: the allocator will reuse it.");
		return;
	}
	if (part != RESIDENT_PART(heap_in_use)) {
		lines_add(sentences, BOLD "%s" PLAIN " (%s) is %s.",
			  units_size(resident_bytes(look, part)).text,
			  amount_share(resident_bytes(look, part), look->rss_bytes).text,
			  part_finding(process, part));
		return;
	}
	add_largest_holders(sentences, look);
	if (sentences->len == before)
		add_largest_types(sentences, look);
}

static bool is_notable(const struct process_snapshot *process, size_t part, bool is_largest)
{
	int64_t bytes = resident_bytes(process->look, part);

	if (is_look_alone(process) && is_largest)
		return bytes > 0;
	return bytes >= NOTABLE_LOOK_BYTES &&
	       bounded_share(bytes, process->look->rss_bytes) >= LARGE_PART_SHARE &&
	       (is_look_alone(process) || part != RESIDENT_PART(file));
}

void look_findings_add(GPtrArray *sentences, const struct process_snapshot *process)
{
	const struct look *look = process->look;
	g_autoptr(GArray) parts = rank_resident_parts(look);

	add_filled(sentences, process);
	add_untouched(sentences, look);
	for (guint i = 0; i < parts->len; i++) {
		size_t part = rank_at(parts, i)->index;
		if (is_notable(process, part, i == 0))
			add_part(sentences, process, part);
		if (part == RESIDENT_PART(heap_free))
			remedies_add(sentences, process);
		else if (part == RESIDENT_PART(heap_in_use) && !look->is_judged)
			add_unheld(sentences, look);
		else if (part == RESIDENT_PART(heap_in_use) && look_has_rows(look))
			add_unreachable(sentences, process);
	}

	char *gap = resident_cgroup_gap(process);
	if (gap)
		g_ptr_array_add(sentences, gap);
}
