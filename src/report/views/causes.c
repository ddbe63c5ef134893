#include "report/views/causes.h"

#include "base/clock.h"
#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/views/cause_groups.h"
#include "report/views/collected_heaps.h"
#include "snapshot/figures.h"
#include "snapshot/pools.h"
#include "snapshot/uncollected.h"

#define FEW_BLOCKS 2		 /* a buffer, which may be filled long after it was allocated */
#define NOTABLE_GAP_SHARE 0.25	 /* of the growth of memory */
#define NOTABLE_TOUCH_SHARE 0.05 /* of that gap */
#define COLLECTED_BLOCKS                                                                           \
	"a garbage collector frees those blocks, so they may be garbage that awaits it; a leak "   \
	"still grows in a run that spans several collections"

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
		return collector_frees(process, node) ? COLLECTED_BLOCKS : NULL;
	return cause->kind == CAUSE_MAPPINGS ? advice_on_mapping(labeler, node)
					     : advice_on_touch(process, labeler, node);
}

static int faster_row_first(const void *left, const void *right)
{
	const struct cause_row *a = left, *b = right;
	return COMPARE(b->bytes_per_hour, a->bytes_per_hour) ?: COMPARE(a->index, b->index);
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
		    !(pools_are_untracked(process) && mapping_is_of_arenas(process, mapping)) &&
		    !yields_to_touches(process, labeler, mapping, memory_growth_rate(process)) &&
		    (!process->is_difference || mapping->live_bytes > 0))
			add_cause(causes, CAUSE_MAPPINGS, labeler,
				  (struct cause_row){ i, mapping->node, mapping->end,
						      mapping->trend.bytes_per_hour });
	}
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

		if (rate / 2 > left || touch_is_of_counted_pools(process, touch))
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
	causes_move_grouped(causes, blocks, process, labeler);
	find_mappings(mappings, process, labeler);
	causes_move_grouped(causes, mappings, process, labeler);
	causes_join_collected_heaps(causes, labeler);
	find_touches(touches, causes, process, labeler);
	causes_move_grouped(causes, touches, process, labeler);

	FOR_EACH(struct cause, cause, causes)
		g_array_sort(cause->rows, faster_row_first);
	causes_sort(causes);
	return causes;
}
