/* allocators/detect.h: which allocators a module holds, going by the names of its functions. */
#pragma once
#include <glib.h>

#include "allocators/catalog.h"
#include "base/error.h"
#include "base/span.h"
#include "symbols/elf_file.h"

struct allocator_entry {
	char *name;
	const struct entry_point *point;
	uint64_t address;
	uint64_t size;	     /* 0 if not known */
	enum hw_heaps heaps; /* of the allocator that it belongs to */
	bool is_indirect;    /* an IFUNC: the address is only that of the code that picks it */
};

static inline bool entry_holds(const struct allocator_entry *entry, uint64_t address)
{
	return address - entry->address < entry->size;
}

struct detection {
	const struct allocator *allocator; /* with several, not the C library's */
	GPtrArray *entries;		   /* struct allocator_entry; one for each address */
	GArray *mappers;		   /* struct span: mmap and the like, where defined */
	bool named_lacks_free;
};

/* Sets *out to NULL, and returns 0, if there is none. `debug` and `prefix` may be NULL. Fails only
 * if there is no allocator with that prefix; `path` is for that message. */
int detect_allocators(const struct elf_file *elf, const struct elf_file *debug, const char *prefix,
		      const char *path, struct error *err, struct detection **out);
void detection_free(struct detection *detection);
DEFINE_AUTO(struct detection, detection_free)
