/* allocators/catalog.h: the allocators that we know, and the functions that they offer. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "heapwatch/heaps.h"
#include "heapwatch/site.h"

struct entry_point {
	const char *name; /* without the allocator's prefix; NULL ends a list */
	enum hw_call call;
	uint8_t size, count, pointer; /* which argument each is, from 1; 0 for none */
	uint8_t heap;		      /* likewise: the one that names a heap */
	enum hw_heap_call heap_call;  /* for the kinds of call that are about heaps */

	/* It does its work through another entry point of its kind, unless that was inlined. Then
	 * the other's probe tells more exactly what happened, and this needs none. */
	bool wraps;
	bool copies_string; /* `size` is the string, and `count` the most characters to copy */
	bool unseen;	    /* no site can describe its arguments, so it gets a warning */
};

/* What a function that no list has is taken for. The first rule that matches decides. */
struct name_rule {
	const char *pattern;		 /* as in a shell, without the prefix; NULL ends a list */
	const struct entry_point *point; /* NULL if it neither allocates nor frees */
};

struct allocator {
	const char *name;	/* NULL ends the list */
	const char *markers[8]; /* a module that defines any of these functions has it */

	/* It offers the standard entry points and its own under each of these. */
	const char *prefixes[4];
	const struct entry_point *own;
	const struct name_rule *rules;

	/* If it can be built with any prefix: a prefix is its own when the first of these
	 * functions has it, and one of the others. */
	const char *prefixed_markers[4];

	/* Parts of the names of functions that its free calls when the fast path fails. */
	const char *slow_frees[4];

	const char *library; /* how the name of a file that holds nothing else begins */
	enum hw_heaps heaps;
	bool is_libc;

	/* It has restartable sequences, which the kernel may run again after a probe inside one
	 * has read the result. */
	bool restarts;
};

extern const struct allocator catalog_allocators[];
extern const struct allocator catalog_custom;	      /* any other that defines malloc and free */
extern const struct entry_point catalog_unknown_free; /* stands in for an unseen one that frees */
extern const struct entry_point catalog_standard[];
extern const struct entry_point catalog_operators[]; /* C++'s, which take no prefix */

/* For a name without its prefix. NULL if a list has it, or it neither allocates nor frees. */
const struct entry_point *catalog_guess(const struct allocator *allocator, const char *name);

/* The standard function or operator that an imported name stands for, or NULL. */
const struct entry_point *catalog_import(const char *name);
