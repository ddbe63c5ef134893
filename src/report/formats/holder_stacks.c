#include "report/formats/holder_stacks.h"

#include <errno.h>

#include "report/look_facts.h"
#include "report/metric.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"
#include "snapshot/look_rows.h"

typedef void stack_taker(const struct holder_stack *stack, void *context);

static void take_holding(const struct look *look, uint32_t holder, uint32_t type,
			 struct holder_stack stack, stack_taker *take, void *context)
{
	g_autoptr(GPtrArray) names = lines_new();
	struct holder_node node = { .holder = holder, .type = NO_TYPE };

	if (holder != NO_HOLDER)
		g_ptr_array_add(names, name_of_holder_node(look, &node, ANY_NAME_WIDTH));
	g_ptr_array_add(names, name_of_type(look, type, ANY_NAME_WIDTH));
	stack.names = names;
	take(&stack, context);
}

/* What a type's holdings leave unexplained goes under no holder. Rates never add up exactly, so of
 * those only a rest that is most of the type's counts. */
static void take_growth(const struct process_snapshot *process, stack_taker *take, void *context)
{
	const struct look *look = process->look;
	g_autofree struct holder_stack *explained = g_new0(struct holder_stack, look->types->len);

	FOR_EACH(const struct holding, holding, look->holdings) {
		struct holder_stack stack = { NULL, or_zero(holding->growth.grown_blocks),
					      growth_amount(process, &holding->growth) };
		struct holder_stack *sum = &explained[holding->type];
		sum->blocks = bounded_sum(sum->blocks, stack.blocks);
		sum->bytes = bounded_sum(sum->bytes, stack.bytes);
		if (stack.bytes)
			take_holding(look, holding->holder, holding->type, stack, take, context);
	}
	for (guint i = 0; i < look->types->len; i++) {
		const struct growth *growth = &look_type(look, i)->growth;
		int64_t bytes = growth_amount(process, growth);
		struct holder_stack rest = {
			NULL, bounded_sum(growth->grown_blocks, -explained[i].blocks),
			bounded_sum(bytes, -explained[i].bytes)
		};
		if (process->is_difference ? rest.bytes && growth->grown_bytes != NOT_MEASURED
					   : rest.bytes > bytes / 2)
			take_holding(look, NO_HOLDER, i, rest, take, context);
	}
}

static void take_tree(const struct look *look, stack_taker *take, void *context)
{
	g_autoptr(GArray) tree = holder_tree_new(look);
	g_autoptr(GPtrArray) all_names = lines_new();

	for (guint i = 0; i < tree->len; i++) {
		const struct holder_node *node = holder_node_at(tree, i);
		g_autoptr(GPtrArray) names = g_ptr_array_new();
		g_ptr_array_add(all_names, name_of_holder_node(look, node, ANY_NAME_WIDTH));
		for (uint32_t n = i; n != NO_PARENT; n = holder_node_at(tree, n)->parent)
			g_ptr_array_insert(names, 0, all_names->pdata[n]);
		if (node->own_bytes || node->own_blocks)
			take(&(struct holder_stack){ names, node->own_blocks, node->own_bytes },
			     context);
	}
}

void holder_stacks_each(const struct process_snapshot *process, enum metric metric,
			stack_taker *take, void *context)
{
	if (!process->look)
		return;
	if (process->is_difference || metric == METRIC_GROWTH)
		take_growth(process, take, context);
	else
		take_tree(process->look, take, context);
}

int holder_stacks_check(const struct snapshot *snapshot, enum metric metric, struct error *err)
{
	bool has_blocks = false, has_growth = false;

	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes) {
		has_blocks |= process->look && look_has_rows(process->look);
		has_growth |= process->look && look_has_growth(process->look);
	}
	if (!has_blocks)
		return error_set(
			err, -EINVAL,
			"no calls were collected and no blocks were named, so there are no stacks "
			"to write; choose text, json or html");
	if (metric != METRIC_LIVE && metric != METRIC_GROWTH)
		return error_set(err, -EINVAL,
				 "a look has no %s figure; give --sort live or growth",
				 metric_name(metric));
	if (!has_growth && (metric == METRIC_GROWTH || snapshot_is_difference(snapshot)))
		return error_set(
			err, -EINVAL,
			"that takes two looks that went equally deep, to tell what has grown");
	return 0;
}
