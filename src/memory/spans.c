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
