#include "walkers/glibc/glibc.h"

#include "walkers/glibc/chunks.h"
#include "walkers/glibc/fastbins.h"
#include "walkers/glibc/heaps.h"
#include "walkers/glibc/mappings.h"
#include "walkers/glibc/scattered.h"
#include "walkers/glibc/tcaches.h"

bool glibc_walk(struct memory_view *memory, const GArray *claimed, struct heap_sink *sink)
{
	AUTO(glibc_survey_free) struct glibc_survey *survey = glibc_survey_new(memory, claimed);

	glibc_heaps_find(survey);
	if (!survey->arenas->len)
		return false;
	glibc_mappings_find(survey);
	glibc_scattered_find(survey);
	if (!survey->heaps->len && !survey->mappings->len)
		return false;

	AUTO(glibc_marks_free) struct glibc_marks *marks = glibc_marks_new();
	glibc_tcaches_mark(survey, marks);
	glibc_fastbins_mark(survey, marks);
	glibc_chunks_walk(survey, marks, sink);

	FOR_EACH_POINTER(const struct glibc_arena, arena, survey->arenas) {
		sink->arena(sink,
			    (struct arena_facts){ arena->number, arena->threads, DECAY_UNKNOWN });
		/* A bin's link points into the last word of the block before a free chunk, so a
		 * scan of the library's variables would take that block for reachable. */
		if (arena->is_main && arena->span.start)
			sink->area(sink, arena->span, arena->number);
	}
	return true;
}
