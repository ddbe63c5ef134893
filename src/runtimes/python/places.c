#include "runtimes/python/places.h"

#include "base/collections.h"
#include "base/log.h"

#define PLACE_BYTES 160 /* with its share of the tables */

struct python_places {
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
	return a->line == b->line && g_strcmp0(a->function, b->function) == 0 &&
	       g_strcmp0(a->file, b->file) == 0;
}

static const char *keep(struct python_places *places, const char *name)
{
	return name ? g_string_chunk_insert_const(places->names, name) : NULL;
}

static uint32_t add(struct python_places *places, const struct symbol *symbol)
{
	struct symbol *kept =
		NEW(struct symbol, keep(places, symbol->function), keep(places, symbol->file),
		    symbol->line, .language = LANGUAGE_PYTHON);

	g_hash_table_insert(places->numbers, kept, GUINT_TO_POINTER(places->symbols->len));
	g_ptr_array_add(places->symbols, kept);
	return places->symbols->len - 1;
}

struct python_places *python_places_new(struct quota *quota)
{
	struct python_places *places =
		NEW(struct python_places, .names = g_string_chunk_new(16 << 10),
		    g_ptr_array_new_with_free_func(g_free),
		    g_hash_table_new(hash_symbol, same_symbol), { .quota = quota });

	add(places, &(struct symbol){ 0 });
	return places;
}

void python_places_free(struct python_places *places)
{
	if (!places)
		return;
	g_hash_table_unref(places->numbers);
	g_ptr_array_unref(places->symbols);
	g_string_chunk_free(places->names);
	claim_release(&places->claim);
	g_free(places);
}

uint32_t python_places_add(struct python_places *places, const struct symbol *symbol)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&places->lock);
	bool was_refused = places->claim.was_refused;
	void *number;

	if (g_hash_table_lookup_extended(places->numbers, symbol, NULL, &number))
		return GPOINTER_TO_UINT(number);
	if (claim_grow(&places->claim,
		       PLACE_BYTES + strlen(symbol->function ?: "") + strlen(symbol->file ?: "")))
		return add(places, symbol);
	if (!was_refused)
		log_notice(NO_MEMORY_FOR_PYTHON);
	return 0;
}

const struct symbol *python_places_get(struct python_places *places, uint32_t number)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&places->lock);
	return places->symbols->pdata[number];
}
