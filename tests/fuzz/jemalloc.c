/* Edits to a heap of jemalloc. The first byte chooses its layout, and how it was stopped. */
#include "walkers/jemalloc/jemalloc.h"

#include "support/fuzz.h"
#include "support/made_jemalloc.h"

#define IS_RUNNING MADE_JEMALLOC_VARIANTS
#define IS_BUSY (2 * MADE_JEMALLOC_VARIANTS)
#define MOST_EDITS 64

enum edit_kind {
	EDIT_SET,
	EDIT_FLIP,
	EDIT_ADD,
	EDIT_COPY,
	EDIT_POINT,
	EDIT_KINDS
};

struct heap_edit {
	uint16_t word;
	int8_t distance; /* from that word, in words */
	uint8_t kind;
	uint64_t operand;
} __attribute__((packed));

struct piece_check {
	struct heap_sink sink;
	struct span rest;
	bool has_block;
};

static void check_arena(struct heap_sink *sink G_GNUC_UNUSED, struct arena_facts arena)
{
	g_assert_true(arena.threads >= -1 && arena.decay_ms >= -2);
}

static void check_area(struct heap_sink *sink, struct span area, uint32_t arena G_GNUC_UNUSED)
{
	g_assert_cmpuint(area.start, <, area.end);
	((struct piece_check *)sink)->rest = area;
}

static void check_piece(struct heap_sink *sink, enum piece_kind kind, struct span piece)
{
	struct piece_check *check = (struct piece_check *)sink;

	g_assert_cmpuint(check->rest.start, <=, piece.start);
	g_assert_cmpuint(piece.start, <, piece.end);
	g_assert_cmpuint(piece.end, <=, check->rest.end);
	check->rest.start = piece.end;
	check->has_block |= kind == PIECE_BLOCK;
}

static void apply(struct made_jemalloc *made, struct heap_edit edit)
{
	const struct made_word *words = (const void *)made->words->data;
	struct made_word word = words[edit.word % made->words->len];
	struct made_word other = words[edit.operand % made->words->len];
	uint64_t values[EDIT_KINDS] = {
		[EDIT_SET] = edit.operand,
		[EDIT_FLIP] = word.value ^ UINT64_C(1) << edit.operand % 64,
		[EDIT_ADD] = word.value + edit.operand,
		[EDIT_COPY] = other.value,
		[EDIT_POINT] = other.address,
	};

	made_jemalloc_set(made, word.address + edit.distance * 8L, values[edit.kind % EDIT_KINDS]);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	uint8_t choices = TAKE(uint8_t, data, size);
	AUTO(made_jemalloc_free)
	struct made_jemalloc *made = made_jemalloc_new(choices % MADE_JEMALLOC_VARIANTS);
	g_autoptr(GArray) claimed = ARRAY_OF(struct span);
	struct piece_check check = { .sink = { check_arena, check_area, check_piece } };

	for (unsigned i = 0; size && i < MOST_EDITS; i++)
		apply(made, TAKE(struct heap_edit, data, size));
	AUTO(memory_view_close) struct memory_view *memory = made_jemalloc_view(made);
	memory->is_still = !(choices & IS_RUNNING);
	memory->has_busy_thread = choices & IS_BUSY;

	bool is_found = jemalloc_walk(memory, claimed, &check.sink);
	g_assert_true(is_found || !check.rest.end);
	return check.has_block;
}

void fuzz_seeds(void)
{
	for (unsigned variant = 0; variant < MADE_JEMALLOC_VARIANTS; variant++) {
		/* Each has an edit that changes nothing, for mutations to start from. */
		struct {
			uint8_t choices;
			struct heap_edit edit;
		} input = { variant + variant % 3 * IS_RUNNING, { variant * 4, .kind = EDIT_ADD } };

		seed(&input, sizeof(input));
	}
}
