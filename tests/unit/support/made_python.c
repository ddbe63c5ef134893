#include "support/made_python.h"

#include "heap/walk.h"
#include "modules/loaded_files.h"
#include "support/made_memory.h"
#include "walkers/pymalloc/pool.h"

#define DATA 0x550000000000ULL
#define LISTS (DATA + 0x100)
#define TABLE_VARIABLE (DATA + 0x400)
#define CLASSES (DATA + 0x1000)
#define CLASS_BYTES 0x200
#define DATA_BYTES 0x3000
#define TABLE 0x560000000000ULL
#define ARENA 0x7f0000000000ULL
#define POOLS 64

#define READY (1U << 12)
#define COLLECTED (1U << 14)
#define MANAGED_DICT (1U << 4)
#define METACLASS (1U << 31)
#define ASCII_STATE 0x64

#define PUT(made, address, ...)                                                                    \
	put_words(made, address, (const uint64_t[]){ __VA_ARGS__ },                                \
		  sizeof((const uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

struct python_builder {
	struct made_python *made;
	unsigned classes;
	unsigned pools;
	struct pool_header *by_class[POOL_CLASSES];
	uint64_t addresses[POOL_CLASSES];
	uint64_t str;
};

void made_python_put(struct made_python *made, uint64_t address, uint64_t word)
{
	uint64_t *at = made_memory_at(made->memory, address);

	if (at)
		*at = word;
}

static void put_words(struct made_python *made, uint64_t address, const uint64_t *words,
		      size_t count)
{
	for (size_t i = 0; i < count; i++) {
		made_python_put(made, address + 8 * i, words[i]);
		g_array_append_val(made->words, (uint64_t){ address + 8 * i });
	}
}

static void add_pool(struct python_builder *builder, unsigned size_class)
{
	struct made_python *made = builder->made;
	uint64_t pool = ARENA + (uint64_t)SMALL_POOL_BYTES * builder->pools++;
	uint64_t links = LISTS + 16ULL * size_class, size = (size_class + 1ULL) * POOL_GRAIN_BYTES;

	PUT(made, links, pool, pool);
	PUT(made, pool, 0, pool + sizeof(struct pool_header), links - 16, links - 16,
	    (uint64_t)size_class << 32,
	    (SMALL_POOL_BYTES - size) << 32 | (sizeof(struct pool_header) + size));
	builder->by_class[size_class] = made_memory_at(made->memory, pool);
	builder->addresses[size_class] = pool;
}

static uint64_t allocate(struct python_builder *builder, unsigned bytes)
{
	unsigned size_class = (bytes - 1) / POOL_GRAIN_BYTES;

	if (!builder->by_class[size_class])
		add_pool(builder, size_class);

	struct pool_header *pool = builder->by_class[size_class];
	struct span block = { pool->first_free,
			      builder->addresses[size_class] + pool->fresh_offset };
	pool->live_count++;
	pool->first_free = block.end;
	pool->fresh_offset += block.end - block.start;
	g_array_append_val(builder->made->blocks, block);
	return block.start;
}

static uint64_t add_class(struct python_builder *builder, const char *name, uint64_t basic_bytes,
			  uint32_t flags)
{
	uint64_t class = CLASSES + (uint64_t)CLASS_BYTES * builder->classes++;
	uint64_t text = class + CLASS_BYTES - 32;

	g_strlcpy(made_memory_at(builder->made->memory, text), name, 32);
	PUT(builder->made, class, 1, CLASSES, 0, text, basic_bytes, 0);
	PUT(builder->made, class + 168, READY | flags);
	PUT(builder->made, class + 208, 0);
	PUT(builder->made, class + 256, 0);
	return class;
}

static uint64_t add_str(struct python_builder *builder, const char *text)
{
	uint64_t str = allocate(builder, 64);

	PUT(builder->made, str, 1, builder->str, strlen(text), UINT64_MAX, ASCII_STATE);
	g_strlcpy(made_memory_at(builder->made->memory, str + 48), text, 16);
	return str;
}

/* The collector's links lead to the garbage. Returns the address of the object. */
static uint64_t add_object(struct python_builder *builder, uint64_t class, unsigned bytes,
			   unsigned header_bytes)
{
	uint64_t object = allocate(builder, bytes) + header_bytes;
	uint64_t link = (builder->made->garbage ?: object) - 16;

	PUT(builder->made, object - 16, link, link, 1, class);
	return object;
}

static uint64_t add_order(struct python_builder *builder, uint64_t class)
{
	uint64_t order = add_object(builder, class, 48, 32), values = allocate(builder, 16) + 8;

	PUT(builder->made, values - 8, 8ULL << 56 | 1ULL << 48, add_str(builder, "paid"));
	PUT(builder->made, order - 32, values, 0);
	return order;
}

static void add_objects(struct python_builder *builder)
{
	struct made_python *made = builder->made;

	add_class(builder, "type", 904, METACLASS | COLLECTED);
	builder->str = add_class(builder, "str", 80, 0);
	uint64_t order = add_class(builder, "Order", 16, COLLECTED | MANAGED_DICT);
	made->garbage = add_order(builder, order);
	made->orders_pool = made->garbage & -(uint64_t)SMALL_POOL_BYTES;

	uint64_t list = add_object(builder, add_class(builder, "list", 40, COLLECTED), 64, 16);
	uint64_t items = allocate(builder, 64);
	made->list = list;
	PUT(made, list + 16, MADE_ORDERS, items, 8);
	for (size_t i = 0; i < MADE_ORDERS; i++) {
		made->orders[i] = add_order(builder, order);
		PUT(made, items + 8 * i, made->orders[i]);
	}
	PUT(made, items + 8ULL * MADE_ORDERS, made->garbage); /* left over */

	uint64_t deque_class = add_class(builder, "collections.deque", 216, COLLECTED);
	uint64_t deque = add_object(builder, deque_class, 240, 16), block = allocate(builder, 512);
	PUT(made, deque + 16, 1, block, block, 1, 1);
	PUT(made, block, 0, made->garbage, add_order(builder, order));

	uint64_t module = add_object(builder, add_class(builder, "module", 56, COLLECTED), 80, 16);
	uint64_t dict = add_object(builder, add_class(builder, "dict", 48, COLLECTED), 64, 16);
	uint64_t keys = allocate(builder, 128);
	PUT(made, module + 16, dict);
	PUT(made, dict + 16, 3, 0, keys, 0);
	PUT(made, keys, 1, 0x010303, 2, 3, 0, add_str(builder, "__name__"),
	    add_str(builder, "shop"), add_str(builder, "ORDERS"), list, add_str(builder, "RECENT"),
	    deque);
}

struct made_python *made_python_new(void)
{
	struct made_python *made = NEW(struct made_python, made_memory_new(), ARRAY_OF(uint64_t),
				       .blocks = ARRAY_OF(struct span));
	struct python_builder builder = { .made = made };

	made_memory_add(made->memory, DATA, DATA_BYTES, "/usr/bin/python3");
	made_memory_add(made->memory, TABLE, SMALL_POOL_BYTES, NULL);
	made_memory_add(made->memory, ARENA, (size_t)POOLS * SMALL_POOL_BYTES, NULL);
	for (uint64_t links = LISTS; links < LISTS + 16ULL * POOL_CLASSES; links += 16) {
		made_python_put(made, links, links - 16);
		made_python_put(made, links + 8, links - 16);
	}
	made->spare = TABLE + SMALL_POOL_BYTES - 1024;
	add_objects(&builder);
	PUT(made, TABLE_VARIABLE, TABLE);
	PUT(made, TABLE, ARENA, ARENA + (uint64_t)SMALL_POOL_BYTES * builder.pools,
	    (uint64_t)POOLS << 32 | (POOLS - builder.pools));
	g_array_sort(made->blocks, spans_compare);
	return made;
}

void made_python_free(struct made_python *made)
{
	memory_view_close(made->memory);
	g_array_unref(made->words);
	g_array_unref(made->blocks);
	g_free(made);
}

struct reading_sink {
	struct walk_sink walk;
	struct python_reading *reading;
};

static void skip_allocator(struct walk_sink *sink G_GNUC_UNUSED, const char *name G_GNUC_UNUSED)
{
}

static void skip_arena(struct heap_sink *sink G_GNUC_UNUSED, struct arena_facts arena G_GNUC_UNUSED)
{
}

static void skip_area(struct heap_sink *sink G_GNUC_UNUSED, struct span area G_GNUC_UNUSED,
		      uint32_t arena G_GNUC_UNUSED)
{
}

static void take_piece(struct heap_sink *sink, enum piece_kind kind, struct span piece)
{
	struct python_reading *reading = ((struct reading_sink *)sink)->reading;

	if (kind == PIECE_BLOCK)
		block_table_add(&reading->table, piece, typer_classify(reading->typer, piece));
	else
		*(kind == PIECE_UNREAD ? &reading->unread_bytes : &reading->free_bytes) +=
			piece.end - piece.start;
}

struct python_reading *made_python_read(struct made_python *made, int minor)
{
	struct python_reading *reading =
		NEW(struct python_reading, .files = ARRAY_OF(struct loaded_file));
	struct reading_sink sink = { { { skip_arena, skip_area, take_piece }, skip_allocator },
				     reading };

	reading->typer = typer_new(made->memory, reading->files);
	typer_expect_python(reading->typer, (struct python_build){ minor, PYTHON_SUPPORTED });
	g_array_unref(heap_walk(made->memory, &sink.walk));
	block_table_index(&reading->table);
	typer_refine(reading->typer, &reading->table);

	AUTO(python_heap_free) struct python_heap *heap = typer_take_python_heap(reading->typer);
	reading->graph =
		(struct graph){ reading->table.count, g_new0(uint32_t, reading->table.count + 1),
				.roots = ARRAY_OF(struct root_pointer) };
	python_graph_rewrite(&reading->graph, heap, made->memory->is_still, 1 << 20,
			     &reading->roots);
	return reading;
}

void python_reading_free(struct python_reading *reading)
{
	python_roots_clear(&reading->roots);
	graph_clear(&reading->graph);
	typer_free(reading->typer);
	g_array_unref(reading->files);
	block_table_clear(&reading->table);
	g_free(reading);
}
