#include "engine/resolver/symbol_logger.h"

#include "base/collections.h"

#define MOST_WAITING 16384

struct symbol_logger {
	struct event_log *log;
	uint32_t program;
	struct modules *modules;
	GHashTable *seen; /* by module, the set of its offsets */
	GArray *waiting;  /* the struct frame that have no name yet */
};

struct symbol_logger *symbol_logger_new(struct event_log *log, uint32_t program,
					struct modules *modules)
{
	if (!log)
		return NULL;
	return NEW(struct symbol_logger, log, program, modules,
		   g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref),
		   ARRAY_OF(struct frame));
}

void symbol_logger_free(struct symbol_logger *logger)
{
	if (!logger)
		return;
	g_hash_table_unref(logger->seen);
	g_array_unref(logger->waiting);
	g_free(logger);
}

static bool is_new(struct symbol_logger *logger, struct module *module, uint64_t offset)
{
	GHashTable *offsets = g_hash_table_lookup(logger->seen, module);

	if (!offsets) {
		offsets = g_hash_table_new(NULL, NULL);
		g_hash_table_insert(logger->seen, module, offsets);
	}
	return g_hash_table_add(offsets, GSIZE_TO_POINTER(offset));
}

/* False if it has to wait. */
static bool try_to_log(const struct symbol_logger *logger, const struct module *module,
		       const struct frame *frame)
{
	const struct symbol *symbol = module_symbol(module, frame->offset);

	if (!symbol && frame->address && frame->offset == frame->address)
		return false;
	event_log_symbol(logger->log, logger->program, frame, module->file.path,
			 symbol ?: &(struct symbol){ 0 });
	return true;
}

void symbol_logger_add(struct symbol_logger *logger, const struct stack_event *stack)
{
	for (uint32_t i = 0; logger && i < stack->depth; i++) {
		const struct frame *frame = &stack->frames[i];
		struct module *module = modules_get(logger->modules, frame->module);

		if (module->symbols && is_new(logger, module, frame->offset) &&
		    !try_to_log(logger, module, frame) && logger->waiting->len < MOST_WAITING)
			g_array_append_vals(logger->waiting, frame, 1);
	}
}

void symbol_logger_poll(struct symbol_logger *logger)
{
	for (guint i = logger ? logger->waiting->len : 0; i-- > 0;) {
		const struct frame *frame = &g_array_index(logger->waiting, struct frame, i);

		if (try_to_log(logger, modules_get(logger->modules, frame->module), frame))
			g_array_remove_index_fast(logger->waiting, i);
	}
}
