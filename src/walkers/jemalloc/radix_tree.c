#include "walkers/jemalloc/radix_tree.h"

#include "base/span_tree.h"
#include "walkers/jemalloc/bases.h"
#include "walkers/jemalloc/extent.h"

/* A slot of one word has flags below its record's address, and the size class above. */
#define RECORD_MASK UINT64_C(0xffffffffffc0)
#define RECORD_BITS 48
#define FLAG_BITS 5

#define LIKELY_GLOBALS_BYTES (16 << 20)
#define MOST_POINTERS (1 << 16)
#define MOST_TRIED_POINTERS 512
#define MOST_TRIED_LEAVES 4
#define MOST_TRIED_SLOTS 64
#define NEIGHBOUR_BYTES 128

/* The bits of an address that each level takes, from the top. They follow from the page size, and
 * from whether the machine that built jemalloc had addresses of 48 bits or of 57. */
static const struct tree_shape {
	unsigned root_bits, middle_bits, leaf_bits, page_shift;
	unsigned slot_bytes;
} shapes[] = {
	{ 18, 0, 18, 12, 8 },	{ 17, 0, 17, 14, 8 },	{ 16, 0, 16, 16, 8 },
	{ 15, 15, 15, 12, 16 }, { 14, 14, 15, 14, 16 }, { 13, 14, 14, 16, 16 },
};

struct tree_leaf {
	struct span pages;
	uint64_t address;
};

/* A guess at a tree. */
struct tree_trial {
	const struct memory_view *memory;
	const GArray *bases;
	const struct tree_shape *shape;
	struct jemalloc_layout layout;
};

static uint64_t leaf_reach(const struct tree_shape *shape)
{
	return UINT64_C(1) << (shape->leaf_bits + shape->page_shift);
}

static uint64_t root_slot_reach(const struct tree_shape *shape)
{
	return leaf_reach(shape) << shape->middle_bits;
}

static struct span leaf_at(const struct tree_shape *shape, uint64_t address)
{
	return (struct span){ address,
			      address + ((uint64_t)shape->slot_bytes << shape->leaf_bits) };
}

/* What a slot of the root points to. */
static struct span child_at(const struct tree_shape *shape, uint64_t address)
{
	if (!shape->middle_bits)
		return leaf_at(shape, address);
	return (struct span){ address, address + (sizeof(uint64_t) << shape->middle_bits) };
}

static bool may_be_node(const GArray *bases, struct span node)
{
	const struct jemalloc_base *base = spans_find(bases, node.start);
	return base && !base->arena && node.start % JEMALLOC_LINE_BYTES == 0 &&
	       node.end <= base->span.end;
}

/* The start of an extent whose own slot is in this leaf, or 0. */
static uint64_t extent_of_leaf(const struct tree_trial *trial, uint64_t leaf)
{
	const struct tree_shape *shape = trial->shape;
	uint64_t record[JEMALLOC_MOST_RECORD_WORDS];
	struct jemalloc_extent extent;
	struct word_reader slots;

	word_reader_start(&slots, trial->memory, leaf_at(shape, leaf));
	for (unsigned i = 0; i < MOST_TRIED_SLOTS && word_reader_next(&slots); i++) {
		if (!spans_find(trial->bases, slots.value & RECORD_MASK))
			continue;
		memory_view_words(trial->memory, slots.value & RECORD_MASK, record,
				  jemalloc_record_words(&trial->layout));
		if (!jemalloc_extent_parse(&trial->layout, record, &extent))
			continue;
		uint64_t index = extent.span.start % leaf_reach(shape) >> shape->page_shift;
		if (slots.address == leaf + index * shape->slot_bytes)
			return extent.span.start;
	}
	return 0;
}

static uint64_t extent_of_child(const struct tree_trial *trial, uint64_t child)
{
	const struct tree_shape *shape = trial->shape;
	struct word_reader leaves;

	if (!shape->middle_bits)
		return extent_of_leaf(trial, child);
	word_reader_start(&leaves, trial->memory, child_at(shape, child));
	for (unsigned i = 0; i < MOST_TRIED_LEAVES && word_reader_next(&leaves); i++) {
		if (!may_be_node(trial->bases, leaf_at(shape, leaves.value)))
			continue;
		uint64_t start = extent_of_leaf(trial, leaves.value);
		uint64_t index = start % root_slot_reach(shape) / leaf_reach(shape);
		if (start && leaves.address == child + index * sizeof(uint64_t))
			return start;
	}
	return 0;
}

/* Each thread remembers some leaves too, but with a key beside each. */
static bool has_only_children_around(const struct tree_trial *trial, struct span root,
				     uint64_t slot)
{
	struct word_reader words;

	word_reader_start(&words, trial->memory,
			  (struct span){ slot - MIN(slot - root.start, NEIGHBOUR_BYTES),
					 MIN(root.end, slot + NEIGHBOUR_BYTES) });
	while (word_reader_next(&words)) {
		if (!may_be_node(trial->bases, child_at(trial->shape, words.value)))
			return false;
	}
	return true;
}

/* If the word at `slot` is one of the root's, any extent below it tells which. */
static bool find_root(const struct tree_trial *trial, uint64_t slot, uint64_t child,
		      struct span *out)
{
	uint64_t start = extent_of_child(trial, child);
	uint64_t offset = start / root_slot_reach(trial->shape) * sizeof(uint64_t);
	uint64_t root_bytes = sizeof(uint64_t) << trial->shape->root_bits;

	if (!start || offset > slot)
		return false;
	*out = (struct span){ slot - offset, slot - offset + root_bytes };
	return spans_overlap(trial->memory->regions, *out) == root_bytes &&
	       has_only_children_around(trial, *out, slot);
}

/* Nodes may not overlap, so that a tree takes no longer to walk than its memory to read. */
static bool take_node(const GArray *bases, GTree *taken, struct span node)
{
	if (!may_be_node(bases, node) || span_tree_first(taken, node.start, node.end))
		return false;
	span_tree_insert(taken, &node, sizeof(node));
	return true;
}

static void add_leaf(GArray *leaves, const struct tree_shape *shape, uint64_t start,
		     uint64_t address)
{
	struct tree_leaf leaf = { { start, start + leaf_reach(shape) }, address };
	g_array_append_val(leaves, leaf);
}

static GArray *read_leaves(const struct tree_trial *trial, struct span root, GTree *taken)
{
	const struct tree_shape *shape = trial->shape;
	GArray *leaves = ARRAY_OF(struct tree_leaf);
	struct word_reader children, middle;

	word_reader_start(&children, trial->memory, root);
	while (word_reader_next(&children)) {
		struct span child = child_at(shape, children.value);
		uint64_t start = (children.address - root.start) / 8 * root_slot_reach(shape);

		if (!take_node(trial->bases, taken, child))
			continue;
		if (!shape->middle_bits) {
			add_leaf(leaves, shape, start, child.start);
			continue;
		}
		word_reader_start(&middle, trial->memory, child);
		while (word_reader_next(&middle)) {
			uint64_t offset = (middle.address - child.start) / 8 * leaf_reach(shape);
			if (take_node(trial->bases, taken, leaf_at(shape, middle.value)))
				add_leaf(leaves, shape, start + offset, middle.value);
		}
	}
	return leaves;
}

struct tree_search {
	const struct memory_view *memory;
	const GArray *bases;
	GArray *trees;
	GArray *pointers;
	GTree *taken; /* the roots and nodes */
	unsigned tried_pointers;
};

static void try_pointer(struct tree_search *search, uint64_t slot, uint64_t child,
			struct jemalloc_build build)
{
	for (const struct tree_shape *shape = shapes; shape < shapes + G_N_ELEMENTS(shapes);
	     shape++) {
		struct tree_trial trial = { search->memory, search->bases, .shape = shape };
		struct jemalloc_tree tree = { .slot_bytes = shape->slot_bytes };

		if (!may_be_node(search->bases, child_at(shape, child)))
			continue;
		jemalloc_layout_init(&trial.layout, build, shape->page_shift);
		if (!find_root(&trial, slot, child, &tree.root) ||
		    span_tree_first(search->taken, tree.root.start, tree.root.end))
			continue;
		span_tree_insert(search->taken, &tree.root, sizeof(tree.root));
		tree.layout = trial.layout;
		tree.leaves = read_leaves(&trial, tree.root, search->taken);
		g_array_append_val(search->trees, tree);
		return;
	}
}

static void search_range(struct tree_search *search, struct span range)
{
	struct word_reader words;

	word_reader_start(&words, search->memory, range);
	while (search->pointers->len < MOST_POINTERS && word_reader_next(&words)) {
		if (words.value % JEMALLOC_LINE_BYTES)
			continue;
		const struct jemalloc_base *base = spans_find(search->bases, words.value);
		if (!base || spans_find(search->bases, words.address) ||
		    span_tree_first(search->taken, words.value, words.value + 1))
			continue;
		g_array_append_val(search->pointers, words.value);
		if (!base->arena && search->tried_pointers++ < MOST_TRIED_POINTERS)
			try_pointer(search, words.address, words.value, base->build);
	}
}

static void search_globals(struct tree_search *search, uint64_t from_offset, uint64_t to_offset)
{
	FOR_EACH(const struct map_entry, region, search->memory->regions) {
		uint64_t bytes = region->end - region->start;

		if (region->is_writable && bytes > from_offset &&
		    memory_view_may_hold_globals(search->memory, region))
			search_range(search,
				     (struct span){ region->start + from_offset,
						    region->start + MIN(bytes, to_offset) });
	}
}

static void clear_tree(void *tree)
{
	g_array_unref(((struct jemalloc_tree *)tree)->leaves);
}

GArray *jemalloc_trees_find(const struct memory_view *memory, const GArray *bases, GArray *pointers)
{
	g_autoptr(GTree) taken = span_tree_new();
	struct tree_search search = { memory, bases, ARRAY_OF(struct jemalloc_tree), pointers,
				      .taken = taken };
	unsigned allocators = 0;

	g_array_set_clear_func(search.trees, clear_tree);
	FOR_EACH(const struct jemalloc_base, base, bases)
		allocators += !base->older && !base->arena;

	/* A whole heap can be part of the region that has a module's zeroed variables. */
	search_globals(&search, 0, LIKELY_GLOBALS_BYTES);
	if (search.trees->len < allocators)
		search_globals(&search, LIKELY_GLOBALS_BYTES, UINT64_MAX);
	g_array_sort(pointers, compare_leading_u64);
	return search.trees;
}

static bool start_leaf(struct jemalloc_slots *slots, const struct memory_view *memory)
{
	const struct jemalloc_tree *tree = slots->tree;

	word_reader_start(&slots->words, memory, (struct span){ 0 });
	if (slots->leaf >= tree->leaves->len)
		return false;
	const struct tree_leaf *leaf = &g_array_index(tree->leaves, struct tree_leaf, slots->leaf);
	if (leaf->pages.start >= slots->range.end)
		return false;

	uint64_t first = MAX(slots->range.start, leaf->pages.start) - leaf->pages.start;
	uint64_t end = MIN(slots->range.end, leaf->pages.end) - leaf->pages.start;
	unsigned shift = tree->layout.page_shift;
	word_reader_start(&slots->words, memory,
			  (struct span){ leaf->address + (first >> shift) * tree->slot_bytes,
					 leaf->address + (end >> shift) * tree->slot_bytes });
	return true;
}

void jemalloc_slots_start(struct jemalloc_slots *slots, const struct memory_view *memory,
			  const struct jemalloc_tree *tree, struct span range)
{
	slots->tree = tree;
	slots->range = range;
	slots->leaf = spans_from(tree->leaves, range.start);
	start_leaf(slots, memory);
}

/* A slot of two words has the class and the flags in the second. */
static struct jemalloc_use use_of_slot(const struct jemalloc_tree *tree,
				       const struct word_reader *words)
{
	if (tree->slot_bytes == sizeof(uint64_t))
		return (struct jemalloc_use){ words->value >> RECORD_BITS, words->value & 1 };
	uint64_t second = word_reader_second(words);
	if (tree->layout.build.is_before_5_3)
		return (struct jemalloc_use){ second, second >> 32 & 1 };
	return (struct jemalloc_use){ second >> FLAG_BITS, second & 1 };
}

bool jemalloc_slots_next(struct jemalloc_slots *slots)
{
	const struct jemalloc_tree *tree = slots->tree;

	do {
		while (word_reader_next(&slots->words)) {
			const struct tree_leaf *leaf =
				&g_array_index(tree->leaves, struct tree_leaf, slots->leaf);
			unsigned offset = slots->words.address - leaf->address;
			uint64_t index = offset / tree->slot_bytes;

			slots->record = slots->words.value & RECORD_MASK;
			slots->use = use_of_slot(tree, &slots->words);
			slots->page = leaf->pages.start + (index << tree->layout.page_shift);
			if (slots->record && offset % tree->slot_bytes == 0)
				return true;
		}
		slots->leaf++;
	} while (start_leaf(slots, slots->words.memory));
	return false;
}
