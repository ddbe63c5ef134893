#include "leaks/footprint.h"

#include <glib.h>

#include "base/clock.h"
#include "base/page.h"

#define WORD_BYTES 8ULL
#define TRACT_BYTES (2ULL << 20)
#define WORD_BITS_BYTES (TRACT_BYTES / WORD_BYTES / 8)
#define SETTLING_NS (200 * NS_PER_MS)

/* Whole pages have bits of their own, so that a huge block costs little time or memory. */
struct tract {
	uint64_t pages[TRACT_BYTES / PAGE_BYTES / 64];
	uint64_t *words; /* or NULL */
	struct allowance *allowance;
};

struct footprint {
	GHashTable *tracts; /* by address / TRACT_BYTES */
	struct allowance *allowance;
	uint64_t from_ns; /* UINT64_MAX until the first allocation decides it */
};

static void free_tract(void *data)
{
	struct tract *tract = data;
	tract->allowance->used_bytes -= sizeof(*tract) + (tract->words ? WORD_BITS_BYTES : 0);
	g_free(tract->words);
	g_free(tract);
}

struct footprint *footprint_new(struct allowance *allowance, bool calls_under_way)
{
	struct footprint *footprint = g_new(struct footprint, 1);
	*footprint = (struct footprint){ g_hash_table_new_full(NULL, NULL, NULL, free_tract),
					 allowance, calls_under_way ? UINT64_MAX : 0 };
	return footprint;
}

void footprint_free(struct footprint *footprint)
{
	if (footprint)
		g_hash_table_unref(footprint->tracts);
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

static uint64_t divide_up(uint64_t bytes, uint64_t unit)
{
	return (bytes + unit - 1) / unit;
}

static void add_words(struct tract *tract, uint64_t from, uint64_t to)
{
	if (from == to)
		return;
	if (!tract->words) {
		tract->words = g_malloc0(WORD_BITS_BYTES);
		tract->allowance->used_bytes += WORD_BITS_BYTES;
	}
	put_bits(tract->words, divide_up(from, WORD_BYTES), divide_up(to, WORD_BYTES), true);
}

/* `from` and `to` count from the tract's start. */
static void add_within(struct footprint *footprint, uint64_t number, uint64_t from, uint64_t to)
{
	struct tract *tract = g_hash_table_lookup(footprint->tracts, GSIZE_TO_POINTER(number));
	if (!tract) {
		tract = g_new0(struct tract, 1);
		tract->allowance = footprint->allowance;
		tract->allowance->used_bytes += sizeof(*tract);
		g_hash_table_insert(footprint->tracts, GSIZE_TO_POINTER(number), tract);
	}

	uint64_t first_page = divide_up(from, PAGE_BYTES), end_page = to / PAGE_BYTES;
	if (first_page >= end_page) {
		add_words(tract, from, to);
		return;
	}
	put_bits(tract->pages, first_page, end_page, true);
	add_words(tract, from, first_page * PAGE_BYTES);
	add_words(tract, end_page * PAGE_BYTES, to);
}

static void add(struct footprint *footprint, uint64_t start, uint64_t end)
{
	for (uint64_t base = start & -TRACT_BYTES; base < end; base += TRACT_BYTES)
		add_within(footprint, base / TRACT_BYTES, MAX(start, base) - base,
			   MIN(end - base, TRACT_BYTES));
}

struct pages {
	uint64_t start;
	uint64_t end;
};

/* True if nothing is left of the tract. */
static gboolean remove_within(void *number, void *value, void *context)
{
	struct tract *tract = value;
	const struct pages *gone = context;
	uint64_t base = GPOINTER_TO_SIZE(number) * TRACT_BYTES;
	uint64_t from = CLAMP(gone->start, base, base + TRACT_BYTES) - base;
	uint64_t to = CLAMP(gone->end, base, base + TRACT_BYTES) - base;

	if (to - from == TRACT_BYTES)
		return TRUE;
	put_bits(tract->pages, from / PAGE_BYTES, divide_up(to, PAGE_BYTES), false);
	if (tract->words)
		put_bits(tract->words, from / WORD_BYTES, to / WORD_BYTES, false);
	return FALSE;
}

static void remove_pages(struct footprint *footprint, uint64_t address, uint64_t size_bytes)
{
	struct pages gone = { address, address + size_bytes };

	if (size_bytes / TRACT_BYTES > g_hash_table_size(footprint->tracts)) {
		g_hash_table_foreach_remove(footprint->tracts, remove_within, &gone);
		return;
	}
	for (uint64_t n = address / TRACT_BYTES; n * TRACT_BYTES < gone.end; n++) {
		struct tract *tract = g_hash_table_lookup(footprint->tracts, GSIZE_TO_POINTER(n));
		if (tract && remove_within(GSIZE_TO_POINTER(n), tract, &gone))
			g_hash_table_remove(footprint->tracts, GSIZE_TO_POINTER(n));
	}
}

/* Leaving memory out is always safe: it then counts as a root. */
void footprint_see(struct footprint *footprint, const struct event *event)
{
	if (event->kind == EVENT_ALLOC || event->kind == EVENT_RESIZED) {
		if (footprint->from_ns == UINT64_MAX)
			footprint->from_ns = event->time_ns + SETTLING_NS;
		if (event->time_ns >= footprint->from_ns &&
		    !allowance_is_spent(footprint->allowance))
			add(footprint, event->block.address,
			    event->block.address + event->block.size_bytes);
	} else if (event->kind == EVENT_MAP || event->kind == EVENT_UNMAP ||
		   event->kind == EVENT_REMAP) {
		remove_pages(footprint, event->mapping.address, event->mapping.size_bytes);
	} else if (event->kind == EVENT_END) {
		g_hash_table_remove_all(footprint->tracts);
	}
}

bool footprint_has(const struct footprint *footprint, uint64_t address)
{
	const struct tract *tract =
		g_hash_table_lookup(footprint->tracts, GSIZE_TO_POINTER(address / TRACT_BYTES));
	uint64_t within = address % TRACT_BYTES;

	return tract && (has_bit(tract->pages, within / PAGE_BYTES) ||
			 (tract->words && has_bit(tract->words, within / WORD_BYTES)));
}
