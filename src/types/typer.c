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

	struct python_build python;
	struct python_classes *python_classes; /* NULL unless it is a supported CPython */
	struct python_heap *python_heap;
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
	typer_expect_python(typer, python_build_among(files));
	return typer;
}

void typer_expect_python(struct typer *typer, struct python_build build)
{
	typer->python = build;
	if (build.minor && build.refusal == PYTHON_SUPPORTED)
		typer->python_classes =
			python_classes_new(typer->memory, typer->files, typer->types, build.minor);
}

struct python_build typer_python(const struct typer *typer)
{
	return typer->python;
}

bool *typer_python_types(const struct typer *typer)
{
	bool *is_python = typer->python_classes ? g_new0(bool, MOST_TYPES) : NULL;

	for (uint32_t i = 0; is_python && i < typer->types->count; i++)
		is_python[i] = typer->types->types[i].kind == TYPE_PYTHON;
	return is_python;
}

void typer_free(struct typer *typer)
{
	python_heap_free(typer->python_heap);
	g_clear_pointer(&typer->python_classes, python_classes_free);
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

static uint16_t classify_python(struct typer *typer, struct span block)
{
	size_t size = MIN(block.end - block.start, PYTHON_HEAD_BYTES);
	struct python_object object;

	if (block.start % sizeof(uint64_t) ||
	    !python_object_in(typer->python_classes,
			      memory_view_ahead(typer->memory, block.start, size), size, &object))
		return UNTYPED;
	return python_object_type(&object, size);
}

uint16_t typer_classify(struct typer *typer, struct span block)
{
	uint64_t size = block.end - block.start, first;
	if (size < sizeof(first))
		return type_registry_of_size(typer->types, size);

	uint16_t type = typer->python_classes ? classify_python(typer, block) : UNTYPED;
	if (type)
		return type;

	const uint8_t *head =
		memory_view_ahead(typer->memory, block.start, MIN(size, TEXT_HEAD_BYTES));
	memcpy(&first, head, sizeof(first));
	type = vtables_class(typer->vtables, first);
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
	g_clear_pointer(&typer->python_heap, python_heap_free);
	if (typer->python_classes)
		typer->python_heap =
			python_heap_new(&refinement, typer->python_classes, typer->python.minor);
}

struct python_heap *typer_take_python_heap(struct typer *typer)
{
	return MOVE(typer->python_heap);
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
