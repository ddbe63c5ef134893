#include "profile/block_list.h"

#include "profile/sweep.h"

#define BLOCKS_PER_STEP 32768
#define MAX_LISTED_BYTES ((1ULL << 40) - 1)
#define MAX_LISTED_STACKS (1U << 24)
/* For the blocks that a running process gains between steps. */
#define SPARE_ROOM_DIVISOR 16
#define LEAST_SPARE_ROOM 64

struct block_copier {
	struct block_list *list;
	struct profile *profile;
	const struct process_state *process;
};

struct unnamed_stack {
	uint32_t stack;
	uint32_t entry; /* retained */
};

static void begin(struct block_list *list, struct profile *profile, struct process_state *process)
{
	const struct quality *quality = &profile->quality;

	sweep_check_frees(profile, process, !list->is_running);
	list->lost_events =
		quality->dropped_allocs || quality->dropped_frees || quality->hit_memory_limit;
	list->lost_mappings = quality->dropped_mappings;
	list->unknown_frees = quality->unknown_frees > 0;
	list->was_ever_blind = process->uncertain_before_ns;
	for (struct thread_entry *each = NULL; (each = table_next(&process->threads, each));)
		list->resize_is_open |= each->thread->resize.address != 0;

	list->room = process->blocks.count;
	if (list->is_running)
		list->room = MIN(list->room + list->room / SPARE_ROOM_DIVISOR + LEAST_SPARE_ROOM,
				 list->most_blocks);
	list->blocks = g_new(struct listed_block, list->room);
	list->entry_count = profile->stacks.entries.length;
	list->stack_of_entry = g_new0(uint32_t, list->entry_count);
}

static struct listed_stack name_of(const struct stack_entry *entry)
{
	return entry->state == STACK_NAMED ? (struct listed_stack){ entry->node, entry->end }
					   : (struct listed_stack){ NO_NODE, STACK_BROKEN };
}

static uint32_t stack_of(struct block_list *list, struct stack_table *stacks, uint32_t index)
{
	index = stack_table_follow(stacks, index);
	if (index >= list->entry_count)
		return 0;
	if (list->stack_of_entry[index])
		return list->stack_of_entry[index];

	const struct stack_entry *entry = stack_table_at(stacks, index);
	struct listed_stack name = name_of(entry);
	if (entry->state == STACK_PROVISIONAL) {
		stack_table_retain(stacks, index);
		list->unnamed = list->unnamed ?: ARRAY_OF(struct unnamed_stack);
		g_array_append_val(list->unnamed,
				   ((struct unnamed_stack){ list->stacks->len, index }));
	} else if (name.node == NO_NODE) {
		return 0;
	}
	g_array_append_val(list->stacks, name);
	return list->stack_of_entry[index] = list->stacks->len - 1;
}

static bool copy_block(void *entry, void *context)
{
	const struct block *block = entry;
	const struct block_copier *copier = context;
	struct block_list *list = copier->list;

	/* Its flag may still be waiting for a sweep. */
	if (block->uncertain || block->born_ns < copier->process->uncertain_before_ns ||
	    block->size_bytes > MAX_LISTED_BYTES || list->stacks->len == MAX_LISTED_STACKS ||
	    list->count == list->room) {
		list->left_out++;
		return true;
	}
	list->blocks[list->count++] = (struct listed_block){
		.address = block->address,
		.born_ns = block->born_ns,
		.sample_shift = block->sample_shift,
		.size_bytes = block->size_bytes,
		.stack = stack_of(list, &copier->profile->stacks, block->stack),
	};
	return true;
}

bool block_list_step(struct block_list *list, struct profile *profile, uint32_t pid,
		     uint64_t now_ns)
{
	profile_flush(profile);
	struct process_state *process =
		g_hash_table_lookup(profile->processes, GUINT_TO_POINTER(pid));

	if (!list->stacks) {
		list->sample_bytes = profile->coverage.sample_bytes;
		list->now_ns = profile_time(profile, now_ns);
		list->stacks = ARRAY_OF(struct listed_stack);
		g_array_append_val(list->stacks, ((struct listed_stack){ NO_NODE, STACK_BROKEN }));
		if (process)
			begin(list, profile, process);
	}
	if (!process)
		return true;

	struct block_copier copier = { list, profile, process };
	for (size_t visited = 0; visited < BLOCKS_PER_STEP && !list->cursor.done; visited++)
		visited += table_walk(&process->blocks, &list->cursor, copy_block, &copier);
	return list->cursor.done;
}

GArray *block_list_name(struct block_list *list, struct profile *profile)
{
	g_autoptr(GArray) unnamed = MOVE(list->unnamed);
	if (!unnamed)
		return NULL;

	profile_flush(profile);
	FOR_EACH(const struct unnamed_stack, one, unnamed) {
		uint32_t index = stack_table_follow(&profile->stacks, one->entry);
		g_array_index(list->stacks, struct listed_stack, one->stack) =
			name_of(stack_table_at(&profile->stacks, index));
		stack_table_release(&profile->stacks, one->entry);
	}

	GArray *owners = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), list->stacks->len);
	g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
	for (guint i = 0; i < list->stacks->len; i++) {
		struct listed_stack name = g_array_index(list->stacks, struct listed_stack, i);
		void *key = GSIZE_TO_POINTER((uint64_t)name.end << 32 | name.node);
		if (!g_hash_table_contains(by_name, key))
			g_hash_table_insert(by_name, key, GUINT_TO_POINTER(i));
		uint32_t owner = GPOINTER_TO_UINT(g_hash_table_lookup(by_name, key));
		g_array_append_val(owners, owner);
	}
	return owners;
}

void block_list_clear(struct block_list *list)
{
	g_free(list->blocks);
	g_free(list->stack_of_entry);
	g_clear_pointer(&list->stacks, g_array_unref);
	g_clear_pointer(&list->unnamed, g_array_unref);
	*list = (struct block_list){ 0 };
}
