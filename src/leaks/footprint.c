#include "leaks/footprint.h"

#include <stdatomic.h>

#include <glib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/span.h"

#define WORD_BYTES 8ULL
#define GRAIN_BYTES 4096ULL /* a page of any size is a whole number of these */
#define ZONE_BYTES (2ULL << 20)
#define WORD_BITS_BYTES (ZONE_BYTES / WORD_BYTES / 8)
#define SETTLING_NS (200 * NS_PER_MS)

/* The bits of one aligned ZONE_BYTES of address space. Whole grains have bits of their own, so that
 * a huge block costs little time or memory. */
struct zone {
	uint64_t grains[ZONE_BYTES / GRAIN_BYTES / 64];
	uint64_t *words; /* or NULL */
	struct allowance *allowance;
};

struct footprint {
	GHashTable *zones; /* by address / ZONE_BYTES */
	struct allowance *allowance;
	uint64_t from_ns; /* UINT64_MAX until the first allocation decides it */
	_Atomic bool was_lent;
};

static void free_zone(void *data)
{
	struct zone *zone = data;
	zone->allowance->used_bytes -= sizeof(*zone) + (zone->words ? WORD_BITS_BYTES : 0);
	g_free(zone->words);
	g_free(zone);
}

struct footprint *footprint_new(struct allowance *allowance, bool calls_under_way)
{
	return NEW(struct footprint, g_hash_table_new_full(NULL, NULL, NULL, free_zone), allowance,
		   .from_ns = calls_under_way ? UINT64_MAX : 0);
}

void footprint_free(struct footprint *footprint)
{
	if (footprint)
		g_hash_table_unref(footprint->zones);
	g_free(footprint);
}

static void put_bits(uint64_t *bits, uint64_t first, uint64_t end, bool value)
{
	while (first < end) {
		uint64_t count = MIN(end - first, 64 - first % 64);
		uint64_t mask = UINT64_MAX >> (64 - count) << first % 64;
		bits[first / 64] = value ? bits[first / 64] | mask : bits[first / 64] & ~mask;
		first += count;
	}
}

static bool has_bit(const uint64_t *bits, uint64_t index)
{
	return bits[index / 64] >> index % 64 & 1;
}

static void add_words(struct zone *zone, uint64_t from, uint64_t to)
{
	if (from == to)
		return;
	if (!zone->words) {
		zone->words = g_malloc0(WORD_BITS_BYTES);
		zone->allowance->used_bytes += WORD_BITS_BYTES;
	}
	put_bits(zone->words, howmany(from, WORD_BYTES), howmany(to, WORD_BYTES), true);
}

/* `from` and `to` count from the zone's start. */
static void add_within(struct footprint *footprint, uint64_t number, uint64_t from, uint64_t to)
{
	struct zone *zone = g_hash_table_lookup(footprint->zones, GSIZE_TO_POINTER(number));
	if (!zone) {
		zone = NEW(struct zone, .allowance = footprint->allowance);
		zone->allowance->used_bytes += sizeof(*zone);
		g_hash_table_insert(footprint->zones, GSIZE_TO_POINTER(number), zone);
	}

	uint64_t first_grain = howmany(from, GRAIN_BYTES), end_grain = to / GRAIN_BYTES;
	if (first_grain >= end_grain) {
		add_words(zone, from, to);
		return;
	}
	put_bits(zone->grains, first_grain, end_grain, true);
	add_words(zone, from, first_grain * GRAIN_BYTES);
	add_words(zone, end_grain * GRAIN_BYTES, to);
}

static void add(struct footprint *footprint, uint64_t start, uint64_t end)
{
	for (uint64_t base = start & -ZONE_BYTES; base < end; base += ZONE_BYTES)
		add_within(footprint, base / ZONE_BYTES, MAX(start, base) - base,
			   MIN(end - base, ZONE_BYTES));
}

/* True if nothing is left of the zone. */
static gboolean remove_within(void *number, void *value, void *context)
{
	struct zone *zone = value;
	const struct span *gone = context;
	uint64_t base = GPOINTER_TO_SIZE(number) * ZONE_BYTES;
	uint64_t from = CLAMP(gone->start, base, base + ZONE_BYTES) - base;
	uint64_t to = CLAMP(gone->end, base, base + ZONE_BYTES) - base;

	if (to - from == ZONE_BYTES)
		return TRUE;
	put_bits(zone->grains, from / GRAIN_BYTES, howmany(to, GRAIN_BYTES), false);
	if (zone->words)
		put_bits(zone->words, from / WORD_BYTES, to / WORD_BYTES, false);
	return FALSE;
}

static void remove_range(struct footprint *footprint, uint64_t address, uint64_t size_bytes)
{
	struct span gone = { address, address + size_bytes };

	if (size_bytes / ZONE_BYTES > g_hash_table_size(footprint->zones)) {
		g_hash_table_foreach_remove(footprint->zones, remove_within, &gone);
		return;
	}
	for (uint64_t n = address / ZONE_BYTES; n * ZONE_BYTES < gone.end; n++) {
		struct zone *zone = g_hash_table_lookup(footprint->zones, GSIZE_TO_POINTER(n));
		if (zone && remove_within(GSIZE_TO_POINTER(n), zone, &gone))
			g_hash_table_remove(footprint->zones, GSIZE_TO_POINTER(n));
	}
}

/* Leaving memory out is always safe: it then counts as a root. */
void footprint_see(struct footprint *footprint, const struct event *event)
{
	(void)atomic_load_explicit(&footprint->was_lent, memory_order_acquire);
	if (event->kind == EVENT_ALLOC || event->kind == EVENT_RESIZED) {
		if (footprint->from_ns == UINT64_MAX)
			footprint->from_ns = event->time_ns + SETTLING_NS;
		if (event->time_ns >= footprint->from_ns &&
		    !allowance_is_spent(footprint->allowance))
			add(footprint, event->block.address,
			    event->block.address + event->block.size_bytes);
	} else if (event->kind == EVENT_MAP || event->kind == EVENT_UNMAP ||
		   event->kind == EVENT_REMAP) {
		remove_range(footprint, event->mapping.address, event->mapping.size_bytes);
	} else if (event->kind == EVENT_END) {
		g_hash_table_remove_all(footprint->zones);
	}
}

bool footprint_has(const struct footprint *footprint, uint64_t address)
{
	const struct zone *zone =
		g_hash_table_lookup(footprint->zones, GSIZE_TO_POINTER(address / ZONE_BYTES));
	uint64_t within = address % ZONE_BYTES;

	return zone && (has_bit(zone->grains, within / GRAIN_BYTES) ||
			(zone->words && has_bit(zone->words, within / WORD_BYTES)));
}

void footprint_hand_back(const struct footprint *footprint)
{
	if (footprint)
		atomic_store_explicit(&((struct footprint *)footprint)->was_lent, true,
				      memory_order_release);
}
