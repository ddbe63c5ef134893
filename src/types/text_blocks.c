#include "types/text_blocks.h"

#include "base/text.h"

/* All six bytes of an address may be printable, and a zero follows them. */
#define LEAST_BARE_BYTES 7
#define LEAST_COUNTED_BYTES 6
#define LEAST_UNENDED_BYTES 12
#define MIDDLE_BYTES 16
#define LONGEST_CHARACTER 4

#define PEEK_WORDS 128
#define LEAST_PEEK_BYTES 4
#define MOST_PEEK_CHARACTERS 60

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* The top bit of the first byte that is not printable ASCII, and maybe of later bytes. */
static uint64_t unprintable_bytes(uint64_t word)
{
	return (word | (word - EACH_BYTE(' ')) | (word + EACH_BYTE(1))) & EACH_BYTE(0x80);
}

/* 0 unless it is a character of text. One that the end cuts short counts. */
static size_t character_bytes(const uint8_t *bytes, size_t count)
{
	uint8_t first = bytes[0];
	if (first < 0x80)
		return (first >= ' ' && first < 0x7f) || first == '\n' || first == '\t' ||
		       first == '\r';
	if (first < 0xc2 || first > 0xf4)
		return 0;

	size_t length = MIN(2U + (first >= 0xe0) + (first >= 0xf0), count);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
	}
	return length;
}

size_t text_bytes(const uint8_t *bytes, size_t count)
{
	size_t done = 0;

	for (size_t step = 1; step && done < count; done += step) {
		uint64_t others = count - done >= 8 ? unprintable_bytes(word_at(bytes + done)) : 1;
		step = others ? (size_t)__builtin_ctzll(others) / 8 : 8;
		step = step ?: character_bytes(bytes + done, count - done);
	}
	return done;
}

static bool is_text_before(const struct memory_view *memory, uint64_t end)
{
	uint8_t bytes[MIDDLE_BYTES];
	uint64_t words[MIDDLE_BYTES / 8];
	size_t start = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		words[i] = memory_view_word(memory, end - MIDDLE_BYTES + 8 * i);
	memcpy(bytes, words, sizeof(bytes));
	while (start < LONGEST_CHARACTER - 1 && (bytes[start] & 0xc0) == 0x80)
		start++;
	return start + text_bytes(bytes + start, sizeof(bytes) - start) == sizeof(bytes);
}

/* A buffer that grows by doubling is at least half full. */
static uint64_t least_filled_bytes(uint64_t size)
{
	return size / 2 - MIN(size / 2, 8 + size / 8);
}

static bool is_bare_text(const struct memory_view *memory, struct span block, const uint8_t *head)
{
	uint64_t size = block.end - block.start, least = least_filled_bytes(size);
	size_t seen = MIN(size, TEXT_HEAD_BYTES), length = text_bytes(head, seen);

	if (length < seen)
		return length >= MAX(least, LEAST_BARE_BYTES) &&
		       (!head[length] || length >= 2 * LEAST_UNENDED_BYTES);
	return length >= LEAST_BARE_BYTES &&
	       (least <= seen || is_text_before(memory, block.start + least));
}

static bool is_counted_text(const struct memory_view *memory, struct span block,
			    const uint8_t *head, size_t start, uint64_t length)
{
	uint64_t size = block.end - block.start, end = start + length;
	if (end > size)
		return false;

	size_t seen = MIN(end, TEXT_HEAD_BYTES) - start;
	if (text_bytes(head + start, seen) < seen)
		return false;
	if (length < LEAST_UNENDED_BYTES)
		return end < size && !head[end];
	return end <= TEXT_HEAD_BYTES || is_text_before(memory, block.start + end);
}

static inline bool may_be_length(uint64_t length, uint64_t size)
{
	return (length < size) & (length >= MAX(least_filled_bytes(size), LEAST_COUNTED_BYTES));
}

bool text_fills_block(const struct memory_view *memory, struct span block, const uint8_t *head)
{
	uint64_t size = block.end - block.start, first = word_at(head);

	/* Most blocks begin with a small number or an address. Text covers byte 6, which is zero in
	 * an address, unless it follows a length of two bytes or more. */
	if ((uint32_t)first < LEAST_COUNTED_BYTES ||
	    (first >> 48 == 0 && (first & UINT16_MAX) >= size))
		return false;
	if (head[6] && is_bare_text(memory, block, head))
		return true;
	/* Redis's shortest header has the length in its top five bits. */
	if (head[6] && head[0] % 8 == 0 && may_be_length(head[0] / 8, size) &&
	    is_counted_text(memory, block, head, 1, head[0] / 8))
		return true;

	for (size_t width = 1; width <= sizeof(first); width *= 2) {
		uint64_t length = first & UINT64_MAX >> (64 - 8 * width);
		if (!may_be_length(length, size))
			continue;
		/* The length may be followed by a capacity, and that by flags or a count. */
		const size_t starts[] = { width, 2 * width, 2 * width + 1, 3 * width };
		for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
			if (is_counted_text(memory, block, head, starts[i], length))
				return true;
		}
	}
	return false;
}

char *text_in_block(const struct memory_view *memory, struct span block)
{
	uint64_t words[PEEK_WORDS] = { 0 };
	const uint8_t *bytes = (const uint8_t *)words;
	size_t count = MIN(block.end - block.start, sizeof(words));

	memory_view_read(memory, block.start, words, count);
	for (size_t i = 0; i < count / 8; i++) {
		if (spans_find(memory->regions, words[i]))
			words[i] = 0;
	}
	for (size_t start = 0; start < count; start++) {
		const char *text = (const char *)bytes + start, *end;
		g_utf8_validate_len(text, text_bytes(bytes + start, count - start), &end);
		if (end - text < LEAST_PEEK_BYTES)
			continue;

		glong characters = MIN(g_utf8_strlen(text, end - text), MOST_PEEK_CHARACTERS);
		g_autofree char *run =
			g_strndup(text, g_utf8_offset_to_pointer(text, characters) - text);
		return text_printable(g_strdelimit(run, "\n\r\t", ' '));
	}
	return NULL;
}
