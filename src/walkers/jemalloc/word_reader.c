#include "walkers/jemalloc/word_reader.h"

void word_reader_start(struct word_reader *reader, const struct memory_view *memory,
		       struct span range)
{
	reader->memory = memory;
	reader->rest = range;
	reader->next = reader->count = 0;
}

static bool refill(struct word_reader *reader)
{
	const GArray *runs = reader->memory->runs;
	size_t index = spans_from(runs, reader->rest.start);

	if (index == runs->len || memory_view_has_failed(reader->memory))
		return false;
	const struct span *run = &g_array_index(runs, struct span, index);
	uint64_t start = MAX(run->start, reader->rest.start), end = MIN(run->end, reader->rest.end);
	if (start >= end)
		return false;

	size_t bytes = MIN(end - start, sizeof(reader->words));
	memory_view_read_fresh(reader->memory, start, reader->words, bytes);
	reader->rest.start = start + bytes;
	reader->next = 0;
	reader->count = bytes / sizeof(uint64_t);
	return true;
}

bool word_reader_next(struct word_reader *reader)
{
	do {
		for (size_t i = reader->next; i < reader->count; i++) {
			if (!reader->words[i])
				continue;
			reader->value = reader->words[i];
			reader->address =
				reader->rest.start - (reader->count - i) * sizeof(uint64_t);
			reader->next = i + 1;
			return true;
		}
		reader->next = reader->count;
	} while (refill(reader));
	return false;
}
