#include "memory/spans.h"

#include "base/collections.h"

int spans_compare(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;
	return COMPARE(*a, *b);
}

const void *spans_find(const GArray *spans, uint64_t address)
{
	size_t size_bytes = g_array_get_element_size((GArray *)spans);
	return spans->len ? bsearch(&address, spans->data, spans->len, size_bytes, spans_locate)
			  : NULL;
}

void spans_join(GArray *spans)
{
	struct span *all = (void *)spans->data;
	guint kept = 0;

	g_array_sort(spans, spans_compare);
	for (guint i = 0; i < spans->len; i++) {
		if (kept && all[i].start <= all[kept - 1].end)
			all[kept - 1].end = MAX(all[kept - 1].end, all[i].end);
		else
			all[kept++] = all[i];
	}
	g_array_set_size(spans, kept);
}

static const struct span *span_at(const GArray *spans, size_t index)
{
	return (const void *)(spans->data + index * g_array_get_element_size((GArray *)spans));
}

size_t spans_from(const GArray *spans, uint64_t address)
{
	size_t low = 0, high = spans->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (span_at(spans, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t spans_overlap(const GArray *spans, struct span range)
{
	uint64_t bytes = 0;

	for (size_t i = spans_from(spans, range.start);
	     range.start < range.end && i < spans->len && span_at(spans, i)->start < range.end; i++)
		bytes += MIN(span_at(spans, i)->end, range.end) -
			 MAX(span_at(spans, i)->start, range.start);
	return bytes;
}

uint64_t spans_bytes(const GArray *spans)
{
	return spans_overlap(spans, (struct span){ 0, UINT64_MAX });
}

GArray *spans_subtract(const GArray *spans, const GArray *less)
{
	GArray *rest = ARRAY_OF(struct span);

	for (size_t i = 0, next = 0; i < spans->len; i++) {
		struct span span = *span_at(spans, i);

		for (; next < less->len && span_at(less, next)->start < span.end; next++) {
			struct span cut = *span_at(less, next);
			if (span.start < cut.start)
				g_array_append_val(rest, ((struct span){ span.start, cut.start }));
			span.start = MAX(span.start, cut.end);
			if (cut.end > span.end)
				break;
		}
		if (span.start < span.end)
			g_array_append_val(rest, span);
	}
	return rest;
}
