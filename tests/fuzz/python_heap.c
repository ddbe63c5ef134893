/* Edits to a heap of CPython, read as each version would be. */
#include "support/fuzz.h"
#include "support/made_memory.h"
#include "support/made_python.h"

#define IS_RUNNING 0x80
#define VERSIONS (PYTHON_NEWEST_MINOR - PYTHON_OLDEST_MINOR + 1)
#define SEED_EDITS 24

enum python_edit_kind {
	PYTHON_EDIT_ADD,
	PYTHON_EDIT_SET,
	PYTHON_EDIT_POINT, /* at the word that the value chooses */
	PYTHON_EDIT_COPY,  /* that word */
	PYTHON_EDIT_KINDS,
};

/* Of one of the words that were written. */
struct python_edit {
	uint16_t word;
	uint8_t kind;
	uint8_t shift;
	int32_t value;
};

static void apply(struct made_python *made, struct python_edit edit)
{
	uint64_t address = g_array_index(made->words, uint64_t, edit.word % made->words->len);
	uint64_t other =
		g_array_index(made->words, uint64_t, (uint32_t)edit.value % made->words->len);
	uint64_t value = (uint64_t)edit.value << edit.shift % 64;
	const uint64_t results[PYTHON_EDIT_KINDS] = {
		[PYTHON_EDIT_ADD] =
			*(const uint64_t *)made_memory_at(made->memory, address) + value,
		[PYTHON_EDIT_SET] = value,
		[PYTHON_EDIT_POINT] = other,
		[PYTHON_EDIT_COPY] = *(const uint64_t *)made_memory_at(made->memory, other),
	};

	made_python_put(made, address, results[edit.kind % PYTHON_EDIT_KINDS]);
}

static void check_name(const char *name)
{
	g_assert(g_utf8_validate(name, -1, NULL));
	for (; *name; name++)
		g_assert(!g_ascii_iscntrl(*name));
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	uint8_t choice = TAKE(uint8_t, data, size);
	AUTO(made_python_free) struct made_python *made = made_python_new();

	made->memory->is_still = !(choice & IS_RUNNING);
	while (size)
		apply(made, TAKE(struct python_edit, data, size));

	AUTO(python_reading_free)
	struct python_reading *reading =
		made_python_read(made, PYTHON_OLDEST_MINOR + choice % IS_RUNNING % VERSIONS);
	const struct graph *graph = &reading->graph;
	for (uint32_t i = 0; i < graph->count; i++) {
		check_name(typer_type(reading->typer, reading->table.blocks[i].type)->name);
		g_assert(graph->first_edge[i] <= graph->first_edge[i + 1]);
	}
	for (uint32_t e = 0; e < graph->first_edge[graph->count]; e++)
		g_assert(edge_block(graph->edges[e]) < graph->count);
	FOR_EACH(const struct python_global, global, reading->roots.globals->variables) {
		g_autofree char *name = python_global_name(reading->roots.globals, global);
		check_name(name);
	}
	return graph->count;
}

/* Each has edits that change nothing, spread over the words. */
void fuzz_seeds(void)
{
	for (unsigned i = 0; i < 2 * VERSIONS; i++) {
		g_autoptr(GByteArray) input = g_byte_array_new();

		g_byte_array_append(input, &(uint8_t){ i / 2 | (i % 2 ? IS_RUNNING : 0) }, 1);
		for (unsigned e = 0; e < SEED_EDITS; e++)
			g_byte_array_append(
				input,
				(const void *)&(struct python_edit){ .word = 2 * VERSIONS * e + i },
				sizeof(struct python_edit));
		seed(input->data, input->len);
	}
}
