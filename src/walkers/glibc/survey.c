#include "walkers/glibc/survey.h"

struct glibc_survey *glibc_survey_new(struct memory_view *memory, const GArray *claimed)
{
	struct glibc_survey *survey =
		NEW(struct glibc_survey, memory, ARRAY_OF(struct span), ARRAY_OF(struct span),
		    g_ptr_array_new_with_free_func(g_free), ARRAY_OF(struct glibc_heap),
		    ARRAY_OF(struct glibc_mapping));

	FOR_EACH(const struct map_entry, region, memory->regions) {
		if (!region->is_file && !region->is_shared && !region->is_main_stack &&
		    region->end <= ADDRESS_LIMIT)
			g_array_append_val(survey->anonymous,
					   ((struct span){ region->start, region->end }));
	}
	spans_join(survey->anonymous);
	g_array_append_vals(survey->taken, claimed->data, claimed->len);
	return survey;
}

void glibc_survey_free(struct glibc_survey *survey)
{
	g_array_unref(survey->anonymous);
	g_array_unref(survey->taken);
	g_ptr_array_unref(survey->arenas);
	g_array_unref(survey->heaps);
	g_array_unref(survey->mappings);
	g_free(survey);
}

void glibc_survey_take(struct glibc_survey *survey)
{
	g_array_sort(survey->heaps, spans_compare);
	g_array_sort(survey->mappings, spans_compare);
	FOR_EACH(const struct glibc_heap, heap, survey->heaps)
		g_array_append_val(survey->taken, heap->span);
	FOR_EACH(const struct glibc_mapping, mapping, survey->mappings)
		g_array_append_val(survey->taken, mapping->span);
	spans_join(survey->taken);
}

static const struct span *first_from(const GArray *spans, uint64_t address)
{
	size_t index = spans_from(spans, address);
	return index < spans->len ? &g_array_index(spans, struct span, index) : NULL;
}

uint64_t glibc_survey_room_end(const struct glibc_survey *survey, uint64_t address)
{
	const struct span *anonymous = spans_find(survey->anonymous, address);
	const struct span *taken = first_from(survey->taken, address);

	if (!anonymous)
		return address;
	return taken ? MIN(MAX(taken->start, address), anonymous->end) : anonymous->end;
}

GArray *glibc_survey_untaken_runs(const struct glibc_survey *survey)
{
	GArray *parts = ARRAY_OF(struct span);

	FOR_EACH(const struct span, run, survey->memory->runs) {
		if (!spans_find(survey->anonymous, run->start))
			continue;
		for (uint64_t start = run->start; start < run->end;) {
			const struct span *taken = first_from(survey->taken, start);
			uint64_t end = taken ? MIN(taken->start, run->end) : run->end;

			if (start < end)
				g_array_append_val(parts, ((struct span){ start, end }));
			start = taken ? taken->end : run->end;
		}
	}
	return parts;
}

struct span glibc_next_run(const struct memory_view *memory, uint64_t start, uint64_t end)
{
	const struct span *run = first_from(memory->runs, start);

	if (!run || MAX(run->start, start) >= end || memory_view_has_failed(memory))
		return (struct span){ 0 };
	return (struct span){ MAX(run->start, start), MIN(run->end, end) };
}
