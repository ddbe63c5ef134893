#include "types/type_registry.h"

#include "base/units.h"

/* Type n, up to this one, is the sizes above 2^(n-1) and up to 2^n. */
#define LAST_RANGE 48

static guint hash_type(const void *key)
{
	return g_str_hash(((const struct block_type *)key)->name);
}

static gboolean are_equal(const void *left, const void *right)
{
	const struct block_type *a = left, *b = right;

	return a->kind == b->kind && a->evidence == b->evidence &&
	       a->holds_no_pointers == b->holds_no_pointers && strcmp(a->name, b->name) == 0;
}

static char *name_range(unsigned power)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
	unsigned low = 1U << (power - 1) % 10;

	return g_strdup_printf("blocks of %u to %s %s", low, units_count(2LL * low).text,
			       units[(power - 1) / 10]);
}

struct type_registry *type_registry_new(void)
{
	struct type_registry *registry = g_new0(struct type_registry, 1);

	registry->known = g_hash_table_new(hash_type, are_equal);
	registry->types[registry->count++] =
		(struct block_type){ g_strdup("blocks"), .kind = TYPE_SIZE };
	for (unsigned power = 1; power <= LAST_RANGE; power++)
		registry->types[registry->count++] =
			(struct block_type){ name_range(power), .kind = TYPE_SIZE };
	return registry;
}

void type_registry_free(struct type_registry *registry)
{
	for (uint32_t i = 0; i < registry->count; i++)
		g_free((char *)registry->types[i].name);
	g_hash_table_unref(registry->known);
	g_free(registry);
}

uint16_t type_registry_add(struct type_registry *registry, struct block_type type)
{
	struct block_type *found = g_hash_table_lookup(registry->known, &type);

	if (!found && registry->count < MOST_TYPES) {
		found = &registry->types[registry->count++];
		*found = type;
		found->name = g_strdup(type.name);
		g_hash_table_add(registry->known, found);
	}
	return found ? found - registry->types : UNTYPED;
}

uint16_t type_registry_derive(struct type_registry *registry, uint16_t element,
			      enum derivation derivation)
{
	uint16_t *derived = &registry->derived[derivation][element];
	if (*derived)
		return *derived;

	struct block_type type = registry->types[element];
	g_autofree char *name = derivation == AS_ARRAY
					? g_strconcat(type.name, "[]", NULL)
					: g_strdup_printf("std::vector<%s%s>", type.name,
							  derivation == AS_VECTOR ? "" : "*");
	if (derivation != AS_ARRAY)
		type = (struct block_type){ .kind = TYPE_CONTAINER, .evidence = BY_BOUNDS };
	type.name = name;
	*derived = type_registry_add(registry, type);
	return *derived;
}

uint16_t type_registry_add_size(struct type_registry *registry, uint64_t bytes)
{
	uint16_t range = MIN(g_bit_storage(MAX(bytes, 2) - 1), LAST_RANGE);
	if (bytes > MOST_EXACT_BYTES)
		return range;

	g_autofree char *name = g_strdup_printf("%s-byte blocks", units_count((int64_t)bytes).text);
	registry->by_size[bytes] =
		type_registry_add(registry, (struct block_type){ name, .kind = TYPE_SIZE })
			?: range;
	return registry->by_size[bytes];
}
