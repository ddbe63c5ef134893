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
#define LOADER_MARKER "_dl_allocate_tls"
#define PROGRAM_MARKER "__libc_start_main"

static const char *const mappers[] = { "mmap", "mmap64", "munmap", "mremap", NULL };
static const char *const libc_mallocs[] = { "_int_malloc", "__libc_malloc_impl", NULL };

/* A prefix that a function's name suggests. */
struct name_prefix {
	const struct allocator *allocator;
	char prefix[MAX_NAME_BYTES];
};

struct detector {
	const struct elf_file *files[2]; /* the second may be NULL */
	const char *path;
	bool has_candidate;
	struct name_prefix guesses[MAX_PREFIXES];
	size_t guess_count;
	GHashTable *wanted; /* name to struct elf_function, whose address is 0 until found */
	struct detection *found;
	GArray *prefixes; /* struct name_prefix: the prefixes that were found */
};

static void for_each_function(struct detector *detector,
			      void (*visit)(struct detector *, const struct elf_function *))
{
	for (size_t i = 0; i < G_N_ELEMENTS(detector->files) && detector->files[i]; i++) {
		struct elf_function function;
		for (size_t at = 0; elf_file_next_function(detector->files[i], &at, &function);) {
			char name[MAX_NAME_BYTES];
			size_t length = strnlen(function.name, sizeof(name));
			if (length == sizeof(name))
				continue;

			memcpy(name, function.name, length);
			name[length] = '\0';
			*strchrnul(name, '@') = '\0';
			function.name = name;
			visit(detector, &function);
		}
	}
}

/* cgo names its shims after the C functions that they call, but passes them a frame. */
static bool could_be_prefix(const char *text)
{
	return text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")] == '\0' &&
	       !strstr(text, "Cfunc_");
}

static void add_guess(struct detector *detector, const struct allocator *allocator,
		      const char *name)
{
	struct name_prefix guess = { .allocator = allocator };
	memcpy(guess.prefix, name, strlen(name) - strlen(allocator->prefixed_markers[0]));

	for (size_t i = 0; i < detector->guess_count; i++) {
		if (memcmp(&detector->guesses[i], &guess, sizeof(guess)) == 0)
			return;
	}
	if (detector->guess_count < MAX_PREFIXES && could_be_prefix(guess.prefix))
		detector->guesses[detector->guess_count++] = guess;
}

static void guess_prefixes(struct detector *detector, const struct elf_function *function)
{
	if (!strstr(function->name, "malloc"))
		return;

	detector->has_candidate = true;
	for (const struct allocator *known = catalog_allocators; known->name; known++) {
		const char *marker = known->prefixed_markers[0];
		if (marker && g_str_has_suffix(function->name, marker))
			add_guess(detector, known, function->name);
	}
}

static void want(struct detector *detector, const char *prefix, const char *name)
{
	g_hash_table_replace(detector->wanted, g_strconcat(prefix, name, NULL),
			     g_new0(struct elf_function, 1));
}

static void want_names(struct detector *detector, const char *prefix, const char *const *names)
{
	for (; *names; names++)
		want(detector, prefix, *names);
}

static void want_list(struct detector *detector, const char *prefix, const struct entry_point *list)
{
	for (; list && list->name; list++)
		want(detector, prefix, list->name);
}

static void want_allocator(struct detector *detector, const struct allocator *allocator,
			   const char *prefix)
{
	want_list(detector, prefix, catalog_standard);
	want_list(detector, prefix, allocator->own);
	want_names(detector, prefix, allocator->prefixed_markers);
}

static void want_everything(struct detector *detector, const char *named_prefix)
{
	for (const struct allocator *known = catalog_allocators; known->name; known++) {
		want_names(detector, "", known->markers);
		for (const char *const *prefix = known->prefixes; *prefix; prefix++)
			want_allocator(detector, known, *prefix);
	}
	for (size_t i = 0; i < detector->guess_count; i++)
		want_allocator(detector, detector->guesses[i].allocator,
			       detector->guesses[i].prefix);
	if (named_prefix)
		want_list(detector, named_prefix, catalog_standard);

	want_list(detector, "", catalog_standard);
	want_list(detector, "", catalog_operators);
	want_names(detector, "", mappers);
	want_names(detector, "", libc_mallocs);
	want_names(detector, "",
		   (const char *[]){ GO_START, GO_END, LOADER_MARKER, PROGRAM_MARKER, NULL });
}

static void keep_if_wanted(struct detector *detector, const struct elf_function *function)
{
	struct elf_function *kept = g_hash_table_lookup(detector->wanted, function->name);
	bool is_better = kept && (!kept->address ||
				  (kept->binding == STB_LOCAL && function->binding != STB_LOCAL));
	if (is_better) {
		*kept = *function;
		kept->name = NULL;
	}
}

static const struct elf_function *lookup(const struct detector *detector, const char *prefix,
					 const char *name)
{
	g_autofree char *whole = g_strconcat(prefix, name, NULL);
	const struct elf_function *function = g_hash_table_lookup(detector->wanted, whole);
	return function->address ? function : NULL;
}

static bool has_any(const struct detector *detector, const char *prefix, const char *const *names)
{
	while (*names && !lookup(detector, prefix, *names))
		names++;
	return *names != NULL;
}

/* Go's functions have their own calling convention. */
static bool is_go(const struct detector *detector, const struct elf_function *function)
{
	const struct elf_function *start = lookup(detector, "", GO_START);
	const struct elf_function *end = lookup(detector, "", GO_END);
	return start && end && function->address >= start->address &&
	       function->address < end->address;
}

static const struct elf_function *lookup_c_function(const struct detector *detector,
						    const char *prefix, const char *name)
{
	const struct elf_function *function = lookup(detector, prefix, name);
	return function && !is_go(detector, function) ? function : NULL;
}

static struct allocator_entry *entry_at(const struct detection *found, uint64_t address)
{
	FOR_EACH_POINTER(struct allocator_entry, entry, found->entries) {
		if (entry->address == address)
			return entry;
	}
	return NULL;
}

static struct allocator_entry *add_entry(struct detector *detector, const char *prefix,
					 const char *name, const struct entry_point *point,
					 const struct elf_function *function)
{
	struct allocator_entry *entry =
		NEW(struct allocator_entry, .name = g_strconcat(prefix, name, NULL), .point = point,
		    .address = function->address, .size = function->size,
		    .is_indirect = function->type == STT_GNU_IFUNC);
	g_ptr_array_add(detector->found->entries, entry);
	return entry;
}

static void add_list(struct detector *detector, const char *prefix, const struct entry_point *list,
		     enum hw_heaps heaps)
{
	for (const struct entry_point *point = list; point && point->name; point++) {
		const struct elf_function *function =
			lookup_c_function(detector, prefix, point->name);
		if (!function)
			continue;

		struct allocator_entry *entry = entry_at(detector->found, function->address);
		if (!entry)
			entry = add_entry(detector, prefix, point->name, point, function);
		entry->heaps = entry->heaps ?: heaps;
		/* A function that may run the new_handler under one name may do so under all. */
		if (point->call == HW_CALL_NEW && entry->point->call == HW_CALL_ALLOC)
			entry->point = point;
	}
}

/* The names without a prefix belong to whichever allocator overrides the others. */
static void add_allocator(struct detector *detector, const struct allocator *allocator)
{
	struct detection *found = detector->found;
	if (!found->allocator || found->allocator->is_libc)
		found->allocator = allocator;

	/* In a static program, they may be the C library's after all. */
	bool has_libc = has_any(detector, "", libc_mallocs);
	enum hw_heaps heaps = has_libc ? HW_HEAPS_NONE : allocator->heaps;
	add_list(detector, "", catalog_standard, heaps);
	if (!allocator->is_libc)
		add_list(detector, "", catalog_operators, heaps);
}

static void add_prefixed(struct detector *detector, const struct allocator *allocator,
			 const char *prefix)
{
	add_list(detector, prefix, catalog_standard, allocator->heaps);
	add_list(detector, prefix, allocator->own, allocator->heaps);

	/* With no prefix, only its own library tells its functions from the program's. */
	g_autofree char *file = g_path_get_basename(detector->path);
	struct name_prefix known = { .allocator = allocator };
	g_strlcpy(known.prefix, prefix, sizeof(known.prefix));
	if (*prefix || g_str_has_prefix(file, allocator->library))
		g_array_append_val(detector->prefixes, known);
}

static void add_if_unlisted(struct detector *detector, const struct elf_function *function)
{
	/* A dot marks a part or a copy that the compiler made, and _Z a name in C++. */
	if (function->binding == STB_LOCAL || strchr(function->name, '.') ||
	    g_str_has_prefix(function->name, "_Z") || detector->found->entries->len >= MAX_ENTRIES)
		return;

	FOR_EACH(const struct name_prefix, known, detector->prefixes) {
		if (!g_str_has_prefix(function->name, known->prefix))
			continue;

		const struct entry_point *point =
			catalog_guess(known->allocator, function->name + strlen(known->prefix));
		if (point && !entry_at(detector->found, function->address) &&
		    !is_go(detector, function))
			add_entry(detector, "", function->name, point, function)->heaps =
				known->allocator->heaps;
	}
}

static void add_known(struct detector *detector)
{
	for (size_t i = 0; i < detector->guess_count; i++) {
		const struct name_prefix *guess = &detector->guesses[i];
		if (has_any(detector, guess->prefix, guess->allocator->prefixed_markers + 1)) {
			add_allocator(detector, guess->allocator);
			add_prefixed(detector, guess->allocator, guess->prefix);
		}
	}

	for (const struct allocator *known = catalog_allocators; known->name; known++) {
		if (!has_any(detector, "", known->markers))
			continue;
		add_allocator(detector, known);
		for (const char *const *prefix = known->prefixes; *prefix; prefix++)
			add_prefixed(detector, known, *prefix);
	}
}

/* Before 2.32, glibc's loader exports a malloc and a free that serve only itself. */
static bool has_custom(const struct detector *detector)
{
	bool is_loader =
		lookup(detector, "", LOADER_MARKER) && !lookup(detector, "", PROGRAM_MARKER);
	return lookup(detector, "", "malloc") && lookup(detector, "", "free") && !is_loader;
}

static void add_named(struct detector *detector, const char *prefix)
{
	if (!entry_at(detector->found, lookup(detector, prefix, "malloc")->address))
		add_allocator(detector, &catalog_custom);

	size_t known = detector->found->entries->len;
	add_list(detector, prefix, catalog_standard, HW_HEAPS_NONE);
	detector->found->named_lacks_free =
		detector->found->entries->len > known && !lookup(detector, prefix, "free");
}

static void add_mappers(struct detector *detector)
{
	for (size_t i = 0; mappers[i]; i++) {
		const struct elf_function *function = lookup(detector, "", mappers[i]);
		if (function) {
			struct span span = { function->address,
					     function->address + function->size };
			g_array_append_val(detector->found->mappers, span);
		}
	}
}

static void entry_free(void *entry)
{
	g_free(((struct allocator_entry *)entry)->name);
	g_free(entry);
}

int detect_allocators(const struct elf_file *elf, const struct elf_file *debug, const char *prefix,
		      const char *path, struct error *err, struct detection **out)
{
	struct detector detector = { .files = { elf, debug }, .path = path };
	for_each_function(&detector, guess_prefixes);
	if (!detector.has_candidate && !prefix) {
		*out = NULL;
		return 0;
	}

	g_autoptr(GHashTable) wanted =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	detector.wanted = wanted;
	want_everything(&detector, prefix);
	for_each_function(&detector, keep_if_wanted);
	if (prefix && !lookup_c_function(&detector, prefix, "malloc"))
		return error_set(
			err, -ENOENT,
			"%s defines no C function %smalloc: give --allocator FILE:PREFIX the "
			"text before \"malloc\", and a file that has its symbols",
			path, prefix);

	AUTO(detection_free) struct detection *found = g_new0(struct detection, 1);
	found->entries = g_ptr_array_new_with_free_func(entry_free);
	found->mappers = ARRAY_OF(struct span);
	detector.found = found;

	g_autoptr(GArray) prefixes = ARRAY_OF(struct name_prefix);
	detector.prefixes = prefixes;
	add_known(&detector);
	if (prefixes->len)
		for_each_function(&detector, add_if_unlisted);
	if (prefix)
		add_named(&detector, prefix);
	else if (!found->allocator && has_custom(&detector))
		add_allocator(&detector, &catalog_custom);
	add_mappers(&detector);

	*out = found->entries->len ? MOVE(found) : NULL;
	return 0;
}

void detection_free(struct detection *detection)
{
	g_ptr_array_unref(detection->entries);
	g_array_unref(detection->mappers);
	g_free(detection);
}
