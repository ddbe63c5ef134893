/* A return is stepped, so its probe moves back to the last emulated instruction on each way
 * there, for as long as the result is in a register and the stack's depth is known. */
#include "allocators/placement.h"

#define MAX_DISTANCE 32 /* instructions before the return */

struct exits {
	struct placement *placement;
	GHashTable *owners; /* each node that a pending NEW can reach, to the entry of one */
	GPtrArray *returns;
	GPtrArray *incomplete;
};

/* Just before `node` runs, on the way to a return. */
struct approach {
	const struct node *node;
	uint8_t result; /* the register that holds what will be returned */
	int64_t stack_bytes;
	unsigned distance;
};

static void mark_incomplete(struct exits *exits, const struct entry *entry)
{
	if (!g_ptr_array_find(exits->incomplete, entry, NULL))
		g_ptr_array_add(exits->incomplete, (void *)entry);
}

static void find_returns(struct exits *exits, const struct entry *entry)
{
	const struct node *root = graph_entry(exits->placement->graph, entry);
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	g_ptr_array_add(pending, (void *)root);

	while (pending->len) {
		struct node *node = g_ptr_array_steal_index(pending, pending->len - 1);
		bool has_own_probes = node && node->point && node != root;
		if (!node || has_own_probes || g_hash_table_contains(exits->owners, node))
			continue;

		g_hash_table_insert(exits->owners, node, (void *)entry);
		if (node->insn.flow == FLOW_RETURN)
			g_ptr_array_add(exits->returns, node);
		if (node->insn.flow == FLOW_UNKNOWN)
			mark_incomplete(exits, entry);
		g_ptr_array_add(pending, node->next);
		g_ptr_array_add(pending, node->target);
	}
}

static bool place_at(struct exits *exits, const struct approach *at, uint8_t condition)
{
	struct hw_site site = {
		.call = HW_CALL_NEW_EXIT,
		.size = HW_NO_REGISTER,
		.count = HW_NO_REGISTER,
		.pointer = at->result,
		.condition = condition,
	};
	return placement_add(exits->placement, at->node,
			     g_hash_table_lookup(exits->owners, at->node), site, at->stack_bytes);
}

static bool step_back(struct approach *at, const struct node *to)
{
	const struct instruction *insn = &to->insn;
	if (insn->flow == FLOW_CALL || insn->stack_growth == STACK_CHANGE_UNKNOWN)
		return false;

	if (insn->written & REGISTER_BIT(at->result))
		at->result = insn->copied;
	at->stack_bytes -= insn->stack_growth;
	at->distance++;
	at->node = to;
	return at->result != HW_NO_REGISTER;
}

static bool place_before(struct exits *exits, const struct approach *at);

static bool place_on_way(struct exits *exits, struct approach at, const struct node *from)
{
	const struct instruction *insn = &from->insn;
	uint8_t condition = from->target == at.node ? insn->taken_when : insn->not_taken_when;

	if (!step_back(&at, from))
		return false;
	if (insn->flow != FLOW_NEXT || insn->cost == PROBE_EMULATED)
		return place_at(exits, &at, condition);
	return place_before(exits, &at) || place_at(exits, &at, HW_ALWAYS);
}

static bool any_emulated_since(const struct placement *placement, size_t first)
{
	for (size_t i = first; i < placement->count; i++) {
		if (!placement->probes[i].site.stepped)
			return true;
	}
	return false;
}

/* Probes every way to `at`, or none. It is worth it if one of them is spared a step. */
static bool place_before(struct exits *exits, const struct approach *at)
{
	struct placement *placement = exits->placement;
	size_t before = placement->count;
	bool covered = !at->node->is_open && at->distance < MAX_DISTANCE;

	for (const GSList *way = at->node->predecessors; covered && way; way = way->next) {
		covered = graph_spend(placement->graph) &&
			  (!g_hash_table_contains(exits->owners, way->data) ||
			   place_on_way(exits, *at, way->data));
	}
	if (covered && any_emulated_since(placement, before))
		return true;

	placement->count = before;
	return false;
}

void place_exits(struct placement *placement, bool only_on_returns, GPtrArray *incomplete)
{
	g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) returns = g_ptr_array_new();
	struct exits exits = { placement, owners, returns, incomplete };

	for (size_t i = 0; i < placement->count; i++) {
		if (placement->probes[i].site.call == HW_CALL_NEW)
			find_returns(&exits, placement->probes[i].entry);
	}

	for (size_t i = 0; i < returns->len; i++) {
		struct approach at = { .node = returns->pdata[i], .result = machine.result };
		bool moved = !only_on_returns && place_before(&exits, &at);
		if (!moved && !place_at(&exits, &at, HW_ALWAYS))
			mark_incomplete(&exits, g_hash_table_lookup(owners, at.node));
	}
}
