#include "types/python_classes.h"

#include "base/table.h"
#include "base/text.h"
#include "modules/loaded_files.h"

#define RECENT_CLASSES 4096
#define MOST_CLASSES (1 << 18)
#define MOST_BASES 64
#define MOST_METACLASSES 4
#define MOST_CLASS_NAME_BYTES 200
#define MOST_OBJECT_BYTES (1 << 24)
#define MOST_MISSES 20000
#define LEAST_CLASS_BYTES 800 /* of one on the heap */
#define HEADER_STEP_BYTES 16
#define MOST_HEADER_BYTES 32

/* With -X dev or PYTHONMALLOC=debug, a block begins with its size, a letter and these bytes. */
#define DEBUG_GUARD 0xfdfdfdfdfdfdfdULL
#define DEBUG_HEADER_BYTES 16
#define MOST_DEBUG_BYTES 32 /* a large block has passed through two such allocators */

/* The words of a PyTypeObject, which are the same in all supported versions. */
enum {
	CLASS_CLASS = 1,
	CLASS_NAME = 3,
	CLASS_BASIC_SIZE = 4,
	CLASS_ITEM_SIZE = 5,
	CLASS_FLAGS = 21,
	CLASS_WEAK_LIST_OFFSET = 26,
	CLASS_BASE = 32,
	CLASS_WORDS,
};

#define FLAG_INLINE_VALUES (1U << 2)   /* from 3.13 */
#define FLAG_MANAGED_WEAKREF (1U << 3) /* from 3.12 */
#define FLAG_MANAGED_DICT (1U << 4)    /* from 3.11 */
#define FLAG_ON_HEAP (1U << 9)
#define FLAG_COLLECTED (1U << 14)
#define FLAG_METACLASS (1U << 31)

static const struct built_in {
	const char *name;
	enum python_shape shape;
	uint8_t data_field;
} built_ins[] = {
	{ "str", .shape = PY_SHAPE_STR },
	{ "tuple", .shape = PY_SHAPE_TUPLE },
	{ "list", .shape = PY_SHAPE_LIST },
	{ "dict", .shape = PY_SHAPE_DICT },
	{ "set", .shape = PY_SHAPE_SET },
	{ "frozenset", .shape = PY_SHAPE_SET },
	{ "collections.deque", .shape = PY_SHAPE_DEQUE },
	{ "bytearray", PY_SHAPE_BUFFER, 4 },
	{ "array.array", PY_SHAPE_BUFFER, 3 },
	{ "numpy.ndarray", PY_SHAPE_BUFFER, 2 },
	{ "int", .shape = PY_SHAPE_NUMBER },
	{ "float", .shape = PY_SHAPE_NUMBER },
	{ "bytes", .shape = PY_SHAPE_NUMBER },
	{ "functools._lru_list_elem", .shape = PY_SHAPE_CACHE_LINK },
	{ "module", .shape = PY_SHAPE_MODULE },
	{ "weakref", .shape = PY_SHAPE_WEAKREF },
	{ "weakproxy", .shape = PY_SHAPE_WEAKREF },
	{ "weakcallableproxy", .shape = PY_SHAPE_WEAKREF },
	{ "weakref.ReferenceType", .shape = PY_SHAPE_WEAKREF },
	{ "weakref.ProxyType", .shape = PY_SHAPE_WEAKREF },
	{ "weakref.CallableProxyType", .shape = PY_SHAPE_WEAKREF },
};

struct recent_class {
	uint64_t address;
	struct python_class *class; /* NULL if none is there */
};

struct python_classes {
	const struct memory_view *memory;
	const GArray *files;
	struct type_registry *types;
	int minor;
	GHashTable *by_address;
	uint64_t misses;
	struct block_table *table; /* or NULL */
	struct recent_class recent[RECENT_CLASSES];
};

struct python_build python_build_among(const GArray *files)
{
	struct python_build found = { 0 }, build;

	FOR_EACH(const struct loaded_file, file, files) {
		if (!python_build_of(file->elf, &build))
			continue;
		if (build.refusal != PYTHON_SUPPORTED)
			return build;
		if (found.minor && found.minor != build.minor)
			return (struct python_build){ build.minor, PYTHON_OTHER_LAYOUT };
		found = build;
	}
	return found;
}

struct python_classes *python_classes_new(const struct memory_view *memory, const GArray *files,
					  struct type_registry *types, int minor)
{
	return NEW(struct python_classes, memory, files, types, minor,
		   .by_address = g_hash_table_new_full(NULL, NULL, NULL, g_free));
}

void python_classes_free(struct python_classes *classes)
{
	g_hash_table_unref(classes->by_address);
	g_free(classes);
}

static bool read_class(const struct python_classes *classes, uint64_t address, uint64_t *words)
{
	return address % sizeof(uint64_t) == 0 &&
	       memory_view_read(classes->memory, address, words, CLASS_WORDS * sizeof(*words)) &&
	       words[CLASS_FLAGS] >> 32 == 0 && words[CLASS_BASIC_SIZE] >= 2 * sizeof(uint64_t) &&
	       words[CLASS_BASIC_SIZE] < MOST_OBJECT_BYTES &&
	       words[CLASS_ITEM_SIZE] < MOST_OBJECT_BYTES;
}

/* Every chain of metaclasses ends in `type`, which is its own. */
static bool is_metaclass(const struct python_classes *classes, uint64_t address)
{
	uint64_t words[CLASS_WORDS];

	for (unsigned i = 0; i < MOST_METACLASSES; i++, address = words[CLASS_CLASS]) {
		if (!read_class(classes, address, words) || !(words[CLASS_FLAGS] & FLAG_METACLASS))
			return false;
		if (words[CLASS_CLASS] == address)
			return true;
	}
	return false;
}

/* A built-in class has its name among a file's constants. */
static bool read_name(const struct python_classes *classes, uint64_t address,
		      char name[MOST_CLASS_NAME_BYTES + 1])
{
	const size_t step = 8;

	memset(name, 0, MOST_CLASS_NAME_BYTES + 1);
	for (size_t done = 0, part; done < MOST_CLASS_NAME_BYTES && strlen(name) == done;
	     done += part) {
		uint64_t at = address + done;
		part = MIN(step - at % step, MOST_CLASS_NAME_BYTES - done);
		if (!memory_view_read(classes->memory, at, name + done, part) &&
		    !loaded_files_read(classes->files, classes->memory, at, name + done, part))
			return false;
	}
	return *name;
}

/* A program can call its own class `list`, but no class statement gives a name with a dot. */
static const struct built_in *built_in_of(const struct python_classes *classes, uint64_t address)
{
	char name[MOST_CLASS_NAME_BYTES + 1];
	uint64_t words[CLASS_WORDS];

	for (unsigned depth = 0; depth < MOST_BASES && read_class(classes, address, words);
	     depth++, address = words[CLASS_BASE]) {
		if (!read_name(classes, words[CLASS_NAME], name) ||
		    (words[CLASS_FLAGS] & FLAG_ON_HEAP && !strchr(name, '.')))
			continue;
		for (size_t i = 0; i < G_N_ELEMENTS(built_ins); i++) {
			if (g_str_equal(name, built_ins[i].name))
				return &built_ins[i];
		}
	}
	return NULL;
}

static uint32_t known_flags(uint64_t flags, int minor)
{
	return flags &
	       ~((minor < 11 ? FLAG_MANAGED_DICT : 0) | (minor < 12 ? FLAG_MANAGED_WEAKREF : 0) |
		 (minor < 13 ? FLAG_INLINE_VALUES : 0));
}

static struct python_class *learn_class(struct python_classes *classes, uint64_t address)
{
	char name[MOST_CLASS_NAME_BYTES + 1];
	uint64_t words[CLASS_WORDS];

	if (g_hash_table_size(classes->by_address) == MOST_CLASSES ||
	    !read_class(classes, address, words) || !is_metaclass(classes, words[CLASS_CLASS]))
		return NULL;

	/* A core may lack the file that has the name. */
	g_autofree char *printable = text_printable(
		read_name(classes, words[CLASS_NAME], name) ? name : "Python object");
	uint16_t type = type_registry_add(
		classes->types,
		(struct block_type){ printable, TYPE_PYTHON, .evidence = BY_PYTHON_CLASS });
	if (!type)
		return NULL;

	const struct built_in *base = built_in_of(classes, address);
	uint32_t flags = known_flags(words[CLASS_FLAGS], classes->minor);
	unsigned header_steps = (bool)(flags & FLAG_COLLECTED) +
				(bool)(flags & (FLAG_MANAGED_DICT | FLAG_MANAGED_WEAKREF));
	struct python_class *class =
		NEW(struct python_class, .type = type, .shape = base ? base->shape : PY_SHAPE_PLAIN,
		    .data_field = base ? base->data_field : 0,
		    .header_bytes = header_steps * HEADER_STEP_BYTES,
		    .is_collected = flags & FLAG_COLLECTED,
		    .has_managed_dict = flags & FLAG_MANAGED_DICT,
		    .has_inline_values = flags & FLAG_INLINE_VALUES,
		    .is_static = !(flags & FLAG_ON_HEAP),
		    .field_count = words[CLASS_BASIC_SIZE] / sizeof(uint64_t),
		    .item_bytes = words[CLASS_ITEM_SIZE],
		    .weak_list_field = (int32_t)words[CLASS_WEAK_LIST_OFFSET] / 8);
	if (class->is_static && (class->shape == PY_SHAPE_STR || class->shape == PY_SHAPE_NUMBER))
		class->leaf_type = type_registry_add(
			classes->types,
			(struct block_type){ printable, TYPE_PYTHON, .holds_no_pointers = true,
					     .evidence = BY_PYTHON_CLASS });
	g_hash_table_insert(classes->by_address, GSIZE_TO_POINTER(address), class);
	return class;
}

/* Each check is a read at random, and a native heap may have millions of blocks that begin with a
 * count and a pointer. So after many misses, a class on the heap has to wait for the table. */
static bool is_worth_checking(const struct python_classes *classes, uint64_t address)
{
	if (classes->misses < MOST_MISSES || loaded_files_find(classes->files, address))
		return true;

	uint32_t index = classes->table ? block_table_find(classes->table, address) : NO_BLOCK;
	const struct heap_block *block = index == NO_BLOCK ? NULL : &classes->table->blocks[index];
	return block && block_bytes(block) >= LEAST_CLASS_BYTES &&
	       address - block_address(block) - 1 < MOST_DEBUG_BYTES + MOST_HEADER_BYTES;
}

static struct python_class *class_at(struct python_classes *classes, uint64_t address,
				     bool may_learn)
{
	struct recent_class *recent = &classes->recent[table_hash(address) % RECENT_CLASSES];

	if (recent->address == address)
		return recent->class;

	struct python_class *class =
		g_hash_table_lookup(classes->by_address, GSIZE_TO_POINTER(address));
	if (!class && (!may_learn || !memory_view_has(classes->memory, address) ||
		       !is_worth_checking(classes, address)))
		return NULL;
	*recent = (struct recent_class){ address, class ?: learn_class(classes, address) };
	classes->misses += !recent->class;
	return recent->class;
}

bool python_classes_use_table(struct python_classes *classes, struct block_table *table)
{
	classes->table = table;
	return classes->misses >= MOST_MISSES;
}

bool python_may_be_on_heap(const struct python_classes *classes, uint64_t word)
{
	return python_is_like_address(word) && !loaded_files_find(classes->files, word);
}

/* An object that waits on a free list has none. From 3.14 flags share the word. */
static bool is_reference_count(uint64_t word, int minor)
{
	return (uint32_t)word && (minor >= 14 ? (uint16_t)(word >> 32) : word >> 32) == 0;
}

bool python_object_in(struct python_classes *classes, const uint64_t *head, uint64_t block_bytes,
		      struct python_object *out)
{
	const unsigned least_bytes = 2 * sizeof(uint64_t);
	unsigned lead = 0;

	while (lead < MOST_DEBUG_BYTES && lead + least_bytes <= block_bytes &&
	       head[lead / sizeof(uint64_t) + 1] >> 8 == DEBUG_GUARD)
		lead += DEBUG_HEADER_BYTES;
	for (unsigned header = 0;
	     header <= MOST_HEADER_BYTES && lead + header + least_bytes <= block_bytes;
	     header += HEADER_STEP_BYTES) {
		const uint64_t *fields = head + (lead + header) / sizeof(uint64_t);
		if (!is_reference_count(fields[0], classes->minor) || !fields[1] ||
		    fields[1] % sizeof(uint64_t))
			continue;

		/* Where the heap is low, one of the collector's links looks like a count. */
		bool may_be_link = fields[0] >= LEAST_ADDRESS &&
				   fields[0] % HEADER_STEP_BYTES == 0 &&
				   memory_view_has(classes->memory, fields[0]);
		struct python_class *class = class_at(classes, fields[1], !may_be_link);
		if (class && class->header_bytes == header) {
			*out = (struct python_object){ class, lead + header, fields };
			return true;
		}
	}
	return false;
}
