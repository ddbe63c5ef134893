#include "walkers/module_data.h"

static bool continues_data(const struct map_entry *before, const struct map_entry *region)
{
	return before->is_file && before->is_writable && before->end == region->start &&
	       region->is_writable && (!region->is_file || !g_strcmp0(before->path, region->path));
}

struct span module_data_around(const struct memory_view *memory, uint64_t address)
{
	const struct map_entry *first = spans_find(memory->regions, address), *last = first;
	const struct map_entry *all = (const void *)memory->regions->data;

	if (!first)
		return (struct span){ 0 };
	while (first > all && continues_data(first - 1, first))
		first--;
	while (last + 1 < all + memory->regions->len && continues_data(last, last + 1))
		last++;
	return (struct span){ first->start, last->end };
}

bool module_data_search(struct memory_view *memory, struct span range, word_test *test,
			void *context)
{
	for (size_t i = spans_from(memory->runs, range.start); i < memory->runs->len; i++) {
		struct span run = g_array_index(memory->runs, struct span, i);
		uint64_t end = MIN(run.end, range.end) & -8ULL;

		if (run.start >= range.end)
			break;
		for (uint64_t at = MAX(run.start, range.start) & -8ULL; at < end;) {
			if (!memory_view_buffer(memory, at, end))
				return false;
			for (const uint64_t *word = memory->buffer; at < memory->buffered.end;
			     word++, at += 8) {
				if (*word && test(context, at, *word))
					return true;
			}
		}
	}
	return false;
}
