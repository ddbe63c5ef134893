#include "assembly/frame_names.h"

#include "symbols/names.h"

/* A key, and its slot in a table that is half empty. */
#define PLACE_BYTES 72

static guint hash_place(const void *key)
{
	const struct frame *frame = key;
	return (guint)frame->offset * 31 + frame->module;
}

static gboolean same_place(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;
	return a->module == b->module && a->offset == b->offset;
}

struct frame_names *frame_names_new(void)
{
	return NEW(struct frame_names, name_pool_new(), g_hash_table_new(NULL, NULL),
		   .locations = g_hash_table_new_full(hash_place, same_place, g_free, NULL));
}

void frame_names_free(struct frame_names *names)
{
	if (!names)
		return;
	g_hash_table_unref(names->locations);
	g_hash_table_unref(names->code_modules);
	name_pool_unref(names->pool);
	g_free(names);
}

uint64_t frame_names_take_growth(struct frame_names *names)
{
	uint64_t before_bytes = names->told_bytes;

	names->told_bytes = name_pool_bytes(names->pool) +
			    (uint64_t)g_hash_table_size(names->locations) * PLACE_BYTES;
	return names->told_bytes - before_bytes;
}

/* Where a log gives none, the file on this machine may not be the one that ran. */
static const char *build_id_of(struct module *module)
{
	if (module->logged_build_id)
		return *module->logged_build_id ? module->logged_build_id : NULL;
	return module_names(module) ? names_build_id(module->names) : NULL;
}

static const struct code_module *code_module_of(struct frame_names *names, struct module *module)
{
	const struct code_module *known = g_hash_table_lookup(names->code_modules, module);
	if (!known) {
		struct code_module described = { module->file.path, build_id_of(module) };
		known = name_pool_add_module(names->pool, &described);
		g_hash_table_insert(names->code_modules, module, (void *)known);
	}
	return known;
}

bool frame_has_jit_name(const struct module *module, const struct frame *frame)
{
	return module->jit && module_symbol(module, frame->offset);
}

const struct location *frame_names_get(struct frame_names *names, struct module *module,
				       const struct frame *frame)
{
	const struct location *known = g_hash_table_lookup(names->locations, frame);
	if (known)
		return known;

	struct symbol symbol = { 0 };
	struct location location = { .offset = frame->offset, .symbol_count = 1, &symbol };

	if (module->symbols) {
		symbol = *(module_symbol(module, frame->offset)
				   ?: symbol_list_get(module->symbols, 0));
		location.offset = frame->address ?: symbol.line;
	} else if (module_names(module) && module_is_intact(module)) {
		location = names_lookup(module->names, frame->offset);
	}
	location.module = code_module_of(names, module);

	const struct location *added = name_pool_add_location(names->pool, &location);
	if (!module->jit)
		g_hash_table_insert(names->locations, g_memdup2(frame, sizeof(*frame)),
				    (void *)added);
	return added;
}
