#include "runtimes/python/pymalloc.h"

#include <string.h>

#include "allocators/instruction.h"
#include "machine/abi.h"
#include "runtimes/python/build.h"

/* From this version the tables are in _PyRuntime, and each interpreter can have its own GIL. */
#define FIRST_MINOR_WITH_RUNTIME_TABLES 12
#define RUNTIME_WORDS 512 /* the tables are among its first */
#define TABLE_WORDS (sizeof(struct pymalloc_table) / WORD_BYTES)
/* After the three tables come three for the debug hooks, each a word longer. */
#define WORDS_TO_ARENA (3 * TABLE_WORDS + 3 * (1 + TABLE_WORDS))
#define ARENA_WORDS 3
#define FIRST_INSTRUCTIONS 16

/* As they are once the file is loaded at its own addresses. */
static bool read_words(const struct elf_file *elf, uint64_t address, void *words, size_t count)
{
	struct bytes relocations = elf_file_named_bytes(elf, ".rela.dyn");
	Elf64_Rela relocation;

	if (address % WORD_BYTES ||
	    !bytes_copy(elf_file_bytes_at(elf, address), 0, words, count * WORD_BYTES))
		return false;
	for (size_t at = 0; bytes_copy(relocations, at, &relocation, sizeof(relocation));
	     at += sizeof(relocation)) {
		uint64_t index = (relocation.r_offset - address) / WORD_BYTES;
		if (index < count && ELF64_R_TYPE(relocation.r_info) == RELOCATION_RELATIVE)
			((uint64_t *)words)[index] = relocation.r_addend;
	}
	return true;
}

/* Whether they are a null context, and then different places in the file. */
static bool is_table(const struct elf_file *elf, const uint64_t *words, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		for (size_t k = 0; k < i; k++) {
			if (words[i] == words[k])
				return false;
		}
		if (!elf_file_bytes_at(elf, words[i]).size)
			return false;
	}
	return !words[0];
}

/* The fixed addresses in the first instructions of a function; 0 for those that have none. */
struct references {
	uint64_t addresses[FIRST_INSTRUCTIONS];
};

static struct references references_of(const struct elf_file *elf, const char *function,
				       bool stops_at_return)
{
	struct references found = { 0 };
	uint64_t address = python_symbol(elf, function, NULL);

	for (size_t i = 0; address && i < FIRST_INSTRUCTIONS; i++) {
		struct bytes code = elf_file_bytes_at(elf, address);
		struct instruction insn = instruction_decode(code, address);
		if (!insn.length || (stops_at_return && insn.flow == FLOW_RETURN))
			break;
		found.addresses[i] = instruction_fixed_address(code, address);
		address += insn.length;
	}
	return found;
}

static uint64_t slot_offset(enum pymalloc_function function)
{
	return offsetof(struct pymalloc_table, functions) + (size_t)function * WORD_BYTES;
}

/* The one whose malloc the first function reads, and whose free the second does; or 0. */
static uint64_t table_used_by(const struct elf_file *elf, const char *allocates, const char *frees)
{
	struct references first = references_of(elf, allocates, false);
	struct references second = references_of(elf, frees, false);

	for (size_t i = 0; i < FIRST_INSTRUCTIONS; i++) {
		uint64_t table = first.addresses[i] - slot_offset(PYMALLOC_MALLOC);
		for (size_t k = 0; first.addresses[i] && k < FIRST_INSTRUCTIONS; k++) {
			if (second.addresses[k] == table + slot_offset(PYMALLOC_FREE))
				return table;
		}
	}
	return 0;
}

/* The function only copies it. */
static uint64_t arena_table_in_code(const struct elf_file *elf)
{
	struct references found = references_of(elf, "PyObject_GetArenaAllocator", true);
	uint64_t lowest = UINT64_MAX;

	for (size_t i = 0; i < FIRST_INSTRUCTIONS; i++) {
		if (found.addresses[i] && elf_file_bytes_at(elf, found.addresses[i]).size)
			lowest = MIN(lowest, found.addresses[i]);
	}
	return lowest;
}

struct table_places {
	uint64_t raw, memory, object, arena;
};

static struct table_places places_in_code(const struct elf_file *elf)
{
	return (struct table_places){ table_used_by(elf, "PyMem_RawMalloc", "PyMem_RawFree"),
				      table_used_by(elf, "PyMem_Malloc", "PyMem_Free"),
				      table_used_by(elf, "PyObject_Malloc", "PyObject_Free"),
				      arena_table_in_code(elf) };
}

/* By their shape, since the members before them may change in any release. */
static struct table_places places_in_runtime(const struct elf_file *elf, int minor)
{
	uint64_t runtime = python_symbol(elf, "_PyRuntime", NULL), words[RUNTIME_WORDS];
	size_t to_arena = WORDS_TO_ARENA + (minor > FIRST_MINOR_WITH_RUNTIME_TABLES); /* a flag */

	if (!runtime || !read_words(elf, runtime, words, RUNTIME_WORDS))
		return (struct table_places){ 0 };
	for (size_t i = 0; i + 3 * TABLE_WORDS <= RUNTIME_WORDS; i++) {
		uint64_t raw = runtime + i * WORD_BYTES, size = sizeof(struct pymalloc_table);
		if (is_table(elf, words + i, TABLE_WORDS) &&
		    is_table(elf, words + i + TABLE_WORDS, TABLE_WORDS) &&
		    is_table(elf, words + i + 2 * TABLE_WORDS, TABLE_WORDS))
			return (struct table_places){ raw, raw + size, raw + 2 * size,
						      raw + to_arena * WORD_BYTES };
	}
	return (struct table_places){ 0 };
}

static bool read_table(const struct elf_file *elf, uint64_t address, uint64_t *words, size_t count)
{
	return read_words(elf, address, words, count) && is_table(elf, words, count);
}

static void find_data(const struct elf_file *elf, struct pymalloc *found)
{
	static const char *const names[] = { ".PyRuntime", ".data" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const Elf64_Shdr *section = elf_file_section(elf, names[i]);
		if (section && found->tables[0] - section->sh_addr < section->sh_size &&
		    section->sh_size <= elf_file_bytes_at(elf, section->sh_addr).size) {
			found->data_start = section->sh_addr;
			found->data_end = section->sh_addr + section->sh_size;
		}
	}
}

struct pymalloc *pymalloc_find(const struct module_file *file, bool *is_hidden)
{
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	struct python_build build;
	if (!python_build_of(elf, &build) || build.refusal != PYTHON_SUPPORTED)
		return NULL;

	bool is_old = build.minor < FIRST_MINOR_WITH_RUNTIME_TABLES;
	struct table_places at = is_old ? places_in_code(elf) : places_in_runtime(elf, build.minor);
	uint64_t raw[TABLE_WORDS], memory[TABLE_WORDS], object[TABLE_WORDS], arena[ARENA_WORDS];
	*is_hidden = !read_table(elf, at.raw, raw, TABLE_WORDS) ||
		     !read_table(elf, at.memory, memory, TABLE_WORDS) ||
		     !read_table(elf, at.object, object, TABLE_WORDS) ||
		     !read_table(elf, at.arena, arena, ARENA_WORDS) ||
		     memcmp(memory, object, sizeof(object)) != 0;
	/* A build without pymalloc has the raw functions in all three. */
	if (*is_hidden || memcmp(raw, object, sizeof(raw)) == 0)
		return NULL;

	struct pymalloc found = { .tables = { at.memory, at.object },
				  .arena_slot = at.arena + WORD_BYTES,
				  .arena_function = arena[1],
				  .has_one_gil = is_old };
	memcpy(found.functions, object + 1, sizeof(found.functions));
	find_data(elf, &found);
	if (!elf_file_offset_of(elf, found.functions[PYMALLOC_MALLOC], &found.malloc_file_offset))
		return NULL;
	return g_memdup2(&found, sizeof(found));
}
