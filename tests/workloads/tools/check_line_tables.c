/* Holds heapwatch's reading of line tables against Python's, from python/line_tables.py. */
#include <glib.h>
#include <stdio.h>

#include "runtimes/python/line_table.h"

struct code_head {
	int32_t minor, first_line, table_bytes, range_count;
};

struct line_range {
	int32_t start, end, line;
};

static void *read_items(FILE *in, size_t bytes_each, size_t count)
{
	void *items = g_malloc_n(count + 1, bytes_each);
	g_assert_cmpuint(fread(items, bytes_each, count, in), ==, count);
	return items;
}

int main(int argc, char **argv)
{
	FILE *in = argc == 2 ? fopen(argv[1], "rb") : NULL;
	long codes = 0, places = 0, wrong = 0;
	g_assert_nonnull(in);

	for (struct code_head head; fread(&head, sizeof(head), 1, in); codes++) {
		g_autofree struct line_range *ranges =
			read_items(in, sizeof(*ranges), head.range_count);
		g_autofree uint8_t *table = read_items(in, 1, head.table_bytes);

		for (int32_t i = 0; i < 2 * head.range_count; i++, places++) {
			const struct line_range *range = &ranges[i / 2];
			wrong += python_line_of(
					 head.minor, (struct bytes){ table, head.table_bytes },
					 head.first_line, i % 2 ? range->end - 2 : range->start) !=
				 (uint32_t)range->line;
		}
	}
	printf("%ld codes, %ld places, %ld wrong\n", codes, places, wrong);
	return fclose(in);
}
