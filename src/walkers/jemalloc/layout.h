/* walkers/jemalloc/layout.h: what differs between builds of jemalloc, and the size classes. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define JEMALLOC_MOST_CLASSES 256
#define JEMALLOC_LINE_BYTES 64 /* what it aligns its own records to */

/* What a base block's header tells of the build. */
struct jemalloc_build {
	bool is_before_5_3; /* 5.1 or 5.2 */
	unsigned quantum_bytes;
};

struct jemalloc_layout {
	struct jemalloc_build build;
	unsigned page_shift; /* chosen when it was built, and perhaps above the kernel's */

	unsigned class_count; /* also the class of an extent that holds no block */
	unsigned slab_class_count;
	uint64_t class_bytes[JEMALLOC_MOST_CLASSES];
};

/* From the first word of the record in a base block's header. False if no known build has it. */
bool jemalloc_build_of_base(uint64_t bits, struct jemalloc_build *out);

void jemalloc_layout_init(struct jemalloc_layout *layout, struct jemalloc_build build,
			  unsigned jemalloc_page_shift);

static inline uint64_t jemalloc_page_bytes(const struct jemalloc_layout *layout)
{
	return UINT64_C(1) << layout->page_shift;
}

/* Where the size class is in the first word of an extent's record. */
static inline unsigned jemalloc_class_shift(struct jemalloc_build build)
{
	return build.is_before_5_3 ? 18 : 20;
}
