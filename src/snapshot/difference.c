#include "snapshot/difference.h"

#include <math.h>

#include "snapshot/figure_warnings.h"
#include "snapshot/figures.h"
#include "snapshot/leaks.h"
#include "snapshot/look_change.h"

/* A sampled figure at one moment. */
struct estimate {
	const struct usage *usage;
	int64_t error_bytes;
};

/* Samples that were live at both moments cancel, and leave the variance of those that came and of
 * those that went. That is the change in variance, plus twice that of those that went. Which
 * samples were freed is not stored, so as many as can be are taken to be old ones. A freed byte
 * takes at most the sampling interval with it. Two runs share no sample, so nothing cancels. */
static int64_t error_of_change(struct estimate now, struct estimate then,
			       const struct process_snapshot *process)
{
	const struct coverage *coverage = &process->coverage;

	if (now.error_bytes == NOT_MEASURED || then.error_bytes == NOT_MEASURED)
		return now.error_bytes == NOT_MEASURED ? then.error_bytes : now.error_bytes;
	if (process->is_comparison)
		return llround(hypot((double)now.error_bytes, (double)then.error_bytes));

	struct usage change = *now.usage;
	figures_subtract(usage_figures, &change, then.usage);
	double before = pow((double)then.error_bytes, 2), after = pow((double)now.error_bytes, 2);
	double freed_bytes = coverage->older_than_ns && change.frees
				     ? INFINITY
				     : (double)change.alloc_bytes - (double)change.live_bytes;
	double went = fmin(before, fmax(freed_bytes * (double)coverage_coarsest_bytes(coverage),
					fmax(before - after, 0)));
	return llround(sqrt(fmax(after - before + 2 * went, 0)));
}

/* Allocations wait in the row with no frames until they are unwound, and then move to their own.
 * Those that were waiting at the earlier moment count as made after it, a little too late. */
static bool has_moved_on(const struct stack_stats *now, const struct stack_stats *then)
{
	return now->node == NO_NODE && now->usage.allocs < then->usage.allocs;
}

static void add_stack_change(struct process_snapshot *process, const struct stack_stats *now,
			     const struct stack_stats *then)
{
	struct stack_stats change = *now;

	figures_subtract(usage_figures, &change.usage, &then->usage);
	figures_subtract(stack_figures, &change, then);
	change.live_bytes_error =
		error_of_change((struct estimate){ &now->usage, now->live_bytes_error },
				(struct estimate){ &then->usage, then->live_bytes_error }, process);
	if (has_moved_on(now, then))
		figures_subtract(usage_figures, &process->totals, &change.usage);
	else if (!figures_are_zero(usage_figures, &change.usage))
		g_array_append_val(process->stacks, change);
}

static void *key_of(uint32_t node, enum stack_end end)
{
	return GSIZE_TO_POINTER(stack_key(node, end));
}

/* Removes the record, so that those left over are the ones that have gone. */
static const void *take(GHashTable *earlier, uint32_t node, enum stack_end end)
{
	void *record = NULL;
	g_hash_table_steal_extended(earlier, key_of(node, end), NULL, &record);
	return record;
}

static void subtract_stacks(struct process_snapshot *change, const struct process_snapshot *now,
			    const struct process_snapshot *then)
{
	struct stack_stats none = { .trend = UNKNOWN_TREND };
	g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);

	figures_reset(stack_figures, &none);
	FOR_EACH(const struct stack_stats, stack, then->stacks)
		g_hash_table_insert(earlier, key_of(stack->node, stack->end), (void *)stack);
	FOR_EACH(const struct stack_stats, stack, now->stacks)
		add_stack_change(change, stack, take(earlier, stack->node, stack->end) ?: &none);
	for (guint i = 0; i < then->stacks->len && g_hash_table_size(earlier); i++) {
		const struct stack_stats *stack = process_stack(then, i);
		none.node = stack->node;
		none.end = stack->end;
		if (take(earlier, stack->node, stack->end))
			add_stack_change(change, &none, stack);
	}
}

static void add_mapping_change(GArray *changes, struct mapping_stats change,
			       const struct mapping_stats *then)
{
	if (then)
		figures_subtract(mapping_figures, &change, then);
	if (!figures_are_zero(mapping_figures, &change))
		g_array_append_val(changes, change);
}

static void subtract_mappings(GArray *changes, const struct process_snapshot *now,
			      const struct process_snapshot *then)
{
	g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);

	FOR_EACH(const struct mapping_stats, mapping, then->mappings)
		g_hash_table_insert(earlier, key_of(mapping->node, mapping->end), (void *)mapping);
	FOR_EACH(const struct mapping_stats, mapping, now->mappings)
		add_mapping_change(changes, *mapping, take(earlier, mapping->node, mapping->end));
	FOR_EACH(const struct mapping_stats, mapping, then->mappings) {
		struct mapping_stats none = { .node = mapping->node,
					      .end = mapping->end,
					      .trend = UNKNOWN_TREND,
					      .kind = mapping->kind };
		/* A row with no frames goes only when its mappings have been unwound. */
		if (take(earlier, mapping->node, mapping->end) && mapping->node != NO_NODE)
			add_mapping_change(changes, none, mapping);
	}
}

static void add_touch_change(GArray *changes, struct touch_stats change,
			     const struct touch_stats *then)
{
	if (then)
		figures_subtract(touch_figures, &change, then);
	if (!figures_are_zero(touch_figures, &change))
		g_array_append_val(changes, change);
}

static void subtract_touches(struct process_snapshot *change, const struct process_snapshot *now,
			     const struct process_snapshot *then)
{
	g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);

	change->has_touches &= then->has_touches || !now->is_comparison;
	if (!change->has_touches)
		return;
	FOR_EACH(const struct touch_stats, touch, then->touches)
		g_hash_table_insert(earlier, key_of(touch->node, touch->end), (void *)touch);
	FOR_EACH(const struct touch_stats, touch, now->touches)
		add_touch_change(change->touches, *touch, take(earlier, touch->node, touch->end));
	FOR_EACH(const struct touch_stats, touch, then->touches) {
		struct touch_stats none = { touch->node, touch->end, .trend = UNKNOWN_TREND };
		if (take(earlier, touch->node, touch->end) && touch->node != NO_NODE)
			add_touch_change(change->touches, none, touch);
	}
}

/* An id can come back as another thread, so the first with an id pairs with the first. One that
 * has lost its row since is now part of the row with id 0. */
static void subtract_threads(GArray *threads, const GArray *then)
{
	g_autoptr(GHashTable) rows =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free);
	struct thread_stats *others = NULL;

	FOR_EACH(struct thread_stats, thread, threads) {
		void *tid = GUINT_TO_POINTER(thread->tid);
		if (!g_hash_table_contains(rows, tid))
			g_hash_table_insert(rows, tid, g_queue_new());
		g_queue_push_tail(g_hash_table_lookup(rows, tid), thread);
		others = thread->tid ? others : thread;
	}
	FOR_EACH(const struct thread_stats, before, then) {
		GQueue *same_id = g_hash_table_lookup(rows, GUINT_TO_POINTER(before->tid));
		struct thread_stats *thread =
			(same_id ? g_queue_pop_head(same_id) : NULL) ?: others;
		if (thread)
			figures_subtract(thread_figures, thread, before);
	}
}

static double cores_since(const struct process_snapshot *now, const struct process_snapshot *then)
{
	double before_ns = then->duration_ns ? then->probe_cores * (double)then->duration_ns : 0;
	double spent_ns = now->probe_cores * (double)now->duration_ns - before_ns;

	if (isnan(spent_ns) || now->duration_ns <= then->duration_ns)
		return now->probe_cores;
	return fmax(spent_ns, 0) / (double)(now->duration_ns - then->duration_ns);
}

/* The sum over the stacks is a closer bound, as each knows its own frees. It needs every stack. */
static int64_t error_of_process(const struct process_snapshot *change,
				const struct process_snapshot *now,
				const struct process_snapshot *then)
{
	int64_t whole =
		error_of_change((struct estimate){ &now->totals, now->live_bytes_error },
				(struct estimate){ &then->totals, then->live_bytes_error }, now);
	if (whole == NOT_MEASURED || now->is_comparison || process_is_filtered(now) ||
	    !change->stacks->len)
		return whole;

	double variance = 0;
	for (guint i = 0; i < change->stacks->len; i++)
		variance += pow((double)MAX(process_stack(change, i)->live_bytes_error, 0), 2);
	/* With no live sample, the process has a bound that no stack shares. */
	return now->totals.live_bytes ? MIN(whole, llround(sqrt(variance))) : whole;
}

static void subtract_look(struct process_snapshot *change, const struct process_snapshot *then)
{
	const struct look *now = change->look, *base = then->look;

	/* In one run, all of its looks are then later than the earlier moment. */
	if (!base && !change->is_comparison && now->looks > 1)
		return;
	/* One look that both moments share would claim that nothing has changed. */
	if (base && !change->is_comparison && base->time_ns >= now->time_ns)
		base = NULL;

	/* A merged process has the id of its first. */
	bool is_same_process =
		!change->is_comparison || (change->pid == then->pid && change->process_count == 1 &&
					   then->process_count == 1);
	struct look *look = look_copy(now);
	warnings_remove(change->warnings, WARNING_NO_LOOK_IN_BASE);
	if (!look_set_growth(look, base, is_same_process))
		WARN(change->warnings, WARNING_NO_LOOK_IN_BASE,
		     .numbers = { base ? BASE_OF_OTHER_DEPTH : BASE_WITHOUT_LOOK });
	if (!base) {
		look->looks = 1;
		look->first_look_ns = look->time_ns;
	} else if (change->is_comparison) {
		look->looks = 2;
		look->first_look_ns = 0;
	} else {
		look->looks = now->looks > base->looks ? now->looks - base->looks + 1 : 2;
		look->first_look_ns = base->time_ns;
	}
	look_unref(change->look);
	change->look = look;
}

struct process_snapshot *process_since(const struct process_snapshot *now,
				       const struct process_snapshot *then)
{
	struct process_snapshot *change = process_snapshot_derive(now);

	g_clear_pointer(&change->leaks, leak_scan_unref);
	change->is_difference = true;
	change->since_ns = then->duration_ns;
	figures_subtract(usage_figures, &change->totals, &then->totals);
	for (const struct figure *const *list = process_figures; *list; list++)
		figures_subtract(*list, change, then);
	change->probe_cores = cores_since(now, then);
	change->filter.hidden_mapped_bytes -= then->filter.hidden_mapped_bytes;
	change->filter.hidden_shared_bytes =
		figure_subtract(now->filter.hidden_shared_bytes, then->filter.hidden_shared_bytes);
	change->memory.anon_at_attach_bytes = then->memory.anon_bytes;
	for (int c = 0; c < SIZE_CLASSES; c++)
		figures_subtract(size_class_figures, &change->size_classes[c],
				 &then->size_classes[c]);
	subtract_stacks(change, now, then);
	change->live_bytes_error = error_of_process(change, now, then);
	subtract_mappings(change->mappings, now, then);
	subtract_touches(change, now, then);
	subtract_threads(change->threads, then->threads);
	if (change->look)
		subtract_look(change, then);
	figure_warnings_restate(change);
	return change;
}

static struct process_snapshot *all_change(const struct process_snapshot *now)
{
	AUTO(process_snapshot_unref) struct process_snapshot *nothing = process_snapshot_new();

	figures_reset(usage_figures, &nothing->totals);
	nothing->memory.anon_bytes = now->memory.anon_at_attach_bytes;
	return process_since(now, nothing);
}

struct snapshot *snapshot_since(const struct snapshot *now, const struct snapshot *then)
{
	struct snapshot *changes = snapshot_new();

	changes->wall_time_ns = now->wall_time_ns;
	for (guint i = 0; i < now->processes->len; i++) {
		const struct process_snapshot *process = now->processes->pdata[i];
		const struct process_snapshot *before = snapshot_counterpart(then, now, i);
		/* A tree only grows, so a larger one is of an earlier process with this pid. */
		if (before && before->nodes->len > process->nodes->len)
			before = NULL;
		g_ptr_array_add(changes->processes,
				before ? process_since(process, before) : all_change(process));
	}
	return changes;
}
