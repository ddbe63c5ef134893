#include "support/made_jemalloc.h"

#include <sys/param.h>

#include "support/made_memory.h"

#define MIB (1ULL << 20)
#define RESIDENT_BYTES 4096ULL

#define DATA 0x550000000000ULL
#define GLOBALS (DATA + RESIDENT_BYTES)
#define ROOT (GLOBALS + 0x100)
#define THREAD 0x7e0000000000ULL

#define BASE MADE_JEMALLOC_BASE
#define BASE_BYTES (4 * MIB)
#define ARENA (BASE + 0x1000)
#define RECORDS (BASE + 0x40000)
#define MIDDLE (BASE + MIB)
#define LEAF (BASE + 2 * MIB)

#define STACK_BYTES 160

static bool has(const struct made_jemalloc *made, enum made_jemalloc_variant variant)
{
	return made->variant & variant;
}

void made_jemalloc_set(struct made_jemalloc *made, uint64_t address, uint64_t value)
{
	g_array_append_val(made->words, ((struct made_word){ address, value }));
}

static void set_words(struct made_jemalloc *made, uint64_t address, const uint64_t *values,
		      size_t count)
{
	for (size_t i = 0; i < count; i++)
		made_jemalloc_set(made, address + 8 * i, values[i]);
}
#define SET(made, address, ...)                                                                    \
	set_words(made, address, (uint64_t[]){ __VA_ARGS__ },                                      \
		  sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)

/* Of 64 bytes, or of a higher power of two. */
static unsigned class_of(const struct made_jemalloc *made, uint64_t bytes)
{
	return (has(made, MADE_JEMALLOC_QUANTUM_8) ? 7 : 4) + 4 * (g_bit_storage(bytes) - 7);
}

static uint64_t class_bits(const struct made_jemalloc *made, uint64_t size_class)
{
	return size_class << (has(made, MADE_JEMALLOC_5_2) ? 18 : 20);
}

static uint64_t no_class_bits(const struct made_jemalloc *made)
{
	return class_bits(made, has(made, MADE_JEMALLOC_QUANTUM_8) ? 235 : 232);
}

static void add_base(struct made_jemalloc *made)
{
	uint64_t flags = has(made, MADE_JEMALLOC_5_2) ? 0xefff : 0xafff;

	SET(made, BASE, BASE_BYTES, 0, flags | no_class_bits(made), BASE + BASE_BYTES, 0);
	SET(made, BASE + 192, 0, DATA);
	SET(made, GLOBALS, ARENA, THREAD);
	SET(made, ARENA, 1);
	SET(made, ARENA + 0x200, MADE_JEMALLOC_DECAY_MS, MADE_JEMALLOC_DECAY_MS * 5000);
	SET(made, ARENA + 0x900, 0, 0, 0, ARENA + 0x900 - 120);
}

/* Returns where the slot is. */
static uint64_t add_slot(struct made_jemalloc *made, uint64_t page, uint64_t record, uint64_t bits)
{
	uint64_t size_class = bits / class_bits(made, 1) % 256, is_slab = bits >> 12 & 1;
	bool is_deep = has(made, MADE_JEMALLOC_57_BITS),
	     is_64k = has(made, MADE_JEMALLOC_64K_PAGES);
	unsigned leaf_shift = is_deep ? (is_64k ? 30 : 27) : (is_64k ? 32 : 30);
	unsigned root_shift = is_deep ? (is_64k ? 44 : 42) : leaf_shift;
	uint64_t slot = LEAF + page % (1ULL << leaf_shift) / made->page_bytes * (is_deep ? 16 : 8);

	SET(made, ROOT + 8 * (page >> root_shift), is_deep ? MIDDLE : LEAF);
	if (is_deep) {
		SET(made, MIDDLE + 8 * (page % (1ULL << root_shift) >> leaf_shift), LEAF);
		SET(made, slot, record,
		    has(made, MADE_JEMALLOC_5_2) ? is_slab << 32 | size_class
						 : size_class << 5 | is_slab);
	} else {
		SET(made, slot, size_class << 48 | record | is_slab);
	}
	return slot;
}

static void add_extent(struct made_jemalloc *made, enum made_jemalloc_extent which, unsigned pages,
		       uint64_t bits)
{
	uint64_t start = which ? made->extents[which - 1].end : MADE_JEMALLOC_HEAP;
	uint64_t bytes = pages * made->page_bytes, record = RECORDS + which * 0x800ULL;

	made->extents[which] = (struct span){ start, start + bytes };
	made->records[which] = record;
	SET(made, record, bits, start + (which == MADE_LARGE ? MADE_JEMALLOC_OFFSET : 0), bytes);
	made->first_slots[which] = add_slot(made, start, record, bits);
	add_slot(made, start + bytes - made->page_bytes, record, bits);
}

static void add_extents(struct made_jemalloc *made)
{
	uint64_t blocks = made->page_bytes / 64;
	uint64_t large_bits = class_bits(made, class_of(made, 8 * made->page_bytes));
	uint64_t dirty_bit = has(made, MADE_JEMALLOC_5_2) ? 1 << 16 : 1 << 17;

	add_extent(made, MADE_SLAB, 1,
		   1 << 12 | class_bits(made, (blocks - 10) << 8 | class_of(made, 64)));
	for (uint64_t i = 0; i < blocks / 64; i++)
		SET(made, made->records[MADE_SLAB] + 64 + 8 * i, UINT64_MAX << (i ? 0 : 10));
	add_extent(made, MADE_LARGE, 9, large_bits);
	add_extent(made, MADE_DIRTY, 4, dirty_bit | no_class_bits(made));
	add_extent(made, MADE_STACKS, 9, large_bits);
}

/* The slot below the cached blocks still names block 7, which is live. */
static void add_cache(struct made_jemalloc *made)
{
	unsigned small_count = class_of(made, 4 * made->page_bytes);
	uint64_t stacks = made->extents[MADE_STACKS].start, end = stacks + 8 + 1600 - STACK_BYTES;
	uint64_t slow = THREAD + 0x200, bins = THREAD + 0x400, start = stacks + 8;

	SET(made, THREAD + 0x20, ARENA, THREAD, THREAD);
	for (unsigned i = 0; i < small_count; i++, start = end) {
		uint64_t count = i == class_of(made, 64) ? 2 : i == 0;
		uint64_t head = (end += STACK_BYTES) - 8 * count;

		if (count == 2)
			SET(made, head - 8, MADE_JEMALLOC_HEAP + 7 * 64,
			    MADE_JEMALLOC_HEAP + 8 * 64, MADE_JEMALLOC_HEAP + 9 * 64);
		if (has(made, MADE_JEMALLOC_5_2))
			SET(made, bins + 24ULL * i, count << 32, 0, end);
		else
			SET(made, bins + 24ULL * i, head, 0,
			    (end & 0xffff) << 32 | (start & 0xffff) << 16 | (end & 0xffff));
	}
	if (has(made, MADE_JEMALLOC_5_2)) {
		made->cache_arena = bins + 24ULL * small_count + 72;
		SET(made, bins - 8, 228ULL << 32 | 100);
	} else {
		made->cache_arena = slow + 40;
		SET(made, slow + 160, stacks, bins - 8);
		SET(made, bins - 8, slow);
		SET(made, stacks, 0x7a7a7a7a7a7a7a7a);
		SET(made, end, 0xa7a7a7a7a7a7a7a7);
	}
	SET(made, made->cache_arena, ARENA);
}

struct made_jemalloc *made_jemalloc_new(unsigned variant)
{
	struct made_jemalloc *made =
		NEW(struct made_jemalloc, variant, variant & MADE_JEMALLOC_64K_PAGES ? 65536 : 4096,
		    .words = ARRAY_OF(struct made_word));

	add_base(made);
	add_extents(made);
	add_cache(made);
	return made;
}

void made_jemalloc_free(struct made_jemalloc *made)
{
	g_array_unref(made->words);
	g_free(made);
}

struct memory_view *made_jemalloc_view(const struct made_jemalloc *made)
{
	static const struct span regions[] = {
		{ DATA, GLOBALS },
		{ GLOBALS, GLOBALS + 3 * MIB },
		{ THREAD, THREAD + MIB },
		{ BASE, BASE + BASE_BYTES },
		{ MADE_JEMALLOC_HEAP, MADE_JEMALLOC_HEAP + 2 * MIB },
	};
	struct memory_view *memory = made_memory_new();
	g_autoptr(GArray) resident = ARRAY_OF(struct span);

	FOR_EACH(const struct made_word, word, made->words) {
		uint64_t page = word->address & -RESIDENT_BYTES;
		g_array_append_val(resident, ((struct span){ page, page + RESIDENT_BYTES }));
	}
	spans_join(resident);
	FOR_EACH(const struct span, run, resident)
		made_memory_add(memory, run->start, run->end - run->start, NULL);
	FOR_EACH(const struct made_word, word, made->words)
		*(uint64_t *)made_memory_at(memory, word->address) = word->value;

	g_array_set_size(memory->regions, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(regions); i++) {
		struct map_entry region = { regions[i].start, regions[i].end, .is_accessible = true,
					    .is_writable = true, .is_file = i == 0 };
		g_array_append_val(memory->regions, region);
	}
	return memory;
}
