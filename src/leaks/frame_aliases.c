#include "leaks/frame_aliases.h"

#include "allocators/catalog.h"
#include "allocators/code.h"
#include "symbols/debug_file.h"
#include "symbols/demangle.h"

#define MOST_SYMBOLS (1 << 21)
#define MOST_ALIASES 64
#define MOST_JUMPS 16
#define MOST_WRAPPER_BYTES 1024
#define SHORTEST_CALL_BYTES 5 /* of those that name their destination */
#define LONGEST_CALL_BYTES 6

struct frame_aliases {
	struct elf_file *elf;	  /* or NULL */
	struct elf_file *debug;	  /* or NULL */
	GArray *functions;	  /* struct elf_function, in address order */
	struct module_code *code; /* NULL until it is needed */
};

static void add_functions(GArray *functions, const struct elf_file *elf)
{
	struct elf_function found;

	for (size_t cursor = 0; elf && functions->len < MOST_SYMBOLS &&
				elf_file_next_function(elf, &cursor, &found);) {
		if (found.size && found.type == STT_FUNC)
			g_array_append_val(functions, found);
	}
}

static int by_address(const void *left, const void *right)
{
	const struct elf_function *a = left, *b = right;
	return COMPARE(a->address, b->address);
}

struct frame_aliases *frame_aliases_open(const struct module_file *file)
{
	struct elf_file *elf = elf_file_open(file);
	struct elf_file *debug = elf ? debug_file_open(file, elf) : NULL;
	GArray *functions = ARRAY_OF(struct elf_function);

	add_functions(functions, elf);
	add_functions(functions, debug);
	g_array_sort(functions, by_address);
	return NEW(struct frame_aliases, elf, debug, functions, NULL);
}

void frame_aliases_close(struct frame_aliases *aliases)
{
	g_clear_pointer(&aliases->code, code_free);
	g_array_unref(aliases->functions);
	elf_file_close(aliases->debug);
	elf_file_close(aliases->elf);
	g_free(aliases);
}

/* The symbols of the last function that starts at or before the address. Returns how many. */
static size_t find_symbols(const struct frame_aliases *aliases, uint64_t address,
			   const struct elf_function **first)
{
	const struct elf_function *all = (const void *)aliases->functions->data;
	size_t low = 0, high = aliases->functions->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (all[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	while (low && high - low < MOST_ALIASES && all[low - 1].address == all[high - 1].address)
		low--;
	if (low == high || address - all[low].address >= all[low].size)
		return 0;
	*first = all + low;
	return high - low;
}

static void add_name(const char *symbol, GPtrArray *out)
{
	char *name = demangle(symbol);
	if (name)
		g_ptr_array_add(out, name);
}

void frame_aliases_add(const struct frame_aliases *aliases, uint64_t address, GPtrArray *out)
{
	const struct elf_function *first;
	for (size_t i = 0, count = find_symbols(aliases, address, &first); i < count; i++)
		add_name(first[i].name, out);
}

/* A sanitizer shows its own version of an allocator, which GCC's has under another name. */
static void add_callee(const char *symbol, bool is_called, GPtrArray *out)
{
	const struct entry_point *entry = catalog_import(symbol);
	bool allocates =
		entry && entry->call != HW_CALL_FREE && !hw_call_is_about_heaps(entry->call);

	if (allocates || is_called)
		add_name(symbol, out);
	if (!is_mangled(symbol) && (allocates || is_called))
		g_ptr_array_add(out, g_strconcat("__interceptor_", symbol, NULL));
}

static void add_jumps(const struct module_code *code, const struct elf_function *function,
		      GArray *queue)
{
	for (uint64_t at = 0; at < MIN(function->size, MOST_WRAPPER_BYTES);) {
		struct instruction insn = code_decode(code, function->address + at);
		if (!insn.length || queue->len == MOST_JUMPS)
			return;
		if ((insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH) &&
		    insn.target - function->address >= function->size) {
			struct destination next = code_destination(code, &insn);
			g_array_append_val(queue, next);
		}
		at += insn.length;
	}
}

void frame_aliases_add_callees(struct frame_aliases *aliases, uint64_t address, GPtrArray *out)
{
	g_autoptr(GArray) queue = ARRAY_OF(struct destination);

	if (!aliases->elf)
		return;
	if (!aliases->code)
		aliases->code = code_new(aliases->elf, aliases->debug);
	for (uint8_t length = SHORTEST_CALL_BYTES; !queue->len && length <= LONGEST_CALL_BYTES;
	     length++) {
		struct instruction insn = code_decode(aliases->code, address + 1 - length);
		if (insn.flow == FLOW_CALL && insn.length == length) {
			struct destination callee = code_destination(aliases->code, &insn);
			g_array_append_val(queue, callee);
		}
	}

	for (guint i = 0; i < queue->len; i++) {
		struct destination next = g_array_index(queue, struct destination, i);
		const struct elf_function *first;
		size_t count = next.address ? find_symbols(aliases, next.address, &first) : 0;
		bool is_allocator = false;

		if (next.import)
			add_callee(next.import, i == 0, out);
		for (size_t k = 0; k < count; k++) {
			add_callee(first[k].name, i == 0, out);
			is_allocator |= catalog_import(first[k].name) != NULL;
		}
		if (count && !is_allocator)
			add_jumps(aliases->code, first, queue);
	}
}
