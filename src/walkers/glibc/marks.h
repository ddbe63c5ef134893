/* walkers/glibc/marks.h: the chunks that look used and are not the program's. They are kept by
 * zones of addresses, so that only zones with such chunks take memory. */
#pragma once
#include <glib.h>
#include <stdint.h>

#include "walkers/glibc/chunk.h"

enum chunk_mark {
	MARK_NONE,
	MARK_CACHED, /* in a tcache */
	MARK_FAST,   /* in a fastbin */
	MARK_TCACHE, /* it holds a thread's tcache */
};

#define ZONE_BYTES (256U << 10)
#define ZONE_CHUNKS (ZONE_BYTES / CHUNK_ALIGNMENT)

struct mark_zone {
	uint8_t marks[ZONE_CHUNKS / 4];
};

struct glibc_marks {
	GHashTable *zones; /* struct mark_zone, by address divided by ZONE_BYTES */
	uint64_t last_index;
	struct mark_zone *last; /* NULL if that zone has no marks */
};

struct glibc_marks *glibc_marks_new(void);
void glibc_marks_free(struct glibc_marks *marks);
DEFINE_AUTO(struct glibc_marks, glibc_marks_free)

/* False if the chunk has a mark already, which then stays. */
bool glibc_marks_add(struct glibc_marks *marks, uint64_t chunk, enum chunk_mark mark);

static inline enum chunk_mark glibc_marks_get(struct glibc_marks *marks, uint64_t chunk)
{
	size_t place = chunk % ZONE_BYTES / CHUNK_ALIGNMENT;

	if (G_UNLIKELY(chunk / ZONE_BYTES != marks->last_index)) {
		marks->last_index = chunk / ZONE_BYTES;
		marks->last =
			g_hash_table_lookup(marks->zones, GSIZE_TO_POINTER(marks->last_index));
	}
	return marks->last ? marks->last->marks[place / 4] >> place % 4 * 2 & 3 : MARK_NONE;
}
