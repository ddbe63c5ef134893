#include "runtimes/python/build.h"

#include <string.h>

#include "runtimes/python/layout.h"

#define CANDIDATE_LEVEL 0xc /* layouts are frozen from the first release candidate */

typedef bool next_symbol_fn(const struct elf_file *elf, size_t *cursor, struct elf_function *out);

static uint64_t find(const struct elf_file *elf, next_symbol_fn *next, const char *name,
		     uint64_t *size)
{
	struct elf_function symbol;

	for (size_t cursor = 0; next(elf, &cursor, &symbol);) {
		if (strcmp(symbol.name, name) != 0)
			continue;
		if (size)
			*size = symbol.size;
		return symbol.address;
	}
	return 0;
}

uint64_t python_symbol(const struct elf_file *elf, const char *name, uint64_t *size)
{
	return find(elf, elf_file_next_function, name, size)
		       ?: find(elf, elf_file_next_variable, name, size);
}

static bool has(const struct elf_file *elf, const char *name)
{
	return python_symbol(elf, name, NULL);
}

/* As PY_VERSION_HEX. Before 3.11 there is no Py_Version, but each release added functions. */
static uint32_t version_of(const struct elf_file *elf)
{
	uint64_t address = python_symbol(elf, "Py_Version", NULL);
	struct bytes stored = elf_file_bytes_at(elf, address);
	uint32_t version = 0;

	if (address && stored.size >= sizeof(version))
		memcpy(&version, stored.data, sizeof(version));
	else if (has(elf, "PyGC_IsEnabled"))
		version = 0x030a00f0;
	else if (has(elf, "PyThreadState_GetFrame"))
		version = 0x030900f0;
	return version;
}

static enum python_refusal refusal_of(const struct elf_file *elf, uint32_t version)
{
	if (version >> 16 < (3 << 8 | PYTHON_OLDEST_MINOR))
		return PYTHON_TOO_OLD;
	if (version >> 16 > (3 << 8 | PYTHON_NEWEST_MINOR))
		return PYTHON_TOO_NEW;
	if ((version >> 4 & 0xf) < CANDIDATE_LEVEL)
		return PYTHON_PRERELEASE;
	if (has(elf, "_Py_MergeZeroLocalRefcount"))
		return PYTHON_FREE_THREADED;
	if (has(elf, "_Py_NegativeRefcount") || has(elf, "PyModule_Create2TraceRefs"))
		return PYTHON_DEBUG_BUILD;

	struct bytes runtime = elf_file_bytes_at(elf, python_symbol(elf, "_PyRuntime", NULL));
	return python_layout_agrees((int)(version >> 16 & 0xff), runtime) ? PYTHON_SUPPORTED
									  : PYTHON_OTHER_LAYOUT;
}

bool python_build_of(const struct elf_file *elf, struct python_build *out)
{
	if (!elf || !find(elf, elf_file_next_function, "PyEval_EvalFrameEx", NULL))
		return false;

	uint32_t version = version_of(elf);
	*out = (struct python_build){ (int)(version >> 16 & 0xff), refusal_of(elf, version) };
	return true;
}
