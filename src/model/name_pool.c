#include "model/name_pool.h"

struct name_pool {
	GStringChunk *strings;
	GPtrArray *records;
};

struct name_pool *name_pool_new(void)
{
	struct name_pool *pool = g_atomic_rc_box_new(struct name_pool);
	pool->strings = g_string_chunk_new(16384);
	pool->records = g_ptr_array_new_with_free_func(g_free);
	return pool;
}

struct name_pool *name_pool_ref(struct name_pool *pool)
{
	return g_atomic_rc_box_acquire(pool);
}

static void clear_pool(void *data)
{
	struct name_pool *pool = data;
	g_string_chunk_free(pool->strings);
	g_ptr_array_unref(pool->records);
}

void name_pool_unref(struct name_pool *pool)
{
	if (pool)
		g_atomic_rc_box_release_full(pool, clear_pool);
}

static const char *intern(struct name_pool *pool, const char *text)
{
	return text ? g_string_chunk_insert_const(pool->strings, text) : NULL;
}

const struct code_module *name_pool_add_module(struct name_pool *pool,
					       const struct code_module *module)
{
	struct code_module *copy = g_new(struct code_module, 1);
	copy->path = intern(pool, module->path);
	copy->build_id = intern(pool, module->build_id);
	g_ptr_array_add(pool->records, copy);
	return copy;
}

const struct location *name_pool_add_location(struct name_pool *pool,
					      const struct location *location)
{
	struct {
		struct location location;
		struct symbol symbols[];
	} *copy = g_malloc(sizeof(*copy) + location->symbol_count * sizeof(struct symbol));

	copy->location = *location;
	copy->location.symbols = copy->symbols;
	for (uint32_t i = 0; i < location->symbol_count; i++) {
		copy->symbols[i] = location->symbols[i];
		copy->symbols[i].function = intern(pool, location->symbols[i].function);
		copy->symbols[i].file = intern(pool, location->symbols[i].file);
	}
	g_ptr_array_add(pool->records, copy);
	return &copy->location;
}
