#include "leaks/scan.h"

#include <errno.h>

#include "base/page.h"
#include "base/units.h"
#include "heap/large_array.h"
#include "leaks/bookkeeping.h"
#include "leaks/moved_pointers.h"
#include "leaks/roots.h"
#include "leaks/stacks.h"
#include "leaks/words.h"
#include "memory/kernel_view.h"
#include "memory/shared_pages.h"
#include "ptrace/sleeps.h"
#include "ptrace/tracee.h"

/* In place of the block that a word is in. */
enum {
	IN_NOTHING_LIVE = MOST_BLOCKS + 1,
	IN_UNREAD,
	IN_OTHER_MEMORY,
};

struct pass {
	struct scan *scan;
	struct graph graph;
	struct word_filter *filter;
	struct pointee_rules rules;
	struct root_finder *roots;
	GArray *unread; /* the scan's, and more */

	size_t edge_count;
	size_t edge_room;
	uint32_t begun; /* blocks whose first edge is known */

	/* Of the word being read. Each index is of the first that ends past it. */
	const struct map_entry *region;
	bool is_heap; /* the region may be part of a heap */
	uint32_t next_block;
	guint next_area;
	guint next_unread;
};

static void clear_pass(struct pass *pass)
{
	graph_clear(&pass->graph);
	g_free(pass->filter);
	g_free(pass->rules.empty_arrays);
	g_clear_pointer(&pass->roots, root_finder_free);
	g_array_unref(pass->unread);
}

/* A thread that was caught in the allocator may be resizing a block, which a walk can then take
 * for free memory. So what its registers point to counts as a root, as far as the next block. */
static void add_unsettled(struct pass *pass, const struct held_thread *thread)
{
	struct block_table *table = pass->scan->blocks;
	uint64_t words[sizeof(thread->registers) / sizeof(uint64_t)];

	if (system_call_in(&thread->registers).number >= 0 &&
	    !sleep_involves_memory(&thread->registers))
		return;
	memcpy(words, &thread->registers, sizeof(words));
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
		uint64_t past_header = words[i] + BLOCK_MARGIN_BYTES;
		const struct span *area = spans_find(pass->scan->heap_areas, past_header);
		if (!area)
			continue;

		uint32_t next = block_table_from(table, past_header);
		uint64_t end =
			next < table->count ? block_address(&table->blocks[next]) : area->end;
		if (past_header < end)
			g_array_append_val(pass->unread,
					   ((struct span){ words[i], MIN(end, area->end) }));
	}
}

/* Moves `next` on. Returns the span that it is at, or one past all addresses. */
static struct span span_from(const GArray *spans, guint *next, uint64_t address)
{
	for (; *next < spans->len; ++*next) {
		if (address < g_array_index(spans, struct span, *next).end)
			return g_array_index(spans, struct span, *next);
	}
	return (struct span){ UINT64_MAX, UINT64_MAX };
}

static inline struct span block_from(struct pass *pass, uint64_t address)
{
	const struct block_table *table = pass->scan->blocks;
	const bool *skips_type = pass->scan->skips_type;

	for (; pass->next_block < table->count; pass->next_block++) {
		struct span block = block_span(&table->blocks[pass->next_block]);
		if (address < block.end &&
		    !(skips_type && skips_type[table->blocks[pass->next_block].type]))
			return block;
	}
	return (struct span){ UINT64_MAX, UINT64_MAX };
}

/* For an address in no block. A program may ask how large its block really is, and use it all. */
static uint32_t owner_of_gap(struct pass *pass, uint64_t address)
{
	const struct nodes *nodes = pass->scan->nodes;
	bool is_in_area =
		span_from(pass->scan->heap_areas, &pass->next_area, address).start <= address;

	if (is_in_area && span_from(pass->unread, &pass->next_unread, address).start > address)
		return IN_NOTHING_LIVE;
	if (!nodes || !nodes->footprint || !pass->is_heap ||
	    !footprint_has(nodes->footprint, address))
		return is_in_area ? IN_UNREAD : IN_OTHER_MEMORY;

	const struct listed_block *last =
		pass->next_block ? nodes_tracked(nodes, pass->next_block - 1) : NULL;
	return last && bookkeeping_is_in_slack(pass->scan->memory, nodes, last, address)
		       ? pass->next_block - 1
		       : IN_NOTHING_LIVE;
}

static inline void begin_edges(struct pass *pass, uint32_t block)
{
	while (pass->begun <= block)
		pass->graph.first_edge[pass->begun++] = pass->edge_count;
}

static inline void add_edge(struct pass *pass, uint32_t from, uint32_t edge)
{
	uint32_t *end = pass->graph.edges + pass->edge_count;

	if (edge_block(edge) == from)
		return;
	if (pass->begun > from && edge_block(end[-1]) == edge_block(edge)) {
		end[-1] &= edge;
		return;
	}
	begin_edges(pass, from);
	*end = edge;
	pass->edge_count++;
}

static void see_words(struct pass *pass, uint64_t base, struct words *words)
{
	uint32_t owners[WORDS_ROOM], nexts[WORDS_ROOM], edges[MOST_POINTEES];
	size_t count = 0;

	for (size_t i = 0; i < words->count; i++) {
		uint64_t source = base + words->offsets[i];
		owners[count] = block_from(pass, source).start <= source
					? pass->next_block
					: owner_of_gap(pass, source);
		words->offsets[count] = words->offsets[i];
		words->pointers[count] = words->pointers[i];
		count += owners[count] != IN_NOTHING_LIVE;
	}
	block_table_locate_each(pass->scan->blocks, words->pointers, count, nexts);

	for (size_t i = 0; i < count; i++) {
		uint64_t word, pointer = words->pointers[i];
		uint32_t next = nexts[i] & ~AT_BLOCK_START;
		bool is_aligned = words->offsets[i] % 8 == 0;

		memcpy(&word, words->buffer + words->offsets[i], sizeof(word));
		if (owners[i] > IN_NOTHING_LIVE) {
			struct outside_word outside = { pass->region, base + words->offsets[i],
							pointer, next,
							word != pointer || owners[i] == IN_UNREAD };
			root_finder_see(pass->roots, &outside);
		} else if (is_aligned && word == pointer && nexts[i] & AT_BLOCK_START &&
			   !pointee_may_be_empty_array(&pass->rules, next - 1)) {
			add_edge(pass, owners[i], next);
		} else {
			unsigned found =
				pointees_of(&pass->rules, pointer, next,
					    is_aligned ? WORD_ALIGNED : WORD_UNALIGNED, edges);
			for (unsigned e = 0; e < found; e++)
				add_edge(pass, owners[i],
					 edges[e] | (word != pointer ? WEAK_EDGE : 0));
		}
	}
}

static bool is_full(const struct pass *pass)
{
	return pass->edge_count > INT32_MAX || pass->graph.roots->len > INT32_MAX ||
	       pass->edge_count * sizeof(uint32_t) +
			       pass->graph.roots->len * sizeof(struct root_pointer) >
		       pass->scan->max_memory_bytes;
}

static void search_buffer(struct pass *pass)
{
	const struct span span = pass->scan->memory->buffered;
	struct words words = { .buffer = (const uint8_t *)pass->scan->memory->buffer,
			       .size_bytes = span.end - span.start };

	while (words_next(&words, pass->filter)) {
		size_t needed = pass->edge_count + words.count * MOST_POINTEES;
		if (needed > pass->edge_room) {
			pass->edge_room = needed + needed / 2;
			pass->graph.edges = large_array_resize(pass->graph.edges,
							       pass->edge_room * sizeof(uint32_t));
		}
		see_words(pass, span.start, &words);
	}
	pass->scan->read_bytes += (int64_t)words.size_bytes;
}

/* No event tells when a file is mapped where a heap was, so in a file the footprint may be out of
 * date. But a heap may itself be in a file, such as a memfd or one of huge pages. */
static void enter_region(struct pass *pass, const struct map_entry *region)
{
	pass->region = region;
	pass->is_heap = !region->is_file || block_from(pass, region->start).start < region->end;
}

/* The first page from this one on that has more than free memory. */
static uint64_t skip_free_pages(struct pass *pass, uint64_t page)
{
	struct span area = span_from(pass->scan->heap_areas, &pass->next_area, page);
	if (area.start > page)
		return page;

	uint64_t block = block_from(pass, page).start;
	uint64_t unread = span_from(pass->unread, &pass->next_unread, page).start;
	uint64_t live = MIN(MIN(block, unread), area.end);
	return MAX(page, live & -page_bytes());
}

static bool search_memory(struct pass *pass)
{
	struct memory_view *memory = pass->scan->memory;

	FOR_EACH(const struct span, run, memory->runs) {
		if (!pass->region || run->start >= pass->region->end)
			enter_region(pass, spans_find(memory->regions, run->start));
		for (uint64_t at = run->start;
		     !is_full(pass) && (at = skip_free_pages(pass, at)) < run->end;
		     at = memory->buffered.end) {
			if (!memory_view_buffer(memory, at, run->end))
				return false;
			search_buffer(pass);
		}
	}
	return true;
}

void scan_prepare(void)
{
	kernel_view_prepare();
}

static struct pointee_rules rules_of(const struct scan *scan)
{
	return (struct pointee_rules){ scan->blocks, scan->nodes, scan->heap_areas,
				       scan->memory->regions, NULL };
}

static void begin(struct pass *pass)
{
	const struct scan *scan = pass->scan;
	struct memory_view *memory = scan->memory;
	uint32_t count = scan->blocks->count;

	pass->graph = (struct graph){
		.count = count,
		.first_edge = large_array_resize(NULL, (count + 1) * sizeof(uint32_t)),
		.edges = g_new(uint32_t, 1),
		.roots = ARRAY_OF(struct root_pointer),
		.stacks = g_ptr_array_new_with_free_func((GDestroyNotify)thread_stack_free),
		.regions = g_array_ref(memory->regions),
	};
	pass->filter = word_filter_new(scan->blocks, memory->is_still);
	pass->rules = rules_of(scan);
	pass->unread = g_array_copy((GArray *)scan->unread);
	if (scan->threads) {
		FOR_EACH(const struct held_thread, thread, scan->threads)
			add_unsettled(pass, thread);
		spans_join(pass->unread);
		pointees_find_empty_arrays(&pass->rules, memory);
		if (memory->directory_fd >= 0)
			pass->graph.shared_pages = shared_pages_find(memory);
	}
	pass->roots = root_finder_new(memory, scan->threads, &pass->rules, &pass->graph);
}

int scan_run(struct scan *scan, struct error *err, struct graph *out)
{
	__attribute__((cleanup(clear_pass))) struct pass pass = { .scan = scan };

	begin(&pass);
	if (!search_memory(&pass))
		return error_set(err, -EIO, "its memory at %#" G_GINT64_MODIFIER "x cannot be read",
				 scan->memory->buffered.start);
	root_finder_end(pass.roots);
	if (is_full(&pass))
		return error_set(err, -ENOMEM, "its pointers need over %s; raise --max-memory",
				 units_size((int64_t)scan->max_memory_bytes).text);

	begin_edges(&pass, pass.graph.count);
	if (!scan->memory->is_still)
		moved_pointers_add(scan->memory, scan->blocks, &pass.graph);
	*out = pass.graph;
	pass.graph = (struct graph){ 0 };
	return 0;
}

struct shared_pass {
	struct scan *scan;
	struct graph *graph;
	const struct word_filter *filter;
	struct flood reached;
};

static void search_shared(const uint8_t *bytes, size_t size_bytes, void *context)
{
	struct shared_pass *pass = context;
	struct pointee_rules rules = rules_of(pass->scan);
	struct words words = { .buffer = bytes, .size_bytes = size_bytes };
	uint32_t edges[MOST_POINTEES];

	while (words_next(&words, pass->filter)) {
		for (size_t i = 0; i < words.count; i++) {
			unsigned count = pointees_of(
				&rules, words.pointers[i],
				block_table_from(rules.blocks, words.pointers[i]),
				words.offsets[i] % 8 ? WORD_UNALIGNED : WORD_ALIGNED, edges);
			for (unsigned e = 0; e < count; e++) {
				if (flood_add(&pass->reached, edge_block(edges[e])))
					graph_add_root(pass->graph, edges[e] | WEAK_EDGE,
						       root_make(ROOT_UNTRACKED, 0));
			}
		}
	}
	pass->scan->read_bytes += (int64_t)size_bytes;
}

/* They may be on a disk, so they are read only for blocks that nothing else leads to. */
static void search_shared_pages(struct scan *scan, struct graph *graph)
{
	g_autofree struct word_filter *filter = word_filter_new(scan->blocks, true);
	struct shared_pass pass = { scan, graph, filter, flood_begin(graph) };

	FOR_EACH(const struct root_pointer, root, graph->roots)
		flood_add(&pass.reached, root->block);
	flood_spread(&pass.reached);
	if (pass.reached.added < graph->count &&
	    !shared_pages_read(graph->shared_pages, search_shared, &pass) && !graph->doubt)
		graph->doubt = g_strdup("some of its shared memory could not be read");
	flood_end(&pass.reached);
}

void scan_finish(struct scan *scan, struct graph *graph, GArray *code)
{
	stacks_add_roots(graph, code);
	if (graph->shared_pages && graph->shared_pages->len)
		search_shared_pages(scan, graph);
}
