/* A program for the typer: a page of one module's data, and a heap whose blocks a test lays out. */
#pragma once
#include "modules/loaded_files.h"
#include "support/made_memory.h"
#include "types/typer.h"

#define MADE_MODULE 0x555555400000
#define MADE_HEAP 0x555556000000

struct made_program {
	struct memory_view *memory;
	GArray *files; /* the module, and libstdc++; both are missing */
	struct block_table table;
	struct typer *typer; /* after made_program_type */

	uint64_t module_end, heap_end; /* of what has been laid out */
	uint64_t type_info_vtable;
};

struct made_program *made_program_new(size_t heap_bytes);
void made_program_free(struct made_program *program);
DEFINE_AUTO(struct made_program, made_program_free)

void made_write(struct made_program *program, uint64_t address, const void *bytes, size_t count);
#define MADE_WORDS(program, address, ...)                                                          \
	made_write(program, address, (uint64_t[]){ __VA_ARGS__ },                                  \
		   sizeof((uint64_t[]){ __VA_ARGS__ }))

/* Each returns an address. Variables and blocks start as zeros. */
uint64_t made_variable(struct made_program *program, size_t bytes);
uint64_t made_block(struct made_program *program, size_t bytes);
uint64_t made_vtable(struct made_program *program, const char *mangled_type);

/* Links `count` new nodes to the header of a std::list, and returns the last. */
uint64_t made_list(struct made_program *program, uint64_t header, size_t count);

/* Classifies and refines all blocks. */
void made_program_type(struct made_program *program);
const char *made_type_name(struct made_program *program, uint64_t block);
