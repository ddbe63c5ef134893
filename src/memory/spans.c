#include "memory/spans.h"

#include "base/collections.h"

int spans_compare(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;
	return COMPARE(*a, *b);
}

static int compare_with_bounds(const void *key, const void *element)
{
	const uint64_t *address = key, *bounds = element;
	return (*address >= bounds[1]) - (*address < bounds[0]);
}

const void *spans_find(const GArray *spans, uint64_t address)
{
	return spans->len ? bsearch(&address, spans->data, spans->len,
				    g_array_get_element_size((GArray *)spans), compare_with_bounds)
			  : NULL;
}
