/* types/typer.h: says what each block of a heap is. Names come from the modules' own data, and
 * never from a block's contents. It reads files, so not during a stop. For one thread at a time. */
#pragma once
#include "heap/block_table.h"
#include "memory/memory_view.h"
#include "snapshot/look.h"

#define MOST_TYPES (1 << 16)

struct block_type {
	const char *name; /* the same in every look; two types may share one */
	enum type_kind kind;
	bool holds_no_pointers; /* so whatever in it looks like one is stale or chance */
};

struct typer;

/* It borrows both. `files` is from modules/loaded_files.h. */
struct typer *typer_new(struct memory_view *memory, GArray *files);
void typer_free(struct typer *typer);
DEFINE_AUTO(struct typer, typer_free)

/* By what the block itself holds. It takes no memory for each block, and is quickest for blocks
 * that come in rising order. */
uint16_t typer_classify(struct typer *typer, struct span block);

/* Improves the types of classified blocks by what points to them. The table has its index.
 * It takes at most 8 bytes for each block meanwhile. */
void typer_refine(struct typer *typer, struct block_table *table);

const struct block_type *typer_type(const struct typer *typer, uint16_t type);
