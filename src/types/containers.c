#include "types/containers.h"

#include "heap/large_array.h"
#include "types/cxx_library.h"
#include "types/deques.h"
#include "types/hash_tables.h"
#include "types/list_nodes.h"
#include "types/strings_vectors.h"
#include "types/tree_nodes.h"

#define WINDOW_BYTES (16 << 10)
#define LARGE_BYTES 1024
#define LONGEST_OWNER_BYTES (8 * DEQUE_OWNER_WORDS)
#define MOST_GUARD_BYTES (1 << 20)
/* An array is read to confirm it and to follow it, and its owner may have a few copies. */
#define SPARE_READS 8

/* Words that call for a lookup. They are in the view's buffer, so the batch is emptied before that
 * is filled again. */
struct pending_lookup {
	enum note_kind kind;
	uint32_t block; /* of a node */
	struct owner owner;
};

struct container_pass {
	struct container_search search;
	struct span bounds; /* of the blocks */
	uint64_t largest_bytes;
	bool starts_large_block[1 << TAG_BITS]; /* by an address's tag */
	bool takes_weak_shapes;

	size_t pending_count;
	uint64_t targets[BLOCKS_AT_ONCE];
	struct pending_lookup pending[BLOCKS_AT_ONCE];
};

static void note_links(struct container_search *search, const struct pending_lookup *node,
		       uint32_t target)
{
	const struct refinement *refinement = &search->refinement;

	if (node->kind == NOTE_TREE_LINKS)
		tree_note_node(search, node->block, node->owner.words, target);
	else if (target != NO_BLOCK && type_of_block(refinement, target)->kind == TYPE_CLASS)
		search->notes[node->block] = (struct block_note){ .kind = NOTE_POINTS_TO_OBJECT };
	else if (node->kind == NOTE_TWO_LINKS)
		list_note_node(search, node->block, node->owner.words, target);
	else if (target != NO_BLOCK)
		search->notes[node->block] =
			(struct block_note){ .next = target, .kind = node->kind };
}

static void look_up_pending(struct container_pass *pass)
{
	struct container_search *search = &pass->search;
	uint32_t blocks[BLOCKS_AT_ONCE];

	blocks_starting_at(search->refinement.table, pass->targets, pass->pending_count, blocks);
	for (size_t i = 0; i < pass->pending_count; i++) {
		if (pass->pending[i].kind < NOTE_ONE_LINK && blocks[i] != NO_BLOCK)
			__builtin_prefetch(&search->notes[blocks[i]]);
	}
	for (size_t i = 0; i < pass->pending_count; i++) {
		const struct pending_lookup *item = &pass->pending[i];
		uint32_t target = blocks[i];

		if (item->kind >= NOTE_ONE_LINK)
			note_links(search, item, target);
		else if (target != NO_BLOCK && item->kind == NOTE_STRING)
			string_propose(search, &item->owner, target);
		else if (target != NO_BLOCK)
			vector_propose(search, &item->owner, target);
	}
	pass->pending_count = 0;
}

static inline struct pending_lookup *add_pending(struct container_pass *pass, enum note_kind kind,
						 uint64_t target)
{
	if (pass->pending_count == BLOCKS_AT_ONCE)
		look_up_pending(pass);
	pass->targets[pass->pending_count] = target;
	pass->pending[pass->pending_count].kind = kind;
	return &pass->pending[pass->pending_count++];
}

static inline void add_node(struct container_pass *pass, enum note_kind kind, uint64_t target,
			    uint32_t block, const uint64_t *words)
{
	struct pending_lookup *node = add_pending(pass, kind, target);

	node->block = block;
	node->owner.words = words;
}

static inline const uint64_t *read_ahead(struct container_pass *pass, uint64_t address,
					 uint64_t count)
{
	struct memory_view *memory = pass->search.refinement.memory;

	if (address < memory->buffered.start || address + count > memory->buffered.end)
		look_up_pending(pass);
	return memory_view_ahead(memory, address, count);
}

static inline bool is_in_bounds(const struct container_pass *pass, uint64_t word)
{
	return word - pass->bounds.start < pass->bounds.end - pass->bounds.start && word % 8 == 0;
}

/* Spares most lookups: three pointers are often in order, but far apart. */
static inline bool may_have_room(const struct container_pass *pass, uint64_t start, uint64_t bytes)
{
	return bytes < LARGE_BYTES ||
	       (bytes <= pass->largest_bytes && pass->starts_large_block[address_tag(start)]);
}

/* Every owner begins with a pointer to a block, and the next word tells which it could be. */
G_ALWAYS_INLINE static inline void try_owner(struct container_pass *pass, uint64_t address,
					     const uint64_t *words, size_t count, bool is_sure)
{
	uint64_t start = words[0], second = words[1], third = words[2];

	if (may_have_room(pass, start, third - start) && second - start <= third - start &&
	    third != start && pass->takes_weak_shapes)
		add_pending(pass, NOTE_VECTOR, start)->owner =
			(struct owner){ address, words, is_sure };
	if (second >= pass->largest_bytes)
		return;
	if (count >= STRING_OWNER_WORDS && second <= third && third >= LEAST_STRING_CAPACITY &&
	    may_have_room(pass, start, third) && pass->takes_weak_shapes)
		add_pending(pass, NOTE_STRING, start)->owner =
			(struct owner){ address, words, is_sure };
	if (count >= HASH_OWNER_WORDS && may_be_hash_table(words))
		hash_table_propose(&pass->search, &(struct owner){ address, words, is_sure });
	if (count >= DEQUE_OWNER_WORDS && may_be_deque(words))
		deque_propose(&pass->search, &(struct owner){ address, words, is_sure });
}

/* For owners that begin in the first WINDOW_BYTES of `count` words. */
G_ALWAYS_INLINE static inline void scan_words(struct container_pass *pass, uint64_t address,
					      const uint64_t *words, size_t count, bool is_sure)
{
	uint64_t lowest = pass->bounds.start, width = pass->bounds.end - lowest;
	size_t starts = MIN(MAX(count, 2) - 2, WINDOW_BYTES / 8);

	for (size_t i = 0; i < starts; i++) {
		if (G_UNLIKELY(words[i] - lowest < width) && words[i] % 8 == 0)
			try_owner(pass, address + 8 * i, &words[i], count - i, is_sure);
	}
}

/* Only its pages that are in runs. */
static void scan_span(struct container_pass *pass, struct span span, bool is_sure)
{
	const struct memory_view *memory = pass->search.refinement.memory;
	const struct span *runs = (const void *)memory->runs->data;

	for (size_t i = spans_from(memory->runs, span.start);
	     i < memory->runs->len && runs[i].start < span.end; i++) {
		for (uint64_t at = MAX(span.start, runs[i].start);
		     at < MIN(span.end, runs[i].end) && !memory_view_has_failed(memory);
		     at += WINDOW_BYTES) {
			/* An owner may go on into the next run, as from .data into .bss. */
			uint64_t count = MIN(MIN(span.end, runs[i].end + LONGEST_OWNER_BYTES) - at,
					     WINDOW_BYTES + LONGEST_OWNER_BYTES);
			scan_words(pass, at, read_ahead(pass, at, count), count / 8, is_sure);
		}
	}
}

/* Free memory is full of owners that are left over, so a region that has blocks is not scanned. But
 * a thread's stack, which follows a guard, may have merged with the mapping above it. */
static struct span part_outside_heap(const struct refinement *refinement,
				     const struct map_entry *region)
{
	const struct block_table *table = refinement->table;
	uint32_t block = block_table_from(refinement->table, region->start);
	bool is_first = region == (const void *)refinement->memory->regions->data;
	bool follows_guard = !is_first && !region[-1].is_accessible &&
			     region[-1].end == region->start &&
			     region[-1].end - region[-1].start <= MOST_GUARD_BYTES;

	if (block == table->count || start_of_block(refinement, block) >= region->end)
		return (struct span){ region->start, region->end };
	return (struct span){ region->start,
			      follows_guard ? start_of_block(refinement, block) : region->start };
}

static void scan_outside_heap(struct container_pass *pass)
{
	const struct refinement *refinement = &pass->search.refinement;

	FOR_EACH(const struct loaded_file, file, refinement->files) {
		uint32_t block = block_table_from(refinement->table, file->span.start);
		struct span span = file->span;
		if (block < refinement->table->count)
			span.end = MIN(span.end, start_of_block(refinement, block));
		scan_span(pass, span, true);
	}
	FOR_EACH(const struct map_entry, region, refinement->memory->regions) {
		const struct loaded_file *file =
			loaded_files_find(refinement->files, region->start);
		struct span part = part_outside_heap(refinement, region);
		part.start = file ? file->span.end : part.start;
		if (region->is_writable && !region->is_break && part.start < part.end)
			scan_span(pass, part, false);
	}
}

static bool is_waiting(const struct block_note *note)
{
	return note->kind == NOTE_STRING || note->kind == NOTE_VECTOR;
}

static inline void try_node(struct container_pass *pass, uint32_t block, const uint64_t *words,
			    uint64_t size)
{
	uint64_t next = words[LIST_NEXT];

	if (may_be_tree_node(words, size)) {
		add_node(pass, NOTE_TREE_LINKS, words[TREE_PARENT], block, words);
		return;
	}
	if (!next || next % 8 || next >> 48)
		return;

	/* Either of a list node's links may lead to a header, which can be anywhere. */
	uint64_t previous = size >= 8 * LIST_HEADER_WORDS ? words[LIST_PREVIOUS] : 0;
	bool has_two =
		previous && previous % 8 == 0 && previous >> 48 == 0 &&
		(is_in_bounds(pass, next) || is_in_bounds(pass, previous) || next == previous);
	if ((has_two || is_in_bounds(pass, next)) &&
	    type_of_block(&pass->search.refinement, block)->evidence != BY_VTABLE)
		add_node(pass, has_two ? NOTE_TWO_LINKS : NOTE_ONE_LINK, next, block, words);
}

static void scan_blocks(struct container_pass *pass)
{
	struct container_search *search = &pass->search;
	const struct refinement *refinement = &search->refinement;

	for (uint32_t i = 0; i < refinement->table->count; i++) {
		uint64_t start = start_of_block(refinement, i), size = size_of_block(refinement, i);
		if (size < 8 || start % 8 || type_of_block(refinement, i)->kind == TYPE_PYTHON)
			continue;
		if (i % WINDOW_BYTES == 0 && memory_view_has_failed(refinement->memory))
			break;

		const uint64_t *words = read_ahead(pass, start, MIN(size, WINDOW_BYTES));
		if (is_waiting(&search->notes[i]))
			settle_proposal(search, i);
		try_node(pass, i, words, size);
		if (size <= WINDOW_BYTES)
			scan_words(pass, start, words, size / 8, true);
		else
			scan_span(pass, (struct span){ start, start + size }, true);
	}
	look_up_pending(pass);
}

/* Those whose owners came after them. Reading ahead pays only if the next is near. */
static void settle_waiting(struct container_search *search)
{
	const struct refinement *refinement = &search->refinement;
	uint64_t previous = 0;

	for (uint32_t i = 0; i < refinement->table->count; i++) {
		if (!is_waiting(&search->notes[i]))
			continue;
		uint64_t start = start_of_block(refinement, i);
		if (start - previous <= WINDOW_BYTES / 2)
			memory_view_ahead(refinement->memory, start,
					  MIN(size_of_block(refinement, i), WINDOW_BYTES));
		settle_proposal(search, i);
		previous = start;
	}
}

static uint16_t add_part(struct type_registry *types, const char *name, bool is_linked)
{
	return type_registry_add(types,
				 (struct block_type){ name, TYPE_CONTAINER, .is_linked = is_linked,
						      .evidence = BY_LINKS });
}

/* False if there is no room for them all. */
static bool add_types(struct container_search *search)
{
	struct type_registry *types = search->refinement.types;
	struct block_type string = { "std::string", TYPE_CONTAINER, .evidence = BY_BOUNDS };
	struct block_type vector = { "std::vector", TYPE_CONTAINER, .evidence = BY_BOUNDS };

	search->vector = type_registry_add(types, vector);
	search->loose_string = type_registry_add(types, string);
	string.holds_no_pointers = true;
	string.evidence = BY_LINKS;
	search->string = type_registry_add(types, string);
	search->tree_node = add_part(types, "std::map/set node", true);
	search->list_node = add_part(types, "std::list node", true);
	search->hash_node = add_part(types, "std::unordered_map/set node", true);
	search->buckets = add_part(types, "std::unordered_map/set buckets", true);
	search->deque_map = add_part(types, "std::deque map", false);
	search->deque_chunk = add_part(types, "std::deque chunk", false);
	return search->deque_chunk;
}

void containers_type(const struct refinement *refinement)
{
	enum cxx_use use = cxx_library_use(refinement->files);
	struct container_pass pass = { .search.refinement = *refinement,
				       .bounds = refinement->table->bounds,
				       .takes_weak_shapes = use == CXX_USED };
	struct container_search *search = &pass.search;
	if (use == CXX_UNUSED || !add_types(search))
		return;

	g_autofree struct block_note *notes =
		LARGE_ARRAY(struct block_note, refinement->table->count);
	search->notes = notes;
	for (uint32_t i = 0; i < refinement->table->count; i++) {
		pass.largest_bytes = MAX(pass.largest_bytes, size_of_block(refinement, i));
		if (size_of_block(refinement, i) >= LARGE_BYTES)
			pass.starts_large_block[address_tag(start_of_block(refinement, i))] = true;
	}
	search->spare_words = (int64_t)(spans_bytes(refinement->memory->runs) / 8 * SPARE_READS);
	search->spare_words += (int64_t)MIN(pass.largest_bytes / 8 * SPARE_READS, INT32_MAX);

	memory_view_forget(refinement->memory);
	scan_outside_heap(&pass);
	look_up_pending(&pass);
	search->is_reading_blocks = true;
	scan_blocks(&pass);
	if (search->has_waiting)
		settle_waiting(search);
	if (search->has_lists)
		list_type_nodes(search);
	if (search->has_hash_nodes)
		hash_table_type_nodes(search);
	if (search->has_trees)
		tree_type_nodes(search);
}
