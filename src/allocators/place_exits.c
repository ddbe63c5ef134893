/* A return is stepped, so each way into the settled part of a function gets its probe on the first
 * emulated instruction there, or else on the branch that leads in. */
#include "allocators/ending.h"
#include "allocators/placement.h"

#define MAX_LOOP_NODES 64
#define MAX_FORKS 16

struct exit_planner {
	struct placement *placement;
	struct endings *endings;
	GHashTable *chosen; /* settled nodes that are to have a probe */
	GPtrArray *incomplete;
};

/* From a node that is not settled, or from nowhere that the graph shows, to one that is. */
struct way_in {
	const struct node *from, *to;
};

static void mark_incomplete(const struct exit_planner *exits, const struct allocator_entry *entry)
{
	if (!g_ptr_array_find(exits->incomplete, entry, NULL))
		g_ptr_array_add(exits->incomplete, (void *)entry);
}

static void add_entry(const struct exit_planner *exits, struct placed_probe *probe)
{
	struct flow_graph *graph = exits->placement->graph;
	g_autoptr(GPtrArray) nodes = flow_graph_reach(graph, flow_graph_entry(graph, probe->entry));
	bool returns = false, leaves = false;

	FOR_EACH_POINTER(const struct node, node, nodes) {
		returns |= node_returns(node);
		leaves |= node_leaves(node);
		if (node->address && node->insn.flow == FLOW_UNKNOWN)
			mark_incomplete(exits, probe->entry);
	}
	if (returns)
		endings_add(exits->endings, probe->entry, nodes);
	else
		probe->site.leaves = leaves;
}

static GArray *find_ways_in(const struct endings *endings)
{
	GArray *ways = ARRAY_OF(struct way_in);

	FOR_EACH_POINTER(const struct node, node, endings->nodes) {
		struct way_in way = { .to = node };
		if (!endings_at(endings, way.to))
			continue;
		if (way.to->is_open && way.to->address)
			g_array_append_val(ways, way);
		for (const GSList *from = way.to->predecessors; from; from = from->next) {
			way.from = from->data;
			if (endings_owner(endings, way.from) && !endings_at(endings, way.from))
				g_array_append_val(ways, way);
		}
	}
	return ways;
}

typedef bool node_test(const struct exit_planner *exits, const struct node *node);

/* Whether every way on from a settled node passes one that meets the test. Adds those to `met`. */
static bool always_meets(const struct exit_planner *exits, const struct node *start,
			 node_test *test, GPtrArray *met)
{
	const struct node *pending[MAX_FORKS] = { start };
	size_t count = 1;

	while (count && flow_graph_spend(exits->placement->graph)) {
		const struct node *node = pending[--count];
		if (test(exits, node)) {
			if (met)
				g_ptr_array_add(met, (void *)node);
			continue;
		}
		if (node_returns(node) || node_leaves(node) || count + 2 > MAX_FORKS)
			return false;
		if (endings_at(exits->endings, node->next))
			pending[count++] = node->next;
		if (endings_at(exits->endings, node->target))
			pending[count++] = node->target;
	}
	return true;
}

static bool is_chosen(const struct exit_planner *exits, const struct node *node)
{
	return g_hash_table_contains(exits->chosen, node);
}

static bool takes_probe(const struct exit_planner *exits, const struct node *node)
{
	const struct ending *ending = endings_at(exits->endings, node);
	return placement_fits(node, ending->site, ending->stack_bytes);
}

static bool takes_emulated_probe(const struct exit_planner *exits, const struct node *node)
{
	return node->insn.cost == PROBE_EMULATED && takes_probe(exits, node);
}

static bool choose_first(const struct exit_planner *exits, const struct node *start,
			 node_test *test)
{
	g_autoptr(GPtrArray) met = g_ptr_array_new();
	if (!always_meets(exits, start, test, met))
		return false;
	for (guint i = 0; i < met->len; i++)
		g_hash_table_add(exits->chosen, met->pdata[i]);
	return true;
}

/* A loop with a call in it does not count: it is taken for a retry, which is rare. */
static bool is_in_loop(const struct node *branch)
{
	g_autoptr(GPtrArray) reached = g_ptr_array_new();
	g_ptr_array_add(reached, (void *)branch);

	for (guint i = 0; i < reached->len && i < MAX_LOOP_NODES; i++) {
		const struct node *node = reached->pdata[i];
		struct node *ways[] = { node->next, node->target };
		for (size_t k = 0; k < G_N_ELEMENTS(ways) && node->insn.flow != FLOW_CALL; k++) {
			if (ways[k] == branch)
				return true;
			if (ways[k] && !g_ptr_array_find(reached, ways[k], NULL))
				g_ptr_array_add(reached, ways[k]);
		}
	}
	return false;
}

/* A probe traps whichever way its branch goes. So it is better to step on a way that is rare, as a
 * failure is, or a hook of an allocator that we know. */
static bool suits_branch(const struct exit_planner *exits, struct way_in way)
{
	if (!way.to->address)
		return true;
	if (!way.from || way.from->insn.cost != PROBE_EMULATED)
		return false;

	bool is_hook = endings_at(exits->endings, way.to)->site.call == HW_CALL_LEAVE &&
		       exits->endings->allocator != &catalog_custom;
	return !exits->endings->allocator->restarts && !is_hook &&
	       !endings_fails(exits->endings, way.to) && !is_in_loop(way.from);
}

static bool place_on_branch(const struct exit_planner *exits, struct way_in way)
{
	const struct instruction *insn = &way.from->insn;
	struct ending ending;
	if (!endings_before(exits->endings, way.from, way.to, &ending))
		return false;

	if (way.from->next != way.from->target)
		ending.site.condition =
			way.from->target == way.to ? insn->taken_when : insn->not_taken_when;
	return placement_add(exits->placement, way.from, endings_owner(exits->endings, way.from),
			     ending.site, ending.stack_bytes);
}

static void choose_stepped(const struct exit_planner *exits, struct way_in way)
{
	if (!choose_first(exits, way.to, takes_probe))
		mark_incomplete(exits, endings_owner(exits->endings, way.to));
}

static void choose_probes(const struct exit_planner *exits)
{
	g_autoptr(GArray) ways = find_ways_in(exits->endings);
	g_autoptr(GArray) branches = ARRAY_OF(struct way_in);

	FOR_EACH(const struct way_in, way, ways) {
		if (choose_first(exits, way->to, takes_emulated_probe))
			continue;
		if (suits_branch(exits, *way))
			g_array_append_val(branches, *way);
		else
			choose_stepped(exits, *way);
	}
	FOR_EACH(const struct way_in, way, branches) {
		if (!always_meets(exits, way->to, is_chosen, NULL) && !place_on_branch(exits, *way))
			choose_stepped(exits, *way);
	}
}

static bool is_followed_by_chosen(const struct exit_planner *exits, const struct node *node)
{
	const struct node *ways[] = { node->next, node->target };

	for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
		if (endings_at(exits->endings, ways[i]) &&
		    !always_meets(exits, ways[i], is_chosen, NULL))
			return false;
	}
	return !node_returns(node);
}

static void place_chosen(const struct exit_planner *exits)
{
	FOR_EACH_POINTER(const struct node, node, exits->endings->nodes) {
		if (!is_chosen(exits, node) || is_followed_by_chosen(exits, node))
			continue;

		const struct ending *ending = endings_at(exits->endings, node);
		const struct allocator_entry *owner = endings_owner(exits->endings, node);
		if (!placement_add(exits->placement, node, owner, ending->site,
				   ending->stack_bytes))
			mark_incomplete(exits, owner);
	}
}

void place_exits(struct placement *placement, const struct allocator *allocator,
		 GPtrArray *incomplete)
{
	g_autoptr(GPtrArray) nodes = g_ptr_array_new();
	g_autoptr(GHashTable) facts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) probed = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) chosen = g_hash_table_new(NULL, NULL);
	struct endings endings = { placement->graph, allocator, nodes, facts };
	struct exit_planner exits = { placement, &endings, chosen, incomplete };

	for (size_t i = 0; i < placement->count; i++) {
		g_hash_table_add(probed, (void *)placement->probes[i].node);
		if (hw_call_has_exits(placement->probes[i].site.call))
			add_entry(&exits, &placement->probes[i]);
	}
	endings_solve(&endings, probed);
	choose_probes(&exits);
	place_chosen(&exits);
	placement_merge(placement);
}
