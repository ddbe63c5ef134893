#include "types/vtables.h"

#include "base/clock.h"
#include "modules/loaded_files.h"
#include "symbols/demangle.h"
#include "types/type_name.h"

#define MOST_MANGLED_BYTES 1024
#define MOST_VTABLE_WORDS 256
#define MOST_BASE_OFFSET (1 << 24)
#define MOST_VTABLES (4 * MOST_TYPES)
/* A real name takes microseconds, but a crafted one keeps the demangler busy until it gives up. */
#define MOST_NAMING_NS (3 * NS_PER_S)

/* What lies around the place that an object points to. */
struct vtable_head {
	uint64_t offset_to_top;
	uint64_t type_info;
	uint64_t first_function;
};

/* The blocks that count a shared_ptr's owners, in libstdc++ and in libc++. */
static const struct {
	const char *name;
	bool holds_object;
} shared_counts[] = {
	{ "std::_Sp_counted_ptr_inplace", true }, { "std::_Sp_counted_ptr", false },
	{ "std::_Sp_counted_deleter", false },	  { "std::__shared_ptr_emplace", true },
	{ "std::__shared_ptr_pointer", false },
};

struct vtables *vtables_new(const struct memory_view *memory, GArray *files,
			    struct type_registry *types)
{
	struct vtables *vtables = g_new0(struct vtables, 1);

	vtables->memory = memory;
	vtables->files = files;
	vtables->types = types;
	vtables->classes = g_hash_table_new(NULL, NULL);
	FOR_EACH(const struct loaded_file, file, files) {
		uint64_t first = file->span.start >> MODULE_GRAIN_SHIFT;
		uint64_t last = MIN(file->span.end >> MODULE_GRAIN_SHIFT, first + MODULE_GRAINS);
		for (uint64_t grain = first; grain <= last; grain++)
			vtables->has_module[grain % MODULE_GRAINS] = true;
	}
	return vtables;
}

void vtables_free(struct vtables *vtables)
{
	g_hash_table_unref(vtables->classes);
	g_free(vtables);
}

static bool read_module(const struct vtables *vtables, uint64_t address, void *bytes, size_t count)
{
	return loaded_files_read(vtables->files, vtables->memory, address, bytes, count);
}

/* False unless it could be the vtable of a whole object, and not of a later base within one. */
static bool read_head(const struct vtables *vtables, uint64_t vtable, struct vtable_head *head)
{
	return vtable % 8 == 0 &&
	       read_module(vtables, vtable - offsetof(struct vtable_head, first_function), head,
			   sizeof(*head)) &&
	       head->offset_to_top == 0;
}

/* The type_info of an object in a module, or 0. */
static uint64_t type_info_of(const struct vtables *vtables, uint64_t object)
{
	uint64_t vtable;
	struct vtable_head head;

	return read_module(vtables, object, &vtable, sizeof(vtable)) &&
			       read_head(vtables, vtable, &head)
		       ? head.type_info
		       : 0;
}

/* A type_info is itself an object with RTTI. Its class has one base, so that class's type_info is
 * an __si_class_type_info, as is the type_info of __si_class_type_info. This circle takes no symbol
 * and no file, so it is found in a static program, and in a core without its C++ library. */
static bool is_type_info(const struct vtables *vtables, uint64_t address)
{
	uint64_t single_base = type_info_of(vtables, type_info_of(vtables, address));
	return single_base && type_info_of(vtables, single_base) == single_base;
}

static char *mangled_from_rtti(const struct vtables *vtables, uint64_t type_info)
{
	char name[MOST_MANGLED_BYTES];
	uint64_t address;

	if (!is_type_info(vtables, type_info) ||
	    !read_module(vtables, type_info + sizeof(uint64_t), &address, sizeof(address)))
		return NULL;
	for (size_t length = 0; length < sizeof(name); length++) {
		if (!read_module(vtables, address + length, &name[length], 1))
			break;
		/* gcc puts a star before the name of a type that other files cannot see. */
		if (!name[length])
			return g_strconcat("_ZTV", name + (*name == '*'), NULL);
	}
	return NULL;
}

static char *mangled_from_symbol(const struct vtables *vtables, uint64_t vtable,
				 const struct vtable_head *head)
{
	const struct map_entry *code = spans_find(vtables->memory->regions, head->first_function);
	struct loaded_file *file = loaded_files_find(vtables->files, vtable);
	if (!file || !code || !code->is_executable)
		return NULL;

	const char *symbol = loaded_file_variable(file, vtable);
	bool is_vtable = symbol && g_str_has_prefix(symbol, "_ZTV") &&
			 symbol == loaded_file_variable(file, vtable - 2 * sizeof(uint64_t));
	return is_vtable ? g_strndup(symbol, MOST_MANGLED_BYTES) : NULL;
}

/* The vtables of a class's later bases follow its own, each with its distance and the same
 * type_info. */
static bool has_later_base(const struct vtables *vtables, uint64_t vtable, uint64_t type_info)
{
	struct loaded_file *file = loaded_files_find(vtables->files, vtable);
	uint64_t end = vtable + MOST_VTABLE_WORDS * sizeof(uint64_t), previous = 0, word;

	for (uint64_t at = vtable; at < end && read_module(vtables, at, &word, sizeof(word));
	     at += sizeof(word), previous = word) {
		/* Without RTTI, only the symbol tells this class's vtables from the next one's. */
		if (word == type_info && previous && -previous < MOST_BASE_OFFSET)
			return type_info ||
			       loaded_file_variable(file, at) == loaded_file_variable(file, vtable);
	}
	return false;
}

static uint16_t add_class(struct type_registry *types, const char *name, bool has_later_base)
{
	struct block_type type = { name, TYPE_CLASS, .has_later_base = has_later_base,
				   .evidence = BY_VTABLE };

	for (size_t i = 0; i < G_N_ELEMENTS(shared_counts); i++) {
		g_autofree char *held = type_name_argument(name, shared_counts[i].name);
		if (!held)
			continue;

		bool is_apart = !shared_counts[i].holds_object;
		if (is_apart && g_str_has_suffix(held, "*"))
			held[strlen(held) - 1] = '\0';
		g_autofree char *shared = g_strdup_printf("std::shared_ptr<%s>%s", held,
							  is_apart ? " control block" : "");
		type.name = shared;
		type.kind = is_apart ? TYPE_CONTAINER : TYPE_CLASS;
		return type_registry_add(types, type);
	}
	return type_registry_add(types, type);
}

static uint16_t name_class(struct vtables *vtables, const char *mangled, uint64_t vtable,
			   uint64_t type_info)
{
	static const char prefix[] = "vtable for ";

	if (vtables->naming_ns > MOST_NAMING_NS)
		return UNTYPED;
	uint64_t start_ns = clock_thread_cpu_ns();
	g_autofree char *plain = demangle(mangled);
	g_autofree char *name = plain && g_str_has_prefix(plain, prefix)
					? type_name_tidy(plain + strlen(prefix))
					: NULL;
	bool has_more_bases = has_later_base(vtables, vtable, type_info);
	vtables->naming_ns += clock_thread_cpu_ns() - start_ns;
	return name && *name ? add_class(vtables->types, name, has_more_bases) : UNTYPED;
}

uint16_t vtables_read_class(struct vtables *vtables, uint64_t word)
{
	struct vtable_head head;
	void *known;

	if (!loaded_files_find(vtables->files, word))
		return UNTYPED;
	if (g_hash_table_lookup_extended(vtables->classes, GSIZE_TO_POINTER(word), NULL, &known))
		return GPOINTER_TO_UINT(known);
	if (g_hash_table_size(vtables->classes) == MOST_VTABLES || !read_head(vtables, word, &head))
		return UNTYPED;

	g_autofree char *mangled = head.type_info ? mangled_from_rtti(vtables, head.type_info)
						  : mangled_from_symbol(vtables, word, &head);
	if (!mangled)
		return UNTYPED;
	uint16_t type = name_class(vtables, mangled, word, head.type_info);
	g_hash_table_insert(vtables->classes, GSIZE_TO_POINTER(word), GUINT_TO_POINTER(type));
	return type;
}
