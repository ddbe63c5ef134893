#include "snapshot/name_pool.h"

/* What malloc adds to a record, and its place in an array or a table. */
#define OVERHEAD_BYTES 40

struct name_pool {
	GHashTable *strings;
	uint64_t bytes;
	GPtrArray *records;
};

struct name_pool *name_pool_new(void)
{
	struct name_pool *pool = g_atomic_rc_box_new0(struct name_pool);
	pool->strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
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
	g_hash_table_unref(pool->strings);
	g_ptr_array_unref(pool->records);
}

void name_pool_unref(struct name_pool *pool)
{
	if (pool)
		g_atomic_rc_box_release_full(pool, clear_pool);
}

static const char *intern(struct name_pool *pool, const char *text)
{
	if (!text)
		return NULL;

	char *known = g_hash_table_lookup(pool->strings, text);
	if (!known) {
		known = g_strdup(text);
		g_hash_table_add(pool->strings, known);
		pool->bytes += OVERHEAD_BYTES + strlen(text);
	}
	return known;
}

uint64_t name_pool_bytes(const struct name_pool *pool)
{
	return pool->bytes;
}

const struct code_module *name_pool_add_module(struct name_pool *pool,
					       const struct code_module *module)
{
	struct code_module *copy = g_new(struct code_module, 1);
	copy->path = intern(pool, module->path);
	copy->build_id = intern(pool, module->build_id);
	g_ptr_array_add(pool->records, copy);
	pool->bytes += OVERHEAD_BYTES + sizeof(*copy);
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
	pool->bytes +=
		OVERHEAD_BYTES + sizeof(*copy) + location->symbol_count * sizeof(struct symbol);
	return &copy->location;
}
