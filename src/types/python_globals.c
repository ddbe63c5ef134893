#include "types/python_globals.h"

#include "base/bits.h"

#define MOST_VARIABLES 200000
#define MOST_MODULES 50000
#define MOST_NAME_LENGTH 120
#define NAME_AMONG_ENTRIES 16 /* a module's first entry is its name, unless that was deleted */
#define MODULE_DICT_FIELD 2

struct python_module {
	const char *name;
	struct python_entries entries;
};

/* Only what a program could have written as a name, so that no other data reaches a report. */
static char *read_name(const struct memory_view *memory, uint64_t address, int minor)
{
	uint64_t words[STR_WORDS];
	uint8_t text[MOST_NAME_LENGTH * sizeof(gunichar)];

	memory_view_words(memory, address, words, STR_WORDS);
	uint64_t state = words[STR_STATE], length = MIN(words[STR_LENGTH], MOST_NAME_LENGTH);
	unsigned width = STR_KIND(state);
	unsigned offset = state & STR_IS_ASCII ? (minor >= 12 ? 40 : 48) : (minor >= 12 ? 56 : 72);
	if (!(state & STR_IS_COMPACT) || !length || !width || width > sizeof(gunichar) ||
	    !memory_view_read(memory, address + offset, text, length * width))
		return NULL;

	g_autoptr(GString) name = g_string_new(NULL);
	for (size_t i = 0; i < length; i++) {
		gunichar character = 0;
		memcpy(&character, text + i * width, width);
		if (!g_unichar_isalnum(character) && !g_unichar_ismark(character) &&
		    character != '_' && character != '.' && character != '-')
			return NULL;
		g_string_append_unichar(name, character);
	}
	return g_string_free(MOVE(name), FALSE);
}

static uint64_t pair_address(const struct python_entries *entries, uint64_t index)
{
	return entries->address + ((index + 1) * entries->words_each - 2) * sizeof(uint64_t);
}

/* Gives its key and its value. */
static void read_entry(const struct memory_view *memory, const struct python_entries *entries,
		       uint64_t index, uint64_t pair[2])
{
	memory_view_words(memory, pair_address(entries, index), pair, 2);
}

static char *name_of_module(const struct python_heap *heap, const struct python_entries *entries)
{
	for (uint64_t i = 0; i < MIN(entries->count, NAME_AMONG_ENTRIES); i++) {
		uint64_t pair[2];

		read_entry(heap->memory, entries, i, pair);
		g_autofree char *key = read_name(heap->memory, pair[0], heap->minor);
		if (g_strcmp0(key, "__name__") == 0)
			return read_name(heap->memory, pair[1], heap->minor);
	}
	return NULL;
}

static void add_module(struct python_heap *heap, uint64_t address, GArray *modules,
		       struct python_globals *globals)
{
	const struct memory_view *memory = heap->memory;
	uint64_t dict = memory_view_word(memory, address + MODULE_DICT_FIELD * sizeof(uint64_t));
	uint64_t keys = memory_view_word(memory, dict + DICT_KEYS_FIELD * sizeof(uint64_t));
	uint32_t blocks[] = { python_heap_block_at(heap, address, ROLE_OBJECT),
			      python_heap_block_at(heap, dict, ROLE_OBJECT),
			      python_heap_block_at(heap, keys, ROLE_KEYS) };
	uint64_t header[KEYS_HEADER_WORDS];

	memory_view_words(memory, keys, header, KEYS_HEADER_WORDS);
	struct python_entries entries = python_entries_of(header, keys, heap->minor);
	g_autofree char *name = name_of_module(heap, &entries);
	if (!name)
		return;
	g_array_append_val(
		modules,
		((struct python_module){ g_string_chunk_insert(globals->names, name), entries }));
	for (size_t i = 0; i < G_N_ELEMENTS(blocks); i++) {
		if (blocks[i] != NO_BLOCK)
			g_array_append_val(globals->module_blocks, blocks[i]);
	}
}

static int main_first(const void *left, const void *right)
{
	const struct python_module *a = left, *b = right;
	return COMPARE(g_str_equal(b->name, "__main__"), g_str_equal(a->name, "__main__"))
		       ?: strcmp(a->name, b->name);
}

static void add_variables(struct python_heap *heap, const struct python_module *module,
			  const uint8_t *is_of_module, GArray *variables)
{
	for (uint64_t i = 0;
	     i < module->entries.count && variables->len < MOST_VARIABLES && heap->spare_words;
	     i++, heap->spare_words--) {
		uint64_t pair[2];

		read_entry(heap->memory, &module->entries, i, pair);
		struct python_global global = { module->name,
						pair[0],
						pair_address(&module->entries, i),
						pair[1],
						python_global_length(heap->memory, pair[1]),
						python_heap_block_at(heap, pair[1], ROLE_OBJECT),
						NULL };
		if (global.block == NO_BLOCK
			    ? !heap->memory->is_core &&
				      python_may_be_on_heap(heap->classes, global.value)
			    : !bit_is_set(is_of_module, global.block))
			g_array_append_val(variables, global);
	}
}

struct python_globals *python_globals_find(struct python_heap *heap)
{
	struct python_globals *globals =
		NEW(struct python_globals, ARRAY_OF(struct python_global), ARRAY_OF(uint32_t),
		    g_string_chunk_new(4096), heap->memory, heap->minor);
	g_autoptr(GArray) modules = ARRAY_OF(struct python_module);
	g_autofree uint8_t *is_of_module = g_malloc0(heap->table->count / 8 + 1);

	for (guint i = 0; i < MIN(heap->modules->len, MOST_MODULES); i++)
		add_module(heap, g_array_index(heap->modules, uint64_t, i), modules, globals);
	g_array_sort(modules, main_first);
	FOR_EACH(const uint32_t, block, globals->module_blocks)
		bit_set(is_of_module, *block);
	FOR_EACH(const struct python_module, module, modules)
		add_variables(heap, module, is_of_module, globals->variables);
	return globals;
}

void python_globals_free(struct python_globals *globals)
{
	if (!globals)
		return;
	FOR_EACH(struct python_global, global, globals->variables)
		g_clear_pointer(&global->later_blocks, g_array_unref);
	g_array_unref(globals->variables);
	g_array_unref(globals->module_blocks);
	g_string_chunk_free(globals->names);
	g_free(globals);
}

char *python_global_name(const struct python_globals *globals, const struct python_global *global)
{
	g_autofree char *name = read_name(globals->memory, global->name, globals->minor);

	return name ? g_strjoin(".", global->module, name, NULL)
		    : g_strconcat("a global of ", global->module, NULL);
}
