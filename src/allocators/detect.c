/* A module may have millions of symbols, chosen by the target, so they are never indexed. One
 * pass looks for prefixes, a second for the few hundred names that could matter, and a third for
 * functions that have an allocator's prefix and are not in the catalog. */
#include "allocators/detect.h"

#include <errno.h>
#include <string.h>

#define MAX_NAME_BYTES 128
#define MAX_PREFIXES 8
#define MAX_ENTRIES 1024

#define GO_START "runtime.text"
#define GO_END "runtime.etext"
#define GLIBC_MALLOC_MARKER "_int_malloc"
#define MUSL_MALLOC_MARKER "__libc_malloc_impl"
#define LOADER_MARKER "_dl_allocate_tls"
#define PROGRAM_MARKER "__libc_start_main"

static const char *const mappers[] = { "mmap", "mmap64", "munmap", "mremap" };

/* A prefix that a function's name suggests. */
struct guess {
	const struct allocator *allocator;
	char prefix[MAX_NAME_BYTES];
};

struct search {
	const struct elf_file *files[2]; /* the second may be NULL */
	const char *path;
	bool has_candidate;
	struct guess guesses[MAX_PREFIXES];
	size_t guess_count;
	GHashTable *wanted; /* name to struct elf_function, whose address is 0 until found */
	struct detection *found;
	GArray *families; /* struct guess: the prefixes that were found */
};

static void for_each_function(struct search *search,
			      void (*visit)(struct search *, const struct elf_function *))
{
	for (size_t i = 0; i < G_N_ELEMENTS(search->files) && search->files[i]; i++) {
		struct elf_function function;
		for (size_t at = 0; elf_file_next_function(search->files[i], &at, &function);) {
			char name[MAX_NAME_BYTES];
			size_t length = strnlen(function.name, sizeof(name));
			if (length == sizeof(name))
				continue;

			memcpy(name, function.name, length);
			name[length] = '\0';
			*strchrnul(name, '@') = '\0';
			function.name = name;
			visit(search, &function);
		}
	}
}

/* cgo names its shims after the C functions that they call, but passes them a frame. */
static bool could_be_prefix(const char *text)
{
	return text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")] == '\0' &&
	       !strstr(text, "Cfunc_");
}

static void add_guess(struct search *search, const struct allocator *allocator, const char *name)
{
	struct guess guess = { .allocator = allocator };
	memcpy(guess.prefix, name, strlen(name) - strlen(allocator->prefixed_markers[0]));

	for (size_t i = 0; i < search->guess_count; i++) {
		if (memcmp(&search->guesses[i], &guess, sizeof(guess)) == 0)
			return;
	}
	if (search->guess_count < MAX_PREFIXES && could_be_prefix(guess.prefix))
		search->guesses[search->guess_count++] = guess;
}

static void survey(struct search *search, const struct elf_function *function)
{
	if (!strstr(function->name, "malloc"))
		return;

	search->has_candidate = true;
	for (const struct allocator *known = catalog_allocators; known->name; known++) {
		const char *marker = known->prefixed_markers[0];
		if (marker && g_str_has_suffix(function->name, marker))
			add_guess(search, known, function->name);
	}
}

static void want(struct search *search, const char *prefix, const char *name)
{
	g_hash_table_replace(search->wanted, g_strconcat(prefix, name, NULL),
			     g_new0(struct elf_function, 1));
}

static void want_list(struct search *search, const char *prefix, const struct entry_point *list)
{
	for (; list && list->name; list++)
		want(search, prefix, list->name);
}

static void want_allocator(struct search *search, const struct allocator *allocator,
			   const char *prefix)
{
	want_list(search, prefix, catalog_standard);
	want_list(search, prefix, allocator->own);
	for (const char *const *marker = allocator->prefixed_markers; *marker; marker++)
		want(search, prefix, *marker);
}

static void want_everything(struct search *search, const char *named_prefix)
{
	for (const struct allocator *known = catalog_allocators; known->name; known++) {
		for (const char *const *marker = known->markers; *marker; marker++)
			want(search, "", *marker);
		for (const char *const *prefix = known->prefixes; *prefix; prefix++)
			want_allocator(search, known, *prefix);
	}
	for (size_t i = 0; i < search->guess_count; i++)
		want_allocator(search, search->guesses[i].allocator, search->guesses[i].prefix);
	if (named_prefix)
		want_list(search, named_prefix, catalog_standard);

	want_list(search, "", catalog_standard);
	want_list(search, "", catalog_operators);
	for (size_t i = 0; i < G_N_ELEMENTS(mappers); i++)
		want(search, "", mappers[i]);
	want(search, "", GLIBC_MALLOC_MARKER);
	want(search, "", MUSL_MALLOC_MARKER);
	want(search, "", GO_START);
	want(search, "", GO_END);
	want(search, "", LOADER_MARKER);
	want(search, "", PROGRAM_MARKER);
}

static void record(struct search *search, const struct elf_function *function)
{
	struct elf_function *kept = g_hash_table_lookup(search->wanted, function->name);
	bool is_better = kept && (!kept->address ||
				  (kept->binding == STB_LOCAL && function->binding != STB_LOCAL));
	if (is_better) {
		*kept = *function;
		kept->name = NULL;
	}
}

static const struct elf_function *lookup(const struct search *search, const char *prefix,
					 const char *name)
{
	g_autofree char *whole = g_strconcat(prefix, name, NULL);
	const struct elf_function *function = g_hash_table_lookup(search->wanted, whole);
	return function->address ? function : NULL;
}

static bool has_any(const struct search *search, const char *prefix, const char *const *names)
{
	while (*names && !lookup(search, prefix, *names))
		names++;
	return *names != NULL;
}

/* Go's functions have their own calling convention. */
static bool is_go(const struct search *search, const struct elf_function *function)
{
	const struct elf_function *start = lookup(search, "", GO_START);
	const struct elf_function *end = lookup(search, "", GO_END);
	return start && end && function->address >= start->address &&
	       function->address < end->address;
}

static const struct elf_function *lookup_c_function(const struct search *search, const char *prefix,
						    const char *name)
{
	const struct elf_function *function = lookup(search, prefix, name);
	return function && !is_go(search, function) ? function : NULL;
}

static struct entry *entry_at(const struct detection *found, uint64_t address)
{
	for (size_t i = 0; i < found->entries->len; i++) {
		struct entry *entry = found->entries->pdata[i];
		if (entry->address == address)
			return entry;
	}
	return NULL;
}

static struct entry *add_entry(struct search *search, const char *prefix, const char *name,
			       const struct entry_point *point, const struct elf_function *function)
{
	struct entry *entry = g_new(struct entry, 1);
	*entry = (struct entry){
		.name = g_strconcat(prefix, name, NULL),
		.point = point,
		.address = function->address,
		.size = function->size,
		.is_indirect = function->type == STT_GNU_IFUNC,
	};
	g_ptr_array_add(search->found->entries, entry);
	return entry;
}

static void add_list(struct search *search, const char *prefix, const struct entry_point *list,
		     enum hw_heaps heaps)
{
	for (const struct entry_point *point = list; point && point->name; point++) {
		const struct elf_function *function =
			lookup_c_function(search, prefix, point->name);
		if (!function)
			continue;

		struct entry *entry = entry_at(search->found, function->address);
		if (!entry)
			entry = add_entry(search, prefix, point->name, point, function);
		entry->heaps = entry->heaps ?: heaps;
		/* What may run the new_handler under one name does under all. */
		if (point->call == HW_CALL_NEW && entry->point->call == HW_CALL_ALLOC)
			entry->point = point;
	}
}

static bool has_libc(const struct search *search)
{
	return lookup(search, "", GLIBC_MALLOC_MARKER) || lookup(search, "", MUSL_MALLOC_MARKER);
}

/* The names without a prefix belong to whichever allocator overrides the others. */
static void add_allocator(struct search *search, const struct allocator *allocator)
{
	struct detection *found = search->found;
	if (!found->allocator || found->allocator->is_libc)
		found->allocator = allocator;

	/* In a static program, they may be the C library's after all. */
	enum hw_heaps heaps = has_libc(search) ? HW_HEAPS_NONE : allocator->heaps;
	add_list(search, "", catalog_standard, heaps);
	if (!allocator->is_libc)
		add_list(search, "", catalog_operators, heaps);
}

static void add_prefixed(struct search *search, const struct allocator *allocator,
			 const char *prefix)
{
	add_list(search, prefix, catalog_standard, allocator->heaps);
	add_list(search, prefix, allocator->own, allocator->heaps);

	/* With no prefix, only its own library tells its functions from the program's. */
	g_autofree char *file = g_path_get_basename(search->path);
	struct guess family = { .allocator = allocator };
	g_strlcpy(family.prefix, prefix, sizeof(family.prefix));
	if (*prefix || g_str_has_prefix(file, allocator->library))
		g_array_append_val(search->families, family);
}

static void add_if_unlisted(struct search *search, const struct elf_function *function)
{
	/* A dot marks a part or a copy that the compiler made, and _Z a name in C++. */
	if (function->binding == STB_LOCAL || strchr(function->name, '.') ||
	    g_str_has_prefix(function->name, "_Z") || search->found->entries->len >= MAX_ENTRIES)
		return;

	for (guint i = 0; i < search->families->len; i++) {
		const struct guess *family = &g_array_index(search->families, struct guess, i);
		if (!g_str_has_prefix(function->name, family->prefix))
			continue;

		const struct entry_point *point =
			catalog_guess(family->allocator, function->name + strlen(family->prefix));
		if (point && !entry_at(search->found, function->address) &&
		    !is_go(search, function))
			add_entry(search, "", function->name, point, function)->heaps =
				family->allocator->heaps;
	}
}

static void add_known(struct search *search)
{
	for (size_t i = 0; i < search->guess_count; i++) {
		const struct guess *guess = &search->guesses[i];
		if (has_any(search, guess->prefix, guess->allocator->prefixed_markers + 1)) {
			add_allocator(search, guess->allocator);
			add_prefixed(search, guess->allocator, guess->prefix);
		}
	}

	for (const struct allocator *known = catalog_allocators; known->name; known++) {
		if (!has_any(search, "", known->markers))
			continue;
		add_allocator(search, known);
		for (const char *const *prefix = known->prefixes; *prefix; prefix++)
			add_prefixed(search, known, *prefix);
	}
}

/* Before 2.32, glibc's loader exports a malloc and a free that serve only itself. */
static bool has_custom(const struct search *search)
{
	bool is_loader = lookup(search, "", LOADER_MARKER) && !lookup(search, "", PROGRAM_MARKER);
	return lookup(search, "", "malloc") && lookup(search, "", "free") && !is_loader;
}

static void add_named(struct search *search, const char *prefix)
{
	if (!entry_at(search->found, lookup(search, prefix, "malloc")->address))
		add_allocator(search, &catalog_custom);

	size_t known = search->found->entries->len;
	add_list(search, prefix, catalog_standard, HW_HEAPS_NONE);
	search->found->named_lacks_free =
		search->found->entries->len > known && !lookup(search, prefix, "free");
}

static void add_mappers(struct search *search)
{
	for (size_t i = 0; i < G_N_ELEMENTS(mappers); i++) {
		const struct elf_function *function = lookup(search, "", mappers[i]);
		if (function) {
			struct span span = { function->address,
					     function->address + function->size };
			g_array_append_val(search->found->mappers, span);
		}
	}
}

static void entry_free(void *entry)
{
	g_free(((struct entry *)entry)->name);
	g_free(entry);
}

int detect_allocators(const struct elf_file *elf, const struct elf_file *debug, const char *prefix,
		      const char *path, struct error *err, struct detection **out)
{
	struct search search = { .files = { elf, debug }, .path = path };
	for_each_function(&search, survey);
	if (!search.has_candidate && !prefix) {
		*out = NULL;
		return 0;
	}

	g_autoptr(GHashTable) wanted =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	search.wanted = wanted;
	want_everything(&search, prefix);
	for_each_function(&search, record);
	if (prefix && !lookup_c_function(&search, prefix, "malloc"))
		return error_set(
			err, -ENOENT,
			"%s defines no C function %smalloc: give --allocator FILE:PREFIX the "
			"text before \"malloc\", and a file that has its symbols",
			path, prefix);

	AUTO(detection_free) struct detection *found = g_new0(struct detection, 1);
	found->entries = g_ptr_array_new_with_free_func(entry_free);
	found->mappers = g_array_new(FALSE, FALSE, sizeof(struct span));
	search.found = found;

	g_autoptr(GArray) families = g_array_new(FALSE, FALSE, sizeof(struct guess));
	search.families = families;
	add_known(&search);
	if (families->len)
		for_each_function(&search, add_if_unlisted);
	if (prefix)
		add_named(&search, prefix);
	else if (!found->allocator && has_custom(&search))
		add_allocator(&search, &catalog_custom);
	add_mappers(&search);

	*out = found->entries->len ? MOVE(found) : NULL;
	return 0;
}

void detection_free(struct detection *detection)
{
	g_ptr_array_unref(detection->entries);
	g_array_unref(detection->mappers);
	g_free(detection);
}
