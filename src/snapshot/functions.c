#include "snapshot/functions.h"

struct function_name {
	const char *name;
	const char *module; /* or an interpreted function's file */
	uint64_t offset;    /* if the name is empty: a comparison has such a site from each run */
};

static guint hash_name(const void *key)
{
	const struct function_name *function = key;
	return g_str_hash(function->name) + g_str_hash(function->module) + (guint)function->offset;
}

static gboolean same_name(const void *left, const void *right)
{
	const struct function_name *a = left, *b = right;
	return a->offset == b->offset && g_str_equal(a->name, b->name) &&
	       g_str_equal(a->module, b->module);
}

static uint32_t identify(struct function_index *index, GHashTable *known, struct function function)
{
	const struct location *location = process_location(index->process, function.location);
	const char *name = location->symbols[function.symbol].function;
	const char *file = location_is_interpreted(location) ? location->symbols[0].file : NULL;
	struct function_name key = { name ?: "", file ?: location->module->path,
				     name ? 0 : location->offset };
	void *found;

	if (g_hash_table_lookup_extended(known, &key, NULL, &found))
		return GPOINTER_TO_UINT(found);

	uint32_t id = index->functions->len;
	g_array_append_val(index->functions, function);
	g_hash_table_insert(known, g_memdup2(&key, sizeof(key)), GUINT_TO_POINTER(id));
	return id;
}

struct function_index *function_index_new(const struct process_snapshot *process)
{
	g_autoptr(GHashTable) known = g_hash_table_new_full(hash_name, same_name, g_free, NULL);
	struct function_index *index = NEW(
		struct function_index, .process = process, .functions = ARRAY_OF(struct function),
		.first_id = g_new0(uint32_t, process->locations->len + 1),
		.ids = ARRAY_OF(uint32_t),
		.precedences = g_new0(uint8_t, process->locations->len + 1));
	for (guint l = 0; l < process->locations->len; l++) {
		for (uint32_t s = 0; s < process_location(process, l)->symbol_count; s++) {
			uint32_t id = identify(index, known, (struct function){ l, s, false });
			g_array_append_val(index->ids, id);
		}
		index->first_id[l + 1] = index->ids->len;
	}
	return index;
}

void function_index_free(struct function_index *index)
{
	if (!index)
		return;
	g_array_unref(index->functions);
	g_free(index->first_id);
	g_free(index->precedences);
	g_array_unref(index->ids);
	g_free(index);
}

struct function_account {
	const struct stack_stats *last_stack; /* so that a stack counts once */
	struct tally own;
	struct tally total;
};

static void charge(struct function_account *account, const struct stack_stats *stack)
{
	if (account->last_stack != stack)
		tally_add(&account->total, stack);
	account->last_stack = stack;
}

/* Returns the account of the function that owns the stack. */
static struct function_account *charge_callers(const struct function_index *index,
					       struct function_account *accounts,
					       const struct stack_stats *stack)
{
	struct function_account *innermost = NULL, *owner = NULL;
	int highest = -1;

	for (uint32_t n = stack->node; n != NO_NODE; n = process_node(index->process, n)->caller) {
		uint32_t count, location = process_node(index->process, n)->location;
		const uint32_t *ids = function_ids(index, location, &count);
		for (uint32_t i = 0; i < count; i++) {
			struct function_account *account = &accounts[ids[i]];
			innermost = innermost ?: account;
			if (function_at(index, ids[i])->folded)
				continue;
			if (index->precedences[location] > highest) {
				highest = index->precedences[location];
				owner = account;
			}
			charge(account, stack);
		}
	}
	return owner ?: innermost ?: &accounts[index->functions->len];
}

GArray *function_totals_new(const struct function_index *index)
{
	uint32_t count = index->functions->len;
	g_autofree struct function_account *accounts = g_new0(struct function_account, count + 1);

	FOR_EACH(const struct stack_stats, stack, index->process->stacks) {
		struct function_account *owner = charge_callers(index, accounts, stack);
		charge(owner, stack);
		tally_add(&owner->own, stack);
	}

	GArray *totals = ARRAY_OF(struct function_totals);
	for (uint32_t id = 0; id <= count; id++) {
		struct function_totals entry = { id < count ? id : NO_FUNCTION, accounts[id].own,
						 accounts[id].total };
		if (accounts[id].last_stack)
			g_array_append_val(totals, entry);
	}
	return totals;
}
