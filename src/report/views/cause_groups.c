#include "report/views/cause_groups.h"

#include "report/look_facts.h"
#include "report/text/python_roles.h"
#include "report/text/wrappers.h"
#include "report/views/collected_heaps.h"
#include "snapshot/figures.h"

#define MANY_ROWS 4	   /* more than a headline can name */
#define DOMINANT_SHARE 0.9 /* of a rate, or of the process's calls */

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
			cause_absorb(&g_array_index(call->causes, struct cause, 0), cause);
			continue;
		}
		if (call->label && call->label->precedence) {
			cause->label = call->label;
			call->parts = 1;
		}
		call->causes = call->causes ?: causes_new();
		cause_move(call->causes, cause);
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

	causes_sort(causes);
	FOR_EACH(struct cause, cause, causes) {
		const struct label *label = cause->label;
		g_autofree char *place =
			g_strjoin(" ", label->name, label->source,
				  label->precedence ? label->symbol->file : NULL, NULL);
		guint after = GPOINTER_TO_UINT(g_hash_table_lookup(positions, place));
		if (after && label->source && may_share_holder(cause_at(to, after - 1), cause)) {
			cause_absorb(&g_array_index(to, struct cause, after - 1), cause);
			continue;
		}
		cause_move(to, cause);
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
		cause_move(caller->causes, cause);
}

void causes_move_grouped(GArray *to, GArray *causes, const struct process_snapshot *process,
			 struct labeler *labeler)
{
	g_autoptr(GPtrArray) calls = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) by_name = g_hash_table_new(hash_call, is_same_call);
	g_autoptr(GArray) grouped = causes_new();
	struct call_tree tree = { calls, by_name };

	g_ptr_array_add(calls, NEW(struct call, .causes = grouped));
	causes_sort(causes);
	place_causes(tree, causes, labeler);
	if (causes->len > 1)
		add_other_stacks(tree, process, labeler);
	for (guint i = calls->len - 1; i > 0; i--) {
		struct call *call = calls->pdata[i];
		if (!call->grows)
			continue;
		causes_sort(call->causes);
		if (joins_its_causes(process, call)) {
			struct cause *first = &g_array_index(call->causes, struct cause, 0);
			for (guint other = 1; other < call->causes->len; other++)
				cause_absorb(first, cause_at(call->causes, other));
			first->label = call->label;
			g_array_set_size(call->causes, 1);
		}
		pass_to_caller(call);
	}
	move_distinct(to, grouped);
}

void causes_join_collected_heaps(GArray *causes, struct labeler *labeler)
{
	g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) joined = causes_new();

	causes_sort(causes);
	FOR_EACH(struct cause, cause, causes) {
		const char *heap =
			cause->kind == CAUSE_MAPPINGS
				? collected_heap_mapped_by(labeler, cause_row(cause, 0)->node)
				: NULL;
		guint after = heap ? GPOINTER_TO_UINT(g_hash_table_lookup(positions, heap)) : 0;
		if (after) {
			cause_absorb(&g_array_index(joined, struct cause, after - 1), cause);
		} else {
			cause_move(joined, cause);
			after = joined->len;
			g_hash_table_insert(positions, (void *)heap, GUINT_TO_POINTER(after));
		}
		if (cause_at(joined, after - 1)->rows->len > 1)
			g_array_index(joined, struct cause, after - 1).heap = heap;
	}
	g_array_set_size(causes, 0);
	FOR_EACH(struct cause, cause, joined)
		cause_move(causes, cause);
}
