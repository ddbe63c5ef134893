#include "types/strings_vectors.h"

#include "types/text_blocks.h"

#define CHECKED_CHARACTERS 64
#define LEAST_ADDRESS_BYTES 3
#define LEAST_LOOSE_CAPACITY 30
#define LEAST_STREAM_BYTES 256
#define MOST_ELEMENT_BYTES (64 << 10)
/* In glibc's FILE: the top half of its flags, which come first, and the start of its buffer. */
#define FILE_MAGIC 0xfbad
#define FILE_BUFFER_OFFSET 56

/* A block is often near its owner. If not, it waits until it is read in its turn. */
static void note_proposal(struct container_search *search, uint32_t block, struct block_note note)
{
	const struct span *buffered = &search->refinement.memory->buffered;
	struct block_note *place = &search->notes[block], earlier = *place;
	uint64_t start = start_of_block(&search->refinement, block);

	if (earlier.kind == NOTE_STRING || earlier.kind == NOTE_VECTOR) {
		if (earlier.kind == note.kind && earlier.used_bytes == note.used_bytes &&
		    earlier.is_sure >= note.is_sure)
			return;
		settle_proposal(search, block);
	}
	*place = note;
	if (start >= buffered->start && start < buffered->end)
		settle_proposal(search, block);
	else
		search->has_waiting = true;
}

void string_propose(struct container_search *search, const struct owner *owner, uint32_t block)
{
	uint64_t length = owner->words[1], capacity = owner->words[2];
	enum note_kind kind = search->notes[block].kind;

	if (!size_suits(size_of_block(&search->refinement, block), capacity + 1) ||
	    length > UINT32_MAX || kind == NOTE_POINTS_TO_OBJECT)
		return;

	/* A program's own buffers mostly have a round capacity. */
	struct block_note note = { .used_bytes = length,
				   .kind = NOTE_STRING,
				   .is_sure = owner->is_sure,
				   .is_marked = capacity % 8 && capacity >= LEAST_LOOSE_CAPACITY };
	if (kind < NOTE_ONE_LINK) {
		note_proposal(search, block, note);
	} else if (note.is_sure && note.is_marked) {
		/* Binary contents can look like links, which must not be lost if they are. */
		struct block_note links = search->notes[block];
		search->notes[block] = note;
		settle_proposal(search, block);
		search->notes[block] = links;
	}
}

/* A very short string leaves most of whatever stale address was there before it. */
static bool may_be_pointer(const struct refinement *refinement, uint64_t word, uint64_t length)
{
	return length < LEAST_ADDRESS_BYTES ? block_starting_at(refinement->table, word) != NO_BLOCK
					    : spans_find(refinement->memory->regions, word) != NULL;
}

static void settle_string(struct container_search *search, uint32_t block, struct block_note note)
{
	struct refinement *refinement = &search->refinement;
	const struct memory_view *memory = refinement->memory;
	enum type_evidence evidence = type_of_block(refinement, block)->evidence;
	uint64_t start = start_of_block(refinement, block), head[CHECKED_CHARACTERS / 8] = { 0 };
	size_t checked = MIN(note.used_bytes, sizeof(head));
	uint64_t last = memory_view_word(memory, start + (note.used_bytes & -8U));

	if (evidence == BY_LINKS || (uint8_t)(last >> note.used_bytes % 8 * 8))
		return;
	for (size_t i = 0; i == 0 || 8 * i < checked; i++)
		head[i] = memory_view_word(memory, start + 8 * i);

	/* It takes more for what is not text, or is too short to tell from an address. */
	if (checked >= sizeof(*head) && text_bytes((const uint8_t *)head, checked) == checked)
		set_block_type(refinement, block, search->string);
	else if (note.is_sure && note.is_marked && evidence <= BY_TEXT &&
		 !may_be_pointer(refinement, head[0], note.used_bytes))
		set_block_type(refinement, block, search->loose_string);
}

static bool is_streambuf(const struct refinement *refinement, uint64_t word)
{
	uint16_t type = vtables_class(refinement->vtables, word);
	return type && g_str_has_suffix(refinement->types->types[type].name, "buf");
}

/* A FILE and a streambuf have a start, a position and an end too. */
static bool is_in_stream(const struct refinement *refinement, const struct owner *owner)
{
	uint64_t before[6];

	memory_view_words(refinement->memory, owner->address - sizeof(before), before,
			  G_N_ELEMENTS(before));
	for (size_t i = 0; i < G_N_ELEMENTS(before); i++) {
		uint64_t file = owner->address - sizeof(before) + 8 * i;
		if ((uint32_t)before[i] >> 16 == FILE_MAGIC &&
		    memory_view_word(refinement->memory, file + FILE_BUFFER_OFFSET) ==
			    owner->words[0])
			return true;
	}
	return is_streambuf(refinement, before[5]) || is_streambuf(refinement, before[2]);
}

void vector_propose(struct container_search *search, const struct owner *owner, uint32_t block)
{
	struct refinement *refinement = &search->refinement;
	uint64_t begin = owner->words[0], used = owner->words[1] - begin;
	uint64_t capacity = owner->words[2] - begin, size = size_of_block(refinement, block);
	/* Registers that were saved on a stack after a memset look like an empty vector. */
	if (!size_suits(size, capacity) || (!used && !owner->is_sure))
		return;

	enum type_evidence evidence = type_of_block(refinement, block)->evidence;
	if (evidence >= BY_BOUNDS || (evidence != BY_SIZE && !owner->is_sure) ||
	    (capacity >= LEAST_STREAM_BYTES && is_in_stream(refinement, owner)))
		return;
	/* The vtable in an empty vector is stale. But where blocks touch, two pointers to an object
	 * and one to the next look the same. */
	if (evidence != BY_VTABLE ||
	    (used == 0 && block_starting_at(refinement->table, begin + capacity) == NO_BLOCK))
		set_block_type(refinement, block, search->vector);

	enum note_kind kind = search->notes[block].kind;
	bool has_note = search->is_reading_blocks && begin < refinement->memory->buffered.start;
	bool may_name_elements = evidence == BY_VTABLE || kind == NOTE_POINTS_TO_OBJECT ||
				 (kind < NOTE_ONE_LINK && !has_note);
	if (may_name_elements && used && used % 8 == 0 && used <= UINT32_MAX)
		note_proposal(search, block,
			      (struct block_note){ .used_bytes = used, .kind = NOTE_VECTOR });
}

/* The class of the objects that all of these point to, or UNTYPED. Any but the first may
 * be NULL. */
static uint16_t class_pointed_to(struct container_search *search, struct span rest)
{
	struct refinement *refinement = &search->refinement;
	uint64_t words[BLOCKS_AT_ONCE];
	uint16_t common = UNTYPED;

	for (size_t count; (count = read_array_part(search, &rest, words));) {
		uint32_t blocks[BLOCKS_AT_ONCE];
		blocks_starting_at(refinement->table, words, count, blocks);
		for (size_t i = 0; i < count; i++) {
			if (common && !words[i])
				continue;
			uint32_t block = blocks[i];
			if (block == NO_BLOCK)
				return UNTYPED;

			uint16_t type = refinement->table->blocks[block].type;
			if (type_of_block(refinement, block)->kind != TYPE_CLASS ||
			    (common && type != common))
				return UNTYPED;
			common = type;
		}
	}
	return rest.start == rest.end ? common : UNTYPED;
}

/* Whether it is two or more elements that all begin with the same word. */
static bool repeats_first_word(struct container_search *search, struct span elements)
{
	const struct memory_view *memory = search->refinement.memory;
	uint64_t first = memory_view_word(memory, elements.start);
	uint64_t bytes = elements.end - elements.start;

	for (uint64_t stride = 8; stride <= MIN(bytes / 2, MOST_ELEMENT_BYTES); stride += 8) {
		uint64_t offset = stride;
		while (bytes % stride == 0 && offset < bytes && --search->spare_words > 0 &&
		       memory_view_word(memory, elements.start + offset) == first)
			offset += stride;
		if (offset == bytes)
			return true;
		if (--search->spare_words < 0)
			break;
	}
	return false;
}

static void settle_vector(struct container_search *search, uint32_t block, uint64_t used_bytes)
{
	struct refinement *refinement = &search->refinement;
	uint16_t type = refinement->table->blocks[block].type, element = UNTYPED;
	uint64_t start = start_of_block(refinement, block);
	struct span elements = { start, start + used_bytes };

	if (type == search->vector)
		element = class_pointed_to(search, elements);
	else if (type_of_block(refinement, block)->evidence == BY_VTABLE &&
		 repeats_first_word(search, elements))
		element = type;
	if (element)
		set_block_type(
			refinement, block,
			type_registry_derive(refinement->types, element,
					     element == type ? AS_VECTOR : AS_POINTER_VECTOR));
}

void settle_proposal(struct container_search *search, uint32_t block)
{
	struct block_note note = search->notes[block];

	search->notes[block] = (struct block_note){ 0 };
	if (note.kind == NOTE_STRING)
		settle_string(search, block, note);
	else
		settle_vector(search, block, note.used_bytes);
}
