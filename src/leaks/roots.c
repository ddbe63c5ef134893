#include "leaks/roots.h"

#include "leaks/bookkeeping.h"
#include "leaks/kernel_roots.h"
#include "leaks/thread_areas.h"
#include "leaks/thread_layout.h"
#include "leaks/words.h"

#define MOST_STACK_SLOTS (1 << 18)
#define INNER_FRAME_WORDS 32
#define MOST_COPIED_BYTES (8 << 20) /* of all stacks */
#define MOST_COPIED_STACK_BYTES (256 << 10)
/* From one region. More are in a vast array, or a mapping that only follows a file's variables. */
#define MOST_GLOBAL_ROOTS (1 << 18)

enum {
	HAS_WEAK = 1,
	HAS_STRONG = 2,
	MARK_BITS = 2,
	MARKS_IN_BYTE = 4
};

struct root_finder {
	const struct memory_view *memory;
	const GArray *threads;
	const struct pointee_rules *rules;
	struct graph *graph;

	GArray *thread_areas;
	guint next_area;    /* the first that ends past the latest source */
	GHashTable *stacks; /* struct thread_stack, by struct held_thread */
	size_t slot_count;

	/* A group is a mapping, a stack or the like. Each block is marked with what it has from it.
	 */
	const void *group;
	guint first_of_group;
	uint8_t *marks;
};

static void enter_group(struct root_finder *finder, const void *group)
{
	const GArray *roots = finder->graph->roots;

	if (group == finder->group)
		return;
	for (guint i = finder->first_of_group; i < roots->len; i++)
		finder->marks[g_array_index(roots, struct root_pointer, i).block / MARKS_IN_BYTE] =
			0;
	finder->group = group;
	finder->first_of_group = roots->len;
}

static void add_root(struct root_finder *finder, uint32_t edge, uint64_t root)
{
	uint8_t *marks = &finder->marks[edge_block(edge) / MARKS_IN_BYTE];
	unsigned shift = edge_block(edge) % MARKS_IN_BYTE * MARK_BITS;
	bool keeps_all = root_kind(root) == ROOT_GLOBAL &&
			 finder->graph->roots->len - finder->first_of_group < MOST_GLOBAL_ROOTS;

	if (!keeps_all && *marks >> shift & (edge & WEAK_EDGE ? HAS_WEAK : HAS_STRONG))
		return;
	*marks |= (edge & WEAK_EDGE ? HAS_WEAK : HAS_WEAK | HAS_STRONG) << shift;
	graph_add_root(finder->graph, edge, root);
}

/* What a register points to is seldom its to keep. */
static void add_words(struct root_finder *finder, const GArray *words, uint64_t root)
{
	bool are_registers = root_kind(root) == ROOT_REGISTER;

	enter_group(finder, words);
	FOR_EACH(const uint64_t, word, words) {
		uint64_t pointer = *word & ADDRESS_MASK;
		uint32_t edges[MOST_POINTEES];
		unsigned count = pointees_of(finder->rules, pointer,
					     block_table_from(finder->rules->blocks, pointer),
					     are_registers ? WORD_OF_THREAD : WORD_ALIGNED, edges);
		for (unsigned i = 0; i < count; i++)
			add_root(finder,
				 edges[i] | (are_registers || pointer != *word ? WEAK_EDGE : 0),
				 root);
	}
	enter_group(finder, NULL);
}

static void add_kernel(struct root_finder *finder)
{
	finder->graph->lacks_kernel_roots = true;
	if (finder->memory->directory_fd < 0)
		return;

	struct kernel_roots found = kernel_roots_find(finder->memory, finder->threads);
	finder->graph->doubt = found.doubt;
	finder->graph->lacks_kernel_roots = found.is_from_proc;
	add_words(finder, found.of_epolls, root_make(ROOT_EPOLL, 0));
	add_words(finder, found.others, root_make(ROOT_KERNEL, 0));
	g_array_unref(found.of_epolls);
	g_array_unref(found.others);
}

struct root_finder *root_finder_new(const struct memory_view *memory, const GArray *threads,
				    const struct pointee_rules *rules, struct graph *graph)
{
	struct root_finder *finder =
		NEW(struct root_finder, memory, threads, rules, graph,
		    thread_areas_find(memory, threads), .stacks = g_hash_table_new(NULL, NULL),
		    .marks = g_malloc0(graph->count / MARKS_IN_BYTE + 1));
	add_kernel(finder);
	return finder;
}

void root_finder_free(struct root_finder *finder)
{
	g_array_unref(finder->thread_areas);
	g_hash_table_unref(finder->stacks);
	g_free(finder->marks);
	g_free(finder);
}

/* Leaves it to leaks/stacks.h whether the pointer is stale. False if there is no room. */
static bool add_slot(struct root_finder *finder, const struct held_thread *thread,
		     struct stack_slot slot)
{
	if (finder->slot_count == MOST_STACK_SLOTS)
		return false;

	struct thread_stack *stack = g_hash_table_lookup(finder->stacks, thread);
	if (!stack) {
		stack = NEW(struct thread_stack, .slots = ARRAY_OF(struct stack_slot));
		g_hash_table_insert(finder->stacks, (void *)thread, stack);
		g_ptr_array_add(finder->graph->stacks, stack);
	}
	g_array_append_val(stack->slots, slot);
	finder->slot_count++;
	return true;
}

static void see_in_thread(struct root_finder *finder, const struct thread_area *area,
			  struct stack_slot slot)
{
	const struct held_thread *thread = area->thread;

	if (area->is_dead)
		add_slot(finder, thread, slot);
	else if (!thread || !registers_are_in_exit(&thread->registers) ||
		 slot.address < registers_stack_pointer(&thread->registers) ||
		 !add_slot(finder, thread, slot))
		add_root(finder, slot.edge | (area->may_be_dead ? WEAK_EDGE : 0),
			 root_make(ROOT_THREAD, area->tid));
}

static const struct thread_area *area_of(struct root_finder *finder, uint64_t source)
{
	const GArray *areas = finder->thread_areas;

	for (; finder->next_area < areas->len; finder->next_area++) {
		const struct thread_area *area =
			&g_array_index(areas, struct thread_area, finder->next_area);
		if (source < area->span.end)
			return source >= area->span.start ? area : NULL;
	}
	return NULL;
}

void root_finder_see(struct root_finder *finder, const struct outside_word *word)
{
	const struct thread_area *area = area_of(finder, word->source);
	if (area && area->is_dead && !area->thread)
		return;

	bool is_threads = area && area->tid;
	enum word_form form = word->source % 8		   ? WORD_UNALIGNED
			      : is_threads && area->thread ? WORD_OF_THREAD
							   : WORD_ALIGNED;
	uint32_t edges[MOST_POINTEES];
	unsigned count = pointees_of(finder->rules, word->pointer, word->next, form, edges);
	/* Whoever names the holder checks that the address is really in a module. */
	enum root_kind kind = memory_view_may_hold_globals(finder->memory, word->region)
				      ? ROOT_GLOBAL
				      : ROOT_UNTRACKED;

	enter_group(finder, is_threads ? (const void *)area : word->region);
	for (unsigned i = 0; i < count; i++) {
		uint32_t edge = edges[i] | (word->is_weak ? WEAK_EDGE : 0);
		const struct nodes *nodes = finder->rules->nodes;
		const struct listed_block *tracked =
			nodes && nodes->never_frees ? nodes_tracked(nodes, edge_block(edge)) : NULL;

		if (tracked &&
		    bookkeeping_is_frontier(finder->memory, word->source, word->pointer, tracked))
			continue;
		if (is_threads)
			see_in_thread(finder, area, (struct stack_slot){ word->source, edge });
		else
			add_root(finder, edge, root_make(kind, word->source));
	}
}

/* For a lone thread that may have been stopped in the allocator. A function that it has called may
 * have saved the registers. */
static void add_fastbins(struct root_finder *finder, const struct held_thread *thread)
{
	g_autoptr(GArray) words = ARRAY_OF(uint64_t);

	g_array_set_size(words, INNER_FRAME_WORDS);
	memory_view_words(finder->memory, registers_stack_pointer(&thread->registers),
			  (uint64_t *)words->data, INNER_FRAME_WORDS);
	registers_append_live(&thread->registers, NULL, words);

	guint starts = words->len;
	bookkeeping_add_fastbins(finder->memory, finder->rules->blocks, words);
	add_words(finder, g_array_remove_range(words, 0, starts),
		  root_make(ROOT_REGISTER, thread->tid));
}

void root_finder_end(struct root_finder *finder)
{
	size_t share_bytes = MOST_COPIED_BYTES / MAX(g_hash_table_size(finder->stacks), 1) & -8UL;

	if (!finder->threads)
		return;
	FOR_EACH(const struct held_thread, thread, finder->threads) {
		struct thread_stack *stack = g_hash_table_lookup(finder->stacks, thread);
		g_autoptr(GArray) words = ARRAY_OF(uint64_t);

		if (stack)
			thread_copy_stack(finder->memory, finder->thread_areas, thread,
					  MIN(share_bytes, MOST_COPIED_STACK_BYTES), stack);
		registers_append_live(&thread->registers, thread->vector_registers, words);
		add_words(finder, words, root_make(ROOT_REGISTER, thread->tid));
		if (finder->threads->len == 1 && system_call_in(&thread->registers).number < 0)
			add_fastbins(finder, thread);
	}
}
