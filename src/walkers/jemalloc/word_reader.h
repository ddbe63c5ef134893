/* walkers/jemalloc/word_reader.h: the words of a range that are not zero, as they are now.
 * jemalloc's tables are large and mostly untouched, so this reads only the pages in runs. */
#pragma once
#include "memory/memory_view.h"

#define WORD_READER_WORDS 2048

struct word_reader {
	uint64_t address; /* of the latest word */
	uint64_t value;

	/* Only for word_reader.c. */
	const struct memory_view *memory;
	struct span rest;
	size_t next, count;
	uint64_t words[WORD_READER_WORDS]; /* those just below `rest` */
};

/* The range's bounds are multiples of 8. */
void word_reader_start(struct word_reader *reader, const struct memory_view *memory,
		       struct span range);
bool word_reader_next(struct word_reader *reader);

/* The word after the latest, if the two are an aligned pair within the range. */
static inline uint64_t word_reader_second(const struct word_reader *reader)
{
	return reader->next < reader->count ? reader->words[reader->next] : 0;
}
