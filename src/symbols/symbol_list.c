#include "symbols/symbol_list.h"

#include "base/collections.h"
#include "base/log.h"

#define SYMBOL_BYTES 160 /* with its share of the tables */

struct symbol_list {
	GMutex lock;
	GStringChunk *names;
	GPtrArray *symbols;
	GHashTable *numbers; /* by symbol */
	struct claim claim;
};

static guint hash_symbol(const void *key)
{
	const struct symbol *symbol = key;
	return (g_str_hash(symbol->function ?: "") * 31 + g_str_hash(symbol->file ?: "")) * 31 +
	       symbol->line;
}

static gboolean same_symbol(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return a->line == b->line && a->language == b->language &&
	       g_strcmp0(a->function, b->function) == 0 && g_strcmp0(a->file, b->file) == 0;
}

static const char *keep(struct symbol_list *list, const char *name)
{
	return name ? g_string_chunk_insert_const(list->names, name) : NULL;
}

static uint32_t add(struct symbol_list *list, const struct symbol *symbol)
{
	struct symbol *kept =
		NEW(struct symbol, keep(list, symbol->function), keep(list, symbol->file),
		    symbol->line, .language = symbol->language);

	g_hash_table_insert(list->numbers, kept, GUINT_TO_POINTER(list->symbols->len));
	g_ptr_array_add(list->symbols, kept);
	return list->symbols->len - 1;
}

struct symbol_list *symbol_list_new(struct quota *quota)
{
	struct symbol_list *list =
		NEW(struct symbol_list, .names = g_string_chunk_new(16 << 10),
		    g_ptr_array_new_with_free_func(g_free),
		    g_hash_table_new(hash_symbol, same_symbol), { .quota = quota });

	add(list, &(struct symbol){ 0 });
	return list;
}

void symbol_list_free(struct symbol_list *list)
{
	if (!list)
		return;
	g_hash_table_unref(list->numbers);
	g_ptr_array_unref(list->symbols);
	g_string_chunk_free(list->names);
	claim_release(&list->claim);
	g_free(list);
}

uint32_t symbol_list_add(struct symbol_list *list, const struct symbol *symbol)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&list->lock);
	bool was_refused = list->claim.was_refused;
	void *number;

	if (g_hash_table_lookup_extended(list->numbers, symbol, NULL, &number))
		return GPOINTER_TO_UINT(number);
	if (claim_grow(&list->claim,
		       SYMBOL_BYTES + strlen(symbol->function ?: "") + strlen(symbol->file ?: "")))
		return add(list, symbol);
	if (!was_refused)
		log_notice(NO_MEMORY_FOR_NAMES);
	return 0;
}

const struct symbol *symbol_list_get(struct symbol_list *list, uint32_t number)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&list->lock);
	return list->symbols->pdata[number];
}
