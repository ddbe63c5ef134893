#include "allocators/graph.h"

/* Debian's jemalloc, the largest that we know, needs under a tenth of each. */
#define MAX_NODES 200000
#define MAX_STEPS 2000000

#define MAX_FUNCTION_BYTES (64 * 1024)
#define MAX_PADDING_BYTES 64

struct graph {
	const struct code *code;
	const struct detection *detection;
	GPtrArray *nodes;  /* owns them; those from `linked` on have no edges yet */
	GTree *by_address; /* all but the code that we do not follow */
	size_t linked;
	size_t steps_left;
};

bool graph_spend(struct graph *graph)
{
	if (graph->steps_left == 0 || graph->nodes->len > MAX_NODES)
		return false;
	graph->steps_left--;
	return true;
}

static int compare_keys(const void *left, const void *right)
{
	return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

static struct node *find_node(const struct graph *graph, uint64_t address)
{
	return g_tree_lookup(graph->by_address, GSIZE_TO_POINTER(address));
}

static struct node *outside_node(struct graph *graph, const struct entry_point *point)
{
	struct node *node = g_new0(struct node, 1);
	node->insn = machine_decode((struct bytes){ 0 }, 0);
	node->is_open = true;
	node->point = point;
	g_ptr_array_add(graph->nodes, node);
	return node;
}

static struct node *node_at(struct graph *graph, uint64_t address)
{
	struct node *node = find_node(graph, address);
	if (node)
		return node;

	node = g_new0(struct node, 1);
	node->address = address;
	node->insn = code_decode(graph->code, address);
	node->is_open = code_starts_function(graph->code, address);
	g_ptr_array_add(graph->nodes, node);
	g_tree_insert(graph->by_address, GSIZE_TO_POINTER(address), node);
	return node;
}

static const struct entry_point *point_at(const struct graph *graph, struct destination to)
{
	if (to.import)
		return catalog_import(to.import);
	const struct node *node = find_node(graph, to.address);
	return node ? node->point : NULL;
}

/* The program calls these too, so they are no part of the allocator. */
static bool is_mapper(const struct graph *graph, uint64_t address)
{
	GArray *mappers = graph->detection->mappers;
	for (size_t i = 0; i < mappers->len; i++) {
		if (g_array_index(mappers, struct span, i).start == address)
			return true;
	}
	return false;
}

static struct node *jump_target(struct graph *graph, const struct node *jump)
{
	struct destination to = code_destination(graph->code, &jump->insn);
	if (!to.address || is_mapper(graph, to.address))
		return outside_node(graph, point_at(graph, to));
	return node_at(graph, to.address);
}

/* A call that only padding separates from the next function is one that never returns. */
static bool ends_function(const struct graph *graph, uint64_t end)
{
	for (uint64_t at = end; at - end <= MAX_PADDING_BYTES;) {
		if (code_starts_function(graph->code, at))
			return true;
		struct instruction insn = code_decode(graph->code, at);
		if (!insn.is_padding)
			break;
		at += insn.length;
	}
	return false;
}

static struct node *add_edge(struct node *from, struct node *to)
{
	to->predecessors = g_slist_prepend(to->predecessors, from);
	return to;
}

static void link_node(struct graph *graph, struct node *node)
{
	enum flow flow = node->insn.flow;
	uint64_t end = node->address + node->insn.length;

	if (flow == FLOW_JUMP || flow == FLOW_BRANCH)
		node->target = add_edge(node, jump_target(graph, node));
	if (flow == FLOW_CALL)
		node->callee = point_at(graph, code_destination(graph->code, &node->insn));
	if (flow == FLOW_NEXT || flow == FLOW_BRANCH ||
	    (flow == FLOW_CALL && !ends_function(graph, end)))
		node->next = add_edge(node, node_at(graph, end));
}

static void link_pending(struct graph *graph)
{
	while (graph->linked < graph->nodes->len && graph_spend(graph))
		link_node(graph, graph->nodes->pdata[graph->linked++]);
}

/* Finds the parts of a function that only a jump table or an exception leads to. */
static void sweep(struct graph *graph, const struct entry *entry)
{
	uint64_t size = MIN(entry->size, MAX_FUNCTION_BYTES);

	for (uint64_t at = entry->address; at - entry->address < size && graph_spend(graph);) {
		const struct node *known = find_node(graph, at);
		struct instruction insn = known ? known->insn : code_decode(graph->code, at);
		if (insn.length == 0)
			return;
		if (!known && !insn.is_padding) {
			node_at(graph, at)->is_open = true;
			link_pending(graph);
		}
		at += insn.length;
	}
}

static void node_free(void *node)
{
	g_slist_free(((struct node *)node)->predecessors);
	g_free(node);
}

struct graph *graph_new(const struct code *code, const struct detection *detection)
{
	struct graph *graph = g_new(struct graph, 1);
	*graph = (struct graph){
		.code = code,
		.detection = detection,
		.nodes = g_ptr_array_new_with_free_func(node_free),
		.by_address = g_tree_new(compare_keys),
		.steps_left = MAX_STEPS,
	};

	for (size_t i = 0; i < detection->entries->len; i++) {
		const struct entry *entry = detection->entries->pdata[i];
		node_at(graph, entry->address)->point = entry->point;
	}
	link_pending(graph);
	for (size_t i = 0; i < detection->entries->len; i++)
		sweep(graph, detection->entries->pdata[i]);
	return graph;
}

void graph_free(struct graph *graph)
{
	g_tree_unref(graph->by_address);
	g_ptr_array_unref(graph->nodes);
	g_free(graph);
}

struct node *graph_entry(const struct graph *graph, const struct entry *entry)
{
	return find_node(graph, entry->address);
}

const struct node *graph_find(const struct graph *graph, uint64_t address)
{
	return find_node(graph, address);
}

GArray *graph_spans(const struct graph *graph)
{
	GArray *spans = g_array_new(FALSE, FALSE, sizeof(struct span));

	for (GTreeNode *at = g_tree_node_first(graph->by_address); at; at = g_tree_node_next(at)) {
		const struct node *node = g_tree_node_value(at);
		struct span span = { node->address, node->address + node->insn.length };
		struct span *last =
			spans->len ? &g_array_index(spans, struct span, spans->len - 1) : NULL;
		if (last && span.start <= last->end)
			last->end = MAX(last->end, span.end);
		else
			g_array_append_val(spans, span);
	}
	return spans;
}

bool node_is_private(const struct node *node)
{
	return !node->is_open && node->predecessors && !node->predecessors->next;
}
