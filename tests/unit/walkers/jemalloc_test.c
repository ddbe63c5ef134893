#include "walkers/jemalloc/jemalloc.h"

#include <criterion/criterion.h>

#include "support/made_jemalloc.h"

/* For each extent, what its pieces are: Block, Free, Returnable or Unread. */
#define WHOLE "BBBBBBBBFFF B R -"

struct jemalloc_listing {
	struct heap_sink sink;
	const struct made_jemalloc *made;
	char kinds[MADE_EXTENTS][32];
	struct span large;
	struct arena_facts arena;
};

static void note_arena(struct heap_sink *sink, struct arena_facts arena)
{
	((struct jemalloc_listing *)sink)->arena = arena;
}

static void ignore_area(struct heap_sink *sink G_GNUC_UNUSED, struct span area G_GNUC_UNUSED,
			uint32_t arena G_GNUC_UNUSED)
{
}

static void note_piece(struct heap_sink *sink, enum piece_kind kind, struct span piece)
{
	struct jemalloc_listing *listing = (struct jemalloc_listing *)sink;
	size_t extent = 0;

	while (extent < MADE_STACKS && piece.start >= listing->made->extents[extent].end)
		extent++;
	g_strlcat(listing->kinds[extent], (char[]){ "BFRU"[kind], 0 }, sizeof(*listing->kinds));
	if (extent == MADE_LARGE)
		listing->large = piece;
}

static struct jemalloc_listing expect_of(const struct made_jemalloc *made,
					 struct memory_view *memory, const char *expected)
{
	struct jemalloc_listing listing = { { note_arena, ignore_area, note_piece }, .made = made };
	g_autoptr(GArray) claimed = ARRAY_OF(struct span);
	g_autoptr(GString) text = g_string_new("");

	if (!jemalloc_walk(memory, claimed, &listing.sink))
		g_string_append(text, "none: ");
	for (size_t i = 0; i < MADE_EXTENTS; i++)
		g_string_append_printf(text, "%s%s", i ? " " : "",
				       *listing.kinds[i] ? listing.kinds[i] : "-");
	cr_expect_str_eq(text->str, expected, "variant %u: %s", made->variant, text->str);
	memory_view_close(memory);
	return listing;
}

static struct jemalloc_listing expect(const struct made_jemalloc *made, const char *expected)
{
	return expect_of(made, made_jemalloc_view(made), expected);
}

/* With one word changed, in every variant. */
#define EXPECT_WITH(address, value, expected)                                                      \
	for (unsigned variant = 0; variant < MADE_JEMALLOC_VARIANTS; variant++) {                  \
		AUTO(made_jemalloc_free) struct made_jemalloc *made = made_jemalloc_new(variant);  \
		made_jemalloc_set(made, address, value);                                           \
		expect(made, expected);                                                            \
	}

Test(jemalloc, every_layout_is_read)
{
	for (unsigned variant = 0; variant < MADE_JEMALLOC_VARIANTS; variant++) {
		AUTO(made_jemalloc_free) struct made_jemalloc *made = made_jemalloc_new(variant);
		struct jemalloc_listing listing = expect(made, WHOLE);
		uint64_t large = made->extents[MADE_LARGE].start + MADE_JEMALLOC_OFFSET;

		cr_expect_eq(listing.large.start, large);
		cr_expect_eq(listing.large.end, large + 8 * made->page_bytes);
		cr_expect_eq(listing.arena.threads, 1);
		cr_expect_eq(listing.arena.decay_ms, MADE_JEMALLOC_DECAY_MS);
	}
}

Test(jemalloc, an_unknown_layout_gives_nothing)
{
	EXPECT_WITH(MADE_JEMALLOC_BASE + 16, 0xafff | 196 << 20, "none: - - - -");
	EXPECT_WITH(MADE_JEMALLOC_BASE + 16, 0x6fff | 232 << 17, "none: - - - -");
}

Test(jemalloc, a_slab_whose_bitmap_disagrees_with_its_count_is_unread)
{
	EXPECT_WITH(made->records[MADE_SLAB] + 64, UINT64_MAX << 9, "U B R -");
}

Test(jemalloc, a_record_of_another_use_than_its_slot_is_unread)
{
	EXPECT_WITH(made->records[MADE_SLAB], 0, "U B R -");
}

Test(jemalloc, a_free_extent_cannot_swallow_its_neighbour)
{
	EXPECT_WITH(made->records[MADE_DIRTY] + 16, 13 * made->page_bytes, "BBBBBBBBFFF B U -");
}

Test(jemalloc, a_slot_that_names_another_record_leaves_its_pages_unread)
{
	EXPECT_WITH(made->first_slots[MADE_LARGE], made->records[MADE_DIRTY], "BBBBBBBBFFF UU R -");
}

Test(jemalloc, a_cache_with_no_arena_is_out_of_use)
{
	EXPECT_WITH(made->cache_arena, 0, "BBBBBBBBBBF B R B");
}

Test(jemalloc, the_slots_at_a_head_are_in_doubt_if_a_thread_was_busy)
{
	for (unsigned variant = 0; variant < MADE_JEMALLOC_VARIANTS; variant++) {
		AUTO(made_jemalloc_free) struct made_jemalloc *made = made_jemalloc_new(variant);
		struct memory_view *memory = made_jemalloc_view(made);

		memory->has_busy_thread = true;
		expect_of(made, memory,
			  variant & MADE_JEMALLOC_5_2 ? "BBBBBBBUUFF B R -" : "BBBBBBBBUFF B R -");
	}
}

static ssize_t (*read_unchanged)(struct memory_source *, uint64_t, void *, size_t);
static uint64_t torn_address;

/* Once, in the read of all records, one of their words is wrong. */
static ssize_t read_torn(struct memory_source *source, uint64_t address, void *bytes, size_t count)
{
	ssize_t got = read_unchanged(source, address, bytes, count);

	if (count > 4096 && torn_address - address < count) {
		((uint8_t *)bytes)[torn_address - address] ^= 1;
		torn_address = 0;
	}
	return got;
}

Test(jemalloc, a_torn_record_is_read_again)
{
	AUTO(made_jemalloc_free) struct made_jemalloc *made = made_jemalloc_new(0);
	struct memory_view *memory = made_jemalloc_view(made);

	memory->is_still = false;
	read_unchanged = memory->source->read;
	memory->source->read = read_torn;
	torn_address = made->records[MADE_SLAB] + 64;
	expect_of(made, memory, WHOLE);
	cr_expect_eq(torn_address, 0);
}
