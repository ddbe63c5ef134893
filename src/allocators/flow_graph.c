#include "allocators/flow_graph.h"

#include <string.h>

#include "machine/abi.h"

/* Debian's jemalloc, the largest that we know, needs under a tenth of each. */
#define MAX_NODES 200000
#define MAX_STEPS 2000000

#define MAX_FUNCTION_BYTES (64 * 1024)
#define MAX_PADDING_BYTES 64
#define MAX_GUESSES 64
#define MAX_GUESS_NODES 32
#define MAX_GUESS_LOADS 3
#define MAX_TABLE_ENTRIES 1024
#define MAX_STRAYS 32 /* entries in a row that name no node */

struct flow_graph {
	const struct module_code *code;
	const struct detection *detection;
	GPtrArray *nodes;  /* owns them; those from `linked` on have no edges yet */
	GTree *by_address; /* all but the code that we do not follow */
	GPtrArray *computed_jumps;
	size_t linked;
	size_t steps_left;
};

bool flow_graph_spend(struct flow_graph *graph)
{
	if (graph->steps_left == 0 || graph->nodes->len > MAX_NODES)
		return false;
	graph->steps_left--;
	return true;
}

static int compare_keys(const void *left, const void *right)
{
	return COMPARE((uintptr_t)left, (uintptr_t)right);
}

struct node *flow_graph_find(const struct flow_graph *graph, uint64_t address)
{
	return g_tree_lookup(graph->by_address, GSIZE_TO_POINTER(address));
}

/* Whether code that the graph does not show runs straight from `start` into the bytes. */
static bool runs_into(struct flow_graph *graph, uint64_t start, struct span bytes)
{
	for (uint64_t at = start; !flow_graph_find(graph, at) && flow_graph_spend(graph);) {
		struct instruction insn = code_decode(graph->code, at);
		at += insn.length ?: 1;
		if (at > bytes.start)
			return true;
		if (insn.flow != FLOW_NEXT && insn.flow != FLOW_BRANCH)
			break;
	}
	return false;
}

bool flow_graph_overlaps(struct flow_graph *graph, struct span bytes, const struct node *except)
{
	uint64_t earliest = bytes.start - MIN(bytes.start, MAX_INSTRUCTION_BYTES);

	for (GTreeNode *at = g_tree_lower_bound(graph->by_address, GSIZE_TO_POINTER(earliest)); at;
	     at = g_tree_node_next(at)) {
		const struct node *node = g_tree_node_value(at);
		if (node->address >= bytes.end)
			break;
		if (node != except && node->address + (node->insn.length ?: 1) > bytes.start)
			return true;
	}
	for (uint64_t start = bytes.end;
	     (start = code_between_starts(graph->code, start - 1).start) > earliest;) {
		if (runs_into(graph, start, bytes))
			return true;
	}
	return false;
}

static struct node *outside_node(struct flow_graph *graph, const struct entry_point *point)
{
	struct instruction unknown = instruction_decode((struct bytes){ 0 }, 0);
	struct node *node = NEW(struct node, .insn = unknown, .is_open = true, .point = point);
	g_ptr_array_add(graph->nodes, node);
	return node;
}

static struct node *node_at(struct flow_graph *graph, uint64_t address)
{
	struct node *node = flow_graph_find(graph, address);
	if (node)
		return node;

	node = NEW(struct node, .address = address, .insn = code_decode(graph->code, address),
		   .is_open = code_starts_function(graph->code, address));
	g_ptr_array_add(graph->nodes, node);
	g_tree_insert(graph->by_address, GSIZE_TO_POINTER(address), node);
	return node;
}

static const struct entry_point *point_at(const struct flow_graph *graph, struct destination to)
{
	if (to.import)
		return catalog_import(to.import);
	const struct node *node = flow_graph_find(graph, to.address);
	return node ? node->point : NULL;
}

/* The program calls these too, so they are no part of the allocator. */
static bool is_mapper(const struct flow_graph *graph, uint64_t address)
{
	FOR_EACH(const struct span, mapper, graph->detection->mappers) {
		if (mapper->start == address)
			return true;
	}
	return false;
}

static struct node *jump_target(struct flow_graph *graph, struct node *jump)
{
	struct destination to = code_destination(graph->code, &jump->insn);
	if (!to.address && !to.import)
		g_ptr_array_add(graph->computed_jumps, jump);
	if (!to.address || jump->copies || is_mapper(graph, to.address))
		return outside_node(graph, point_at(graph, to));
	return node_at(graph, to.address);
}

/* A call that only padding separates from the next function is one that never returns. */
static bool ends_function(const struct flow_graph *graph, uint64_t end)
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

static void link_node(struct flow_graph *graph, struct node *node)
{
	enum flow flow = node->insn.flow;
	uint64_t end = node->address + node->insn.length;

	node->copies = (node->insn.target || node->insn.target_slot) &&
		       code_leads_to_copy(graph->code, &node->insn);
	if (flow == FLOW_JUMP || flow == FLOW_BRANCH)
		node->target = add_edge(node, jump_target(graph, node));
	if (flow == FLOW_CALL)
		node->callee = point_at(graph, code_destination(graph->code, &node->insn));
	if (flow == FLOW_NEXT || flow == FLOW_BRANCH ||
	    (flow == FLOW_CALL && !ends_function(graph, end) &&
	     code_may_return(graph->code, &node->insn)))
		node->next = add_edge(node, node_at(graph, end));
}

static void link_pending(struct flow_graph *graph)
{
	while (graph->linked < graph->nodes->len && flow_graph_spend(graph))
		link_node(graph, graph->nodes->pdata[graph->linked++]);
}

/* Finds the parts of a function that only a jump table or an exception leads to. */
static void sweep(struct flow_graph *graph, struct span function)
{
	struct node *owner = flow_graph_find(graph, function.start);
	uint64_t size = MIN(function.end - function.start, MAX_FUNCTION_BYTES);

	for (uint64_t at = function.start; at - function.start < size && flow_graph_spend(graph);) {
		const struct node *known = flow_graph_find(graph, at);
		struct instruction insn = known ? known->insn : code_decode(graph->code, at);
		if (insn.length == 0)
			return;
		if (!known && !insn.is_padding) {
			struct node *part = node_at(graph, at);
			part->is_open = true;
			owner->parts = g_slist_prepend(owner->parts, part);
			link_pending(graph);
		}
		at += insn.length;
	}
}

/* Where a table ends is not known, so an entry is believed only if it names a node: a probe in the
 * middle of an instruction would wreck it. */
static void read_table(struct flow_graph *graph, struct node *jump, struct span function,
		       uint64_t table, size_t entry_bytes)
{
	struct bytes entries = code_data(graph->code, table);
	size_t count = MIN(entries.size / entry_bytes, MAX_TABLE_ENTRIES);

	for (size_t i = 0, strays = 0; i < count && strays < MAX_STRAYS && flow_graph_spend(graph);
	     i++) {
		int32_t offset;
		uint64_t address = 0;
		memcpy(&offset, entries.data + i * entry_bytes, sizeof(offset));
		memcpy(&address, entries.data + i * entry_bytes, entry_bytes);
		if (entry_bytes == sizeof(offset))
			address = table + offset;

		struct node *to = flow_graph_find(graph, address);
		strays = to ? 0 : strays + 1;
		if (!to || code_starts_function(graph->code, address))
			continue;
		to->is_open = true;
		jump->parts = g_slist_prepend(jump->parts, to);
		jump->uses_table |= address > function.start && address < function.end;
	}
}

/* Tries each address that the jump's function names as the start of its table. */
static void follow_table(struct flow_graph *graph, struct node *jump)
{
	struct span function = code_function_at(graph->code, jump->address);
	const struct node *start = flow_graph_find(graph, function.start);
	if (!start || jump->insn.target_slot)
		return;
	if (!start->point)
		sweep(graph, function);

	GTreeNode *at = g_tree_lookup_node(graph->by_address, GSIZE_TO_POINTER(function.start));
	for (; at && flow_graph_spend(graph); at = g_tree_node_next(at)) {
		const struct node *node = g_tree_node_value(at);
		if (node->address >= function.end)
			break;
		if (node->insn.named) {
			read_table(graph, jump, function, node->insn.named, sizeof(int32_t));
			read_table(graph, jump, function, node->insn.named, sizeof(uint64_t));
		}
	}
}

/* What a register holds before `node` runs, if every variable still has its first value; or 0. */
static uint64_t guess_register(const struct flow_graph *graph, const struct node *node,
			       uint8_t number, unsigned loads)
{
	for (int i = 0; i < MAX_GUESS_NODES && node->predecessors; i++) {
		node = node->predecessors->data;
		const struct instruction *insn = &node->insn;
		if (!(insn->written & REGISTER_BIT(number)))
			continue;
		if (insn->copied != HW_NO_REGISTER) {
			number = insn->copied;
			continue;
		}
		if (insn->loaded_slot)
			return code_first_value(graph->code, insn->loaded_slot);
		if (insn->flow != FLOW_NEXT || insn->operand.use != OPERAND_LOADED || !loads)
			return insn->named;

		uint64_t base = guess_register(graph, node, insn->operand.base, loads - 1);
		return base ? code_first_value(graph->code, base + insn->operand.offset) : 0;
	}
	return 0;
}

/* A pointer that is never changed leads to a function whose exits can be probed. If it is changed,
 * those probes are only idle. */
static void follow_pointer(struct flow_graph *graph, struct node *jump)
{
	const struct operand *operand = &jump->insn.operand;
	uint64_t address = jump->insn.target_slot;

	if (operand->use != OPERAND_OTHER)
		address = guess_register(graph, jump, operand->base, MAX_GUESS_LOADS);
	if (address && operand->use != OPERAND_SUMMED)
		address = code_first_value(graph->code, address + operand->offset);
	if (!address || !code_starts_function(graph->code, address))
		return;

	jump->parts = g_slist_prepend(jump->parts, node_at(graph, address));
	link_pending(graph);
}

static void refuse_probes_inside_instructions(struct flow_graph *graph)
{
	FOR_EACH_POINTER(struct node, node, graph->nodes) {
		if (flow_graph_overlaps(graph, (struct span){ node->address, node->address + 1 },
					node))
			node->insn.cost = PROBE_REFUSED;
	}
}

static void node_free(void *node)
{
	g_slist_free(((struct node *)node)->predecessors);
	g_slist_free(((struct node *)node)->parts);
	g_free(node);
}

struct flow_graph *flow_graph_new(const struct module_code *code, const struct detection *detection)
{
	struct flow_graph *graph =
		NEW(struct flow_graph, .code = code, .detection = detection,
		    .nodes = g_ptr_array_new_with_free_func(node_free),
		    .by_address = g_tree_new(compare_keys), .computed_jumps = g_ptr_array_new(),
		    .steps_left = MAX_STEPS);

	FOR_EACH_POINTER(const struct allocator_entry, entry, detection->entries)
		node_at(graph, entry->address)->point = entry->point;
	link_pending(graph);
	FOR_EACH_POINTER(const struct allocator_entry, entry, detection->entries)
		sweep(graph, (struct span){ entry->address, entry->address + entry->size });
	for (size_t i = 0; i < graph->computed_jumps->len; i++) {
		follow_table(graph, graph->computed_jumps->pdata[i]);
		if (i < MAX_GUESSES && !detection->allocator->is_libc)
			follow_pointer(graph, graph->computed_jumps->pdata[i]);
	}
	refuse_probes_inside_instructions(graph);
	return graph;
}

void flow_graph_free(struct flow_graph *graph)
{
	g_tree_unref(graph->by_address);
	g_ptr_array_unref(graph->computed_jumps);
	g_ptr_array_unref(graph->nodes);
	g_free(graph);
}

struct node *flow_graph_entry(const struct flow_graph *graph, const struct allocator_entry *entry)
{
	return flow_graph_find(graph, entry->address);
}

static void reach(GHashTable *seen, GPtrArray *nodes, struct node *node)
{
	if (node && g_hash_table_add(seen, node))
		g_ptr_array_add(nodes, node);
}

GPtrArray *flow_graph_reach(struct flow_graph *graph, struct node *start)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	GPtrArray *nodes = g_ptr_array_new();

	reach(seen, nodes, start);
	for (guint i = 0; i < nodes->len && flow_graph_spend(graph); i++) {
		const struct node *node = nodes->pdata[i];
		reach(seen, nodes, node->next);
		reach(seen, nodes, node->target);
		for (const GSList *part = node->parts; part; part = part->next)
			reach(seen, nodes, part->data);
	}
	return nodes;
}

GArray *flow_graph_spans(const struct flow_graph *graph)
{
	GArray *spans = ARRAY_OF(struct span);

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
