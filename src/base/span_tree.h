/* base/span_tree.h: disjoint ranges of addresses, which can be overwritten between searches.
 * The tree's keys are its items. Each begins with its start and its end, as struct span does. */
#pragma once
#include <glib.h>
#include <stdint.h>

GTree *span_tree_new(void); /* it owns its items */

/* The lowest item that has some of these addresses, or NULL. */
void *span_tree_first(GTree *tree, uint64_t start, uint64_t end);

/* Adds a copy of an item, which must overlap none. An empty one is ignored. */
void span_tree_insert(GTree *tree, const void *item, size_t item_bytes);

/* Takes these addresses out of an item that has some of them. What lies below stays as a copy.
 * Returns the item if some of it lies above, and otherwise frees it and returns NULL. */
void *span_tree_cut(GTree *tree, void *item, size_t item_bytes, uint64_t start, uint64_t end);
