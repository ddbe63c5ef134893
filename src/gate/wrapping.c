#include "gate/wrapping.h"

#include "allocators/instruction.h"
#include "machine/abi.h"
#include "memory/mem_file.h"
#include "memory/spans.h"
#include "proc/maps_parser.h"

#define MAX_HOOKS 4

_Static_assert(GATE_WRAPPED_TABLES == PYMALLOC_DOMAINS && GATE_WRAPPED_ARENA == PYMALLOC_FUNCTIONS,
	       "the gate's own code has no use for the rest of pymalloc.h");

struct gate_wrapping wrapping_at(const struct pymalloc *pymalloc, uint64_t malloc_address)
{
	uint64_t bias = malloc_address - pymalloc->functions[PYMALLOC_MALLOC];
	struct gate_wrapping wrapping = {
		.bias = bias,
		.arena_slot = bias + pymalloc->arena_slot,
		.data_start = bias + pymalloc->data_start,
		.data_end = bias + pymalloc->data_end,
		.originals[GATE_WRAPPED_ARENA] = bias + pymalloc->arena_function,
	};

	for (size_t i = 0; i < PYMALLOC_DOMAINS; i++)
		wrapping.tables[i] = bias + pymalloc->tables[i];
	for (size_t i = 0; i < PYMALLOC_FUNCTIONS; i++)
		wrapping.originals[i] = bias + pymalloc->functions[i];
	return wrapping;
}

/* A table that leads to pymalloc, with or without the wrappers. */
struct found_table {
	uint64_t address; /* 0 if there is none */
	struct pymalloc_table table;
};

static bool leads_to_pymalloc(const struct gate_wrapping *wrapping,
			      const struct pymalloc_table *table)
{
	for (size_t i = 0; i < PYMALLOC_FUNCTIONS; i++) {
		uint64_t function = table->functions[i];
		if (!function ||
		    (function != wrapping->originals[i] && function != wrapping->wrappers[i]))
			return false;
	}
	return true;
}

/* A hook's context is the table that it replaced, or for the debug hooks a word before that. */
/* NOLINTNEXTLINE(misc-no-recursion): `hooks` bounds it */
static struct found_table find_table(const struct gate_wrapping *wrapping, int memory,
				     uint64_t address, unsigned hooks)
{
	struct found_table found = { .address = address };

	if (address % WORD_BYTES ||
	    !memory_read(memory, address, &found.table, sizeof(found.table)))
		return (struct found_table){ 0 };
	if (leads_to_pymalloc(wrapping, &found.table))
		return found;

	uint64_t context = found.table.context;
	if (!context || hooks == MAX_HOOKS)
		return (struct found_table){ 0 };
	found = find_table(wrapping, memory, context, hooks + 1);
	return found.address ? found
			     : find_table(wrapping, memory, context + WORD_BYTES, hooks + 1);
}

static bool has_all(const struct found_table *found, const uint64_t *functions)
{
	return memcmp(found->table.functions, functions, sizeof(found->table.functions)) == 0;
}

/* The arena's pointer is relocated with the tables. */
static bool is_loaded(const struct gate_wrapping *wrapping, int memory)
{
	uint64_t function = 0;
	return memory_read(memory, wrapping->arena_slot, &function, sizeof(function)) && function &&
	       (!wrapping->bias ||
		function != wrapping->originals[GATE_WRAPPED_ARENA] - wrapping->bias);
}

enum wrapping_state wrapping_state(const struct gate_wrapping *wrapping, int memory)
{
	enum wrapping_state state = WRAPPING_ELSEWHERE;

	if (!is_loaded(wrapping, memory))
		return WRAPPING_NOT_LOADED;
	for (size_t i = 0; i < PYMALLOC_DOMAINS; i++) {
		struct found_table found = find_table(wrapping, memory, wrapping->tables[i], 0);
		if (found.address && !has_all(&found, wrapping->wrappers))
			return WRAPPING_BARE;
		if (found.address)
			state = WRAPPING_APPLIED;
	}
	return state;
}

uint64_t wrapping_code_sample(const struct gate_wrapping *wrapping, int memory)
{
	uint64_t sample = 0;
	/* A tracer may have a breakpoint on the first byte. */
	memory_read(memory, wrapping->originals[PYMALLOC_MALLOC] + 1, &sample, sizeof(sample));
	return sample;
}

/* PyMem_GetAllocator and PyMem_SetAllocator do, in builds that save space in rare code. */
bool wrapping_may_tear(const struct gate_wrapping *wrapping, int memory, const GArray *pcs)
{
	FOR_EACH(const uint64_t, pc, pcs) {
		uint8_t code[MAX_INSTRUCTION_BYTES];
		if (*pc >= wrapping->code_start && *pc < wrapping->code_end &&
		    memory_read(memory, *pc, code, sizeof(code)) &&
		    instruction_copies_in_pieces((struct bytes){ code, sizeof(code) }))
			return true;
	}
	return false;
}

static bool write_functions(int memory, const struct found_table *found, const uint64_t *functions)
{
	return has_all(found, functions) ||
	       memory_write(memory, found->address + offsetof(struct pymalloc_table, functions),
			    functions, sizeof(found->table.functions));
}

static bool replace_word(int memory, uint64_t address, uint64_t from, uint64_t to)
{
	uint64_t now = 0;
	return !memory_read(memory, address, &now, sizeof(now)) || now != from ||
	       memory_write(memory, address, &to, sizeof(to));
}

/* Another process that shared the table would have no gate. */
static bool is_private(const GArray *maps, uint64_t address)
{
	const struct map_entry *entry = spans_find(maps, address);
	return entry && entry->is_writable && !entry->is_shared;
}

void wrapping_apply(const struct gate_wrapping *wrapping, int memory, const GArray *maps)
{
	bool any = false;

	for (size_t i = 0; i < PYMALLOC_DOMAINS; i++) {
		struct found_table found = find_table(wrapping, memory, wrapping->tables[i], 0);
		if (found.address && is_private(maps, found.address))
			any |= write_functions(memory, &found, wrapping->wrappers);
	}
	/* Arenas are left out of the figures only where the objects in them are in. */
	if (any)
		replace_word(memory, wrapping->arena_slot, wrapping->originals[GATE_WRAPPED_ARENA],
			     wrapping->wrappers[GATE_WRAPPED_ARENA]);
}

bool wrapping_undo(const struct gate_wrapping *wrapping, int memory)
{
	bool all =
		replace_word(memory, wrapping->arena_slot, wrapping->wrappers[GATE_WRAPPED_ARENA],
			     wrapping->originals[GATE_WRAPPED_ARENA]);

	for (size_t i = 0; i < PYMALLOC_DOMAINS; i++) {
		struct found_table found = find_table(wrapping, memory, wrapping->tables[i], 0);
		all &= !found.address || write_functions(memory, &found, wrapping->originals);
	}
	return all;
}
