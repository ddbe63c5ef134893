#include "support/slot_edits.h"

#include "support/fuzz.h"

#define IS_RUNNING 0x80
#define SEED_EDITS 12

enum slot_edit_kind {
	SLOT_EDIT_ADD,
	SLOT_EDIT_SET,
	SLOT_EDIT_POINT, /* at the word that the value chooses */
	SLOT_EDIT_COPY,	 /* that word */
	SLOT_EDIT_KINDS,
};

/* Of one of the words that were written, or of one shortly after it. */
struct slot_edit {
	uint16_t word;
	uint8_t words_after;
	uint8_t kind : 2;
	uint8_t shift : 6;
	int32_t value;
};

static uint64_t written_word(const struct made_slots *made, uint32_t choice)
{
	return g_array_index(made->words, uint64_t, choice % made->words->len);
}

static void apply(struct made_slots *made, struct slot_edit edit)
{
	uint64_t address = written_word(made, edit.word) + edit.words_after % 16 * 8ULL;
	uint64_t other = written_word(made, edit.value), value = (uint64_t)edit.value << edit.shift;
	const uint64_t *word = made_memory_at(made->memory, address);
	const uint64_t results[SLOT_EDIT_KINDS] = {
		[SLOT_EDIT_ADD] = word ? *word + value : 0,
		[SLOT_EDIT_SET] = value,
		[SLOT_EDIT_POINT] = other,
		[SLOT_EDIT_COPY] = *(const uint64_t *)made_memory_at(made->memory, other),
	};

	made_slots_put(made, address, results[edit.kind]);
}

bool slot_edits_try(enum made_slots_version first, enum made_slots_version end, const uint8_t *data,
		    size_t size)
{
	uint8_t choice = TAKE(uint8_t, data, size);
	AUTO(made_slots_free)
	struct made_slots *made = made_slots_new(first + choice % IS_RUNNING % (end - first));

	made->memory->is_still = !(choice & IS_RUNNING);
	while (size)
		apply(made, TAKE(struct slot_edit, data, size));
	return made_slots_walk(made);
}

/* Each has edits that change nothing, spread over the words. */
void slot_edits_seed(enum made_slots_version first, enum made_slots_version end)
{
	for (unsigned i = 0; i < 2 * (end - first); i++) {
		g_autoptr(GByteArray) input = g_byte_array_new();

		g_byte_array_append(input, &(uint8_t){ i / 2 + i % 2 * IS_RUNNING }, 1);
		for (unsigned j = 0; j < SEED_EDITS; j++) {
			struct slot_edit edit = { .word = 11 * j + i };
			g_byte_array_append(input, (const void *)&edit, sizeof(edit));
		}
		seed(input->data, input->len);
	}
}
