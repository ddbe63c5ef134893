/* profile/kind_tally.h: makes a count by kind from a heap's blocks, one by one. */
#pragma once
#include "profile/block_list.h"
#include "profile/kind_count.h"

struct counted_block {
	uint64_t family; /* any number for its holder and type */
	uint64_t usable_bytes;
	const struct listed_block *tracked; /* or NULL */
	bool has_old_pointer; /* a word that had its address at the look before, too */
	bool has_new_pointer;
	bool is_fresh; /* of a type that no free list of Python's hands out again */
};

/* It borrows the list until kind_count_finish. */
struct kind_count *kind_count_new(const struct block_list *list);
void kind_count_add(struct kind_count *count, struct counted_block block);
