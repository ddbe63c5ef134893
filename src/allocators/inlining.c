/* A copy of free's fast path still calls its slow path, which only the allocator should know. */
#include "allocators/inlining.h"

#include <string.h>

#define MAX_SLOW_PATHS 16
#define MAX_NAME_BYTES 256

/* A function with one of these in its name may be the allocator's. The list errs towards yes: a
 * program with copies has them in many functions. */
static const char *const allocator_parts[] = { "mi_", "je_",	"alloc",  "free", "_Zd",
					       "_Zn", "Delete", "dupenv", NULL };

struct slow_paths {
	uint64_t addresses[MAX_SLOW_PATHS];
	size_t count;
};

static bool has_any_part(const char *name, const char *const *parts)
{
	size_t length = strnlen(name, MAX_NAME_BYTES);
	while (*parts && !memmem(name, length, *parts, strlen(*parts)))
		parts++;
	return *parts != NULL;
}

static bool leads_to(const struct module_code *code, const struct elf_function *function,
		     const struct slow_paths *paths)
{
	for (uint64_t at = 0; at < function->size;) {
		struct instruction insn = code_decode(code, function->address + at);
		if (!insn.length)
			break;
		for (size_t i = 0; i < paths->count; i++) {
			if (paths->addresses[i] == insn.target)
				return true;
		}
		at += insn.length;
	}
	return false;
}

char *inlining_find_free(const struct elf_file *elf, const struct elf_file *debug,
			 const struct module_code *code, const struct allocator *allocator)
{
	const struct elf_file *symbols = debug ?: elf;
	struct slow_paths paths = { 0 };
	struct elf_function function;

	for (size_t at = 0; *allocator->slow_frees && paths.count < MAX_SLOW_PATHS &&
			    elf_file_next_function(symbols, &at, &function);) {
		if (has_any_part(function.name, allocator->slow_frees))
			paths.addresses[paths.count++] = function.address;
	}

	/* The target chooses the symbols, and they may overlap. */
	size_t bytes_left = paths.count ? 2 * elf->contents.size : 0;
	for (size_t at = 0; bytes_left && elf_file_next_function(symbols, &at, &function);) {
		struct bytes rest = elf_file_bytes_at(elf, function.address);
		struct bytes body = bytes_slice(rest, 0, function.size);
		bytes_left -= MIN(body.size, bytes_left);
		/* Decoding a whole program would take seconds. */
		if (instructions_may_lead_to(body, function.address, paths.addresses,
					     paths.count) &&
		    !has_any_part(function.name, allocator_parts) &&
		    leads_to(code, &function, &paths))
			return g_strndup(function.name, MAX_NAME_BYTES / 4);
	}
	return NULL;
}
