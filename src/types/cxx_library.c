#include "types/cxx_library.h"

#define MOST_SEARCHED_BYTES (256 << 20)

static bool is_named(const struct loaded_file *file, const char *prefix)
{
	const char *slash = strrchr(file->file.path, '/');
	return g_str_has_prefix(slash ? slash + 1 : file->file.path, prefix);
}

bool is_runtime_library(const struct loaded_file *file)
{
	static const char *const names[] = { "libc.so",	    "libc-2.",	  "ld-",    "libpthread",
					     "libstdc++",   "libgcc_s",	  "libc++", "libjemalloc",
					     "libtcmalloc", "libmimalloc" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (is_named(file, names[i]))
			return true;
	}
	return false;
}

static bool section_has(const struct elf_file *elf, const char *section, const char *text)
{
	struct bytes bytes = elf_file_named_bytes(elf, section);
	return bytes.size &&
	       memmem(bytes.data, MIN(bytes.size, MOST_SEARCHED_BYTES), text, strlen(text));
}

/* What the code of a vector, string, list, hash table or map calls in the library. */
static bool imports_containers(const struct elf_file *elf)
{
	static const char *const symbols[] = { "_ZSt20__throw_length_error",
					       "_ZSt28__throw_bad_array_new_length",
					       "_ZNSt7__cxx11",
					       "_ZNSt8__detail",
					       "_ZNKSt8__detail",
					       "_ZSt29_Rb_tree_insert" };

	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++) {
		if (section_has(elf, ".dynstr", symbols[i]))
			return true;
	}
	return false;
}

/* The static library's operator new brings in the RTTI of some of its own exceptions. */
static bool embeds_library(const struct elf_file *elf)
{
	return elf_file_section(elf, ".gcc_except_table") &&
	       section_has(elf, ".rodata", "N9__gnu_cxx24__concurrence_lock_errorE");
}

enum cxx_use cxx_library_use(const GArray *files)
{
	bool is_loaded = false, lacks_file = false;

	FOR_EACH(const struct loaded_file, file, files) {
		is_loaded |= is_named(file, "libstdc++");
		if (is_runtime_library(file))
			continue;
		lacks_file |= !file->elf;
		if (!file->elf)
			continue;

		bool uses = imports_containers(file->elf) || embeds_library(file->elf);
		file_view_drop_pages(file->elf->contents);
		if (uses)
			return CXX_USED;
	}
	return is_loaded && lacks_file ? CXX_PERHAPS : CXX_UNUSED;
}
