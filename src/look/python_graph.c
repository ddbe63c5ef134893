#include "look/python_graph.h"

#include "base/bits.h"
#include "base/page.h"
#include "heap/large_array.h"
#include "types/python_newer.h"
#include "types/python_references.h"

#define FRAME_CHUNK_BYTES (16 << 10)
#define TRIES_FOR_NEW_VALUE 32
#define TRIES_FOR_COPY 3
#define MOST_ITEMS_OF_COPY 50000

struct pending_word {
	uint32_t from;
	bool is_sure;
};

struct rewriting {
	struct reference_sink sink;
	struct python_heap *heap;
	uint8_t *is_named; /* a bit for each block */
	struct python_newer *newer;

	uint32_t *first_edge;
	uint32_t *edges;
	size_t edge_count;
	size_t edge_room;
	size_t most_edges;
	bool is_full;
	uint32_t begun; /* blocks whose first edge is known */

	uint32_t from;
	uint64_t last_word; /* of that block */
	size_t pending_count;
	uint64_t words[BLOCKS_AT_ONCE];
	struct pending_word pending[BLOCKS_AT_ONCE];
};

static void begin_edges(struct rewriting *rewriting, uint32_t block)
{
	while (rewriting->begun <= block)
		rewriting->first_edge[rewriting->begun++] = rewriting->edge_count;
}

static bool grow(struct rewriting *rewriting)
{
	rewriting->is_full = rewriting->edge_room == rewriting->most_edges;
	if (rewriting->is_full)
		return false;
	rewriting->edge_room = MIN(2 * rewriting->edge_room + 1, rewriting->most_edges);
	rewriting->edges =
		large_array_resize(rewriting->edges, rewriting->edge_room * sizeof(uint32_t));
	return true;
}

static void add_edge(struct rewriting *rewriting, uint32_t from, uint32_t edge)
{
	if (edge_block(edge) == from || bit_is_set(rewriting->is_named, edge_block(edge)) ||
	    (rewriting->edge_count == rewriting->edge_room && !grow(rewriting)))
		return;
	begin_edges(rewriting, from);
	rewriting->edges[rewriting->edge_count++] = edge;
}

static void add_edges_through(struct rewriting *rewriting, uint32_t from, uint64_t address)
{
	g_autoptr(GArray) blocks = ARRAY_OF(uint32_t);

	python_newer_follow(rewriting->newer, address, blocks);
	FOR_EACH(const uint32_t, block, blocks)
		add_edge(rewriting, from, *block);
}

/* It has names, and values that belong to those names even if they have changed meanwhile. */
static bool is_table_of_module(const struct rewriting *rewriting, uint32_t block)
{
	return rewriting->heap->blocks[block].role == ROLE_KEYS &&
	       bit_is_set(rewriting->is_named, block);
}

static void look_up_pending(struct rewriting *rewriting)
{
	const struct python_heap *heap = rewriting->heap;
	uint32_t blocks[BLOCKS_AT_ONCE];

	block_table_locate_each(heap->table, rewriting->words, rewriting->pending_count, blocks);
	for (size_t i = 0; i < rewriting->pending_count; i++) {
		uint32_t to = blocks[i] & ~AT_BLOCK_START;
		uint64_t word = rewriting->words[i];
		uint32_t from = rewriting->pending[i].from;
		uint64_t start =
			blocks[i] & AT_BLOCK_START ? word : block_address(&heap->table->blocks[to]);
		bool is_inside = start <= word;
		bool is_sure = rewriting->pending[i].is_sure &&
			       (!is_table_of_module(rewriting, from) ||
				(is_inside && heap->blocks[to].role == ROLE_LEAF));
		bool is_strong =
			is_sure && is_inside && python_is_reference(heap->blocks[to], word - start);

		if (is_inside)
			add_edge(rewriting, from, to | (is_strong ? 0 : WEAK_EDGE));
		if (is_sure && !is_strong &&
		    python_newer_may_be(heap, word, is_inside ? to : NO_BLOCK))
			add_edges_through(rewriting, from, word);
	}
	rewriting->pending_count = 0;
}

static void see_outer_word(struct rewriting *rewriting, uint64_t word)
{
	if (is_table_of_module(rewriting, rewriting->from) ||
	    !python_newer_may_be(rewriting->heap, word, NO_BLOCK))
		return;
	look_up_pending(rewriting);
	add_edges_through(rewriting, rewriting->from, word);
}

static void see_words(struct reference_sink *sink, const uint64_t *words, size_t count,
		      bool are_sure)
{
	struct rewriting *rewriting = (struct rewriting *)sink;
	const struct span bounds = rewriting->heap->table->bounds;

	for (size_t i = 0; i < count; i++) {
		if (words[i] == rewriting->last_word)
			continue;
		if (words[i] - bounds.start >= bounds.end - bounds.start) {
			if (are_sure && python_is_like_address(words[i]))
				see_outer_word(rewriting, words[i]);
			continue;
		}
		rewriting->last_word = are_sure ? words[i] : 0;
		rewriting->words[rewriting->pending_count] = words[i];
		rewriting->pending[rewriting->pending_count++] =
			(struct pending_word){ rewriting->from, are_sure };
		if (rewriting->pending_count == BLOCKS_AT_ONCE)
			look_up_pending(rewriting);
	}
}

/* Buffers and dead objects are full of the addresses that objects once had. So native code comes to
 * hold only what no object does. */
static uint32_t native_edge(const struct python_heap *heap, uint32_t edge)
{
	return edge | (heap->blocks[edge_block(edge)].role ? WEAK_EDGE : 0);
}

static void rewrite_edges(struct rewriting *rewriting, const struct graph *graph, GArray *listed)
{
	struct python_heap *heap = rewriting->heap;

	for (uint32_t from = 0; from < graph->count && !rewriting->is_full; from++) {
		if (heap->blocks[from].role) {
			rewriting->from = from;
			rewriting->last_word = 0;
			if (python_references_of(heap, from, &rewriting->sink))
				g_array_append_val(listed, (uint32_t){ from | WEAK_EDGE });
			continue;
		}
		for (uint32_t e = graph->first_edge[from]; e < graph->first_edge[from + 1]; e++) {
			if (rewriting->pending_count)
				look_up_pending(rewriting);
			add_edge(rewriting, from, native_edge(heap, graph->edges[e]));
		}
	}
	look_up_pending(rewriting);
	begin_edges(rewriting, graph->count);
}

/* The scan has kept only whether a pointer is to the start of its block. A reference points past
 * any header, and only objects own parts. */
static void rewrite_roots(struct graph *graph, const struct python_heap *heap)
{
	FOR_EACH(struct root_pointer, root, graph->roots) {
		bool is_part = python_heap_has_part(heap, root->block);

		if (is_part || heap->blocks[root->block].first_word) {
			root->is_weak = is_part || !root->is_inner;
			root->is_inner = false;
		}
	}
}

/* From 3.11 frames are in mappings that begin with a link, their size, and a count of words. */
static bool is_among_frames(const struct python_heap *heap, uint64_t address)
{
	for (uint64_t back = 0; heap->minor >= 11 && back < FRAME_CHUNK_BYTES;
	     back += page_bytes()) {
		uint64_t header[3];

		memory_view_words(heap->memory, (address & -page_bytes()) - back, header,
				  G_N_ELEMENTS(header));
		if (header[0] % page_bytes() == 0 && header[1] == FRAME_CHUNK_BYTES &&
		    header[2] < FRAME_CHUNK_BYTES / sizeof(uint64_t))
			return true;
	}
	return false;
}

static GArray *find_locals(const struct graph *graph, const struct python_heap *heap)
{
	GArray *locals = ARRAY_OF(uint32_t);
	uint64_t page = 0;
	bool has_frames = false;

	FOR_EACH(const struct root_pointer, root, graph->roots) {
		uint64_t place = root_place(root->root);

		if (root->is_weak || !python_heap_has_object(heap, root->block) ||
		    (root_kind(root->root) != ROOT_UNTRACKED &&
		     root_kind(root->root) != ROOT_GLOBAL))
			continue;
		if (page != place / page_bytes())
			has_frames = is_among_frames(heap, place);
		page = place / page_bytes();
		if (has_frames)
			g_array_append_val(locals, (uint32_t){ root->block });
	}
	return locals;
}

/* The process may have run on since the scan, so only the scan's edges can say what is lost. */
static GArray *find_reached(const struct graph *graph)
{
	struct flood flood = flood_begin(graph);
	GArray *reached = ARRAY_OF(uint32_t);

	FOR_EACH(const struct root_pointer, root, graph->roots)
		flood_add(&flood, root->block);
	flood_spread(&flood);
	for (uint32_t block = 0; block < graph->count; block++) {
		if (flood.seen[block])
			g_array_append_val(reached, (uint32_t){ block | WEAK_EDGE });
	}
	flood_end(&flood);
	return reached;
}

static uint8_t *find_named(const struct python_globals *globals, uint32_t count)
{
	uint8_t *is_named = g_malloc0(count / 8 + 1);

	FOR_EACH(const struct python_global, global, globals->variables) {
		if (global->block != NO_BLOCK)
			bit_set(is_named, global->block);
	}
	FOR_EACH(const uint32_t, block, globals->module_blocks)
		bit_set(is_named, *block);
	return is_named;
}

static bool follow_global(struct rewriting *rewriting, struct python_global *global, unsigned tries)
{
	bool is_followed = python_newer_follow_global(rewriting->newer, global, tries);
	guint kept = 0;

	FOR_EACH(const uint32_t, block, global->later_blocks) {
		if (!bit_is_set(rewriting->is_named, *block))
			g_array_index(global->later_blocks, uint32_t, kept++) = *block;
	}
	g_array_set_size(global->later_blocks, kept);
	return is_followed;
}

static void follow_new_value(struct rewriting *rewriting, struct python_global *global)
{
	if (!follow_global(rewriting, global, TRIES_FOR_NEW_VALUE))
		rewriting->newer->has_lost_track = true;
}

/* A container with another length has most often grown, but may be a copy in the same place. */
static void follow_if_copy(struct rewriting *rewriting, struct python_global *global)
{
	uint64_t length = python_global_length(rewriting->heap->memory, global->value);

	if (length != global->length && length <= MOST_ITEMS_OF_COPY)
		follow_global(rewriting, global, TRIES_FOR_COPY);
}

/* A global's object may have gone before its turn came to be read, and another taken its place. */
static void follow_changed_globals(struct rewriting *rewriting, struct python_globals *globals)
{
	struct python_heap *heap = rewriting->heap;

	memory_view_forget(heap->memory);
	FOR_EACH(struct python_global, global, globals->variables) {
		if (global->block == NO_BLOCK)
			continue;
		if (heap->blocks[global->block].role &&
		    memory_view_word(heap->memory, global->entry + sizeof(uint64_t)) ==
			    global->value) {
			follow_if_copy(rewriting, global);
			continue;
		}

		const struct python_class *class = python_glimpse_at(heap, global->value).class;
		if (!class || class->type != heap->table->blocks[global->block].type)
			global->block = NO_BLOCK;
		follow_new_value(rewriting, global);
	}
}

/* Whatever else points to an object would pass for its holder, in place of the one that was missed.
 */
static void keep_only_references(struct graph *graph, const struct python_heap *heap,
				 struct python_roots *roots)
{
	uint32_t kept = 0;

	g_array_set_size(roots->listed, 0);
	g_array_set_size(roots->locals, 0);
	FOR_EACH(const struct root_pointer, root, graph->roots) {
		if (!heap->blocks[root->block].role)
			g_array_index(graph->roots, struct root_pointer, kept++) = *root;
	}
	g_array_set_size(graph->roots, kept);
	kept = 0;
	for (uint32_t from = 0, e = 0; from < graph->count; from++) {
		graph->first_edge[from] = kept;
		for (; e < graph->first_edge[from + 1]; e++) {
			uint32_t edge = graph->edges[e];
			if (!(edge & WEAK_EDGE) || !heap->blocks[edge_block(edge)].role)
				graph->edges[kept++] = edge;
		}
	}
	graph->first_edge[graph->count] = kept;
}

bool python_graph_rewrite(struct graph *graph, struct python_heap *heap, bool is_judged,
			  uint64_t max_bytes, struct python_roots *roots)
{
	memory_view_forget(heap->memory);
	*roots = (struct python_roots){ python_globals_find(heap), NULL, ARRAY_OF(uint32_t),
					is_judged ? find_reached(graph) : NULL };

	g_autofree uint8_t *is_named = find_named(roots->globals, graph->count);
	struct python_newer newer = python_newer_begin(heap, roots->globals);
	struct rewriting rewriting = {
		{ see_words },
		heap,
		is_named,
		&newer,
		.first_edge = large_array_resize(NULL, (graph->count + 1) * sizeof(uint32_t)),
		.most_edges = MIN(max_bytes / sizeof(uint32_t), INT32_MAX),
	};

	FOR_EACH(struct python_global, global, roots->globals->variables) {
		if (global->block == NO_BLOCK)
			follow_new_value(&rewriting, global);
	}
	rewrite_edges(&rewriting, graph, roots->listed);
	if (!heap->memory->is_core)
		follow_changed_globals(&rewriting, roots->globals);
	rewrite_roots(graph, heap);
	roots->locals = find_locals(graph, heap);
	g_free(graph->first_edge);
	g_free(graph->edges);
	graph->first_edge = rewriting.first_edge;
	graph->edges = g_renew(uint32_t, rewriting.edges, rewriting.edge_count + 1);
	if (newer.has_lost_track)
		keep_only_references(graph, heap, roots);
	python_newer_end(&newer);
	return !rewriting.is_full;
}

void python_roots_clear(struct python_roots *roots)
{
	g_clear_pointer(&roots->globals, python_globals_free);
	g_clear_pointer(&roots->locals, g_array_unref);
	g_clear_pointer(&roots->listed, g_array_unref);
	g_clear_pointer(&roots->reached, g_array_unref);
}
