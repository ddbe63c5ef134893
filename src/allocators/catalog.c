#include "allocators/catalog.h"

#include <fnmatch.h>
#include <string.h>

#define ALLOC(size_) .call = HW_CALL_ALLOC, .size = (size_)
#define ALLOC_INTO(pointer_, size_)                                                                \
	.call = HW_CALL_ALLOC_INTO, .pointer = (pointer_), .size = (size_)
#define RESIZE(pointer_, size_) .call = HW_CALL_RESIZE, .pointer = (pointer_), .size = (size_)
#define RESIZE_IN_PLACE .call = HW_CALL_RESIZE_IN_PLACE, .pointer = 1, .size = 2
#define FREE .call = HW_CALL_FREE, .pointer = 1
#define ALLOC_NEW(size_) .call = HW_CALL_NEW, .size = (size_)
#define COPY_STRING(string) ALLOC(string), .copies_string = true
#define HEAP_ORDER(what) .call = HW_CALL_HEAP_ORDER, .heap_call = HW_HEAP_CALL_##what, .pointer = 1
#define HEAP_QUERY(what) .call = HW_CALL_HEAP_QUERY, .heap_call = HW_HEAP_CALL_##what
#define UNSEEN_WRAPPER(call_) .call = (call_), .wraps = true, .unseen = true

#define ROW(...)                                                                                   \
	{                                                                                          \
		__VA_ARGS__                                                                        \
	}
#define WITH_NOTHROW(name, ...) ROW(name, __VA_ARGS__), ROW(name "_nothrow", __VA_ARGS__)

const struct entry_point catalog_standard[] = {
	{ "malloc", ALLOC(1) },
	{ "free", FREE },
	{ "calloc", ALLOC(2), .count = 1 },
	{ "realloc", RESIZE(1, 2) },
	{ "reallocarray", RESIZE(1, 3), .count = 2 },
	{ "reallocf", RESIZE(1, 2), .wraps = true },
	{ "posix_memalign", ALLOC_INTO(1, 3) },
	{ "aligned_alloc", ALLOC(2) },
	{ "memalign", ALLOC(2) },
	{ "valloc", ALLOC(1) },
	{ "pvalloc", ALLOC(1) },
	{ "cfree", FREE, .wraps = true },
	{ "free_sized", FREE },
	{ "free_aligned_sized", FREE },
	{ 0 },
};

#define NEW_FORM(form) ROW("_Znwm" form, ALLOC_NEW(1)), ROW("_Znam" form, ALLOC_NEW(1))
#define DELETE_FORM(form) ROW("_ZdlPv" form, FREE), ROW("_ZdaPv" form, FREE)
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"
#define HOT_COLD "12__hot_cold_t"

/* The nothrow forms are NEW as well: they run the program's new_handler, which may throw. */
const struct entry_point catalog_operators[] = {
	NEW_FORM(""),
	NEW_FORM(NOTHROW),
	NEW_FORM(ALIGNED),
	NEW_FORM(ALIGNED NOTHROW),
	NEW_FORM(HOT_COLD),
	NEW_FORM(NOTHROW HOT_COLD),
	NEW_FORM(ALIGNED HOT_COLD),
	NEW_FORM(ALIGNED NOTHROW HOT_COLD),
	DELETE_FORM(""),
	DELETE_FORM(NOTHROW),
	DELETE_FORM(ALIGNED),
	DELETE_FORM(ALIGNED NOTHROW),
	DELETE_FORM("m"),
	DELETE_FORM("m" ALIGNED),
	{ 0 },
};

static const struct entry_point jemalloc[] = {
	{ "mallocx", ALLOC(1), .heap = 2 },
	{ "rallocx", RESIZE(1, 2), .heap = 3 },
	{ "xallocx", RESIZE_IN_PLACE },
	{ "dallocx", FREE },
	{ "sdallocx", FREE },
	{ "mallctl", HEAP_QUERY(MALLCTL), .pointer = 1, .size = 2, .count = 4 },
	{ "mallctlbymib", HEAP_QUERY(MALLCTL_BY_MIB), .pointer = 1, .size = 2, .count = 5 },
	{ 0 },
};

static const struct entry_point gperftools[] = {
	{ "malloc_skip_new_handler", ALLOC(1) },
	WITH_NOTHROW("new", ALLOC_NEW(1)),
	WITH_NOTHROW("new_aligned", ALLOC_NEW(1)),
	WITH_NOTHROW("newarray", ALLOC_NEW(1)),
	WITH_NOTHROW("newarray_aligned", ALLOC_NEW(1)),
	WITH_NOTHROW("delete", FREE),
	{ "delete_sized", FREE },
	WITH_NOTHROW("delete_aligned", FREE),
	{ "delete_sized_aligned", FREE },
	WITH_NOTHROW("deletearray", FREE),
	{ "deletearray_sized", FREE },
	WITH_NOTHROW("deletearray_aligned", FREE),
	{ "deletearray_sized_aligned", FREE },
	{ 0 },
};

/* Its TCMallocInternal functions are aliases of these and of the standard ones. */
static const struct entry_point google_tcmalloc[] = {
	{ "sdallocx", FREE },
	{ "alloc_at_least", ALLOC(1) },
	{ "aligned_alloc_at_least", ALLOC(2) },
	{ "__size_returning_new", ALLOC_NEW(1) },
	{ "__size_returning_new_hot_cold", ALLOC_NEW(1) },
	{ "__size_returning_new_aligned", ALLOC_NEW(1) },
	{ "__size_returning_new_aligned_hot_cold", ALLOC_NEW(1) },
	WITH_NOTHROW("tcmalloc_size_returning_operator_new", ALLOC_NEW(1)),
	WITH_NOTHROW("tcmalloc_size_returning_operator_new_hot_cold", ALLOC_NEW(1)),
	WITH_NOTHROW("tcmalloc_size_returning_operator_new_aligned", ALLOC_NEW(1)),
	WITH_NOTHROW("tcmalloc_size_returning_operator_new_aligned_hot_cold", ALLOC_NEW(1)),
	{ 0 },
};

/* mimalloc has these in three forms. `h` is 1 in those whose first argument is a heap, else 0. */
/* clang-format off */
#define MIMALLOC_CALLS(kind, h) \
	{ kind "malloc", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "malloc_small", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "malloc_aligned", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "malloc_aligned_at", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "umalloc", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "zalloc", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "zalloc_small", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "zalloc_aligned", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "zalloc_aligned_at", ALLOC((h) + 1), .heap = (h) }, \
	{ kind "mallocn", ALLOC((h) + 2), .count = (h) + 1, .heap = (h) }, \
	{ kind "calloc", ALLOC((h) + 2), .count = (h) + 1, .heap = (h) }, \
	{ kind "calloc_aligned", ALLOC((h) + 2), .count = (h) + 1, .heap = (h) }, \
	{ kind "calloc_aligned_at", ALLOC((h) + 2), .count = (h) + 1, .heap = (h) }, \
	{ kind "realloc", RESIZE((h) + 1, (h) + 2), .heap = (h) }, \
	{ kind "realloc_aligned", RESIZE((h) + 1, (h) + 2), .heap = (h) }, \
	{ kind "realloc_aligned_at", RESIZE((h) + 1, (h) + 2), .heap = (h) }, \
	{ kind "reallocf", RESIZE((h) + 1, (h) + 2), .wraps = true, .heap = (h) }, \
	{ kind "rezalloc", RESIZE((h) + 1, (h) + 2), .heap = (h) }, \
	{ kind "rezalloc_aligned", RESIZE((h) + 1, (h) + 2), .heap = (h) }, \
	{ kind "rezalloc_aligned_at", RESIZE((h) + 1, (h) + 2), .heap = (h) }, \
	{ kind "reallocn", RESIZE((h) + 1, (h) + 3), .count = (h) + 2, .heap = (h) }, \
	{ kind "recalloc", RESIZE((h) + 1, (h) + 3), .count = (h) + 2, .heap = (h) }, \
	{ kind "recalloc_aligned", RESIZE((h) + 1, (h) + 3), .count = (h) + 2, .heap = (h) }, \
	{ kind "recalloc_aligned_at", RESIZE((h) + 1, (h) + 3), .count = (h) + 2, .heap = (h) }
#define MIMALLOC_HEAP_CALLS(kind) \
	MIMALLOC_CALLS(kind, 1), \
	{ kind "alloc_new", ALLOC_NEW(2), .heap = 1 }, \
	{ kind "alloc_new_n", ALLOC_NEW(3), .count = 2, .heap = 1 }
/* clang-format on */

static const struct entry_point mimalloc[] = {
	MIMALLOC_CALLS("", 0),
	{ "aligned_recalloc", RESIZE(1, 3), .count = 2 },
	{ "aligned_offset_recalloc", RESIZE(1, 3), .count = 2 },
	{ "expand", RESIZE_IN_PLACE }, /* returns the block, whose address exceeds any size */
	{ "_expand", RESIZE_IN_PLACE, .wraps = true },
	{ "umalloc_small", ALLOC(1) },
	{ "umalloc_aligned", ALLOC(1) },
	{ "uzalloc", ALLOC(1) },
	{ "uzalloc_small", ALLOC(1) },
	{ "uzalloc_aligned", ALLOC(1) },
	{ "ucalloc", ALLOC(2), .count = 1 },
	{ "urealloc", RESIZE(1, 2) },
	{ "ufree", FREE },
	{ "free_small", FREE },
	{ "free_size", FREE },
	{ "free_aligned", FREE },
	{ "free_size_aligned", FREE },
	WITH_NOTHROW("new", ALLOC_NEW(1)),
	WITH_NOTHROW("new_aligned", ALLOC_NEW(1)),
	{ "new_n", ALLOC_NEW(2), .count = 1 },

	MIMALLOC_HEAP_CALLS("heap_"),
	MIMALLOC_HEAP_CALLS("theap_"), /* from mimalloc 3.2, one thread's part of a heap */

	{ "strdup", COPY_STRING(1) },
	{ "strndup", COPY_STRING(1), .count = 2 },
	{ "heap_strdup", COPY_STRING(2), .heap = 1 },
	{ "heap_strndup", COPY_STRING(2), .count = 3, .heap = 1 },

	{ "heap_new", HEAP_QUERY(NEW) },
	{ "heap_new_ex", HEAP_QUERY(NEW) },
	{ "heap_new_in_arena", HEAP_QUERY(NEW) },
	{ "heap_theap", HEAP_QUERY(THEAP), .pointer = 1 },
	{ "heap_set_default", HEAP_ORDER(SET_DEFAULT) },
	{ "theap_set_default", HEAP_ORDER(SET_DEFAULT) },
	{ "heap_delete", HEAP_ORDER(DELETE) },
	{ "heap_destroy", HEAP_ORDER(DESTROY) },
	{ "subproc_destroy", HEAP_ORDER(UNKNOWN_FREE) },

	/* These resize and may throw, or take no size or block as an argument. */
	{ "new_realloc", UNSEEN_WRAPPER(HW_CALL_RESIZE) },
	{ "new_reallocn", UNSEEN_WRAPPER(HW_CALL_RESIZE) },
	{ "reallocarr", UNSEEN_WRAPPER(HW_CALL_RESIZE) },
	{ "wcsdup", UNSEEN_WRAPPER(HW_CALL_ALLOC) },
	{ 0 },
};

/* Later releases add functions. A name tells what one does, but seldom which argument is which. */
static const struct entry_point unknown_free = { "", FREE, .unseen = true };
static const struct entry_point unknown_alloc = { "", UNSEEN_WRAPPER(HW_CALL_ALLOC) };
static const struct entry_point plain_free = { "", FREE };
static const struct entry_point plain_alloc = { "", ALLOC(1) };

static const struct name_rule jemalloc_rules[] = {
	{ "*_default", NULL },
	{ "*_noflags", NULL },
	{ "sallocx", NULL },
	{ "nallocx", NULL },
	{ "free*", &unknown_free },
	{ "*dallocx*", &unknown_free },
	{ "rallocx*", &unknown_free },
	{ "realloc*", &unknown_free },
	{ "*allocx*", &unknown_alloc },
	{ "alloc_*", &unknown_alloc },
	{ "aligned_alloc*", &unknown_alloc },
	{ 0 },
};

static const struct name_rule gperftools_rules[] = {
	{ "malloc_*size", NULL },
	{ "malloc_stats", NULL },
	{ "nallocx", NULL },
	{ "*free*", &unknown_free },
	{ "delete*", &unknown_free },
	{ "*dallocx*", &unknown_free },
	{ "*realloc*", &unknown_free },
	{ "*alloc*", &unknown_alloc },
	{ "new*", &unknown_alloc },
	{ 0 },
};

static const struct name_rule google_tcmalloc_rules[] = {
	{ "free_*", &unknown_free },
	{ "*dallocx*", &unknown_free },
	{ "realloc*", &unknown_free },
	{ "*alloc_at_least*", &unknown_alloc },
	{ "*size_returning_*", &unknown_alloc },
	{ 0 },
};

static const struct name_rule mimalloc_rules[] = {
	{ "register_*", NULL },
	{ "malloc_size", NULL },
	{ "*_good_size", NULL },
	{ "*_usable_size", NULL },
	{ "free_small_*", &plain_free },
	{ "*free*", &unknown_free },
	{ "*realloc*", &unknown_free },
	{ "*recalloc*", &unknown_free },
	{ "*rezalloc*", &unknown_free },
	{ "*heap_*destroy*", &unknown_free },
	{ "umalloc_*", &plain_alloc },
	{ "*alloc*", &unknown_alloc },
	{ 0 },
};

const struct allocator catalog_allocators[] = {
	{
		.name = "jemalloc",
		.markers = { "mallctl", "je_malloc", "je_malloc_default", "_rjem_malloc" },
		.prefixes = { "", "je_", "_rjem_" },
		.own = jemalloc,
		.rules = jemalloc_rules,
		.heaps = HW_HEAPS_BY_FLAGS,
		.prefixed_markers = { "mallocx", "dallocx", "sdallocx" },
		.slow_frees = { "je_free_default", "je_sdallocx_default" },
		.library = "libjemalloc",
	},
	{
		.name = "tcmalloc",
		.markers = { "tc_new", "tc_malloc_size" },
		.prefixes = { "tc_" },
		.own = gperftools,
		.rules = gperftools_rules,
		.library = "libtcmalloc",
	},
	{
		.name = "tcmalloc",
		.markers = { "TCMallocInternalMalloc" },
		.prefixes = { "" },
		.own = google_tcmalloc,
		.rules = google_tcmalloc_rules,
		.library = "libtcmalloc",
		.restarts = true,
	},
	{
		.name = "mimalloc",
		.markers = { "mi_heap_malloc", "mi_malloc_aligned", "mi_process_init",
			     "_mi_malloc_generic" },
		.prefixes = { "mi_" },
		.own = mimalloc,
		.rules = mimalloc_rules,
		.heaps = HW_HEAPS_BY_POINTER,
		.slow_frees = { "mi_free_generic", "_mi_page_retire" },
		.library = "libmimalloc",
	},
	{
		.name = "glibc",
		.markers = { "gnu_get_libc_version", "_int_malloc", "__malloc_fork_lock_parent" },
		.is_libc = true,
	},
	{
		.name = "musl",
		.markers = { "__dls3", "__libc_malloc_impl", "__simple_malloc" },
		.is_libc = true,
	},
	{ 0 },
};

const struct entry_point catalog_unknown_free = { "", HEAP_ORDER(UNKNOWN_FREE) };

/* Link-time optimisation can leave an allocator that we know with none of its markers. */
const struct allocator catalog_custom = {
	.name = "custom",
	.slow_frees = { "mi_free_generic", "_mi_page_retire", "je_free_default" },
};

static const struct entry_point *find_in(const struct entry_point *list, const char *name)
{
	for (; list->name; list++) {
		if (strcmp(list->name, name) == 0)
			return list;
	}
	return NULL;
}

const struct entry_point *catalog_guess(const struct allocator *allocator, const char *name)
{
	if (find_in(catalog_standard, name) || find_in(allocator->own, name))
		return NULL;
	for (const struct name_rule *rule = allocator->rules; rule->pattern; rule++) {
		if (fnmatch(rule->pattern, name, 0) == 0)
			return rule->point;
	}
	return NULL;
}

const struct entry_point *catalog_import(const char *name)
{
	static const char libc_prefix[] = "__libc_";

	if (strncmp(name, libc_prefix, strlen(libc_prefix)) == 0)
		name += strlen(libc_prefix);
	return find_in(catalog_standard, name) ?: find_in(catalog_operators, name);
}
