/* look/dominators.h: for each block, the nearest other that every path to it passes through. */
#pragma once
#include "base/bits.h"
#include "leaks/graph.h"

/* Blocks are numbered from 1, each after its dominator. Number 0 stands for all the roots. */
struct dominator_tree {
	uint32_t *block;     /* by number */
	uint32_t *dominator; /* by number */
};

/* `is_entry` has a bit for each block that a root points to. A block that no entry leads to becomes
 * one. The graph has no weak edges, and its edges are freed to make room. With them it takes at
 * most 24 bytes for each block, and 8 for each edge that is not a block's first. */
struct dominator_tree dominators_find(struct graph *graph, const uint8_t *is_entry);
void dominators_clear(struct dominator_tree *tree);
