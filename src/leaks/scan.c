#include "leaks/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "base/units.h"
#include "leaks/block_index.h"
#include "leaks/bookkeeping.h"
#include "leaks/thread_areas.h"
#include "proc/fields.h"

/* Runtimes keep tags in the bits above. */
#define ADDRESS_MASK ((1ULL << 48) - 1)
#define BATCH_WORDS 64
#define BYTES_PER_BLOCK 64 /* in the graph, the index and the floods */

struct pass {
	struct scan *scan;
	struct memory_view *memory;
	struct block_index index;
	GArray *thread_areas;
	GArray *bookkeeping;

	struct graph graph;
	size_t edge_count;
	size_t edge_room;
	size_t max_edges;
	bool is_full;
	bool has_single_words; /* blocks of that size */

	const struct region *region; /* being read */
	uint32_t passed;	     /* blocks that start at or before the word being read */
	uint64_t usable_end;	     /* of the last of those, or 0 until it is needed */
};

DEFINE_AUTO(DIR, closedir)

static void clear_pass(struct pass *pass)
{
	block_index_clear(&pass->index);
	g_array_unref(pass->thread_areas);
	g_array_unref(pass->bookkeeping);
	graph_clear(&pass->graph);
}

/* A block that overlaps another, or is not mapped, was freed unseen or is part of a pool. */
static void drop_impossible(struct block_list *list, const struct memory_view *memory)
{
	const struct span *region = NULL;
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
			      !memory_word(pass->memory, block->address);
	return is_empty_array ? before : NO_BLOCK;
}

static void add_root(struct pass *pass, uint32_t block, uint64_t root)
{
	if (block != NO_BLOCK)
		pass->graph.roots[block] = MIN(pass->graph.roots[block], root);
}

static void add_root_word(struct pass *pass, uint64_t word, uint64_t root)
{
	uint32_t hit = block_index_find(&pass->index, word & ADDRESS_MASK);
	add_root(pass, hit, root);
	add_root(pass, empty_array_before(pass, word & ADDRESS_MASK, hit), root);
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

/* A file's zeroed variables are the anonymous memory that follows it. Naming makes sure. */
static bool may_be_global(const struct pass *pass)
{
	const struct region *region = pass->region;
	bool follows_file = region != (const void *)pass->memory->regions->data &&
			    region[-1].is_file && region[-1].span.end == region->span.start;
	return !region->is_shared && (region->is_file || follows_file);
}

static void see_outside_blocks(struct pass *pass, uint64_t source, uint64_t pointer, uint32_t to)
{
	const struct thread_area *area = spans_find(pass->thread_areas, source);
	uint64_t root =
		area ? root_make(ROOT_THREAD, area->tid)
		     : root_make(may_be_global(pass) ? ROOT_GLOBAL : ROOT_UNTRACKED, source);

	if (root >= pass->graph.roots[to] || (area && !area->tid) ||
	    spans_find(pass->bookkeeping, source) ||
	    bookkeeping_is_chunk_link(pass->memory, source, pointer, &pass->graph.blocks[to]))
		return;
	add_root(pass, to, root);
}

static bool is_free(const struct pass *pass, uint64_t address)
{
	return pass->scan->footprint && !pass->region->is_file &&
	       footprint_has(pass->scan->footprint, address);
}

/* A program may ask how large its block really is, and use it all. */
static bool is_in_slack(struct pass *pass, const struct listed_block *block, uint64_t address)
{
	if (address - block->address > 2 * (uint64_t)block->size_bytes + PAGE_BYTES)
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
	uint32_t to = block_index_find(&pass->index, pointer);
	if (to != NO_BLOCK)
		see_pointer(pass, source, pointer, to);
	if (pass->has_single_words && (to = empty_array_before(pass, pointer, to)) != NO_BLOCK)
		see_pointer(pass, source, pointer, to);
}

static void search_buffer(struct pass *pass)
{
	const struct span span = pass->memory->buffered;
	const uint64_t *words = pass->memory->buffer;
	const uint64_t lowest = pass->index.start, range = pass->index.span;
	const size_t word_count = (span.end - span.start) / 8;

	for (size_t i = 0; i < word_count;) {
		uint64_t sources[BATCH_WORDS], pointers[BATCH_WORDS];
		size_t count = 0;
		for (; i < word_count; i++) {
			if (G_LIKELY((words[i] & ADDRESS_MASK) - lowest >= range))
				continue;
			if (count == BATCH_WORDS)
				break;
			sources[count] = span.start + i * 8;
			pointers[count++] = words[i] & ADDRESS_MASK;
		}
		block_index_prefetch(&pass->index, pointers, count);
		for (size_t k = 0; k < count; k++)
			see_word(pass, sources[k], pointers[k]);
	}
	pass->scan->read_bytes += (int64_t)(span.end - span.start);
}

static bool search_memory(struct pass *pass)
{
	struct memory_view *memory = pass->memory;

	for (guint i = 0; i < memory->runs->len && !pass->is_full; i++) {
		struct span run = g_array_index(memory->runs, struct span, i);
		pass->region = spans_find(memory->regions, run.start);
		for (; run.start < run.end; run.start = memory->buffered.end) {
			if (!memory_buffer(memory, run.start, run.end))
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
	const GArray *threads = pass->scan->threads;

	for (guint i = 0; i < threads->len; i++) {
		const struct held_thread *thread = &g_array_index(threads, struct held_thread, i);
		g_autoptr(GArray) words = g_array_new(FALSE, FALSE, sizeof(uint64_t));
		thread_read_registers(thread, words);
		for (guint w = 0; w < words->len; w++)
			add_root_word(pass, g_array_index(words, uint64_t, w),
				      root_make(ROOT_REGISTER, thread->tid));
	}
}

/* A server may leave its only pointer to a connection with the kernel, as epoll's user data. */
static void search_epolls(struct pass *pass)
{
	int process = pass->memory->directory_fd;
	AUTO(closedir) DIR *files = fdopendir(openat(process, "fd", O_RDONLY | O_CLOEXEC));

	for (const struct dirent *file; files && (file = readdir(files));) {
		char link[32] = "";
		if (readlinkat(dirfd(files), file->d_name, link, sizeof(link) - 1) < 0 ||
		    strcmp(link, "anon_inode:[eventpoll]") != 0)
			continue;

		g_autofree char *name = g_strconcat("fdinfo/", file->d_name, NULL);
		g_autofree char *info = fields_read(process, name, NULL);
		for (char *at = info; at && (at = strstr(at, " data:"));) {
			uint64_t data = g_ascii_strtoull(at + strlen(" data:"), &at, 16);
			add_root_word(pass, data, root_make(ROOT_EPOLL, 0));
		}
	}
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
	pass->graph = (struct graph){ .blocks = MOVE(list->blocks),
				      .count = list->count,
				      .first_edge = g_new(uint32_t, list->count + 1),
				      .roots = g_new(uint64_t, list->count + 1) };
	memset(pass->graph.roots, 0xff, list->count * sizeof(uint64_t));
}

static int refuse_size(const struct scan *scan, struct error *err)
{
	return error_set(err, -ENOMEM, "its blocks and pointers need over %s; raise --max-memory",
			 units_size((int64_t)scan->max_memory_bytes).text);
}

int scan_run(struct scan *scan, struct error *err, struct graph *out)
{
	uint32_t tid = g_array_index(scan->threads, struct held_thread, 0).tid;
	uint64_t block_bytes = scan->list->count * BYTES_PER_BLOCK;
	if (block_bytes > scan->max_memory_bytes || scan->list->count >= NO_BLOCK)
		return refuse_size(scan, err);

	AUTO(memory_close) struct memory_view *memory = NULL;
	int rc = memory_open(tid, err, &memory);
	if (rc < 0)
		return rc;

	__attribute__((cleanup(clear_pass))) struct pass pass = {
		.scan = scan,
		.memory = memory,
		.max_edges =
			MIN((scan->max_memory_bytes - block_bytes) / sizeof(uint32_t), UINT32_MAX),
	};
	begin(&pass);
	bool is_read = search_memory(&pass);
	search_epolls(&pass);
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
