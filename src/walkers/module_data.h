/* walkers/module_data.h: searches of a program's or a library's variables for an allocator's. */
#pragma once
#include "memory/memory_view.h"

/* The writable regions of the file whose variables include this address, with the anonymous region
 * after them, which may have more than its zeroed variables. Empty if no region has the address. */
struct span module_data_around(const struct memory_view *memory, uint64_t address);

/* True to end the search. It must not refill the view's buffer. */
typedef bool word_test(void *context, uint64_t address, uint64_t word);

/* Tries each word of the range that is not zero, in rising order. True if the test ended it. */
bool module_data_search(struct memory_view *memory, struct span range, word_test *test,
			void *context);
