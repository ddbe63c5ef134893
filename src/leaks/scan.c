#include "leaks/scan.h"

#include <errno.h>

#include "base/page.h"
#include "base/units.h"
#include "leaks/bookkeeping.h"
#include "leaks/kernel_roots.h"
#include "leaks/thread_areas.h"
#include "leaks/thread_layout.h"
#include "leaks/words.h"
#include "memory/kernel_view.h"
#include "memory/live_memory.h"
#include "memory/shared_pages.h"

#define MOST_STACK_SLOTS (1 << 18)
#define MOST_COPIED_BYTES (8 << 20) /* of all stacks */
#define MOST_COPIED_STACK_BYTES (256 << 10)
#define BYTES_PER_BLOCK 64 /* in the graph, the index and the floods */

struct pass {
	struct scan *scan;
	struct memory_view *memory;
	struct block_index index;
	GArray *thread_areas;
	GArray *bookkeeping;
	GHashTable *stacks; /* struct thread_stack, by struct held_thread */
	size_t slot_count;

	struct graph graph;
	size_t edge_count;
	size_t edge_room;
	size_t max_edges;
	bool is_full;
	bool has_single_words; /* some blocks are one word long */

	const struct map_entry *region; /* being read */
	bool is_heap;			/* the region may be part of a heap */
	uint32_t passed;		/* blocks that start at or before the word being read */
	uint64_t usable_end;		/* of the last of those, or 0 until it is needed */
};

static void clear_pass(struct pass *pass)
{
	block_index_clear(&pass->index);
	g_array_unref(pass->thread_areas);
	g_array_unref(pass->bookkeeping);
	g_hash_table_unref(pass->stacks);
	graph_clear(&pass->graph);
}

/* A block that overlaps another, or is not mapped, was freed unseen or is part of a pool. */
static void drop_impossible(struct block_list *list, const struct memory_view *memory)
{
	const struct map_entry *region = NULL;
	uint64_t covered_to = 0;
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct listed_block block = list->blocks[i];
		bool overlaps =
			block.address < covered_to ||
			(i + 1 < list->count && list->blocks[i + 1].address < block_end(&block));
		covered_to = MAX(covered_to, block_end(&block));
		if (!region || block.address >= region->end)
			region = spans_find(memory->regions, block.address);
		if (region && !overlaps)
			list->blocks[kept++] = block;
	}
	list->left_out += list->count - kept;
	list->count = kept;
}

/* `new T[0]` allocates only the count of its elements, and points past it: perhaps at the next
 * block, which is `hit`. */
static uint32_t empty_array_before(struct pass *pass, uint64_t pointer, uint32_t hit)
{
	if (pointer % 8 || hit == 0)
		return NO_BLOCK;

	uint32_t before = hit == NO_BLOCK ? block_index_find(&pass->index, pointer - 8) : hit - 1;
	const struct listed_block *block = before == NO_BLOCK ? NULL : &pass->graph.blocks[before];
	bool is_empty_array = block && block->size_bytes == 8 && block->address == pointer - 8 &&
			      !memory_view_word(pass->memory, block->address);
	return is_empty_array ? before : NO_BLOCK;
}

/* A program may keep only a pointer to the end of an array, or one that counts from 1. */
static uint32_t block_beside(struct pass *pass, uint64_t pointer)
{
	uint32_t found = block_index_find_beside(&pass->index, pointer);
	if (found == NO_BLOCK || pointer <= pass->graph.blocks[found].address)
		return found;

	bool may_adjoin = bookkeeping_may_adjoin(&pass->graph.blocks[found], pass->scan->glibc,
						 pass->bookkeeping->len);
	return may_adjoin ? NO_BLOCK : found;
}

static void add_root_words(struct pass *pass, const GArray *words, uint64_t root)
{
	FOR_EACH(const uint64_t, word, words) {
		uint64_t pointer = *word & ADDRESS_MASK;
		uint32_t hit = block_index_find(&pass->index, pointer);
		graph_add_root(&pass->graph, hit == NO_BLOCK ? block_beside(pass, pointer) : hit,
			       root);
		graph_add_root(&pass->graph, empty_array_before(pass, pointer, hit), root);
	}
}

static void add_edge(struct pass *pass, uint32_t to)
{
	struct graph *graph = &pass->graph;
	uint32_t from = pass->passed - 1;

	if (to == from || (pass->edge_count > graph->first_edge[from] &&
			   graph->edges[pass->edge_count - 1] == to))
		return;
	if (pass->edge_count == pass->edge_room) {
		pass->is_full = pass->edge_room == pass->max_edges;
		if (pass->is_full)
			return;
		pass->edge_room = MIN(2 * pass->edge_room + 4096, pass->max_edges);
		graph->edges = g_renew(uint32_t, graph->edges, pass->edge_room);
	}
	graph->edges[pass->edge_count++] = to;
}

static void advance(struct pass *pass, uint64_t address)
{
	struct graph *graph = &pass->graph;

	while (pass->passed < graph->count && graph->blocks[pass->passed].address <= address) {
		graph->first_edge[pass->passed++] = pass->edge_count;
		pass->usable_end = 0;
	}
}

/* A file's zeroed variables are the anonymous memory that follows it. Whoever names the holder
 * checks that the address is really in a module. */
static bool may_be_global(const struct pass *pass)
{
	const struct map_entry *region = pass->region;
	bool follows_file = region != (const void *)pass->memory->regions->data &&
			    region[-1].is_file && region[-1].end == region->start;
	return !region->is_shared && (region->is_file || follows_file);
}

/* Leaves it to leaks/stacks.h whether the pointer is stale. False if there is no room. */
static bool add_slot(struct pass *pass, const struct held_thread *thread, struct stack_slot slot)
{
	if (pass->slot_count == MOST_STACK_SLOTS)
		return false;

	struct thread_stack *stack = g_hash_table_lookup(pass->stacks, thread);
	if (!stack) {
		stack = NEW(struct thread_stack, .slots = ARRAY_OF(struct stack_slot));
		g_hash_table_insert(pass->stacks, (void *)thread, stack);
		g_ptr_array_add(pass->graph.stacks, stack);
	}
	g_array_append_val(stack->slots, slot);
	pass->slot_count++;
	return true;
}

static void see_outside_blocks(struct pass *pass, uint64_t source, uint64_t pointer, uint32_t to)
{
	const struct thread_area *area = spans_find(pass->thread_areas, source);
	if (area && !area->thread)
		return;

	const struct listed_block *block = &pass->graph.blocks[to];
	uint64_t root =
		area ? root_make(ROOT_THREAD, area->thread->tid)
		     : root_make(may_be_global(pass) ? ROOT_GLOBAL : ROOT_UNTRACKED, source);
	if (root >= pass->graph.roots[to] || spans_find(pass->bookkeeping, source) ||
	    bookkeeping_is_chunk_link(pass->memory, source, pointer, block) ||
	    (pass->scan->never_frees &&
	     bookkeeping_is_frontier(pass->memory, source, pointer, block)))
		return;

	struct stack_slot slot = { source, to };
	if (area && area->is_dead)
		add_slot(pass, area->thread, slot);
	else if (!area || !registers_are_in_exit(&area->thread->registers) ||
		 source < registers_stack_pointer(&area->thread->registers) ||
		 !add_slot(pass, area->thread, slot))
		graph_add_root(&pass->graph, to, root);
}

static bool is_free(const struct pass *pass, uint64_t address)
{
	return pass->scan->footprint && pass->is_heap &&
	       footprint_has(pass->scan->footprint, address);
}

/* A program may ask how large its block really is, and use it all. */
static bool is_in_slack(struct pass *pass, const struct listed_block *block, uint64_t address)
{
	if (address - block->address > 2 * (uint64_t)block->size_bytes + page_bytes())
		return false;
	if (!pass->usable_end)
		pass->usable_end = bookkeeping_usable_end(pass->memory, block, pass->scan->glibc);
	return address < pass->usable_end;
}

static void see_pointer(struct pass *pass, uint64_t source, uint64_t pointer, uint32_t to)
{
	advance(pass, source);
	const struct listed_block *from =
		pass->passed ? &pass->graph.blocks[pass->passed - 1] : NULL;
	bool is_inside = from && source < block_end(from);

	if (!is_inside && !is_free(pass, source))
		see_outside_blocks(pass, source, pointer, to);
	else if (is_inside || (from && is_in_slack(pass, from, source)))
		add_edge(pass, to);
}

static void see_word(struct pass *pass, uint64_t source, uint64_t pointer)
{
	if (source % 8) {
		uint32_t to = words_find_unaligned(&pass->index, pointer);
		if (to != NO_BLOCK)
			see_pointer(pass, source, pointer, to);
		return;
	}

	uint32_t hit = block_index_find(&pass->index, pointer);
	uint32_t to = hit == NO_BLOCK ? block_beside(pass, pointer) : hit;
	if (to != NO_BLOCK)
		see_pointer(pass, source, pointer, to);
	if (pass->has_single_words && (to = empty_array_before(pass, pointer, hit)) != NO_BLOCK)
		see_pointer(pass, source, pointer, to);
}

static void search_buffer(struct pass *pass)
{
	const struct span span = pass->memory->buffered;
	struct words words = { .buffer = (const uint8_t *)pass->memory->buffer,
			       .size_bytes = span.end - span.start };

	while (words_next(&words, &pass->index)) {
		block_index_prefetch(&pass->index, words.pointers, words.count);
		for (size_t i = 0; i < words.count; i++)
			see_word(pass, span.start + words.offsets[i], words.pointers[i]);
	}
	pass->scan->read_bytes += (int64_t)words.size_bytes;
}

/* No event tells when a file is mapped where a heap was, so in a file the footprint may be out of
 * date. But a heap may itself be in a file, such as a memfd or one of huge pages. */
static void enter_region(struct pass *pass, const struct map_entry *region)
{
	const struct graph *graph = &pass->graph;

	advance(pass, region->start - 1);
	pass->region = region;
	pass->is_heap = !region->is_file || (pass->passed < graph->count &&
					     graph->blocks[pass->passed].address < region->end);
}

static bool search_memory(struct pass *pass)
{
	struct memory_view *memory = pass->memory;

	for (guint i = 0; i < memory->runs->len && !pass->is_full; i++) {
		struct span run = g_array_index(memory->runs, struct span, i);
		if (!pass->region || run.start >= pass->region->end)
			enter_region(pass, spans_find(memory->regions, run.start));
		for (; run.start < run.end; run.start = memory->buffered.end) {
			if (!memory_view_buffer(memory, run.start, run.end))
				return false;
			search_buffer(pass);
		}
	}
	advance(pass, UINT64_MAX);
	pass->graph.first_edge[pass->graph.count] = pass->edge_count;
	return true;
}

static void search_registers(struct pass *pass)
{
	FOR_EACH(const struct held_thread, thread, pass->scan->threads) {
		g_autoptr(GArray) words = ARRAY_OF(uint64_t);
		registers_append_live(&thread->registers, thread->vector_registers, words);
		add_root_words(pass, words, root_make(ROOT_REGISTER, thread->tid));
	}
}

static void search_kernel(struct pass *pass, uint32_t tid)
{
	g_autoptr(GArray) of_epolls = ARRAY_OF(uint64_t);
	g_autoptr(GArray) others = ARRAY_OF(uint64_t);

	pass->graph.doubt = kernel_roots_find(tid, pass->memory, of_epolls, others);
	add_root_words(pass, of_epolls, root_make(ROOT_EPOLL, 0));
	add_root_words(pass, others, root_make(ROOT_KERNEL, 0));
}

static void copy_stacks(struct pass *pass)
{
	size_t share_bytes = MOST_COPIED_BYTES / MAX(g_hash_table_size(pass->stacks), 1) & -8UL;
	GHashTableIter each;
	void *thread, *stack;

	g_hash_table_iter_init(&each, pass->stacks);
	while (g_hash_table_iter_next(&each, &thread, &stack))
		thread_copy_stack(pass->memory, pass->thread_areas, thread,
				  MIN(share_bytes, MOST_COPIED_STACK_BYTES), stack);
}

static void begin(struct pass *pass)
{
	struct scan *scan = pass->scan;
	struct block_list *list = scan->list;

	blocks_sort(list);
	drop_impossible(list, pass->memory);
	if (list->left_out)
		scan->footprint = NULL;
	for (size_t i = 0; i < list->count; i++)
		pass->has_single_words |= list->blocks[i].size_bytes == 8;
	block_index_init(&pass->index, list);
	pass->thread_areas = thread_areas_find(pass->memory, scan->threads);
	pass->bookkeeping = bookkeeping_find_jemalloc(pass->memory, scan->threads);
	pass->graph = (struct graph){
		.blocks = MOVE(list->blocks),
		.count = list->count,
		.first_edge = g_new(uint32_t, list->count + 1),
		.roots = g_new(uint64_t, list->count + 1),
		.stacks = g_ptr_array_new_with_free_func((GDestroyNotify)thread_stack_free),
		.regions = g_array_ref(pass->memory->regions),
		.shared_pages = shared_pages_find(pass->memory),
	};
	memset(pass->graph.roots, 0xff, list->count * sizeof(uint64_t));
	pass->stacks = g_hash_table_new(NULL, NULL);
}

static int refuse_size(const struct scan *scan, struct error *err)
{
	return error_set(err, -ENOMEM, "its blocks and pointers need over %s; raise --max-memory",
			 units_size((int64_t)scan->max_memory_bytes).text);
}

void scan_prepare(void)
{
	kernel_view_prepare();
}

int scan_run(struct scan *scan, struct error *err, struct graph *out)
{
	uint32_t tid = g_array_index(scan->threads, struct held_thread, 0).tid;
	uint64_t block_bytes = scan->list->count * BYTES_PER_BLOCK;
	if (block_bytes > scan->max_memory_bytes || scan->list->count >= NO_BLOCK)
		return refuse_size(scan, err);

	AUTO(memory_view_close) struct memory_view *memory = NULL;
	int rc = live_memory_of_stopped(tid, err, &memory);
	if (rc < 0)
		return rc;

	size_t max_edges = (scan->max_memory_bytes - block_bytes) / sizeof(uint32_t);
	__attribute__((cleanup(clear_pass))) struct pass pass = {
		scan, memory, .max_edges = MIN(max_edges, UINT32_MAX)
	};
	begin(&pass);
	search_kernel(&pass, tid);
	bool is_read = search_memory(&pass);
	copy_stacks(&pass);
	search_registers(&pass);
	if (!is_read)
		return error_set(err, -EIO, "its memory at %#" G_GINT64_MODIFIER "x cannot be read",
				 memory->buffered.start);
	if (pass.is_full)
		return refuse_size(scan, err);
	*out = pass.graph;
	pass.graph = (struct graph){ 0 };
	return 0;
}

struct shared_pass {
	struct graph *graph;
	struct block_index index;
	int64_t read_bytes;
};

static void search_shared(const uint8_t *bytes, size_t size_bytes, void *context)
{
	struct shared_pass *pass = context;
	struct words words = { .buffer = bytes, .size_bytes = size_bytes };

	while (words_next(&words, &pass->index)) {
		for (size_t i = 0; i < words.count; i++) {
			uint32_t block =
				words.offsets[i] % 8
					? words_find_unaligned(&pass->index, words.pointers[i])
					: block_index_find(&pass->index, words.pointers[i]);
			graph_add_root(pass->graph, block, root_make(ROOT_UNTRACKED, 0));
		}
	}
	pass->read_bytes += (int64_t)size_bytes;
}

int64_t scan_finish(struct graph *graph, GArray *code)
{
	struct shared_pass pass = { .graph = graph };

	stacks_add_roots(graph, code);
	if (!graph->shared_pages->len || !graph_has_lost(graph))
		return 0;

	block_index_init(&pass.index,
			 &(struct block_list){ .blocks = graph->blocks, .count = graph->count });
	if (!shared_pages_read(graph->shared_pages, search_shared, &pass) && !graph->doubt)
		graph->doubt = g_strdup("some of its shared memory could not be read");
	block_index_clear(&pass.index);
	return pass.read_bytes;
}
