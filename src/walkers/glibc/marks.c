#include "walkers/glibc/marks.h"

struct glibc_marks *glibc_marks_new(void)
{
	return NEW(struct glibc_marks, .zones = g_hash_table_new_full(NULL, NULL, NULL, g_free));
}

void glibc_marks_free(struct glibc_marks *marks)
{
	g_hash_table_unref(marks->zones);
	g_free(marks);
}

bool glibc_marks_add(struct glibc_marks *marks, uint64_t chunk, enum chunk_mark mark)
{
	size_t place = chunk % ZONE_BYTES / CHUNK_ALIGNMENT;

	if (glibc_marks_get(marks, chunk) != MARK_NONE)
		return false;
	if (!marks->last) {
		marks->last = g_new0(struct mark_zone, 1);
		g_hash_table_insert(marks->zones, GSIZE_TO_POINTER(marks->last_index), marks->last);
	}
	marks->last->marks[place / 4] |= mark << place % 4 * 2;
	return true;
}
