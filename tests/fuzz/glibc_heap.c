/* Edits to a heap of glibc. Whatever they are, the walk ends, and keeps walkers/walker.h's
 * promises. */
#include "base/collections.h"
#include "base/page.h"
#include "support/fuzz.h"
#include "support/made_glibc.h"

#define OLDEST 28
#define VERSIONS 16

enum edit_kind {
	EDIT_SET,
	EDIT_FLIP,
	EDIT_POINT, /* at the place that the value names */
	EDIT_COPY,  /* a header and its links, from there */
	EDIT_SWAP_OUT,
	EDIT_KINDS,
};

struct word_place {
	uint16_t offset;
	uint8_t region;
	uint8_t kind; /* of an edit */
};

struct word_edit {
	struct word_place place;
	union {
		uint32_t value;
		struct word_place other;
	};
};

static uint64_t address_of(const struct made_glibc *made, struct word_place place)
{
	const GArray *regions = made->memory->regions;

	return g_array_index(regions, struct map_entry, place.region % regions->len).start +
	       MIN(place.offset & -8U, MADE_GLIBC_REGION_BYTES - 32U);
}

static void apply(struct made_glibc *made, struct word_edit edit)
{
	uint64_t address = address_of(made, edit.place), other = address_of(made, edit.other);
	uint64_t *word = made_glibc_words(made, address);

	switch (edit.place.kind % EDIT_KINDS) {
	case EDIT_SET:
		*word = (uint64_t)(int64_t)(int32_t)edit.value;
		break;
	case EDIT_FLIP:
		*word ^= edit.value;
		break;
	case EDIT_POINT:
		*word = other ^ (edit.other.kind % 2 ? address >> 12 : 0);
		break;
	case EDIT_COPY:
		memmove(word, made_glibc_words(made, other), 32);
		break;
	default:
		made_glibc_swap_out(made, address & -page_bytes());
	}
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	uint8_t choice = TAKE(uint8_t, data, size);
	AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(OLDEST + choice % VERSIONS);
	uint64_t end = 0;

	made->memory->is_still = choice < 128;
	while (size)
		apply(made, TAKE(struct word_edit, data, size));

	bool has_heap = made_glibc_walk(made);
	g_assert(has_heap || !(made->areas->len + made->arenas->len));
	FOR_EACH(const struct span, area, made->areas) {
		g_assert(area->start >= end);
		end = area->end;
	}
	return has_heap;
}

/* Each has edits that change nothing, at the words that matter most. */
void fuzz_seeds(void)
{
	for (uint8_t choice = 0; choice < VERSIONS; choice++) {
		AUTO(made_glibc_free) struct made_glibc *made = made_glibc_new(OLDEST + choice);
		const uint64_t addresses[] = {
			made->main_arena,     made->main_arena + 96,	 made->other_arena + 8,
			made->cached[0] + 16, made->fast[0] + 16,	 made->binned + 8,
			made->row[9] + 8,     MADE_SECOND_HEAP + 16,	 MADE_SCATTERED + 8,
			MADE_MAPPINGS + 8,    MADE_LIBRARY_DATA + 0x3a0,
		};
		g_autoptr(GByteArray) input = g_byte_array_new();

		g_byte_array_append(input, &(uint8_t){ choice + choice % 2 * 128 }, 1);
		for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++) {
			struct word_edit edit = { .place = { addresses[i] % MADE_GLIBC_REGION_BYTES,
							     spans_from(made->memory->regions,
									addresses[i]),
							     EDIT_FLIP } };
			g_byte_array_append(input, (const void *)&edit, sizeof(edit));
		}
		seed(input->data, input->len);
	}
}
