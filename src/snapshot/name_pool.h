/* snapshot/name_pool.h: storage for named locations that successive snapshots share.
 * One thread adds at a time. What was added never moves, so any thread may read it meanwhile. */
#pragma once
#include "snapshot/contents.h"

struct name_pool *name_pool_new(void);
struct name_pool *name_pool_ref(struct name_pool *pool);
void name_pool_unref(struct name_pool *pool); /* accepts NULL */

uint64_t name_pool_bytes(const struct name_pool *pool); /* about; for the thread that adds */

/* Both copy their argument and its strings. Within a pool, equal strings have equal pointers.
 * A location's module must already be the pool's. */
const struct code_module *name_pool_add_module(struct name_pool *pool,
					       const struct code_module *module);
const struct location *name_pool_add_location(struct name_pool *pool,
					      const struct location *location);
