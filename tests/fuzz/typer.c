/* A module's data, a heap and the module's file, to the types of the blocks. */
#include "support/fuzz.h"
#include "support/made_program.h"
#include "types/type_name.h"

/* The module's file follows. */
struct typer_input {
	uint8_t is_still;
	uint8_t block_words[47];
	uint8_t module[1536];
	uint8_t heap[1536];
};

#define MOST_HEAP_BYTES (47 * 256 * 8)

static void check_text(const char *text, size_t most_bytes)
{
	g_assert_true(*text && strlen(text) <= most_bytes && g_utf8_validate(text, -1, NULL));
	for (; *text; text++)
		g_assert_false(g_ascii_iscntrl(*text));
}

/* Returns a bit for each kind of evidence that named a block. */
static unsigned check_types(struct made_program *program)
{
	g_autoptr(GArray) owners = typer_take_owners(program->typer);
	unsigned seen = 0;

	for (uint32_t i = 0; i < program->table.count; i++) {
		const struct heap_block *block = &program->table.blocks[i];
		const struct block_type *type = typer_type(program->typer, block->type);
		g_autofree char *peek = typer_peek(program->typer, block_span(block));

		g_assert_cmpuint(block->type, !=, UNTYPED);
		check_text(type->name, MOST_TYPE_NAME_BYTES + 64);
		if (peek)
			check_text(peek, 60 * 4);
		seen |= 1U << type->evidence;
	}
	FOR_EACH(const struct container_owner, owner, owners)
		g_assert_cmpuint(owner->block, <, program->table.count);
	return seen;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct typer_input input = TAKE(struct typer_input, data, size);
	const struct module_file *file = scratch_module(data, size);
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	AUTO(made_program_free) struct made_program *program = made_program_new(MOST_HEAP_BYTES);
	struct loaded_file *module = loaded_files_find(program->files, MADE_MODULE);

	module->file = *file;
	module->elf = elf;
	program->memory->is_still = input.is_still % 2;
	made_write(program, MADE_MODULE, input.module, sizeof(input.module));
	made_write(program, MADE_HEAP, input.heap, sizeof(input.heap));
	for (size_t i = 0; i < sizeof(input.block_words) && input.block_words[i]; i++)
		made_block(program, sizeof(uint64_t) * input.block_words[i]);
	made_program_type(program);
	symbol_table_free(module->variables);
	elf_file_close(module->symbol_files[1]);
	elf_file_close(module->symbol_files[2]);
	return check_types(program) == (2U << BY_LINKS) - 1;
}

static void lay_out_objects(struct made_program *program)
{
	uint64_t vtable = made_vtable(program, "3BoxISt6vectorIiSaIiEEE");
	uint64_t object = made_block(program, 24), array = made_block(program, 40);
	uint64_t elements = made_block(program, 40), pointers = made_block(program, 24);
	uint64_t string = made_block(program, 24), owners = made_block(program, 72);

	MADE_WORDS(program, object, vtable);
	MADE_WORDS(program, array, 2, vtable, 0, vtable);
	MADE_WORDS(program, elements, vtable, 0, vtable);
	MADE_WORDS(program, pointers, object, 0, object);
	made_write(program, string, "seventeen letters", 17);
	MADE_WORDS(program, owners, elements, elements + 32, elements + 32, pointers, pointers + 24,
		   pointers + 24, string, 17, 17);
	made_write(program, made_block(program, 16), "\x0a\x0c\x01key:123456", 13);
}

static void lay_out_nodes(struct made_program *program)
{
	uint64_t tree = made_block(program, 56) + 8, root = made_block(program, 40);
	uint64_t leaf = made_block(program, 40), table = made_block(program, 56);
	uint64_t buckets = made_block(program, 24), first = made_block(program, 24);
	uint64_t second = made_block(program, 24), deque = made_block(program, 88);
	uint64_t map = made_block(program, 72), chunk = made_block(program, 40);

	MADE_WORDS(program, tree, 0, root, leaf, root, 2);
	MADE_WORDS(program, root, 1, tree, leaf);
	MADE_WORDS(program, leaf, 0, root);
	MADE_WORDS(program, table, buckets, 3, first, 2, 0x3f800000, 3);
	MADE_WORDS(program, buckets, table + 16, first);
	MADE_WORDS(program, first, second);
	MADE_WORDS(program, deque, map, 8, chunk, chunk, chunk + 32, map, chunk + 8, chunk,
		   chunk + 32, map);
	MADE_WORDS(program, map, chunk);
	made_list(program, made_variable(program, 24), 2);
	made_list(program, made_block(program, 24), 2);
}

static void lay_out_structs(struct made_program *program, uint64_t roots)
{
	uint64_t first = made_block(program, 40), second = made_block(program, 24);
	uint64_t table = made_block(program, 72), nodes = made_block(program, 24);

	MADE_WORDS(program, roots, first, table, nodes, nodes + 8, nodes + 16, second);
	MADE_WORDS(program, first, second, 0, made_block(program, 24), made_block(program, 24));
	MADE_WORDS(program, table, first);
	MADE_WORDS(program, nodes, second);
}

void fuzz_seeds(void)
{
	AUTO(made_program_free) struct made_program *program = made_program_new(MOST_HEAP_BYTES);
	struct typer_input input = { .is_still = true };
	g_autofree char *image = NULL;
	size_t size;

	g_assert_true(g_file_get_contents(FUZZ_FIXTURES "typed.so", &image, &size, NULL));
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(scratch_module(image, size));
	struct elf_function symbol = { .name = "" };
	for (size_t cursor = 0; strcmp(symbol.name, "roots") != 0;)
		g_assert_true(elf_file_next_variable(elf, &cursor, &symbol));
	g_assert_cmpuint(symbol.address + symbol.size, <=, sizeof(input.module));

	lay_out_objects(program);
	lay_out_nodes(program);
	lay_out_structs(program, MADE_MODULE + symbol.address);
	for (uint32_t i = 0; i < program->table.count; i++)
		input.block_words[i] = block_bytes(&program->table.blocks[i]) / sizeof(uint64_t);
	memcpy(input.module, made_memory_at(program->memory, MADE_MODULE), sizeof(input.module));
	memcpy(input.heap, made_memory_at(program->memory, MADE_HEAP), sizeof(input.heap));

	g_autoptr(GByteArray) whole = g_byte_array_new();
	g_byte_array_append(whole, (const void *)&input, sizeof(input));
	g_byte_array_append(whole, (const void *)image, size);
	seed(whole->data, whole->len);
}
