#include "look/holders.h"

#include "heap/large_array.h"
#include "look/branches.h"
#include "look/ownership.h"
#include "look/tally.h"
#include "modules/loaded_files.h"

#define MOST_HOLDER_ROWS 500

static char *set_name(const struct root_set *set, const GArray *roots, const struct look *look,
		      const struct holders_input *input)
{
	const struct named_root *all = (const void *)roots->data;

	if (set->first == NO_NAMED_ROOT && set->has_more)
		return g_strdup("several roots");
	if (set->first == NO_NAMED_ROOT)
		return g_strdup(look->is_judged ? "unreachable" : "no pointer found");

	g_autofree char *first = root_name(&all[set->first], input->memory, input->pid);
	if (set->second == NO_NAMED_ROOT)
		return MOVE(first);

	/* Two places in one module, as the ends of a list are, say no more than one. */
	if (all[set->first].file && all[set->first].file == all[set->second].file &&
	    !all[set->first].symbol && !all[set->second].symbol)
		return g_strdup_printf("%s and others", first);

	g_autofree char *second = root_name(&all[set->second], input->memory, input->pid);
	return set->has_more ? g_strdup_printf("%s, %s and others", first, second)
			     : g_strdup_printf("%s and %s", first, second);
}

static struct holder_stats holder_of_set(const struct root_set *set, const GArray *roots,
					 struct look *look, const struct holders_input *input)
{
	g_autofree char *name = set_name(set, roots, look, input);
	struct holder_stats holder = {
		look_keep_name(look, name),
		set->has_more ? ROOT_UNTRACKED : ROOT_NONE,
		.is_several = set->has_more || set->second != NO_NAMED_ROOT,
		.growth = UNKNOWN_GROWTH,
	};

	if (set->first != NO_NAMED_ROOT) {
		const struct named_root *root =
			&g_array_index(roots, struct named_root, set->first);
		holder.root = root->kind;
		holder.module = look_keep_name(look, root->file ? root->file->file.path : NULL);
	}
	return holder;
}

/* Variables of one name, as static ones in several files may be, are one holder. */
static uint32_t row_of_holder(struct look *look, struct holder_stats holder)
{
	for (uint32_t i = 0; i < look->holders->len; i++) {
		if (look_holder(look, i)->name == holder.name)
			return i;
	}
	return g_array_append_val(look->holders, holder)->len - 1;
}

/* Returns each block's row. */
static uint16_t *add_rows(struct look *look, const struct ownership *ownership, const GArray *roots,
			  const struct holders_input *input)
{
	const struct block_table *table = input->table;
	const struct root_set *sets = (const void *)ownership->sets->data;
	g_autofree struct amount *amounts = g_new0(struct amount, ownership->sets->len);
	g_autofree uint16_t *row_of = g_new0(uint16_t, ownership->sets->len);

	for (uint32_t i = 0; i < table->count; i++)
		amount_add_block(&amounts[ownership_set_of(ownership, i)],
				 block_bytes(&table->blocks[i]));

	g_autoptr(GArray) order = amounts_rank(amounts, ownership->sets->len);
	for (guint i = 0; i < order->len; i++) {
		uint32_t set = g_array_index(order, uint32_t, i);
		if (i < MOST_HOLDER_ROWS || sets[set].first == NO_NAMED_ROOT)
			row_of[set] =
				row_of_holder(look, holder_of_set(&sets[set], roots, look, input));
	}
	for (guint i = 0; i < order->len; i++) {
		uint32_t set = g_array_index(order, uint32_t, i);
		if (i >= MOST_HOLDER_ROWS && sets[set].first != NO_NAMED_ROOT)
			row_of[set] = tally_other_holders(look);
		look_holder(look, row_of[set])->retained_blocks += amounts[set].blocks;
		look_holder(look, row_of[set])->retained_bytes += amounts[set].bytes;
	}

	uint16_t *holder_of = LARGE_ARRAY(uint16_t, table->count + 1);
	for (uint32_t i = 0; i < table->count; i++)
		holder_of[i] = row_of[ownership_set_of(ownership, i)];
	return holder_of;
}

uint16_t *holders_add(struct look *look, struct holders_input input)
{
	GArray *roots = roots_group(input.graph, input.files, input.unread);
	if (input.python && input.python->globals)
		roots_add_python(roots, input.python);

	struct ownership ownership = ownership_find(input.graph, roots);
	g_autofree uint8_t *is_entry = ownership_prune(&ownership, input.graph, roots);
	uint16_t *holder_of = add_rows(look, &ownership, roots, &input);

	ownership_clear(&ownership);
	g_array_unref(roots);

	if (memory_view_is_cancelled(input.memory))
		return holder_of;

	struct dominator_tree tree = dominators_find(input.graph, is_entry);
	branches_add(look, &tree, input.table, holder_of);
	dominators_clear(&tree);
	return holder_of;
}
