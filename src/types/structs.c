#include "types/structs.h"

#include "base/page.h"
#include "types/cxx_library.h"
#include "types/layouts.h"

#define MOST_VECTOR_DEPTH 8
/* Each word of memory is checked and followed, and a larger struct may then take its block over. */
#define STEPS_A_WORD 32
#define LEAST_STEPS (1 << 20)

enum guess_state {
	GUESS_NONE,
	GUESS_WAITING,
	GUESS_TAKEN,
	GUESS_REFUTED,	 /* by the block's contents */
	GUESS_CONTESTED, /* by a pointer of an unrelated type, for good */
};

/* What pointers say that a block is. */
struct struct_guess {
	uint32_t layout : 24;
	uint32_t state : 3;
	uint32_t may_be_array : 1;
};

struct struct_search {
	struct refinement refinement;
	struct layouts *layouts;
	struct struct_guess *guesses; /* one for each block */
	GArray *waiting;	      /* uint32_t: blocks */
	const struct layout *source;  /* of the block that is being followed, or NULL */
	int vector_depth;
	int64_t spare_steps;
};

static void follow(struct struct_search *search, struct layout *layout, uint64_t address,
		   uint64_t end);

/* Whether a pointer to `inner` may as well point to an `outer`. Each unit has its own layouts. */
static bool begins_with(const struct layout *outer, const struct layout *inner)
{
	for (; outer; outer = outer->first) {
		if (outer == inner ||
		    (outer->type && outer->type == inner->type && outer->bytes == inner->bytes))
			return true;
	}
	return false;
}

static void forget_name(struct refinement *refinement, uint32_t block)
{
	if (type_of_block(refinement, block)->evidence == BY_DWARF)
		set_block_type(
			refinement, block,
			type_registry_of_size(refinement->types, size_of_block(refinement, block)));
}

static void guess(struct struct_search *search, uint32_t block, struct layout *layout)
{
	struct struct_guess *known = &search->guesses[block];
	const struct layout *rival = layouts_numbered(search->layouts, known->layout);
	uint64_t size = size_of_block(&search->refinement, block);
	bool is_object = type_of_block(&search->refinement, block)->evidence == BY_VTABLE;
	/* The next of its own kind is one item, even in a block with room for more. */
	bool may_be_array = layout->has_pointers && size / 2 >= layout->bytes &&
			    (!search->source || !begins_with(search->source, layout));

	if (known->state == GUESS_CONTESTED || layout->bytes > size ||
	    !(size_suits(size, layout->bytes) || layout->is_open_ended || may_be_array ||
	      (layout->has_vtable && is_object)))
		return;
	if (known->state != GUESS_NONE && begins_with(rival, layout) &&
	    (known->state != GUESS_REFUTED || begins_with(layout, rival)))
		return;

	bool is_waiting = known->state == GUESS_WAITING;
	if ((is_waiting || known->state == GUESS_TAKEN) && !begins_with(layout, rival)) {
		/* One that fills the block beats one that would have to be an array. */
		bool fills = size_suits(size, layout->bytes) || layout->is_open_ended;
		bool rival_fills = size_suits(size, rival->bytes) || rival->is_open_ended;
		if (rival_fills && !fills)
			return;
		forget_name(&search->refinement, block);
		if (fills == rival_fills) {
			known->state = GUESS_CONTESTED;
			return;
		}
	}
	*known = (struct struct_guess){ layout->number, GUESS_WAITING, may_be_array };
	if (!is_waiting)
		g_array_append_val(search->waiting, block);
}

static void follow_pointer(struct struct_search *search, struct layout *pointer, uint64_t value)
{
	struct refinement *refinement = &search->refinement;
	uint32_t block = value ? block_starting_at(refinement->table, value) : NO_BLOCK;
	if (block == NO_BLOCK || type_of_block(refinement, block)->kind == TYPE_CONTAINER)
		return;

	struct layout *target = layouts_target(search->layouts, pointer);
	if ((target->kind != LAYOUT_STRUCT && target->kind != LAYOUT_POINTER) || !target->bytes ||
	    layouts_is_only_links(search->layouts, target))
		return;
	layouts_type(search->layouts, target);
	guess(search, block, target);
}

/* Where the next element is that may be in a run. A large array can be mostly untouched. */
static uint64_t skip_untouched(const struct memory_view *memory, uint64_t address, uint64_t stride,
			       uint64_t *run_end)
{
	size_t next = spans_from(memory->runs, address);
	if (next == memory->runs->len)
		return UINT64_MAX - stride;

	const struct span *run = &g_array_index(memory->runs, struct span, next);
	*run_end = run->end;
	return run->start > address ? address + (run->start - address) / stride * stride : address;
}

static void follow_elements(struct struct_search *search, struct layout *element, struct span span)
{
	uint64_t stride = element->bytes;
	uint64_t run_end = span.end - span.start > page_bytes() ? 0 : span.end;

	for (uint64_t at = span.start; search->spare_steps > 0; at += stride) {
		if (at >= run_end && at < span.end)
			at = skip_untouched(search->refinement.memory, at, stride, &run_end);
		if (at + stride > span.end)
			break;
		follow(search, element, at, at + stride);
	}
}

static void follow_vector(struct struct_search *search, struct layout *vector, uint64_t address)
{
	struct refinement *refinement = &search->refinement;
	uint64_t words[3];

	memory_view_words(refinement->memory, address, words, G_N_ELEMENTS(words));
	uint32_t block = block_starting_at(refinement->table, words[0]);
	uint64_t used = words[1] - words[0], capacity = words[2] - words[0];
	if (block == NO_BLOCK || used > capacity || search->vector_depth == MOST_VECTOR_DEPTH ||
	    !size_suits(size_of_block(refinement, block), capacity) ||
	    search->guesses[block].state == GUESS_CONTESTED)
		return;

	struct layout *element = layouts_target(search->layouts, vector->element);
	const struct block_type *known = type_of_block(refinement, block);
	if (!element->bytes || used % element->bytes || capacity % element->bytes ||
	    known->evidence == BY_LINKS)
		return;

	/* No pointer to an element may rename it. What the elements themselves say is kept. */
	search->guesses[block].state = GUESS_CONTESTED;
	uint16_t type = layouts_type(search->layouts, element);
	if (type && (known->kind != TYPE_CONTAINER || !strchr(known->name, '<')))
		set_block_type(refinement, block,
			       type_registry_derive(refinement->types, type, AS_VECTOR));
	search->vector_depth++;
	if (element->has_pointers)
		follow_elements(search, element, (struct span){ words[0], words[1] });
	search->vector_depth--;
}

/* An array that ends a struct goes on to `end`. */
static void follow(struct struct_search *search, struct layout *layout, uint64_t address,
		   uint64_t end)
{
	if (--search->spare_steps < 0 || !layout->has_pointers)
		return;
	if (layout->kind == LAYOUT_POINTER) {
		follow_pointer(search, layout,
			       memory_view_word(search->refinement.memory, address));
	} else if (layout->kind == LAYOUT_VECTOR) {
		follow_vector(search, layout, address);
	} else if (layout->kind == LAYOUT_ARRAY) {
		follow_elements(search, layout->element, (struct span){ address, end });
	} else if (layout->kind == LAYOUT_STRUCT) {
		FOR_EACH(const struct layout_member, member, layout->members) {
			uint64_t start = address + member->offset;
			bool goes_on =
				layout->is_open_ended && member->offset == layout->last_offset;
			follow(search, member->layout, start,
			       goes_on ? end : start + member->layout->bytes);
		}
	}
}

/* One past the end of a mapping is a valid pointer, and -1 is a common mark. */
static bool is_null_or_valid(const struct memory_view *memory, uint64_t value)
{
	return value + 1 <= 1 || spans_find(memory->regions, value) ||
	       spans_find(memory->regions, value - 1);
}

/* It leaves out arrays within a struct, whose unused part often holds anything. */
static bool has_valid_pointers(struct struct_search *search, const struct layout *layout,
			       uint64_t address)
{
	const struct memory_view *memory = search->refinement.memory;

	if (--search->spare_steps < 0)
		return false;
	if (layout->kind == LAYOUT_POINTER)
		return is_null_or_valid(memory, memory_view_word(memory, address));
	for (guint i = 0; layout->members && i < layout->members->len; i++) {
		const struct layout_member *member =
			&g_array_index(layout->members, struct layout_member, i);
		if (!has_valid_pointers(search, member->layout, address + member->offset))
			return false;
	}
	return true;
}

/* The end of the valid elements, if they are enough to account for the block's size; or 0. */
static uint64_t end_of_array(struct struct_search *search, const struct layout *element,
			     struct span block)
{
	uint64_t end = block.start, run_end = 0;

	while (end + element->bytes <= block.end) {
		if (end >= run_end) {
			uint64_t next = skip_untouched(search->refinement.memory, end,
						       element->bytes, &run_end);
			if (next + element->bytes > block.end)
				return block.end;
			end = next;
		}
		if (!has_valid_pointers(search, element, end))
			break;
		end += element->bytes;
	}
	return size_suits(block.end - block.start, end - block.start) ? end : 0;
}

static void judge(struct struct_search *search, uint32_t block)
{
	struct refinement *refinement = &search->refinement;
	struct struct_guess *known = &search->guesses[block];
	struct layout *layout = layouts_numbered(search->layouts, known->layout);
	struct span span = block_span(&refinement->table->blocks[block]);
	bool is_object = type_of_block(refinement, block)->evidence == BY_VTABLE;
	bool is_single = layout->kind == LAYOUT_STRUCT &&
			 (size_suits(span.end - span.start, layout->bytes) ||
			  layout->is_open_ended || layout->has_vtable);

	if (!is_single)
		span.end = known->may_be_array ? end_of_array(search, layout, span) : 0;
	if (is_single ? !has_valid_pointers(search, layout, span.start) : !span.end) {
		known->state = GUESS_REFUTED;
		return;
	}
	known->state = GUESS_TAKEN;

	/* Only its vtable gives an object's class. A vtable in any other struct is stale. */
	if (layout->type && !layout->has_vtable && (is_single || !is_object))
		set_block_type(refinement, block,
			       is_single ? layout->type
					 : type_registry_derive(refinement->types, layout->type,
								AS_ARRAY));
	search->source = layout;
	if (is_single)
		follow(search, layout, span.start, span.end);
	else
		follow_elements(search, layout, span);
	search->source = NULL;
}

static int compare_blocks(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* Each wave goes in address order, so that neighbours are read together. */
static void sort_wave(const struct struct_search *search, GArray *wave)
{
	uint32_t count = search->refinement.table->count;

	if (wave->len < count / 64) {
		g_array_sort(wave, compare_blocks);
		return;
	}
	g_array_set_size(wave, 0);
	for (uint32_t block = 0; block < count; block++) {
		if (search->guesses[block].state == GUESS_WAITING)
			g_array_append_val(wave, block);
	}
}

static void judge_waiting(struct struct_search *search)
{
	g_autoptr(GArray) wave = ARRAY_OF(uint32_t);

	while (search->waiting->len && search->spare_steps > 0 &&
	       !memory_view_has_failed(search->refinement.memory)) {
		GArray *spent = g_array_set_size(wave, 0);
		wave = search->waiting;
		search->waiting = spent;
		if (wave->len > 1)
			sort_wave(search, wave);
		FOR_EACH(const uint32_t, block, wave) {
			if (search->guesses[*block].state == GUESS_WAITING)
				judge(search, *block);
		}
	}
}

/* uint64_t, rising: where a module's variables have a pointer that its DWARF could give a type. */
static GArray *find_pointers(const struct refinement *refinement, struct span module)
{
	struct memory_view *memory = refinement->memory;
	const struct span *runs = (const void *)memory->runs->data;
	GArray *addresses = ARRAY_OF(uint64_t);

	for (size_t i = spans_from(memory->runs, module.start);
	     i < memory->runs->len && runs[i].start < module.end; i++) {
		uint64_t end = MIN(module.end, runs[i].end), last = 0;
		for (uint64_t at = MAX(module.start, runs[i].start); at < end; at += 8) {
			if (at < memory->buffered.start || at >= memory->buffered.end)
				memory_view_buffer(memory, at, end);
			uint64_t word = memory_view_word(memory, at);
			uint32_t block = word >= refinement->table->bounds.start
						 ? block_starting_at(refinement->table, word)
						 : NO_BLOCK;
			if (block == NO_BLOCK ||
			    type_of_block(refinement, block)->evidence == BY_LINKS)
				continue;
			/* An array of pointers may be huge, and one for each page finds it. */
			if (addresses->len < MOST_LAYOUTS || at - last >= page_bytes())
				g_array_append_vals(addresses, &(uint64_t){ last = at }, 1);
		}
	}
	return addresses;
}

static void search_module(struct struct_search *search, const struct loaded_file *file)
{
	g_autoptr(GArray) addresses = find_pointers(&search->refinement, file->span);
	AUTO(debug_types_close)
	struct debug_types *source = addresses->len ? debug_types_open(file) : NULL;
	if (!source)
		return;

	if (!search->guesses)
		search->guesses = g_new0(struct struct_guess, search->refinement.table->count);
	layouts_read_from(search->layouts, source);
	g_autoptr(GArray) variables = debug_types_variables(source, addresses);
	FOR_EACH(const struct typed_variable, variable, variables) {
		struct layout *layout = layouts_of_variable(search->layouts, variable);
		follow(search, layout, variable->address,
		       MIN(variable->address + layout->bytes, file->span.end));
	}
	judge_waiting(search);
	layouts_read_from(search->layouts, NULL);
}

void structs_type(const struct refinement *refinement)
{
	AUTO(layouts_free) struct layouts *layouts = layouts_new(refinement->types);
	struct struct_search search = { *refinement, layouts, .waiting = ARRAY_OF(uint32_t),
					.spare_steps = LEAST_STEPS };

	search.spare_steps += (int64_t)(spans_bytes(refinement->memory->runs) / 8 * STEPS_A_WORD);
	/* An allocator has its own types for blocks, and the rest of the runtime has few blocks. */
	FOR_EACH(const struct loaded_file, file, refinement->files) {
		if (file->elf && !is_runtime_library(file) && search.spare_steps > 0 &&
		    !memory_view_has_failed(refinement->memory))
			search_module(&search, file);
	}
	g_array_unref(search.waiting);
	g_free(search.guesses);
}
