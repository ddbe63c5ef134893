#include "report/views/causes.h"

#include "base/clock.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/python_roles.h"
#include "report/text/wrappers.h"
#include "report/views/collected_heaps.h"
#include "snapshot/figures.h"
#include "snapshot/pools.h"

#define MANY_ROWS 4		 /* more than a headline can name */
#define FEW_BLOCKS 2		 /* a buffer, which may be filled long after it was allocated */
#define DOMINANT_SHARE 0.9	 /* of a rate, or of the process's calls */
#define NOTABLE_GAP_SHARE 0.25	 /* of the growth of memory */
#define NOTABLE_TOUCH_SHARE 0.05 /* of that gap */

enum view cause_view(enum cause_kind kind)
{
	return kind == CAUSE_BLOCKS	? VIEW_STACKS
	       : kind == CAUSE_MAPPINGS ? VIEW_MAPPINGS
					: VIEW_TOUCHES;
}

/* Small blocks cost much more than was asked for. */
static int64_t overhead_rate(const struct stack_stats *stack)
{
	double rate = (double)stack->trend.bytes_per_hour * TYPICAL_BLOCK_OVERHEAD_BYTES *
		      bounded_share(stack->usage.live_blocks, stack->usage.live_bytes);
	return (int64_t)CLAMP(rate, 0, 0x1p62);
}

int64_t causes_leave_unexplained(const GArray *causes, const struct process_snapshot *process)
{
	int64_t rest = memory_growth_rate(process);

	if (process_is_filtered(process) || process->is_difference)
		return 0;
	FOR_EACH(const struct cause, cause, causes) {
		rest = bounded_rest(rest, cause->bytes_per_hour);
		if (cause->kind != CAUSE_BLOCKS)
			continue;
		FOR_EACH(const struct cause_row, row, cause->rows)
			rest = bounded_rest(rest,
					    overhead_rate(process_stack(process, row->index)));
	}
	return rest;
}

/* A look has no trend for each part, so this rules the others out: even if all that they hold had
 * come within the trend's window, it would be under half of the rise. */
bool growth_is_kept_free(const struct process_snapshot *process)
{
	if (!look_explains_memory(process) || process->is_difference)
		return false;

	const struct look *look = process->look;
	double rise_bytes = (double)memory_growth_rate(process) * (double)process->trend_window_ns /
			    NS_PER_HOUR;
	int64_t others = bounded_rest(look->rss_bytes, look->resident.heap_free_bytes);

	if (look->growth.trend.verdict == VERDICT_STEADY)
		others = bounded_rest(others, look->resident.heap_in_use_bytes);
	return (double)others < rise_bytes / 2 &&
	       (double)or_zero(look->resident.heap_free_bytes) > rise_bytes / 2;
}

bool was_given_back(const struct process_snapshot *process, const struct usage *usage)
{
	return process->end.reason == END_EXITED && !process->is_difference &&
	       !process->coverage.older_than_ns && usage->live_bytes <= usage->peak_bytes / 2;
}

bool grew_for_a_phase(const struct process_snapshot *process, const struct stack_stats *stack)
{
	return stack->trend.verdict == VERDICT_GROWING && was_given_back(process, &stack->usage) &&
	       (double)stack->usage.peak_bytes <
		       NOTABLE_SHARE_OF_PEAK * (double)process->totals.peak_bytes;
}

const char *collected_heap_advice(const struct process_snapshot *process, struct labeler *labeler,
				  const struct cause *cause)
{
	uint32_t node = cause_row(cause, 0)->node;

	if (cause->kind == CAUSE_BLOCKS)
		return NULL;
	return cause->kind == CAUSE_MAPPINGS ? advice_on_mapping(labeler, node)
					     : advice_on_touch(process, labeler, node);
}

static void cause_clear(void *cause)
{
	g_clear_pointer(&((struct cause *)cause)->rows, g_array_unref);
}

GArray *causes_new(void)
{
	GArray *causes = ARRAY_OF(struct cause);

	g_array_set_clear_func(causes, cause_clear);
	return causes;
}

static void move_cause(GArray *to, struct cause *cause)
{
	g_array_append_val(to, *cause);
	cause->rows = NULL;
}

static int faster_cause_first(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;
	return COMPARE(b->bytes_per_hour, a->bytes_per_hour) ?: COMPARE(a->kind, b->kind)
		?: COMPARE(cause_row(a, 0)->index, cause_row(b, 0)->index);
}

static int faster_row_first(const void *left, const void *right)
{
	const struct cause_row *a = left, *b = right;
	return COMPARE(b->bytes_per_hour, a->bytes_per_hour) ?: COMPARE(a->index, b->index);
}

/* `cause` is the faster, so its holder stays, if it has one. */
static void absorb(struct cause *cause, const struct cause *other)
{
	g_array_append_vals(cause->rows, other->rows->data, other->rows->len);
	cause->bytes_per_hour = bounded_sum(cause->bytes_per_hour, other->bytes_per_hour);
	cause->is_freed &= other->is_freed;
	if (cause->holder == NO_HOLDER)
		cause->holder = other->holder;
}

/* A function on the way from a thread's start to a growing stack, or one that such a function was
 * seen to call. In a script each line counts as a function. There may be one for each node, so it
 * is small. */
struct call {
	struct call *caller;	   /* NULL for the root, which stands for no function */
	const struct label *label; /* with the line that leads to the fastest stack */
	guint callees;
	guint growing_callees;
	guint parts; /* of a script's line: its causes that are the line itself or its constructors
		      */
	bool grows;
	int64_t allocs; /* of all stacks through it */
	GArray *causes; /* or NULL */
};

struct call_tree {
	GPtrArray *calls;    /* callers first */
	GHashTable *by_name; /* a set of all but the root, by caller and name */
};

static guint hash_call(const void *key)
{
	const struct call *call = key;
	return g_direct_hash(call->caller) * 31 + g_str_hash(call->label->name);
}

static bool is_same_line(const struct label *a, const struct label *b)
{
	return a->symbol->line == b->symbol->line && !g_strcmp0(a->symbol->file, b->symbol->file);
}

static gboolean is_same_call(const void *left, const void *right)
{
	const struct call *a = left, *b = right;
	return a->caller == b->caller && g_str_equal(a->label->name, b->label->name) &&
	       (!(a->label->precedence || b->label->precedence) ||
		is_same_line(a->label, b->label));
}

static struct call *callee_of(struct call_tree tree, struct call *caller, const struct label *label,
			      bool grows)
{
	struct call wanted = { caller, label, .grows = grows };
	struct call *call = g_hash_table_lookup(tree.by_name, &wanted);
	if (call)
		return call;

	call = g_memdup2(&wanted, sizeof(wanted));
	caller->callees++;
	caller->growing_callees += grows;
	g_hash_table_add(tree.by_name, call);
	g_ptr_array_add(tree.calls, call);
	return call;
}

/* Each call takes the causes whose stacks end in it. Those that a script's line leads end there,
 * and are one. */
static void place_causes(struct call_tree tree, GArray *causes, struct labeler *labeler)
{
	FOR_EACH(struct cause, cause, causes) {
		g_autoptr(GPtrArray) labels = labels_of_stack(labeler, cause_row(cause, 0)->node);
		struct call *call = tree.calls->pdata[0];
		guint lead = labels_lead_position(labels);
		for (guint i = labels->len; i-- > lead;) {
			const struct label *label = labels->pdata[i];
			call = label->folded ? call : callee_of(tree, call, label, true);
		}
		if (call->parts) {
			absorb(&g_array_index(call->causes, struct cause, 0), cause);
			continue;
		}
		if (call->label && call->label->precedence) {
			cause->label = call->label;
			call->parts = 1;
		}
		call->causes = call->causes ?: causes_new();
		move_cause(call->causes, cause);
	}
}

/* Notes what else those functions call, and how many allocations pass through each. */
static void add_other_stacks(struct call_tree tree, const struct process_snapshot *process,
			     struct labeler *labeler)
{
	struct place {
		struct call *call; /* the last on the way to a node */
		bool has_left;
	};
	g_autofree struct place *places = g_new0(struct place, process->nodes->len);

	for (uint32_t i = 0; i < process->nodes->len; i++) {
		const struct stack_node *node = process_node(process, i);
		struct place at = node->caller == NO_NODE
					  ? (struct place){ tree.calls->pdata[0], false }
					  : places[node->caller];
		for (uint32_t symbol = process_location(process, node->location)->symbol_count;
		     at.call && !at.has_left && symbol--;) {
			const struct label *label =
				label_of_symbol(labeler, node->location, symbol);
			if (label->folded)
				continue;
			struct call *callee = callee_of(tree, at.call, label, false);
			at = (struct place){ callee->grows ? callee : at.call, !callee->grows };
		}
		places[i] = at;
	}
	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		struct call *call = stack->node == NO_NODE ? NULL : places[stack->node].call;
		if (call)
			call->allocs = bounded_sum(call->allocs, stack->usage.allocs);
	}
}

/* Every stack passes through a thread's first function and its loop, related or not. */
static bool can_name_a_cause(const struct call *call)
{
	return call->caller && call->caller->caller && call->label->symbol->function &&
	       !is_dispatcher_name(call->label->name);
}

static bool has_own_holder(const struct process_snapshot *process, const struct cause *cause)
{
	return cause->holder != NO_HOLDER && !look_holder(process->look, cause->holder)->is_several;
}

/* Counts the causes that have a holder of their own. False if they have different ones. */
static bool count_held(const struct process_snapshot *process, const GArray *causes, guint *held)
{
	uint32_t holder = NO_HOLDER;

	FOR_EACH(const struct cause, cause, causes) {
		if (!has_own_holder(process, cause))
			continue;
		if ((*held)++ && cause->holder != holder)
			return false;
		holder = cause->holder;
	}
	return true;
}

/* Whether the causes under a function, the fastest first, are one. A shared caller alone does not
 * show that: it may be a dispatcher with an ordinary name. */
static bool are_one_cause(const struct process_snapshot *process, const struct call *call)
{
	const struct cause *first = cause_at(call->causes, 0);
	guint rows = 0, held = 0;
	int64_t rate = 0;

	if (!count_held(process, call->causes, &held))
		return false;
	FOR_EACH(const struct cause, cause, call->causes) {
		rows += cause->rows->len;
		rate = bounded_sum(rate, cause->bytes_per_hour);
	}
	if (!call->growing_callees)
		return true;

	if (bounded_share(first->bytes_per_hour, rate) >= DOMINANT_SHARE ||
	    2 * call->growing_callees < call->callees)
		return false;
	return rows >= MANY_ROWS || held == call->causes->len ||
	       (call->growing_callees == call->callees &&
		bounded_share(call->allocs, process->totals.allocs) < DOMINANT_SHARE);
}

/* The same for causes that scripts lead. All handlers have callers in common, so a shared caller
 * says even less. But a line that keeps an object also keeps what its callees put into that. */
static bool are_one_line(const struct process_snapshot *process, const struct call *call)
{
	const struct cause *first = cause_at(call->causes, 0);
	guint held = 0;
	int64_t rate = 0;

	if (call->label->precedence != PRECEDENCE_APPLICATION ||
	    !count_held(process, call->causes, &held))
		return false;
	FOR_EACH(const struct cause, cause, call->causes)
		rate = bounded_sum(rate, cause->bytes_per_hour);
	/* A runtime's whole heap is one mapping, which holds unrelated things. */
	bool has_one_variable = held == call->causes->len &&
				look_holder(process->look, first->holder)->root != ROOT_UNTRACKED;
	return call->parts == call->causes->len ||
	       ((call->parts || has_one_variable) &&
		bounded_share(first->bytes_per_hour, rate) < DOMINANT_SHARE);
}

static bool joins_its_causes(const struct process_snapshot *process, const struct call *call)
{
	if (call->causes->len < 2)
		return false;
	FOR_EACH(const struct cause, cause, call->causes) {
		if (cause->label->precedence)
			return are_one_line(process, call);
	}
	return can_name_a_cause(call) && are_one_cause(process, call);
}

static bool builds_for_caller(const struct call *call)
{
	return call->causes->len == 1 && cause_at(call->causes, 0)->label == call->label &&
	       call->label->symbol->language == LANGUAGE_PYTHON &&
	       python_builds_for_caller(call->label->name);
}

/* A look finds the holder of only some of a line's many stacks. */
static bool may_share_holder(const struct cause *a, const struct cause *b)
{
	return a->holder == b->holder ||
	       (a->label->precedence && (a->holder == NO_HOLDER || b->holder == NO_HOLDER));
}

/* Two causes at one line would read as the same thing twice. */
static void move_distinct(GArray *to, GArray *causes)
{
	g_autoptr(GHashTable) positions =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	g_array_sort(causes, faster_cause_first);
	FOR_EACH(struct cause, cause, causes) {
		const struct label *label = cause->label;
		g_autofree char *place =
			g_strjoin(" ", label->name, label->source,
				  label->precedence ? label->symbol->file : NULL, NULL);
		guint after = GPOINTER_TO_UINT(g_hash_table_lookup(positions, place));
		if (after && label->source && may_share_holder(cause_at(to, after - 1), cause)) {
			absorb(&g_array_index(to, struct cause, after - 1), cause);
			continue;
		}
		move_cause(to, cause);
		g_hash_table_insert(positions, MOVE(place), GUINT_TO_POINTER(to->len));
	}
}

static void pass_to_caller(struct call *call)
{
	struct call *caller = call->caller;

	caller->parts += builds_for_caller(call);

	g_autoptr(GArray) causes = MOVE(call->causes);
	caller->allocs = bounded_sum(caller->allocs, call->allocs);
	if (!caller->causes) {
		caller->causes = MOVE(causes);
		return;
	}
	FOR_EACH(struct cause, cause, causes)
		move_cause(caller->causes, cause);
}

/* Moves causes of one kind, with a row each, into `to`. It groups from the allocator outwards, so
 * the nearest common caller is the one named. */
static void move_grouped(GArray *to, GArray *causes, const struct process_snapshot *process,
			 struct labeler *labeler)
{
	g_autoptr(GPtrArray) calls = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) by_name = g_hash_table_new(hash_call, is_same_call);
	g_autoptr(GArray) grouped = causes_new();
	struct call_tree tree = { calls, by_name };

	g_ptr_array_add(calls, NEW(struct call, .causes = grouped));
	g_array_sort(causes, faster_cause_first);
	place_causes(tree, causes, labeler);
	if (causes->len > 1)
		add_other_stacks(tree, process, labeler);
	for (guint i = calls->len - 1; i > 0; i--) {
		struct call *call = calls->pdata[i];
		if (!call->grows)
			continue;
		g_array_sort(call->causes, faster_cause_first);
		if (joins_its_causes(process, call)) {
			struct cause *first = &g_array_index(call->causes, struct cause, 0);
			for (guint other = 1; other < call->causes->len; other++)
				absorb(first, cause_at(call->causes, other));
			first->label = call->label;
			g_array_set_size(call->causes, 1);
		}
		pass_to_caller(call);
	}
	move_distinct(to, grouped);
}

static struct cause *add_cause(GArray *causes, enum cause_kind kind, struct labeler *labeler,
			       struct cause_row row)
{
	struct cause cause = { kind, label_of_stack(labeler, row.node), ARRAY_OF(struct cause_row),
			       row.bytes_per_hour, .holder = NO_HOLDER };

	g_array_append_val(cause.rows, row);
	g_array_append_val(causes, cause);
	return &g_array_index(causes, struct cause, causes->len - 1);
}

/* That of the largest holding that probably comes from the stack. */
static uint32_t holder_of(const struct look *look, const struct stack_stats *stack)
{
	if (!look || stack->node == NO_NODE)
		return NO_HOLDER;
	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->probable_node == stack->node && holding->probable_end == stack->end)
			return look_is_held(look, holding->holder) ? holding->holder : NO_HOLDER;
	}
	return NO_HOLDER;
}

static void find_blocks(GArray *causes, const struct process_snapshot *process,
			struct labeler *labeler)
{
	for (guint i = 0; i < process->stacks->len; i++) {
		const struct stack_stats *stack = process_stack(process, i);
		if (stack->trend.verdict != VERDICT_GROWING || grew_for_a_phase(process, stack) ||
		    (process->is_difference && stack->usage.live_bytes <= 0))
			continue;

		struct cause *cause = add_cause(causes, CAUSE_BLOCKS, labeler,
						(struct cause_row){ i, stack->node, stack->end,
								    stack->trend.bytes_per_hour });
		cause->holder = holder_of(process->look, stack);
		cause->is_freed = was_given_back(process, &stack->usage);
	}
}

static void find_mappings(GArray *causes, const struct process_snapshot *process,
			  struct labeler *labeler)
{
	for (guint i = 0; i < process->mappings->len; i++) {
		const struct mapping_stats *mapping = process_mapping(process, i);
		if (mapping_growth(mapping) > 0 &&
		    !yields_to_touches(process, labeler, mapping, memory_growth_rate(process)) &&
		    (!process->is_difference || mapping->live_bytes > 0))
			add_cause(causes, CAUSE_MAPPINGS, labeler,
				  (struct cause_row){ i, mapping->node, mapping->end,
						      mapping->trend.bytes_per_hour });
	}
}

/* Which of a collector's threads and phases mapped a page says nothing about why. */
static void join_collected_heaps(GArray *causes, struct labeler *labeler)
{
	g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) joined = causes_new();

	g_array_sort(causes, faster_cause_first);
	FOR_EACH(struct cause, cause, causes) {
		const char *heap =
			cause->kind == CAUSE_MAPPINGS
				? collected_heap_mapped_by(labeler, cause_row(cause, 0)->node)
				: NULL;
		guint after = heap ? GPOINTER_TO_UINT(g_hash_table_lookup(positions, heap)) : 0;
		if (after) {
			absorb(&g_array_index(joined, struct cause, after - 1), cause);
		} else {
			move_cause(joined, cause);
			after = joined->len;
			g_hash_table_insert(positions, (void *)heap, GUINT_TO_POINTER(after));
		}
		if (cause_at(joined, after - 1)->rows->len > 1)
			g_array_index(joined, struct cause, after - 1).heap = heap;
	}
	g_array_set_size(causes, 0);
	FOR_EACH(struct cause, cause, joined)
		move_cause(causes, cause);
}

static int64_t rate_of_keeping(const struct process_snapshot *process,
			       const struct stack_stats *stack)
{
	double hours = (double)MAX(process->duration_ns, NS_PER_S) / NS_PER_HOUR;
	return (int64_t)CLAMP((double)stack->usage.live_bytes / hours, 0, 0x1p62);
}

static void add_rate(GHashTable *rates, const char *title, int64_t bytes_per_hour)
{
	int64_t before = (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(rates, title));

	g_hash_table_insert(rates, (void *)title,
			    GSIZE_TO_POINTER(bounded_sum(before, bytes_per_hour)));
}

/* By the title of each stack or mapping, the bytes an hour that it may touch as it is allocated. A
 * full cache touches new pages when a leak takes the room that it has freed. */
static GHashTable *rates_by_title(const GArray *causes, const struct process_snapshot *process,
				  struct labeler *labeler)
{
	GHashTable *rates = g_hash_table_new(g_str_hash, g_str_equal);

	FOR_EACH(const struct cause, cause, causes) {
		FOR_EACH(const struct cause_row, row, cause->rows)
			add_rate(rates, label_of_stack(labeler, row->node)->name,
				 row->bytes_per_hour);
	}
	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (stack->usage.live_blocks > FEW_BLOCKS &&
		    (stack->trend.verdict == VERDICT_REPLACING || stack->doubt > DOUBT_TOO_EARLY))
			add_rate(rates, label_of_stack(labeler, stack->node)->name,
				 rate_of_keeping(process, stack));
	}
	return rates;
}

/* Of the stacks that a few more looks may well show to be the cause. */
static int64_t rate_awaiting_looks(const struct process_snapshot *process)
{
	int64_t rate = 0;

	FOR_EACH(const struct stack_stats, stack, process->stacks) {
		if (stack->doubt == DOUBT_FEW_LOOKS)
			rate = bounded_sum(rate, rate_of_keeping(process, stack));
	}
	return rate;
}

/* The function that got a block may leave the first touch to a constructor or the like. */
static int64_t rate_of_toucher(GHashTable *rates, struct labeler *labeler, uint32_t node)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(labeler, node);
	void *rate = g_hash_table_lookup(rates, label_of_stack(labeler, node)->name);
	guint at = labels_title_position(labels);

	if (!rate && at + 1 < labels->len)
		rate = g_hash_table_lookup(rates,
					   ((const struct label *)labels->pdata[at + 1])->name);
	return (int64_t)GPOINTER_TO_SIZE(rate);
}

/* A script's line has many stacks, and what it allocates explains only so much of their touches. */
static void use_up_rate(GHashTable *rates, const struct label *title, int64_t bytes_per_hour)
{
	if (title->precedence && g_hash_table_contains(rates, title->name))
		add_rate(rates, title->name, -bytes_per_hour);
}

/* The pages of the `known` causes are first touched too, most often by the function that got them.
 * So a stack counts only if its function is not known to grow as fast, and it fits in the gap. */
static void find_touches(GArray *causes, const GArray *known,
			 const struct process_snapshot *process, struct labeler *labeler)
{
	int64_t gap = causes_leave_unexplained(known, process), left = gap;

	if (!process->touches->len || growth_is_kept_free(process) ||
	    rate_awaiting_looks(process) > gap / 2 || pools_bytes_per_hour(process) > gap / 2 ||
	    bounded_share(gap, memory_growth_rate(process)) < NOTABLE_GAP_SHARE)
		return;

	g_autoptr(GHashTable) rates = rates_by_title(known, process, labeler);
	g_autoptr(GArray) ranks = rank_touches(process, METRIC_GROWTH);
	FOR_EACH(const struct rank, rank, ranks) {
		const struct touch_stats *touch = process_touch(process, rank->index);
		int64_t rate = trend_growth(touch->trend);
		if (bounded_share(left, gap) < NOTABLE_TOUCH_SHARE || rate <= 0)
			break;

		if (rate / 2 > left)
			continue;
		if (rate_of_toucher(rates, labeler, touch->node) > rate / 2) {
			use_up_rate(rates, label_of_stack(labeler, touch->node), rate);
			continue;
		}
		add_cause(causes, CAUSE_TOUCHES, labeler,
			  (struct cause_row){ rank->index, touch->node, touch->end, rate });
		left = bounded_rest(left, rate);
	}
}

GArray *causes_find(const struct process_snapshot *process, struct labeler *labeler)
{
	GArray *causes = causes_new();
	g_autoptr(GArray) blocks = causes_new();
	g_autoptr(GArray) mappings = causes_new();
	g_autoptr(GArray) touches = causes_new();

	find_blocks(blocks, process, labeler);
	move_grouped(causes, blocks, process, labeler);
	find_mappings(mappings, process, labeler);
	move_grouped(causes, mappings, process, labeler);
	join_collected_heaps(causes, labeler);
	find_touches(touches, causes, process, labeler);
	move_grouped(causes, touches, process, labeler);

	FOR_EACH(struct cause, cause, causes)
		g_array_sort(cause->rows, faster_row_first);
	g_array_sort(causes, faster_cause_first);
	return causes;
}
