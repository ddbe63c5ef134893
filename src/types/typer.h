/* types/typer.h: says what each block of a heap is. Names come from the modules' own data, or
 * from a Python class, and never from a block's contents. It reads files, so not during a stop. For
 * one thread at a time. */
#pragma once
#include "heap/block_table.h"
#include "memory/memory_view.h"
#include "types/python_heap.h"

struct typer;

/* It borrows both. `files` is from modules/loaded_files.h. */
struct typer *typer_new(struct memory_view *memory, GArray *files);
void typer_free(struct typer *typer);
DEFINE_AUTO(struct typer, typer_free)

/* For memory that has no files to tell its version of Python. */
void typer_expect_python(struct typer *typer, struct python_build build);

struct python_build typer_python(const struct typer *typer); /* all zeros if it has none */

/* For each of MOST_TYPES, whether it is of Python's objects; or NULL. Release it with g_free. */
bool *typer_python_types(const struct typer *typer);

/* By what the block itself holds. It takes no memory for each block, and is quickest for blocks
 * that come in rising order. */
uint16_t typer_classify(struct typer *typer, struct span block);

/* Improves the types of classified blocks by what points to them. The table has its index.
 * It takes about 8 bytes for each block meanwhile, and keeps the owners below. */
void typer_refine(struct typer *typer, struct block_table *table);

/* struct container_owner, in no order: those that typer_refine found. The caller unrefs it. */
GArray *typer_take_owners(struct typer *typer);

/* What typer_refine found of CPython's, or NULL. The caller frees it, before the typer. */
struct python_heap *typer_take_python_heap(struct typer *typer);

const struct block_type *typer_type(const struct typer *typer, uint16_t type);

/* The first text in a block, of at most 60 characters and safe to print; or NULL. Release it with
 * g_free. */
char *typer_peek(const struct typer *typer, struct span block);
