#include "walkers/jemalloc/layout.h"

#include <glib.h>
#include <sys/param.h>

#define SMALLEST_CLASS_BYTES 8
#define CLASSES_PER_DOUBLING 4
#define CLASSES_AT_QUANTUM_16 232
#define CLASSES_AT_QUANTUM_8 235

/* The bits below the class: no arena, committed and zeroed, and before 5.3 also dumpable. */
#define BASE_FLAGS_BEFORE_5_3 0xefff
#define BASE_FLAGS 0xafff

/* The record has the class "none", which is the number of classes, and so gives the quantum. */
bool jemalloc_build_of_base(uint64_t bits, struct jemalloc_build *out)
{
	struct jemalloc_build build = { .is_before_5_3 = (uint16_t)bits == BASE_FLAGS_BEFORE_5_3 };
	unsigned shift = jemalloc_class_shift(build);
	uint64_t flags = bits % (UINT64_C(1) << shift);
	uint8_t class_count = bits >> shift;

	if (flags != (build.is_before_5_3 ? BASE_FLAGS_BEFORE_5_3 : BASE_FLAGS) ||
	    (class_count != CLASSES_AT_QUANTUM_16 && class_count != CLASSES_AT_QUANTUM_8))
		return false;
	build.quantum_bytes = class_count == CLASSES_AT_QUANTUM_16 ? 16 : 8;
	*out = build;
	return true;
}

void jemalloc_layout_init(struct jemalloc_layout *layout, struct jemalloc_build build,
			  unsigned jemalloc_page_shift)
{
	*layout = (struct jemalloc_layout){ .build = build, .page_shift = jemalloc_page_shift };

	for (uint64_t bytes = SMALLEST_CLASS_BYTES; bytes <= INT64_MAX;) {
		uint64_t doubling = UINT64_C(1) << (g_bit_storage(bytes) - 1);
		uint64_t step = MAX(build.quantum_bytes, doubling / CLASSES_PER_DOUBLING);

		layout->class_bytes[layout->class_count++] = bytes;
		layout->slab_class_count +=
			bytes < CLASSES_PER_DOUBLING * jemalloc_page_bytes(layout);
		bytes = roundup(bytes + 1, step);
	}
}
