#include "snapshot/call_tree.h"

#define ROOT 0

struct builder {
	const struct function_index *index;
	GArray *calls;
	/* Most calls have one child, so only the later ones pay for the table. */
	GArray *first_child; /* uint32_t for each call; ROOT for none */
	GHashTable *later_children;
};

static struct tree_call *call_at(const struct builder *builder, uint32_t call)
{
	return &g_array_index(builder->calls, struct tree_call, call);
}

static uint32_t add_call(struct builder *builder, uint32_t parent, uint32_t function)
{
	struct tree_call call = { .parent = parent, .function = function };

	g_array_append_val(builder->calls, call);
	g_array_set_size(builder->first_child, builder->calls->len);
	return builder->calls->len - 1;
}

static guint hash_edge(const void *edge)
{
	return (GPOINTER_TO_SIZE(edge) * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t function)
{
	uint32_t child = g_array_index(builder->first_child, uint32_t, parent);
	if (child == ROOT) {
		child = add_call(builder, parent, function);
		g_array_index(builder->first_child, uint32_t, parent) = child;
	}
	if (call_at(builder, child)->function == function)
		return child;

	void *edge = GSIZE_TO_POINTER((uint64_t)parent << 32 | function);
	child = GPOINTER_TO_UINT(g_hash_table_lookup(builder->later_children, edge));
	if (child == ROOT) {
		child = add_call(builder, parent, function);
		g_hash_table_insert(builder->later_children, edge, GUINT_TO_POINTER(child));
	}
	return child;
}

static uint32_t descend(struct builder *builder, uint32_t call, uint32_t location)
{
	uint32_t count;
	const uint32_t *ids = function_ids(builder->index, location, &count);

	while (count-- > 0) {
		if (!function_at(builder->index, ids[count])->folded)
			call = child_of(builder, call, ids[count]);
	}
	return call;
}

/* The call that each stack node comes to. */
static uint32_t *place_nodes(struct builder *builder, const int64_t *weights)
{
	const struct process_snapshot *process = builder->index->process;
	g_autofree bool *needed = g_new0(bool, process->nodes->len);

	for (guint i = 0; i < process->stacks->len; i++) {
		uint32_t n = weights[i] ? process_stack(process, i)->node : NO_NODE;
		for (; n != NO_NODE && !needed[n]; n = process_node(process, n)->caller)
			needed[n] = true;
	}

	uint32_t *places = g_new0(uint32_t, process->nodes->len);
	for (guint n = 0; n < process->nodes->len; n++) {
		const struct stack_node *node = process_node(process, n);
		if (needed[n])
			places[n] = descend(builder,
					    node->caller == NO_NODE ? ROOT : places[node->caller],
					    node->location);
	}
	return places;
}

static uint32_t place_stack(struct builder *builder, const uint32_t *places, uint32_t node)
{
	if (node == NO_NODE)
		return child_of(builder, ROOT, NO_FUNCTION);
	if (places[node] != ROOT)
		return places[node];

	uint32_t count;
	uint32_t location = process_node(builder->index->process, node)->location;
	return child_of(builder, ROOT, function_ids(builder->index, location, &count)[0]);
}

GArray *call_tree_new(const struct function_index *index, const int64_t *weights)
{
	g_autoptr(GArray) first_child = g_array_new(FALSE, TRUE, sizeof(uint32_t));
	g_autoptr(GHashTable) later_children = g_hash_table_new(hash_edge, NULL);
	struct builder builder = { index, ARRAY_OF(struct tree_call), first_child, later_children };

	add_call(&builder, NO_NODE, NO_FUNCTION);
	g_autofree uint32_t *places = place_nodes(&builder, weights);
	for (guint i = 0; i < index->process->stacks->len; i++) {
		if (!weights[i])
			continue;
		uint32_t call =
			place_stack(&builder, places, process_stack(index->process, i)->node);
		call_at(&builder, call)->own += weights[i];
		call_at(&builder, call)->total += weights[i];
	}
	for (guint c = builder.calls->len - 1; c > ROOT; c--)
		call_at(&builder, call_at(&builder, c)->parent)->total +=
			call_at(&builder, c)->total;
	return builder.calls;
}
