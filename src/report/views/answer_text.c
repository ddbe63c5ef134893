#include "report/views/answer_text.h"

#include <math.h>

#include "report/look_facts.h"
#include "report/text/amounts.h"
#include "report/text/look_growth.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"
#include "snapshot/figures.h"
#include "snapshot/pools.h"

#define MAX_NAME_WIDTH 40
#define WHOLE_SHARE 0.95 /* two fitted rates agree no better */
#define EXCESS_SHARE 1.5
#define MINOR_SHARE_OF_FIRST 0.02

static const struct {
	const char *mark; /* before a row's number */
	const char *verb; /* before a name that has no number */
} kinds[] = {
	[CAUSE_BLOCKS] = { "#", "" },
	[CAUSE_MAPPINGS] = { "M", "mappings from " },
	[CAUSE_TOUCHES] = { "T", "pages first touched by " },
};

/* 0 if the reader does not see that row. */
static uint32_t number_of(const struct listing *listing, enum cause_kind kind, uint32_t node,
			  enum stack_end end)
{
	if (!listing || !(listing_is(listing, cause_view(kind)) ||
			  (kind == CAUSE_BLOCKS && listing_is(listing, VIEW_LEAKS))))
		return 0;

	const struct row *row = listing_find(listing, stack_key(node, end));
	return row && !row->idle ? row->number : 0;
}

static void append_place(GString *text, struct labeler *labeler, const struct label *label,
			 uint32_t node)
{
	bool is_nameless = label->symbol && !label->symbol->function;
	const struct label *caller = is_nameless ? label_of_named_caller(labeler, node) : NULL;
	g_autofree char *own = label_show(labeler, label, MAX_NAME_WIDTH);
	g_autofree char *outer = caller ? label_show(labeler, caller, MAX_NAME_WIDTH) : NULL;
	g_autofree char *name = g_strjoin(" under ", own, outer, NULL);
	const char *source = (caller ?: label)->source;
	g_autofree char *place = source ? styled_clip(source, MAX_NAME_WIDTH) : NULL;

	g_string_append_printf(text, BOLD "%s" PLAIN, name);
	if (place)
		g_string_append_printf(text, ", " ACCENT "%s" PLAIN, place);
}

static bool is_joined(const struct listing *listing, enum cause_kind kind,
		      const struct cause_row *row)
{
	return listing && listing_is(listing, cause_view(kind)) &&
	       joined_row_by_key(listing->joined, stack_key(row->node, row->end));
}

char *cause_name(const struct answer *answer, const struct cause *cause,
		 const struct listing *listing)
{
	const struct cause_row *first = cause_row(cause, 0);
	const struct cause_row *last = first;
	uint32_t rows = 1;

	if (cause->heap)
		return g_strconcat(BOLD, cause->heap, PLAIN, NULL);

	FOR_EACH(const struct cause_row, row, cause->rows) {
		if (row != first && !is_joined(listing, cause->kind, row)) {
			last = row;
			rows++;
		}
	}

	uint32_t from = number_of(listing, cause->kind, first->node, first->end);
	uint32_t to = number_of(listing, cause->kind, last->node, last->end);
	GString *text = g_string_new(NULL);

	if (!from || to != from + rows - 1)
		g_string_append(text, kinds[cause->kind].verb);
	else
		g_string_printf(text, to == from ? "%s%u " : "%s%u-%u ", kinds[cause->kind].mark,
				from, to);
	append_place(text, answer->labeler, cause->label, first->node);
	return g_string_free(text, FALSE);
}

char *stack_name(const struct answer *answer, const struct stack_stats *stack,
		 const struct listing *listing)
{
	uint32_t number = number_of(listing, CAUSE_BLOCKS, stack->node, stack->end);
	GString *text = g_string_new(NULL);

	if (number)
		g_string_printf(text, "#%u ", number);
	append_place(text, answer->labeler, label_of_stack(answer->labeler, stack->node),
		     stack->node);
	return g_string_free(text, FALSE);
}

/* "It" is the growth of resident memory, which the line above gives. */
static void append_share(GString *text, const struct answer *answer, int64_t bytes_per_hour)
{
	double share = answer_share(answer, bytes_per_hour);
	bool is_alone = answer->causes->len + !!answer->unexplained_bytes_per_hour == 1;

	if (isnan(share) || answer->process->is_difference)
		return;
	if (share > EXCESS_SHARE)
		g_string_append(text, " (not all resident)");
	else if (share >= (is_alone ? WHOLE_SHARE : 1))
		g_string_append(text, " (all of it)");
	else
		g_string_append_printf(
			text, " (%s of it)",
			amount_share(bytes_per_hour, answer->trend.bytes_per_hour).text);
}

static void append_cause(GString *text, const struct answer *answer, const struct cause *cause,
			 const struct listing *listing, bool is_terse)
{
	g_autofree char *name = cause_name(answer, cause, listing);

	g_string_append_printf(text, "%s, %s%s", name, amount_rate(cause->bytes_per_hour).text,
			       cause->has_more ? " or more" : "");
	if (cause->rows->len > 1 && !is_terse)
		g_string_append_printf(text, " in %s stacks", units_count(cause->rows->len).text);
	if (!is_terse)
		append_share(text, answer, cause->bytes_per_hour);
	if (cause->is_freed)
		g_string_append(text, " until freed at the end");
}

static char *list_causes(const struct answer *answer, const struct listing *listing, guint most,
			 bool is_terse)
{
	const struct cause *first = cause_at(answer->causes, 0);
	GString *text = g_string_new(NULL);
	int64_t rest = 0, unnamed = 0;

	FOR_EACH(const struct cause, cause, answer->causes) {
		if (cause != first &&
		    (cause >= first + most ||
		     (answer->causes->len > MAX_CAUSES_NAMED &&
		      bounded_share(cause->bytes_per_hour, first->bytes_per_hour) <
			      MINOR_SHARE_OF_FIRST))) {
			rest = bounded_sum(rest, cause->bytes_per_hour);
			unnamed++;
			continue;
		}
		g_string_append(text, cause == first ? " " : "; ");
		append_cause(text, answer, cause, listing, is_terse);
	}
	if (unnamed)
		g_string_append_printf(text, "; %s more, %s", units_count(unnamed).text,
				       amount_rate(rest).text);
	g_string_append_c(text, '.');
	if (first->holder != NO_HOLDER) {
		g_autofree char *holder =
			name_of_holder(answer->process->look, first->holder, MAX_NAME_WIDTH);
		g_string_append_printf(text, " %s by " BOLD "%s" PLAIN ".",
				       answer->causes->len > 1 ? "The first is held" : "Held",
				       holder);
	}
	return g_string_free(text, FALSE);
}

static char *describe_causes(const struct answer *answer, const struct listing *listing,
			     const char *label, int width)
{
	for (guint most = MAX_CAUSES_NAMED;; most--) {
		/* A further cause is worth more than the shares of the others. */
		for (int is_terse = 0; is_terse <= (answer->causes->len > 1); is_terse++) {
			g_autofree char *list = list_causes(answer, listing, most, is_terse);
			g_autofree char *text = g_strconcat(ALERT, label, PLAIN, list, NULL);
			if (most == 1 || styled_width(text) <= width)
				return MOVE(text);
		}
	}
}

static char *describe_unexplained(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;
	enum verdict anon = process->memory.anon_trend.verdict;
	GString *text = g_string_new(NULL);

	g_string_printf(text, ALERT "Growing:" PLAIN " %s",
			amount_rate(answer->unexplained_bytes_per_hour).text);
	if (growth_is_kept_free(process))
		return g_string_free(
			g_string_append(text, ", most of it memory that is free but kept."), FALSE);
	if (answer->causes->len)
		append_share(text, answer, answer->unexplained_bytes_per_hour);
	if (answer->collected_heap) {
		g_string_append_printf(text, ", probably in " BOLD "%s" PLAIN ".",
				       answer->collected_heap->name);
		return g_string_free(text, FALSE);
	}
	if (answer_is_in_pools(answer))
		return g_string_free(g_string_append(text, ", in small Python objects."), FALSE);
	if (anon != VERDICT_UNKNOWN && anon != VERDICT_GROWING)
		g_string_append(text, " in files or shared memory,");
	if (!process->totals.allocs && !process->stacks->len)
		g_string_append(text, " though no allocations were seen.");
	else if (answer->doubtful_count || process_lost_events(process))
		g_string_append(text, " that no stack is yet known to explain.");
	else
		g_string_append(text, " that no stack explains.");
	return g_string_free(text, FALSE);
}

const char *doubt_phrase(enum doubt doubt)
{
	static const char *const phrases[DOUBTS] = {
		[DOUBT_NONE] = "it has not been watched for long enough",
		[DOUBT_TOO_EARLY] = "it has not been watched for long enough",
		[DOUBT_UNSETTLED] = "it rises, but unevenly or ever more slowly",
		[DOUBT_FEW_SAMPLES] = "the samples are too few to tell",
		[DOUBT_FEW_LOOKS] = "it rises, but older blocks may be freed as fast",
		[DOUBT_NO_LOOKS] = "it rises, but older blocks may be freed as fast",
		[DOUBT_SHARED_KIND] = "blocks like its own grow, perhaps from another stack",
		[DOUBT_OTHER_SIZES] = "it rises, but its holder frees as much in other sizes",
		[DOUBT_STALE_POINTER] = "it either refills a table or leaks",
		[DOUBT_UNCOLLECTED] = "it is probably garbage that is not yet collected",
		[DOUBT_FREE_LIST] =
			"Python reuses such objects, so another line may be keeping them",
	};
	return phrases[doubt];
}

static char *describe_doubt(const struct answer *answer, const struct listing *listing)
{
	const struct stack_stats *stack = answer->doubtful;
	int64_t others = answer->doubtful_count - 1;

	if (!stack)
		return g_strdup_printf(
			CAUTION "No verdict yet" PLAIN " on the mappings of %s stack%s.",
			units_count(answer->doubtful_count).text, plural(answer->doubtful_count));

	g_autofree char *name = stack_name(answer, stack, listing);
	GString *text = g_string_new(NULL);
	g_string_printf(text, CAUTION "No verdict yet" PLAIN " on %s", name);
	if (others)
		g_string_append_printf(text, " (and %s more)", units_count(others).text);
	g_string_append_printf(text, ": %s.", doubt_phrase(stack->doubt));
	return g_string_free(text, FALSE);
}

static char *describe_uncollected(const struct answer *answer, const struct listing *listing)
{
	g_autofree char *name = stack_name(answer, answer->uncollected, listing);

	return g_strdup_printf(CAUTION "Probably garbage" PLAIN
				       " that is not yet collected: %s rises, but resident memory "
				       "does not follow.",
			       name);
}

/* NULL unless a stack maps ever more that nothing touches. */
static char *describe_reserving(const struct answer *answer)
{
	const struct mapping_stats *fastest = NULL;

	FOR_EACH(const struct mapping_stats, mapping, answer->process->mappings) {
		if (mapping->only_reserves &&
		    trend_growth(mapping->trend) > (fastest ? fastest->trend.bytes_per_hour : 0))
			fastest = mapping;
	}
	if (!fastest)
		return NULL;

	GString *text = g_string_new(CAUTION "Growing in address space only:" PLAIN " ");
	g_string_append(text, kinds[CAUSE_MAPPINGS].verb);
	append_place(text, answer->labeler, label_of_stack(answer->labeler, fastest->node),
		     fastest->node);
	g_string_append_printf(text, ", %s.", amount_rate(fastest->trend.bytes_per_hour).text);
	return g_string_free(text, FALSE);
}

/* NULL if no stack grew for a phase. */
static char *describe_phases(const struct process_snapshot *process, const char *noun)
{
	int64_t count = 0, bytes_per_hour = 0;

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (grew_for_a_phase(process, stack)) {
			count++;
			bytes_per_hour = bounded_sum(bytes_per_hour, stack->trend.bytes_per_hour);
		}
	}
	if (!count)
		return NULL;
	return g_strdup_printf("%s %s%s grew, %s, but shrank again by the end (see --sort growth).",
			       units_count(count).text, noun, plural(count),
			       amount_rate(bytes_per_hour).text);
}

/* For a difference. NULL if no stack has gained, or the first cause has gained the most.
 * What a full cache seems to gain only took the place of older blocks. */
static char *describe_largest_gain(const struct answer *answer, const struct listing *listing)
{
	const struct stack_stats *largest = NULL;

	FOR_EACH(const struct stack_stats, stack, answer->process->stacks) {
		if (stack->trend.verdict != VERDICT_REPLACING &&
		    stack->usage.live_bytes > (largest ? largest->usage.live_bytes : 0))
			largest = stack;
	}
	if (!largest || (answer->causes->len &&
			 cause_row(cause_at(answer->causes, 0), 0)->node == largest->node))
		return NULL;

	g_autofree char *name = stack_name(answer, largest, listing);
	return g_strdup_printf(CAUTION "Largest gain:" PLAIN " %s, %s.", name,
			       amount_bytes(answer->process, largest->usage.live_bytes).text);
}

static bool is_too_early(const struct answer *answer)
{
	return !process_has_verdicts(answer->process) &&
	       (!answer->doubtful || answer->doubtful->doubt <= DOUBT_TOO_EARLY);
}

/* For when there is nothing else to say. */
static char *describe_no_growth(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;

	if (!process->totals.allocs && !process->stacks->len && !process->is_difference)
		return g_strdup(CAUTION "No allocations were seen, so this says nothing about "
					"leaks." PLAIN);
	if (is_too_early(answer))
		return g_strdup(process->end.reason == END_RUNNING
					? "It is too early to tell what grows."
					: "The run was too short to tell what grows.");
	if (process_lost_events(process))
		return g_strdup(CAUTION "No stack is seen to grow, but events were lost." PLAIN);
	if (process_is_filtered(process) || process->is_difference ||
	    coverage_limits_sizes(&process->coverage))
		return g_strdup("None of the stacks covered here is growing.");
	return g_strdup(CALM "No stack is growing." PLAIN);
}

static char *describe_heap_growth(const struct process_snapshot *process)
{
	return g_strdup_printf(ALERT "The heap is growing, %s," PLAIN " %s.",
			       amount_rate(process->trend.bytes_per_hour).text,
			       process_is_filtered(process)
				       ? "but no stack that passes the filter is"
				       : "though no one stack stands out");
}

/* Then a type's gain is worth telling, even with no verdict. */
static bool may_hide_growth(const struct answer *answer)
{
	bool may_hide = answer->unexplained_bytes_per_hour || pools_bytes_per_hour(answer->process);

	FOR_EACH(const struct stack_stats, stack, answer->process->stacks)
		may_hide |= stack->trend.verdict == VERDICT_REPLACING;
	return may_hide;
}

/* NULL unless the holder that has grown the most has objects that a Python line probably put there.
 */
static char *describe_filler(const struct answer *answer)
{
	const struct look *look = answer->process->look;
	const struct holding *most = NULL;

	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->growth.grown_bytes > (most ? most->growth.grown_bytes : 0))
			most = holding;
	}
	if (!most || !look_is_held(look, most->holder) || most->probable_node == NO_NODE ||
	    labeler_script_node(answer->labeler, most->probable_node) == NO_NODE ||
	    (most->growth.trend.verdict != VERDICT_GROWING &&
	     most->growth.trend.verdict != VERDICT_UNKNOWN))
		return NULL;

	g_autofree char *holder = name_of_holder(look, most->holder, MAX_NAME_WIDTH);
	GString *text = g_string_new(NULL);
	g_string_printf(text, BOLD "%s" PLAIN " is probably filled by ", holder);
	append_place(text, answer->labeler, label_of_stack(answer->labeler, most->probable_node),
		     most->probable_node);
	return g_string_free(g_string_append_c(text, '.'), FALSE);
}

static void add_sentence(GPtrArray *sentences, char *sentence)
{
	if (sentence)
		g_ptr_array_add(sentences, sentence);
}

static void add_types(GPtrArray *sentences, const struct answer *answer, char *types)
{
	add_sentence(sentences, types);
	if (types && !answer->process->is_difference)
		add_sentence(sentences, describe_filler(answer));
}

/* All that is said of the growth of a process that has calls, the weightiest first. */
static GPtrArray *sentences_of_calls(const struct answer *answer, const struct listing *listing,
				     int width)
{
	const struct process_snapshot *process = answer->process;
	const struct cause *first = answer->causes->len ? cause_at(answer->causes, 0) : NULL;
	bool is_explained = first && !answer->unexplained_bytes_per_hour;
	bool tells_types = process->look && !answer->uncollected &&
			   (!is_explained || first->kind == CAUSE_TOUCHES ||
			    (process->is_difference && first->holder == NO_HOLDER));
	GPtrArray *sentences = lines_new();

	if (process->is_difference)
		add_sentence(sentences, describe_largest_gain(answer, listing));
	if (is_explained)
		add_sentence(sentences, describe_causes(answer, listing, "Growing:", width));

	/* What a look says of the types explains more than that no stack does. */
	bool needs_verdict = !process->is_difference && !answer_is_in_pools(answer);
	char *types = tells_types ? look_finding_growth(process, needs_verdict, width) : NULL;
	if (answer->unexplained_bytes_per_hour &&
	    (first || !types || answer->collected_heap || answer_is_in_pools(answer) ||
	     growth_is_kept_free(process)))
		add_sentence(sentences, describe_unexplained(answer));
	add_types(sentences, answer, types);
	if (first && !is_explained)
		add_sentence(sentences, describe_causes(answer, listing, "Also growing:", width));
	add_sentence(sentences, describe_phases(process, first ? "other stack" : "stack"));
	if (answer->uncollected)
		add_sentence(sentences, describe_uncollected(answer, listing));
	if (!sentences->len && process->trend.verdict == VERDICT_GROWING)
		add_sentence(sentences, describe_heap_growth(process));
	add_sentence(sentences, describe_reserving(answer));
	if (answer->doubtful_count && answer->state == ANSWER_LEVEL && !process->is_difference)
		add_sentence(sentences, g_strdup(CALM "The heap is not growing." PLAIN));
	if (answer->doubtful_count && !is_too_early(answer) && !process->is_difference)
		add_sentence(sentences, describe_doubt(answer, listing));
	if (!sentences->len)
		add_sentence(sentences, describe_no_growth(answer));
	if (tells_types && !types && may_hide_growth(answer))
		add_types(sentences, answer, look_finding_growth(process, false, width));
	return sentences;
}

char *answer_headline(const struct answer *answer, const struct listing *listing, int width)
{
	const struct process_snapshot *process = answer->process;

	if (is_look_alone(process) && !answer->causes->len) {
		if (!process->look)
			return g_strdup("There has been no look at the memory.");
		return look_finding_growth(process, false, width)
			       ?: look_finding_no_growth(process);
	}

	g_autoptr(GPtrArray) sentences = sentences_of_calls(answer, listing, width);
	return g_ptr_array_steal_index(sentences, 0);
}

bool answer_has_headline(const struct answer *answer)
{
	const struct process_snapshot *process = answer->process;

	return !is_look_alone(process) || !process->look || process->look->looks > 1 ||
	       process->is_difference || answer->state == ANSWER_GROWING;
}

void answer_add_details(GPtrArray *sentences, const struct answer *answer,
			const struct listing *listing, int width)
{
	if (is_look_alone(answer->process) && !answer->causes->len)
		return;

	GPtrArray *all = sentences_of_calls(answer, listing, width);
	g_ptr_array_remove_index(all, 0);
	g_ptr_array_extend_and_steal(sentences, all);
}
