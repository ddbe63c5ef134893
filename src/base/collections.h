/* base/collections.h: short ways to make structs and GLib's arrays, and to walk and sort those. */
#pragma once
#include <glib.h>
#include <stdbool.h>

/* A struct with these initialisers, to be released with g_free. */
#define NEW(type, ...) ((type *)g_memdup2(&(type){ __VA_ARGS__ }, sizeof(type)))

#define ARRAY_OF(type) g_array_new(FALSE, FALSE, sizeof(type))

/* -1, 0 or 1, for sorting in rising order. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For sorting and searching items that are, or begin with, a uint64_t. */
static inline int compare_leading_u64(const void *a, const void *b)
{
	return COMPARE(*(const guint64 *)a, *(const guint64 *)b);
}

/* In a rising GArray of uint64_t: the index of the first that is `least` or more, or its length. */
static inline guint numbers_from(const GArray *numbers, guint64 least)
{
	guint low = 0, high = numbers->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;
		if (g_array_index(numbers, guint64, middle) < least)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Each declares `type *item`: the address of each element of a GArray, or each element of a
 * GPtrArray. They go by index, so the array may grow meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a declared name take none */
#define FOR_EACH(type, item, array)                                                                \
	FOR_EACH_AS(type, item, array, &g_array_index(array, type, INDEX_OF(item)++))
#define FOR_EACH_POINTER(type, item, array)                                                        \
	FOR_EACH_AS(type, item, array, (array)->pdata[INDEX_OF(item)++])

/* A `for` declares only one type, so the index is behind a pointer of the item's type. */
#define FOR_EACH_AS(type, item, array, next)                                                       \
	for (type * item, *item##_index = (void *)&(size_t){ 0 };                                  \
	     INDEX_OF(item) < (array)->len && (item = next, true);)
#define INDEX_OF(item) (*(size_t *)item##_index)
/* NOLINTEND(bugprone-macro-parentheses) */
