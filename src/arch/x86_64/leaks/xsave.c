#include "leaks/xsave.h"

#include <cpuid.h>
#include <string.h>
#include <sys/param.h>

#define CPUID_XSAVE_LEAF 0xd
#define CPUID_IS_ALIGNED 2

enum {
	COMPONENT_X87,
	COMPONENT_SSE,
	FIRST_EXTENDED_COMPONENT
};

#define X87_OFFSET 32 /* past the status and control words */
#define SSE_OFFSET 160
#define SSE_BYTES 256
#define HEADER_OFFSET 512
#define EXTENDED_OFFSET 576
#define COMPACTED_ALIGNMENT 64

/* Each has a bit for each component. */
struct xsave_header {
	uint64_t in_use;
	uint64_t compacted; /* those that have room; zero in the standard form */
};

const struct xsave_component *xsave_components_of_cpu(void)
{
	static struct xsave_component components[XSAVE_COMPONENTS];
	static gsize is_known;

	if (g_once_init_enter(&is_known)) {
		for (unsigned i = FIRST_EXTENDED_COMPONENT; i < XSAVE_COMPONENTS; i++) {
			unsigned size = 0, offset = 0, flags = 0, unused;
			__get_cpuid_count(CPUID_XSAVE_LEAF, i, &size, &offset, &flags, &unused);
			components[i] =
				(struct xsave_component){ size, offset, flags & CPUID_IS_ALIGNED };
		}
		g_once_init_leave(&is_known, true);
	}
	return components;
}

static void append_part(GBytes *area, size_t offset, size_t part_bytes, GArray *words)
{
	size_t area_bytes;
	const uint8_t *start = g_bytes_get_data(area, &area_bytes);

	if (offset < area_bytes)
		g_array_append_vals(words, start + offset,
				    MIN(part_bytes, area_bytes - offset) / 8);
}

void xsave_read_registers(const struct xsave_component *components, GBytes *area, GArray *words)
{
	struct xsave_header header = { .in_use = 1 << COMPONENT_X87 | 1 << COMPONENT_SSE };
	const void *saved_header = g_bytes_get_region(area, sizeof(header), HEADER_OFFSET, 1);
	size_t next = EXTENDED_OFFSET;

	if (saved_header)
		memcpy(&header, saved_header, sizeof(header));
	if (header.in_use >> COMPONENT_X87 & 1)
		append_part(area, X87_OFFSET, SSE_OFFSET - X87_OFFSET, words);
	if (header.in_use >> COMPONENT_SSE & 1)
		append_part(area, SSE_OFFSET, SSE_BYTES, words);

	for (unsigned i = FIRST_EXTENDED_COMPONENT; i < XSAVE_COMPONENTS; i++) {
		size_t offset = components[i].offset;
		if (header.compacted >> i & 1) {
			offset = components[i].is_aligned ? roundup(next, COMPACTED_ALIGNMENT)
							  : next;
			next = offset + components[i].size_bytes;
		}
		if (header.in_use >> i & 1)
			append_part(area, offset, components[i].size_bytes, words);
	}
}
