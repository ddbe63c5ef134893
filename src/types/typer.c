#include "types/typer.h"

#include "types/containers.h"
#include "types/structs.h"
#include "types/text_blocks.h"
#include "types/vtables.h"

#define MOST_STRIDES 512

struct typer {
	struct memory_view *memory;
	GArray *files;
	struct type_registry *types;
	struct vtables *vtables;
	GArray *owners;
	uint16_t text;
};

struct typer *typer_new(struct memory_view *memory, GArray *files)
{
	struct typer *typer = g_new0(struct typer, 1);

	typer->memory = memory;
	typer->files = files;
	typer->types = type_registry_new();
	typer->vtables = vtables_new(memory, files, typer->types);
	typer->text = type_registry_add(
		typer->types, (struct block_type){ "text", TYPE_TEXT, .evidence = BY_TEXT });
	return typer;
}

void typer_free(struct typer *typer)
{
	vtables_free(typer->vtables);
	type_registry_free(typer->types);
	g_clear_pointer(&typer->owners, g_array_unref);
	g_free(typer);
}

/* The size of an element is not recorded, so it tries those that would about fill the room. */
static bool repeats_vtable(const struct memory_view *memory, struct span room, uint64_t count,
			   uint64_t vtable)
{
	uint64_t widest = (room.end - room.start) / count & -8ULL;

	for (uint64_t stride = widest, tries = 0; stride > widest / 4 && tries < MOST_STRIDES;
	     stride -= 8, tries++) {
		if (memory_view_word(memory, room.start + stride) == vtable &&
		    memory_view_word(memory, room.start + (count - 1) * stride) == vtable)
			return true;
	}
	return false;
}

/* new[] puts the count just before the first element, which is at `offset`. */
static uint16_t classify_array(struct typer *typer, struct span block, const uint8_t *head,
			       size_t offset)
{
	struct span room = { block.start + offset, block.end };
	uint64_t count, vtable;

	memcpy(&count, head + offset - sizeof(count), sizeof(count));
	if (count < 2 || count > (room.end - room.start) / 8)
		return UNTYPED;
	memcpy(&vtable, head + offset, sizeof(vtable));
	uint16_t element = vtables_class(typer->vtables, vtable);
	if (!element || !repeats_vtable(typer->memory, room, count, vtable))
		return UNTYPED;
	return type_registry_derive(typer->types, element, AS_ARRAY);
}

uint16_t typer_classify(struct typer *typer, struct span block)
{
	uint64_t size = block.end - block.start, first;
	if (size < sizeof(first))
		return type_registry_of_size(typer->types, size);

	const uint8_t *head =
		memory_view_ahead(typer->memory, block.start, MIN(size, TEXT_HEAD_BYTES));
	memcpy(&first, head, sizeof(first));
	uint16_t type = vtables_class(typer->vtables, first);
	if (!type && size >= 24)
		type = classify_array(typer, block, head, 8);
	if (!type && size >= 48)
		type = classify_array(typer, block, head, 16);
	if (!type && text_fills_block(typer->memory, block, head))
		type = typer->text;
	return type ?: type_registry_of_size(typer->types, size);
}

void typer_refine(struct typer *typer, struct block_table *table)
{
	g_clear_pointer(&typer->owners, g_array_unref);
	typer->owners = ARRAY_OF(struct container_owner);

	struct refinement refinement = { typer->memory, typer->files,	table,
					 typer->types,	typer->vtables, typer->owners };
	if (table->count) {
		containers_type(&refinement);
		structs_type(&refinement);
	}
}

GArray *typer_take_owners(struct typer *typer)
{
	return MOVE(typer->owners) ?: ARRAY_OF(struct container_owner);
}

const struct block_type *typer_type(const struct typer *typer, uint16_t type)
{
	return &typer->types->types[type];
}

char *typer_peek(const struct typer *typer, struct span block)
{
	return text_in_block(typer->memory, block);
}
