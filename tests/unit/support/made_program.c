#include "support/made_program.h"

#include <sys/param.h>

#include "base/page.h"

static void add_file(struct made_program *program, uint64_t start, const char *path)
{
	struct loaded_file file = { { start, start + page_bytes() },
				    start,
				    .file = { -1, -1, path, NULL } };

	made_memory_add(program->memory, start, page_bytes(), path);
	g_array_append_val(program->files, file);
}

struct made_program *made_program_new(size_t heap_bytes)
{
	struct made_program *program =
		NEW(struct made_program, made_memory_new(), ARRAY_OF(struct loaded_file),
		    .module_end = MADE_MODULE, .heap_end = MADE_HEAP);

	add_file(program, MADE_MODULE, "/bin/made");
	add_file(program, MADE_MODULE + 2 * page_bytes(), "/lib/libstdc++.so.6");
	made_memory_add(program->memory, MADE_HEAP, roundup(heap_bytes, page_bytes()), NULL);

	/* The vtable of __si_class_type_info, and its type_info, which is an instance of it. */
	uint64_t start = made_variable(program, 32);
	program->type_info_vtable = start + 16;
	MADE_WORDS(program, start, 0, start + 24, 0, program->type_info_vtable);
	return program;
}

void made_program_free(struct made_program *program)
{
	g_clear_pointer(&program->typer, typer_free);
	block_table_clear(&program->table);
	g_array_unref(program->files);
	memory_view_close(program->memory);
	g_free(program);
}

void made_write(struct made_program *program, uint64_t address, const void *bytes, size_t count)
{
	memcpy(made_memory_at(program->memory, address), bytes, count);
}

uint64_t made_variable(struct made_program *program, size_t bytes)
{
	uint64_t address = program->module_end;

	program->module_end += roundup(bytes, 8);
	return address;
}

uint64_t made_block(struct made_program *program, size_t bytes)
{
	uint64_t address = program->heap_end;

	block_table_add(&program->table, (struct span){ address, address + bytes }, 0);
	program->heap_end += roundup(bytes, 8) + 8;
	return address;
}

uint64_t made_vtable(struct made_program *program, const char *mangled_type)
{
	uint64_t name = made_variable(program, strlen(mangled_type) + 1);
	uint64_t start = made_variable(program, 40);

	made_write(program, name, mangled_type, strlen(mangled_type));
	MADE_WORDS(program, start, program->type_info_vtable, name, 0, start);
	return start + 32;
}

uint64_t made_list(struct made_program *program, uint64_t header, size_t count)
{
	uint64_t last = header;

	for (size_t i = 0; i < count; i++) {
		uint64_t node = made_block(program, 24);
		MADE_WORDS(program, last, node);
		MADE_WORDS(program, node, header, last);
		last = node;
	}
	MADE_WORDS(program, header + 8, last, count);
	return last;
}

void made_program_type(struct made_program *program)
{
	struct block_table *table = &program->table;

	program->typer = typer_new(program->memory, program->files);
	for (uint32_t i = 0; i < table->count; i++)
		table->blocks[i].type =
			typer_classify(program->typer, block_span(&table->blocks[i]));
	block_table_index(table);
	typer_refine(program->typer, table);
}

const char *made_type_name(struct made_program *program, uint64_t block)
{
	uint32_t index = block_table_find(&program->table, block);
	return typer_type(program->typer, program->table.blocks[index].type)->name;
}
