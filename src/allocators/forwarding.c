#include "allocators/forwarding.h"

#include "machine/registers.h"

struct forwarding_walk {
	const struct allocator_entry *entry;
	uint64_t leaving; /* the address of the latest instruction */
	GHashTable *seen; /* node to the struct register_values that hold on every path so far */
	GPtrArray *pending;
	struct call_forwarding forwarding;
};

static bool gives_block(const struct entry_point *point)
{
	return point->call == HW_CALL_ALLOC || point->call == HW_CALL_NEW;
}

static bool is_same_kind(const struct entry_point *own, const struct entry_point *other)
{
	return own->call == other->call || (gives_block(own) && gives_block(other));
}

static bool passes(const struct register_values *values, enum value value, uint8_t argument)
{
	return argument == 0 || values_hold(values, value, argument_register(argument));
}

/* Whether a probe on `other`, entered with these values, says what one on `own` would. */
static bool hands_over(const struct entry_point *own, const struct entry_point *other,
		       const struct register_values *values)
{
	if (other->unseen || !is_same_kind(own, other) ||
	    own->copies_string != other->copies_string)
		return false;

	/* Only operator new's own exits could end its call, and this path reaches none. */
	if (own->call == HW_CALL_NEW)
		return true;

	if (own->heap && !(other->heap && passes(values, VALUE_HEAP, other->heap)))
		return false;

	/* From a count and a size to a size alone, the size is taken to be their product. */
	bool multiplies = own->count && !other->count && !own->copies_string;
	return passes(values, VALUE_POINTER, other->pointer) &&
	       passes(values, VALUE_COUNT, other->count) &&
	       (multiplies ||
		(!own->count == !other->count && passes(values, VALUE_SIZE, other->size)));
}

/* A plain realloc that returns NULL may have freed; one with a count has only overflowed. */
static bool returns_nothing_new(const struct entry_point *own, const struct register_values *values)
{
	bool null_is_failure = gives_block(own) || (own->call == HW_CALL_RESIZE && own->count);
	return null_is_failure && values_hold(values, VALUE_SETTLED, RESULT_REGISTER);
}

static void note_forward(struct forwarding_walk *walk)
{
	walk->forwarding.forwards = true;
	walk->forwarding.forwards_itself |= entry_holds(walk->entry, walk->leaving);
}

static void arrive(struct forwarding_walk *walk, const struct node *node,
		   const struct register_values *values)
{
	const struct entry_point *own = walk->entry->point;

	if (node->point && node->address != walk->entry->address) {
		if (hands_over(own, node->point, values))
			note_forward(walk);
		else
			walk->forwarding.needs_probe = true;
		walk->forwarding.enters_same_kind |= is_same_kind(own, node->point);
		return;
	}

	struct register_values *known = g_hash_table_lookup(walk->seen, node);
	if (!known)
		g_hash_table_insert(walk->seen, (void *)node, g_memdup2(values, sizeof(*values)));
	if (!known || values_merge(known, values))
		g_ptr_array_add(walk->pending, (void *)node);
}

static void leave(struct forwarding_walk *walk, const struct node *node,
		  struct register_values values)
{
	const struct entry_point *own = walk->entry->point, *callee = node->callee;
	bool frees = own->call == HW_CALL_FREE;
	bool calls_same_kind = callee && callee != own && is_same_kind(own, callee);

	walk->leaving = node->address;
	walk->forwarding.enters_same_kind |= calls_same_kind;
	walk->forwarding.needs_probe |=
		node->insn.flow == FLOW_UNKNOWN ||
		(node->insn.flow == FLOW_RETURN && !returns_nothing_new(own, &values));

	/* A call adds a frame to the stack, which a free does not record and reports fold away
	 * for operator new. Other entry points would show it, so they keep their own probe. */
	bool delegates = calls_same_kind && (frees || own->call == HW_CALL_NEW) &&
			 hands_over(own, callee, &values);
	if (delegates)
		note_forward(walk);
	if (delegates && frees)
		return;

	values_apply(&values, &node->insn);
	if (delegates)
		values.holders[VALUE_SETTLED] |= REGISTER_BIT(RESULT_REGISTER);

	if (node->next && !(frees && values_null_when(&values, node, false)))
		arrive(walk, node->next, &values);
	if (node->target && !(frees && values_null_when(&values, node, true)))
		arrive(walk, node->target, &values);
}

struct call_forwarding forwarding_of(struct flow_graph *graph, const struct allocator_entry *entry,
				     const struct node *from, struct register_values values)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	struct forwarding_walk walk = { .entry = entry, .seen = seen, .pending = pending };

	arrive(&walk, from, &values);
	while (pending->len && flow_graph_spend(graph)) {
		const struct node *node = g_ptr_array_steal_index(pending, pending->len - 1);
		leave(&walk, node, *(struct register_values *)g_hash_table_lookup(seen, node));
	}
	return walk.forwarding;
}
