#include "look/probable.h"

#include "snapshot/free_lists.h"

#define EXPLAINED_SHARE (2.0 / 3)
#define SMALL_ROUNDING_BYTES 64
#define LEAST_CONTAINER_BYTES 1024
#define ANY_SIZE 0
#define ANY_STACK UINT32_MAX

/* The blocks of one holding, narrowed to one size, one stack or both. */
struct like_blocks {
	uint32_t holding;
	uint32_t stack;
	uint64_t size_bytes;

	double tracked_blocks; /* that its samples stand for */
	double older_bytes;
};

struct holding_tally {
	int64_t older_blocks;
	int64_t older_bytes;
	bool has_tracked;
	const struct listed_block *largest; /* of its tracked blocks */
};

struct probable_join {
	const struct block_table *blocks;
	const uint32_t *holding_of;
	uint8_t *is_tracked;	       /* a bit for each block */
	struct holding_tally *tallies; /* for each holding */
	GHashTable *by_size;	       /* these two are sets of struct like_blocks */
	GHashTable *by_size_and_stack;
};

static guint hash_like(const void *key)
{
	const struct like_blocks *like = key;
	return (guint)table_hash(table_hash(like->size_bytes) ^
				 ((uint64_t)like->holding << 32 | like->stack));
}

static gboolean are_like(const void *left, const void *right)
{
	const struct like_blocks *a = left, *b = right;
	return a->holding == b->holding && a->stack == b->stack && a->size_bytes == b->size_bytes;
}

static GHashTable *like_set_new(void)
{
	return g_hash_table_new_full(hash_like, are_like, g_free, NULL);
}

static struct like_blocks *find_like(GHashTable *set, uint32_t holding, uint64_t size_bytes)
{
	return g_hash_table_lookup(
		set, &(struct like_blocks){ holding, ANY_STACK, .size_bytes = size_bytes });
}

static struct like_blocks *add_like(GHashTable *set, uint32_t holding, uint32_t stack,
				    uint64_t size_bytes)
{
	struct like_blocks key = { holding, stack, .size_bytes = size_bytes };
	struct like_blocks *like = g_hash_table_lookup(set, &key);

	if (!like) {
		like = g_memdup2(&key, sizeof(key));
		g_hash_table_add(set, like);
	}
	return like;
}

static uint32_t search_for_start(const struct block_table *table, uint64_t address)
{
	uint32_t low = 0;

	for (uint32_t high = table->count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if (block_address(&table->blocks[middle]) < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < table->count && block_address(&table->blocks[low]) == address ? low : NO_BLOCK;
}

/* The process runs, so the tracked block may have been freed and its address used again. An
 * allocator rounds a size up by less than itself, or to the alignment that was asked for. */
static bool size_fits(const struct listed_block *tracked, uint64_t usable_bytes)
{
	uint64_t asked_bytes = tracked->size_bytes;

	if (usable_bytes < asked_bytes)
		return false;
	return usable_bytes - asked_bytes <= MAX(asked_bytes, SMALL_ROUNDING_BYTES) ||
	       (!(usable_bytes & (usable_bytes - 1)) && tracked->address % usable_bytes == 0);
}

static bool is_tracked(const struct probable_join *join, uint32_t block)
{
	return join->is_tracked[block / 8] >> block % 8 & 1;
}

uint32_t probable_block_of(const struct block_table *blocks, const struct listed_block *tracked)
{
	uint32_t block = search_for_start(blocks, tracked->address);
	return block != NO_BLOCK && size_fits(tracked, block_bytes(&blocks->blocks[block]))
		       ? block
		       : NO_BLOCK;
}

static void match_tracked(struct probable_join *join, const struct listed_block *tracked,
			  double weight)
{
	uint32_t block = probable_block_of(join->blocks, tracked);
	if (block == NO_BLOCK || is_tracked(join, block) || join->holding_of[block] == NOT_JOINED)
		return;

	uint64_t size_bytes = block_bytes(&join->blocks->blocks[block]);
	uint32_t holding = join->holding_of[block];
	join->is_tracked[block / 8] |= 1U << block % 8;
	join->tallies[holding].has_tracked = true;
	if (!join->tallies[holding].largest ||
	    tracked->size_bytes > join->tallies[holding].largest->size_bytes)
		join->tallies[holding].largest = tracked;
	add_like(join->by_size, holding, ANY_STACK, size_bytes)->tracked_blocks += weight;
	add_like(join->by_size_and_stack, holding, tracked->stack, size_bytes)->tracked_blocks +=
		weight;
}

static void count_older(struct probable_join *join)
{
	struct like_blocks *like = NULL;

	for (uint32_t block = 0; block < join->blocks->count; block++) {
		if (is_tracked(join, block) || join->holding_of[block] == NOT_JOINED)
			continue;
		uint64_t size_bytes = block_bytes(&join->blocks->blocks[block]);
		uint32_t holding = join->holding_of[block];
		struct holding_tally *tally = &join->tallies[holding];

		tally->older_blocks++;
		tally->older_bytes += (int64_t)size_bytes;
		if (!tally->has_tracked)
			continue;
		if (!like || like->holding != holding || like->size_bytes != size_bytes)
			like = find_like(join->by_size, holding, size_bytes);
		if (like)
			like->older_bytes += (double)size_bytes;
	}
}

static struct holding *holding_at(const struct look *look, uint32_t index)
{
	return &g_array_index(look->holdings, struct holding, index);
}

/* The older bytes of each size are shared out among stacks as its tracked blocks are. */
static void choose_stacks(const struct probable_join *join, const GArray *stacks, struct look *look)
{
	g_autoptr(GHashTable) by_stack = like_set_new();
	GHashTableIter each;

	g_hash_table_iter_init(&each, join->by_size_and_stack);
	for (const struct like_blocks *part; g_hash_table_iter_next(&each, (void **)&part, NULL);) {
		const struct like_blocks *all =
			find_like(join->by_size, part->holding, part->size_bytes);
		struct like_blocks *sum = add_like(by_stack, part->holding, part->stack, ANY_SIZE);
		struct listed_stack stack = g_array_index(stacks, struct listed_stack, part->stack);

		sum->older_bytes += all->older_bytes * part->tracked_blocks / all->tracked_blocks;
		if (sum->older_bytes >
		    EXPLAINED_SHARE * (double)join->tallies[part->holding].older_bytes) {
			holding_at(look, part->holding)->probable_node = stack.node;
			holding_at(look, part->holding)->probable_end = stack.end;
		}
	}
}

/* The line that made a Python container take more room is one that puts objects into it. That tells
 * more than the stacks of those objects do, if they have none or came through a free list. */
static void choose_fillers(const struct probable_join *join, const GArray *stacks,
			   struct look *look)
{
	static const char *const containers[] = { "list items", "dict table", "set table", NULL };
	g_autofree const struct listed_block **largest =
		g_new0(const struct listed_block *, look->holders->len + 1);

	for (uint32_t i = 0; i < look->holdings->len; i++) {
		const struct holding *holding = holding_at(look, i);
		const struct listed_block *block = join->tallies[i].largest;
		if (block && block->size_bytes >= LEAST_CONTAINER_BYTES &&
		    holding->holder != NO_HOLDER &&
		    look_holder(look, holding->holder)->root == ROOT_GLOBAL &&
		    !look_holder(look, holding->holder)->is_several &&
		    g_strv_contains(containers, look_type(look, holding->type)->name) &&
		    (!largest[holding->holder] ||
		     block->size_bytes > largest[holding->holder]->size_bytes))
			largest[holding->holder] = block;
	}
	FOR_EACH(struct holding, holding, look->holdings) {
		const struct type_stats *type = look_type(look, holding->type);
		const struct listed_block *block =
			holding->holder == NO_HOLDER ? NULL : largest[holding->holder];
		if (type->kind != TYPE_PYTHON && type->kind != TYPE_CONTAINER)
			continue;

		if (free_lists_have_type(type->name))
			holding->probable_node = NO_NODE;
		if (block && holding->probable_node == NO_NODE) {
			struct listed_stack stack =
				g_array_index(stacks, struct listed_stack, block->stack);
			holding->probable_node = stack.node;
			holding->probable_end = stack.end;
		}
	}
}

void probable_assign(struct look *look, const struct block_table *blocks,
		     const uint32_t *holding_of, const struct block_list *tracked,
		     bool tracks_every_block)
{
	FOR_EACH(struct holding, holding, look->holdings) {
		holding->older_blocks = holding->older_bytes = NOT_MEASURED;
		holding->probable_node = NO_NODE;
		holding->probable_end = STACK_BROKEN;
	}
	if (!tracked || !look->holdings->len)
		return;

	g_autofree uint8_t *bits = g_malloc0(blocks->count / 8 + 1);
	g_autofree struct holding_tally *tallies =
		g_new0(struct holding_tally, look->holdings->len);
	g_autoptr(GHashTable) by_size = like_set_new();
	g_autoptr(GHashTable) by_both = like_set_new();
	struct probable_join join = { blocks, holding_of, bits, tallies, by_size, by_both };

	for (size_t i = 0; i < tracked->count; i++)
		match_tracked(&join, &tracked->blocks[i],
			      listed_block_weight(tracked, &tracked->blocks[i]));
	count_older(&join);
	choose_stacks(&join, tracked->stacks, look);
	choose_fillers(&join, tracked->stacks, look);

	for (uint32_t i = 0; tracks_every_block && i < look->holdings->len; i++) {
		holding_at(look, i)->older_blocks = tallies[i].older_blocks;
		holding_at(look, i)->older_bytes = tallies[i].older_bytes;
	}
}

static char *holding_key(const struct look *look, const struct holding *holding)
{
	const char *type = look_type(look, holding->type)->name;
	const char *holder =
		holding->holder == NO_HOLDER ? "" : look_holder(look, holding->holder)->name;

	return g_strdup_printf("%zu %s%s", strlen(type), type, holder);
}

void probable_inherit(struct look *look, const struct look *earlier)
{
	g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	FOR_EACH(struct holding, holding, earlier->holdings) {
		if (holding->probable_node != NO_NODE)
			g_hash_table_insert(known, holding_key(earlier, holding), holding);
	}
	FOR_EACH(struct holding, holding, look->holdings) {
		g_autofree char *key = holding_key(look, holding);
		const struct holding *before = g_hash_table_lookup(known, key);
		if (before && holding->probable_node == NO_NODE) {
			holding->probable_node = before->probable_node;
			holding->probable_end = before->probable_end;
		}
	}
}
