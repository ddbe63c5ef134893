#include "runtimes/v8/glue.h"

#include "base/collections.h"
#include "base/span.h"
#include "symbols/elf_file.h"

/* Node 20 has about 2,200. */
#define MOST_FUNCTIONS 8192
#define V8_INTERNAL "_ZN2v88internal"

static bool is_glue(const char *symbol)
{
	if (g_str_has_prefix(symbol, "Builtins_"))
		return true;
	return g_str_has_prefix(symbol, V8_INTERNAL) &&
	       (strstr(symbol, "HandleApiCall") || strstr(symbol, "FunctionCallbackArguments"));
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE(((const struct span *)left)->start, ((const struct span *)right)->start);
}

GArray *v8_glue_find(const struct module_file *file)
{
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	GArray *glue = ARRAY_OF(struct span);
	struct elf_function function;
	uint64_t start;

	for (size_t cursor = 0; elf && glue->len < MOST_FUNCTIONS &&
				elf_file_next_function(elf, &cursor, &function);) {
		if (is_glue(function.name) && elf_file_offset_of(elf, function.address, &start))
			g_array_append_val(glue, ((struct span){ start, start + function.size }));
	}
	g_array_sort(glue, compare_starts);
	return glue;
}

static int compare_with_offset(const void *offset, const void *element)
{
	const struct span *span = element;
	uint64_t wanted = *(const uint64_t *)offset;

	return wanted < span->start ? -1 : wanted >= span->end;
}

bool v8_glue_has(const GArray *glue, uint64_t file_offset)
{
	return glue->len && bsearch(&file_offset, glue->data, glue->len, sizeof(struct span),
				    compare_with_offset);
}
