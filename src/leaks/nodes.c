#include "leaks/nodes.h"

#include "base/page.h"
#include "heap/walk.h"
#include "leaks/thread_layout.h"
#include "ptrace/tracee.h"

#define RADIX_BITS 11
#define BYTES_PER_NODE 40 /* in the table, the graph and its searches */
#define HEADER_BYTES 8	  /* between two blocks, too few for a free one with a pointer to hide */
#define FEWEST_SPANS 1024

/* The target waits for this, so it is a radix sort, over only the bits that differ. */
static void sort_by_address(struct block_list *list)
{
	g_autofree struct listed_block *spare = g_new(struct listed_block, list->count);
	uint64_t differing = 0;

	for (size_t i = 1; i < list->count; i++)
		differing |= list->blocks[i].address ^ list->blocks[0].address;
	while (differing) {
		unsigned shift = __builtin_ctzll(differing);
		const uint64_t mask = (1 << RADIX_BITS) - 1;
		size_t next[(1 << RADIX_BITS) + 1] = { 0 };

		for (size_t i = 0; i < list->count; i++)
			next[(list->blocks[i].address >> shift & mask) + 1]++;
		for (size_t digit = 1; digit <= mask; digit++)
			next[digit] += next[digit - 1];
		for (size_t i = 0; i < list->count; i++)
			spare[next[list->blocks[i].address >> shift & mask]++] = list->blocks[i];

		struct listed_block *sorted = spare;
		spare = list->blocks;
		list->blocks = sorted;
		differing &= ~(mask << shift);
	}
}

/* A block that overlaps another, or is not mapped, was freed unseen or is part of a pool. */
static void drop_impossible(struct block_list *list, const struct memory_view *memory)
{
	const struct map_entry *region = NULL;
	uint64_t covered_to = 0;
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct span block = listed_span(&list->blocks[i]);
		bool overlaps = block.start < covered_to ||
				(i + 1 < list->count && list->blocks[i + 1].address < block.end);
		covered_to = MAX(covered_to, block.end);
		if (!region || block.start >= region->end)
			region = spans_find(memory->regions, block.start);
		if (region && !overlaps && block.end < ADDRESS_LIMIT)
			list->blocks[kept++] = list->blocks[i];
	}
	list->left_out += list->count - kept;
	list->count = kept;
}

void nodes_begin(struct nodes *nodes, const struct memory_view *memory)
{
	sort_by_address(nodes->list);
	drop_impossible(nodes->list, memory);
	if (nodes->list->left_out)
		nodes->footprint = NULL;
}

enum match {
	MATCH_SAME,	/* the walk's block is the tracked one, with slack or padding */
	MATCH_WITHIN,	/* the walk's block is a pool that the tracked one was cut from */
	MATCH_UNKNOWN,	/* the walk says nothing of that memory */
	MATCH_DISPUTED, /* it says that no such block is live */
	MATCH_EARLY,	/* likewise, but the allocator has yet to return it */
};

struct joiner {
	const struct block_list *list;
	GHashTable *in_registers;
	const struct block_table *walked;
	const GArray *areas, *unread;
	uint32_t next; /* the first of the walk's blocks that ends past the tracked one's start */
};

/* The words in the registers of the threads that may be in an allocator. */
static GHashTable *find_register_words(const GArray *threads)
{
	GHashTable *found = g_hash_table_new(NULL, NULL);

	for (guint i = 0; threads && i < threads->len; i++) {
		const struct held_thread *thread = &g_array_index(threads, struct held_thread, i);
		g_autoptr(GArray) words = ARRAY_OF(uint64_t);

		if (memory_view_is_busy_call(system_call_in(&thread->registers).number))
			registers_append_live(&thread->registers, NULL, words);
		FOR_EACH(const uint64_t, word, words)
			g_hash_table_add(found, GSIZE_TO_POINTER(*word));
	}
	return found;
}

/* A probe reports a block as soon as the result is in a register, which may be before the allocator
 * has taken it off a free list. A busy thread is often stopped right there. */
static enum match disagreement(const struct joiner *joiner, struct span tracked)
{
	return g_hash_table_contains(joiner->in_registers, GSIZE_TO_POINTER(tracked.start))
		       ? MATCH_EARLY
		       : MATCH_DISPUTED;
}

/* For tracked blocks in rising order. */
static enum match match(struct joiner *joiner, size_t index)
{
	const struct block_list *list = joiner->list;
	const struct block_table *walked = joiner->walked;
	struct span tracked = listed_span(&list->blocks[index]);

	while (joiner->next < walked->count &&
	       block_span(&walked->blocks[joiner->next]).end <= tracked.start)
		joiner->next++;
	if (joiner->next == walked->count ||
	    block_address(&walked->blocks[joiner->next]) >= tracked.end)
		return spans_overlap(joiner->areas, tracked) >
				       spans_overlap(joiner->unread, tracked)
			       ? disagreement(joiner, tracked)
			       : MATCH_UNKNOWN;

	struct span found = block_span(&walked->blocks[joiner->next]);
	if (tracked.start < found.start || tracked.end > found.end)
		return disagreement(joiner, tracked);

	bool is_alone = (!index || list->blocks[index - 1].address < found.start) &&
			(index + 1 == list->count || list->blocks[index + 1].address >= found.end);
	uint64_t alignment = tracked.start & -tracked.start;
	uint64_t most_bytes = 2 * (tracked.end - tracked.start + alignment) + page_bytes();
	return is_alone && found.end - found.start <= most_bytes ? MATCH_SAME : MATCH_WITHIN;
}

static void add_node(struct nodes *nodes, struct span block, uint32_t listed)
{
	nodes->listed[nodes->own_blocks.count] = listed;
	block_table_add(&nodes->own_blocks, block, 0);
}

/* What is left of a pool counts as a root. */
static void merge(struct nodes *nodes, struct joiner joiner)
{
	const struct heap_block *walked = joiner.walked->blocks;
	uint32_t copied = 0;

	for (size_t i = 0; i < joiner.list->count; i++) {
		enum match kind = match(&joiner, i);
		if (kind == MATCH_EARLY)
			continue;
		for (; copied < joiner.next; copied++)
			add_node(nodes, block_span(&walked[copied]), NO_BLOCK);
		if (kind == MATCH_SAME) {
			add_node(nodes, block_span(&walked[copied++]), i);
			continue;
		}
		if (kind == MATCH_WITHIN && copied == joiner.next) {
			struct span pool = block_span(&walked[copied++]);
			g_array_append_val(nodes->unread, pool);
		}
		add_node(nodes, listed_span(&joiner.list->blocks[i]), i);
	}
	for (; copied < joiner.walked->count; copied++)
		add_node(nodes, block_span(&walked[copied]), NO_BLOCK);
	spans_join(nodes->unread);
}

void nodes_join(struct nodes *nodes, struct block_table *walked, const GArray *areas,
		const GArray *unread)
{
	static const struct block_table none;
	const struct block_list *list = nodes->list;
	g_autoptr(GHashTable) in_registers = find_register_words(nodes->threads);
	struct joiner joiner = { list, in_registers, walked, areas, unread, 0 };
	uint32_t added = 0;

	nodes_clear(nodes);
	nodes->disputed = ARRAY_OF(uint32_t);
	nodes->listed = g_new(uint32_t, walked->count + 1);
	memset(nodes->listed, 0xff, walked->count * sizeof(*nodes->listed));
	for (uint32_t i = 0; i < list->count; i++) {
		enum match kind = match(&joiner, i);
		if (kind == MATCH_SAME)
			nodes->listed[joiner.next] = i;
		if (kind == MATCH_DISPUTED)
			g_array_append_val(nodes->disputed, i);
		added += kind != MATCH_SAME && kind != MATCH_EARLY;
	}

	/* A walk that is wrong about a tracked block may be wrong about others. */
	bool is_trusted = !nodes->disputed->len;
	nodes->areas = is_trusted ? g_array_copy((GArray *)areas) : ARRAY_OF(struct span);
	nodes->unread = is_trusted ? g_array_copy((GArray *)unread) : ARRAY_OF(struct span);
	nodes->is_walked = !added && areas->len;
	nodes->blocks = added ? &nodes->own_blocks : walked;
	if (!added)
		return;

	if (!is_trusted)
		joiner = (struct joiner){
			list, in_registers, &none, nodes->areas, nodes->unread, 0
		};
	joiner.next = 0;
	nodes->listed = g_renew(uint32_t, nodes->listed, joiner.walked->count + list->count);
	merge(nodes, joiner);
	block_table_index(nodes->blocks);
}

bool nodes_complete_walk(struct nodes *nodes, struct block_table *walked, const GArray *unread)
{
	uint32_t same = 0;

	if (nodes->blocks == walked || nodes->disputed->len)
		return nodes->blocks == walked;
	for (uint32_t i = 0; i < nodes->blocks->count; i++) {
		struct span block = block_span(&nodes->blocks->blocks[i]);

		if (same < walked->count && block_address(&walked->blocks[same]) == block.start &&
		    block_span(&walked->blocks[same]).end == block.end)
			same++;
		else if (spans_overlap(unread, block) < block.end - block.start)
			return false;
	}
	block_table_clear(walked);
	*walked = nodes->own_blocks;
	nodes->own_blocks = (struct block_table){ 0 };
	nodes->blocks = walked;
	return true;
}

struct node_sink {
	struct walk_sink sink;
	const struct block_list *list;
	size_t next; /* the first tracked block that ends past the start of the latest piece */

	struct block_table blocks;
	uint64_t most_blocks; /* 0 once only tracked ones are kept */

	GArray *roots; /* struct span: unread pieces, and the live blocks that are not kept */
	uint64_t most_roots;
	uint64_t gap_bytes; /* roots that are no further apart are one */
};

/* To stay within its memory, it lets ever larger free ranges count as roots too. */
static void add_root_span(struct node_sink *sink, struct span span)
{
	GArray *roots = sink->roots;
	struct span *last = roots->len ? &g_array_index(roots, struct span, roots->len - 1) : NULL;

	if (last && span.start - last->end <= sink->gap_bytes) {
		last->end = span.end;
		return;
	}
	g_array_append_val(roots, span);
	if (roots->len < sink->most_roots)
		return;
	while (roots->len > sink->most_roots / 2) {
		sink->gap_bytes *= 4;
		FOR_EACH(struct span, root, roots)
			root->end += sink->gap_bytes;
		spans_join(roots);
		FOR_EACH(struct span, root, roots)
			root->end -= sink->gap_bytes;
	}
}

static bool has_tracked(struct node_sink *sink, struct span piece)
{
	const struct listed_block *blocks = sink->list->blocks;
	size_t low = sink->next, high = sink->list->count;

	if (low && listed_span(&blocks[low - 1]).end > piece.start)
		low = 0;
	for (size_t step = 1; low < high; step *= 2) {
		size_t middle = low + MIN(step - 1, (high - low) / 2);
		if (listed_span(&blocks[middle]).end <= piece.start)
			low = middle + 1;
		else
			high = middle;
	}
	sink->next = low;
	return low < sink->list->count && blocks[low].address < piece.end;
}

static void drop_untracked(struct node_sink *sink)
{
	struct block_table all = sink->blocks;

	sink->most_blocks = 0;
	sink->blocks = (struct block_table){ 0 };
	for (uint32_t i = 0; i < all.count; i++)
		sink->sink.sink.piece(&sink->sink.sink, PIECE_BLOCK, block_span(&all.blocks[i]));
	block_table_clear(&all);
}

static void take_piece(struct heap_sink *heap_sink, enum piece_kind kind, struct span piece)
{
	struct node_sink *sink = (struct node_sink *)heap_sink;

	if (kind == PIECE_BLOCK && (sink->most_blocks || has_tracked(sink, piece))) {
		block_table_add(&sink->blocks, piece, 0);
		if (sink->blocks.count == sink->most_blocks)
			drop_untracked(sink);
	} else if (kind == PIECE_BLOCK || kind == PIECE_UNREAD) {
		add_root_span(sink, piece);
	}
}

static void skip_arena(struct heap_sink *sink G_GNUC_UNUSED, struct arena_facts arena G_GNUC_UNUSED)
{
}

static void skip_area(struct heap_sink *sink G_GNUC_UNUSED, struct span area G_GNUC_UNUSED,
		      uint32_t arena G_GNUC_UNUSED)
{
}

static void skip_allocator(struct walk_sink *sink G_GNUC_UNUSED, const char *name G_GNUC_UNUSED)
{
}

void nodes_walk(struct nodes *nodes, struct memory_view *memory, uint64_t max_bytes,
		bool wants_untracked)
{
	uint64_t spare_bytes =
		max_bytes - MIN(max_bytes, nodes->list->count * sizeof(struct listed_block));
	g_autoptr(GArray) roots = ARRAY_OF(struct span);
	struct node_sink sink = {
		{ { skip_arena, skip_area, take_piece }, skip_allocator },
		nodes->list,
		.most_blocks = wants_untracked ? MIN(spare_bytes / BYTES_PER_NODE, MOST_BLOCKS) : 0,
		.roots = roots,
		/* There are three copies of them, and the nodes need most of the room. */
		.most_roots = MAX(spare_bytes / 16 / sizeof(struct span), FEWEST_SPANS),
		.gap_bytes = HEADER_BYTES,
	};

	nodes_clear(nodes);
	g_autoptr(GArray) areas = heap_walk(memory, &sink.sink);
	spans_join(roots);
	block_table_index(&sink.blocks);
	nodes_join(nodes, &sink.blocks, areas, roots);
	nodes->is_walked &= sink.gap_bytes == HEADER_BYTES;
	if (nodes->blocks == &sink.blocks)
		nodes->own_blocks = sink.blocks;
	else
		block_table_clear(&sink.blocks);
	nodes->blocks = &nodes->own_blocks;
}

uint64_t nodes_bytes(const struct nodes *nodes)
{
	return nodes->list->count * sizeof(struct listed_block) +
	       (uint64_t)nodes->blocks->count * BYTES_PER_NODE +
	       2 * sizeof(struct span) * nodes->unread->len;
}

void nodes_clear(struct nodes *nodes)
{
	block_table_clear(&nodes->own_blocks);
	g_clear_pointer(&nodes->listed, g_free);
	g_clear_pointer(&nodes->areas, g_array_unref);
	g_clear_pointer(&nodes->unread, g_array_unref);
	g_clear_pointer(&nodes->disputed, g_array_unref);
	nodes->blocks = NULL;
}
