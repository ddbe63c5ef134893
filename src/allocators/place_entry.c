/* A probe may move from a function's entry along instructions that nothing else leads to: each
 * call then passes it exactly once. */
#include "allocators/forwarding.h"
#include "allocators/placement.h"
#include "machine/registers.h"

#define MAX_DISTANCE 64 /* instructions from the entry */

/* One call on its way from the entry, about to run `node`. */
struct entry_cursor {
	struct placement *placement;
	const struct allocator_entry *entry;
	const struct node *node;
	struct register_values values;
	int64_t stack_bytes;
	unsigned distance;
	bool frame_base_changed;
};

/* Code outside the function may be a nameless function that others call. */
static bool stays_private(const struct entry_cursor *at, const struct node *to)
{
	return to && node_is_private(to) &&
	       (to == at->node->next || entry_holds(at->entry, to->address));
}

static bool advance(struct entry_cursor *at, const struct node *to)
{
	const struct instruction *insn = &at->node->insn;

	/* Any store may be the one that lets another thread have the block. */
	bool may_release = insn->stores && at->entry->point->pointer;
	if (!stays_private(at, to) || may_release || insn->flow == FLOW_CALL ||
	    insn->stack_growth == STACK_CHANGE_UNKNOWN || at->distance == MAX_DISTANCE)
		return false;

	values_apply(&at->values, insn);
	at->stack_bytes += insn->stack_growth;
	at->frame_base_changed |= (insn->written & (REGISTER_BIT(FRAME_POINTER_REGISTER) |
						    REGISTER_BIT(BASE_POINTER_REGISTER))) != 0;
	at->distance++;
	at->node = to;
	return true;
}

/* False at a branch. */
static bool advance_straight(struct entry_cursor *at)
{
	const struct node *node = at->node;
	return node->insn.flow != FLOW_BRANCH && advance(at, node->next ?: node->target);
}

static bool place_here(const struct entry_cursor *at, uint8_t condition)
{
	const struct entry_point *point = at->entry->point;
	struct hw_site site = {
		.call = point->copies_string ? HW_CALL_COPY_STRING : point->call,
		.size = values_holder(&at->values, VALUE_SIZE),
		.count = values_holder(&at->values, VALUE_COUNT),
		.pointer = values_holder(&at->values, VALUE_POINTER),
		.condition = condition,
	};
	uint8_t heap = values_holder(&at->values, VALUE_HEAP);
	if (hw_call_is_about_heaps(point->call)) {
		site.heap = point->heap_call;
	} else if (at->entry->heaps && point->call != HW_CALL_FREE) {
		site.heap = heap + 1;
		site.arenas = at->entry->heaps == HW_HEAPS_BY_FLAGS;
	}
	bool has_arguments = (!point->heap || heap != HW_NO_REGISTER) &&
			     (!point->size || site.size != HW_NO_REGISTER) &&
			     (!point->count || site.count != HW_NO_REGISTER) &&
			     (!point->pointer || site.pointer != HW_NO_REGISTER);
	/* The walk of the stack starts in the caller, whose frame may be based on a register. */
	bool frame_suits = !hw_call_has_exits(point->call) || !at->frame_base_changed;

	return has_arguments && frame_suits &&
	       placement_add(at->placement, at->node, at->entry, site, at->stack_bytes);
}

/* Places a probe on the first instruction from here where it costs no more than `cost`. */
static bool place_first(struct entry_cursor at, enum probe_cost cost)
{
	do {
		if (at.node->insn.cost >= cost && place_here(&at, HW_ALWAYS))
			return true;
	} while (advance_straight(&at));
	return false;
}

static bool reach_branch(struct entry_cursor *at)
{
	while (advance_straight(at))
		continue;
	return at->node->insn.flow == FLOW_BRANCH;
}

static const struct node *way(const struct node *branch, bool taken)
{
	return taken ? branch->target : branch->next;
}

static bool place_past_null_test(struct entry_cursor at)
{
	if (at.entry->point->call != HW_CALL_FREE || !reach_branch(&at))
		return false;

	bool taken = values_null_when(&at.values, at.node, false);
	return values_null_when(&at.values, at.node, !taken) && advance(&at, way(at.node, taken)) &&
	       place_first(at, PROBE_EMULATED);
}

static bool place_emulated(struct entry_cursor at)
{
	return place_past_null_test(at) || place_first(at, PROBE_EMULATED);
}

/* How the probes of a free that forwards on some paths came out. */
struct split {
	bool failed;
	bool spares;  /* a path that forwards passes none of them */
	bool repeats; /* one that forwards from the function's own code passes one */
};

static struct split place_around_forwards(struct entry_cursor at);

static struct split place_on_way(const struct entry_cursor *branch, bool taken)
{
	const struct node *node = branch->node;
	if (values_null_when(&branch->values, node, taken))
		return (struct split){ 0 };
	struct call_forwarding forwarding = forwarding_of(branch->placement->graph, branch->entry,
							  way(node, taken), branch->values);
	if (!forwarding.needs_probe)
		return (struct split){ .spares = forwarding.forwards };

	struct entry_cursor beyond = *branch;
	bool is_private = advance(&beyond, way(node, taken));
	if (is_private && forwarding.forwards) {
		struct split further = place_around_forwards(beyond);
		if (further.spares)
			return further;
	}

	uint8_t condition = taken ? node->insn.taken_when : node->insn.not_taken_when;
	bool placed = (is_private && place_emulated(beyond)) || place_here(branch, condition);
	return (struct split){ .failed = !placed, .repeats = forwarding.forwards_itself };
}

/* Probes each way from the next branch by itself, but only if that spares a path. */
static struct split place_around_forwards(struct entry_cursor at)
{
	if (!reach_branch(&at))
		return (struct split){ 0 };

	size_t before = at.placement->count;
	struct split on = place_on_way(&at, false);
	struct split off = place_on_way(&at, true);
	if (!on.failed && !off.failed && (on.spares || off.spares))
		return (struct split){ .spares = true, .repeats = on.repeats || off.repeats };

	at.placement->count = before;
	return (struct split){ 0 };
}

enum entry_outcome place_entry(struct placement *placement, const struct allocator_entry *entry)
{
	const struct entry_point *point = entry->point;
	struct entry_cursor start = {
		.placement = placement,
		.entry = entry,
		.node = flow_graph_entry(placement->graph, entry),
		.values = values_on_entry(point),
	};
	if (entry->is_indirect)
		return ENTRY_FAILED;

	struct call_forwarding forwarding =
		forwarding_of(placement->graph, entry, start.node, start.values);
	if ((forwarding.forwards && !forwarding.needs_probe) ||
	    (point->wraps && forwarding.enters_same_kind))
		return ENTRY_FORWARDS;
	if (point->unseen)
		return ENTRY_UNSEEN;

	/* Other kinds of call may pass two probes, because the inner one is ignored. */
	bool frees = point->call == HW_CALL_FREE;
	if (frees && forwarding.forwards) {
		struct split split = place_around_forwards(start);
		if (split.spares)
			return split.repeats ? ENTRY_MAY_REPEAT : ENTRY_PROBED;
	}

	if (!place_emulated(start) && !place_first(start, PROBE_STEPPED))
		return ENTRY_FAILED;
	return frees && forwarding.forwards_itself ? ENTRY_MAY_REPEAT : ENTRY_PROBED;
}
