/* Works back from each end, for as long as all the ways on from an instruction agree. */
#include "allocators/ending.h"

#include <string.h>

#include "machine/registers.h"

#define MAX_OFFSET_WORDS 31
#define MAX_ASSERTION_NODES 8

struct node_facts {
	const struct allocator_entry *owner;
	bool stores_block;  /* some call that reaches it does, as posix_memalign */
	bool returns_block; /* some call that reaches it does */
	bool goes_on;	    /* it does not lead only to calls that never return */
	bool is_settled;
	struct ending ending;
};

static struct node_facts *facts_of(const struct endings *endings, const struct node *node)
{
	return g_hash_table_lookup(endings->facts, node);
}

void endings_add(struct endings *endings, const struct allocator_entry *entry,
		 const GPtrArray *nodes)
{
	bool stores = entry->point->call == HW_CALL_ALLOC_INTO;

	FOR_EACH_POINTER(struct node, node, nodes) {
		struct node_facts *facts = facts_of(endings, node);
		if (!facts) {
			facts = NEW(struct node_facts, .owner = entry);
			g_hash_table_insert(endings->facts, node, facts);
			g_ptr_array_add(endings->nodes, node);
		}
		facts->stores_block |= stores;
		facts->returns_block |= !stores;
	}
}

/* Each node outside the module has one way to it. */
static const struct node *jump_to(const struct node *node)
{
	return !node->address && node->predecessors ? node->predecessors->data : NULL;
}

bool node_returns(const struct node *node)
{
	return node->insn.flow == FLOW_RETURN || (jump_to(node) && jump_to(node)->copies);
}

/* An imported entry point has probes of its own, which see the same slot. */
bool node_leaves(const struct node *node)
{
	const struct node *jump = jump_to(node);
	return jump && !jump->copies && !jump->uses_table && !node->point;
}

/* The register that holds, before the instruction, what `number` holds after it. */
static bool trace_copy(const struct instruction *insn, uint8_t number, uint8_t *before)
{
	bool is_written = insn->written & REGISTER_BIT(number);
	*before = is_written ? insn->copied : number;
	return !is_written || insn->copied != HW_NO_REGISTER || insn->zeroed == number;
}

static bool trace_store(struct hw_site *site, const struct instruction *insn)
{
	uint8_t value, address;
	if (!trace_copy(insn, site->size, &value) || !trace_copy(insn, site->count, &address))
		return false;
	site->size = value;
	site->count = address;
	return address != HW_NO_REGISTER;
}

static bool trace_operand(struct hw_site *site, const struct operand *from)
{
	bool loads = from->use == OPERAND_LOADED;
	int64_t words = from->offset / WORD_BYTES + (loads ? 0 : site->size);

	if (loads ? site->form != HW_RESULT_SUM || site->size
		  : from->use != OPERAND_SUMMED || site->form == HW_RESULT_STORE)
		return false;
	if (from->offset % WORD_BYTES || words < 0 || words > MAX_OFFSET_WORDS)
		return false;
	site->form = loads ? HW_RESULT_LOAD : site->form;
	site->pointer = from->base;
	site->size = words;
	return true;
}

static bool trace_result(struct hw_site *site, const struct node *node,
			 const struct node_facts *facts)
{
	const struct instruction *insn = &node->insn;
	bool is_status = !facts->returns_block && site->form != HW_RESULT_LOAD;
	uint8_t before;

	if (trace_copy(insn, site->pointer, &before))
		site->pointer = before;
	else if (node->copies && site->pointer == RESULT_REGISTER)
		site->pointer = argument_register(1);
	else if (is_status && insn->half_copied != HW_NO_REGISTER)
		site->pointer = insn->half_copied;
	else
		return insn->flow == FLOW_NEXT && trace_operand(site, &insn->operand);
	return true;
}

/* BPF reads the block that posix_memalign has stored, unless the site names the store. */
static bool note_store(struct hw_site *site, const struct operand *to)
{
	if (site->form != HW_RESULT_SUM || site->size || to->use != OPERAND_STORED || to->offset)
		return false;
	site->form = HW_RESULT_STORE;
	site->size = to->value;
	site->count = to->base;
	return true;
}

bool endings_before(const struct endings *endings, const struct node *from, const struct node *to,
		    struct ending *out)
{
	const struct instruction *insn = &from->insn;
	const struct node_facts *facts = facts_of(endings, from);
	struct hw_site *site = &out->site;
	if ((insn->flow == FLOW_CALL && !from->copies) ||
	    insn->stack_growth == STACK_CHANGE_UNKNOWN)
		return false;

	*out = *endings_at(endings, to);
	out->stack_bytes -= insn->stack_growth;
	if (site->call == HW_CALL_LEAVE)
		return true;

	if ((site->form == HW_RESULT_LOAD && insn->writes_memory) ||
	    (site->form == HW_RESULT_STORE && !trace_store(site, insn)) ||
	    !trace_result(site, from, facts))
		return false;
	return !insn->stores || !facts->stores_block || note_store(site, &insn->operand);
}

/* A failed assertion runs straight to a call, and passes it three strings: the expression, the file
 * and the function. glibc's calls a function that looks as if it could return. */
static bool is_assertion(const struct node *node)
{
	unsigned texts = 0;
	for (int i = 0; i < MAX_ASSERTION_NODES && node->insn.flow == FLOW_NEXT && node->next;
	     i++) {
		texts += node->insn.named != 0;
		node = node->next;
	}
	return node->insn.flow == FLOW_CALL && texts >= 3;
}

/* A C library ends the process where another allocator may throw, and give no block after all. */
static bool matters(const struct endings *endings, const struct node *way)
{
	return way && (!endings->allocator->is_libc ||
		       (facts_of(endings, way)->goes_on && !is_assertion(way)));
}

static bool settle(const struct endings *endings, const struct node *node, struct ending *out)
{
	const struct node *ways[] = { node->next, node->target };
	bool has_way = false;

	for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
		struct ending ending;
		if (!matters(endings, ways[i]))
			continue;
		if (!endings_at(endings, ways[i]) ||
		    !endings_before(endings, node, ways[i], &ending) ||
		    (has_way && memcmp(&ending, out, sizeof(ending)) != 0))
			return false;
		*out = ending;
		has_way = true;
	}
	return has_way;
}

static void find_ways_on(const struct endings *endings)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();

	FOR_EACH_POINTER(struct node, node, endings->nodes) {
		if (node->insn.flow == FLOW_RETURN || node->insn.flow == FLOW_UNKNOWN)
			g_ptr_array_add(pending, node);
	}
	while (pending->len && flow_graph_spend(endings->graph)) {
		const struct node *node = g_ptr_array_steal_index(pending, pending->len - 1);
		struct node_facts *facts = facts_of(endings, node);
		if (!facts || facts->goes_on)
			continue;
		facts->goes_on = true;
		for (const GSList *way = node->predecessors; way; way = way->next)
			g_ptr_array_add(pending, way->data);
	}
}

static struct ending ending_at_end(const struct node *end)
{
	struct ending ending = { .site = { .call = HW_CALL_LEAVE,
					   .count = HW_NO_REGISTER,
					   .pointer = HW_NO_REGISTER,
					   .condition = HW_ALWAYS } };
	if (node_returns(end)) {
		ending.site.call = HW_CALL_EXIT;
		ending.site.pointer = end->address ? RESULT_REGISTER : argument_register(1);
	}
	return ending;
}

void endings_solve(struct endings *endings, GHashTable *probed)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();

	find_ways_on(endings);
	FOR_EACH_POINTER(struct node, node, endings->nodes) {
		if (node_returns(node) || node_leaves(node)) {
			facts_of(endings, node)->ending = ending_at_end(node);
			facts_of(endings, node)->is_settled = true;
			g_ptr_array_add(pending, node);
		}
	}

	while (pending->len && flow_graph_spend(endings->graph)) {
		const struct node *node = g_ptr_array_steal_index(pending, pending->len - 1);
		/* Code that restarts may compute another result the next time. */
		if (endings->allocator->restarts && node->address)
			continue;

		for (const GSList *way = node->predecessors; way; way = way->next) {
			struct node_facts *facts = facts_of(endings, way->data);
			if (!facts || facts->is_settled || g_hash_table_contains(probed, way->data))
				continue;
			facts->is_settled = settle(endings, way->data, &facts->ending);
			if (facts->is_settled)
				g_ptr_array_add(pending, way->data);
		}
	}
}

const struct allocator_entry *endings_owner(const struct endings *endings, const struct node *node)
{
	const struct node_facts *facts = facts_of(endings, node);
	return facts ? facts->owner : NULL;
}

const struct ending *endings_at(const struct endings *endings, const struct node *node)
{
	const struct node_facts *facts = facts_of(endings, node);
	return facts && facts->is_settled ? &facts->ending : NULL;
}

bool endings_fails(const struct endings *endings, const struct node *node)
{
	const struct node_facts *facts = facts_of(endings, node);
	struct hw_site site = facts->ending.site;
	return site.call == HW_CALL_EXIT && site.pointer == HW_NO_REGISTER && !facts->stores_block;
}
