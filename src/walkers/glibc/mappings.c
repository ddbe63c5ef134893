#include "walkers/glibc/mappings.h"

#include "walkers/glibc/chunk.h"

#define OFFSET_HUGE_FLAG 1ULL /* from 2.43 */

/* What the libraries themselves count. */
struct mapped_total {
	bool is_known;
	uint64_t count;
	uint64_t bytes;
};

static struct mapped_total read_total(const struct glibc_survey *survey)
{
	struct mapped_total total = { 0 };

	FOR_EACH_POINTER(const struct glibc_arena, arena, survey->arenas) {
		const struct glibc_settings *settings = &arena->settings;

		if (!arena->is_main)
			continue;
		if (!settings->mapped_count_address)
			return (struct mapped_total){ 0 };
		total.is_known = true;
		total.count +=
			(uint32_t)glibc_fresh_word(survey->memory, settings->mapped_count_address);
		total.bytes += glibc_fresh_word(survey->memory, settings->mapped_bytes_address);
	}
	return total;
}

/* A header gives its own offset in the mapping. From 2.43 the chunk stops one header short of the
 * mapping's end, and so its block has one more word, as any other does. */
static bool parse_header(const uint64_t *header, uint64_t start, uint64_t offset,
			 struct glibc_mapping *mapping)
{
	uint64_t size = chunk_bytes(header[CHUNK_SIZE]), chunk_end = start + offset + size;
	uint64_t short_bytes = -chunk_end % page_bytes();

	if ((header[CHUNK_PREVIOUS_SIZE] & ~OFFSET_HUGE_FLAG) != offset ||
	    (header[CHUNK_SIZE] & CHUNK_LOW_BITS) != CHUNK_MAPPED || size < CHUNK_LEAST_BYTES ||
	    size >= ADDRESS_LIMIT || short_bytes > CHUNK_HEADER)
		return false;
	*mapping = (struct glibc_mapping){
		{ start, chunk_end + short_bytes },
		{ start + offset + CHUNK_HEADER, chunk_end + short_bytes / 2 },
	};
	return true;
}

static bool read_inner_header(const struct memory_view *memory, uint64_t start, uint64_t block,
			      struct glibc_mapping *mapping)
{
	uint64_t header[2];

	return memory_view_read(memory, block - CHUNK_HEADER, header, sizeof(header)) &&
	       parse_header(header, start, block - CHUNK_HEADER - start, mapping);
}

/* memalign writes a second header before the aligned block, and only that one is kept up to date.
 * If realloc has moved the mapping, the block is no longer aligned beyond a page, but the pages
 * between the two headers are untouched. */
static void find_aligned_block(const struct glibc_survey *survey, uint64_t limit,
			       struct glibc_mapping *mapping)
{
	const struct memory_view *memory = survey->memory;
	uint64_t start = mapping->span.start, end = MIN(mapping->span.end, limit);

	for (uint64_t alignment = CHUNK_LEAST_BYTES, tried = 0; alignment < end - start;
	     alignment *= 2) {
		uint64_t block = glibc_round_up(start + 1, alignment);

		if (block != tried && block < end &&
		    read_inner_header(memory, start, block, mapping))
			return;
		tried = block;
	}

	struct span run = glibc_next_run(memory, start + page_bytes(), end);
	if (run.end)
		read_inner_header(memory, start, run.start + page_bytes(), mapping);
}

static bool read_mapping(const struct glibc_survey *survey, uint64_t page, const uint64_t *header,
			 struct glibc_mapping *mapping)
{
	if (!parse_header(header, page, 0, mapping))
		return false;

	uint64_t limit = glibc_survey_room_end(survey, page);
	find_aligned_block(survey, limit, mapping);
	return mapping->span.end <= limit;
}

/* Most mappings start a run or follow another, so a quick search tries only those pages. */
static struct mapped_total search(struct glibc_survey *survey, const GArray *runs, bool is_quick)
{
	struct memory_view *memory = survey->memory;
	struct mapped_total found = { 0 };
	uint64_t page = 0;

	g_array_set_size(survey->mappings, 0);
	FOR_EACH(const struct span, run, runs) {
		page = MAX(page, glibc_round_up(run->start, page_bytes()));
		while (page < run->end && !memory_view_has_failed(memory)) {
			struct glibc_mapping mapping;
			uint64_t header[2];

			if (is_quick)
				memory_view_words(memory, page, header, G_N_ELEMENTS(header));
			else
				memcpy(header, memory_view_ahead(memory, page, sizeof(header)),
				       sizeof(header));
			if (read_mapping(survey, page, header, &mapping)) {
				g_array_append_val(survey->mappings, mapping);
				found.count++;
				found.bytes += mapping.span.end - page;
				page = mapping.span.end;
			} else {
				page = is_quick ? run->end : page + page_bytes();
			}
		}
	}
	return found;
}

struct mapping_rank {
	uint64_t rank;
	struct glibc_mapping mapping;
};

static bool is_edge(const struct glibc_survey *survey, uint64_t address)
{
	const struct map_entry *region = spans_find(survey->memory->regions, address);

	return !region || region->start == address ||
	       (spans_find(survey->mappings, address - 1) && spans_find(survey->mappings, address));
}

/* More were found than the library counts, so some are a program's data. The first to go is one
 * that accounts for the very surplus, and then those with other memory on both sides. */
static void drop_surplus(struct glibc_survey *survey, uint64_t count, uint64_t bytes)
{
	g_autoptr(GArray) ranks = ARRAY_OF(struct mapping_rank);

	FOR_EACH(const struct glibc_mapping, mapping, survey->mappings) {
		struct span span = mapping->span;
		struct mapping_rank rank = { 3 * (span.end - span.start != bytes) +
						     is_edge(survey, span.start) +
						     is_edge(survey, span.end),
					     *mapping };
		g_array_append_val(ranks, rank);
	}
	g_array_sort(ranks, compare_leading_u64);
	g_array_set_size(survey->mappings, 0);
	for (guint i = count; i < ranks->len; i++)
		g_array_append_val(survey->mappings,
				   g_array_index(ranks, struct mapping_rank, i).mapping);
}

void glibc_mappings_find(struct glibc_survey *survey)
{
	struct mapped_total total = read_total(survey);

	if (total.is_known && !total.count && !total.bytes)
		return;

	g_autoptr(GArray) runs = glibc_survey_untaken_runs(survey);
	struct mapped_total found = search(survey, runs, total.is_known);
	if (total.is_known && (found.count != total.count || found.bytes != total.bytes)) {
		found = search(survey, runs, false);

		struct mapped_total now = read_total(survey);
		if (found.count > total.count && found.bytes > total.bytes &&
		    now.count == total.count && now.bytes == total.bytes)
			drop_surplus(survey, found.count - total.count, found.bytes - total.bytes);
	}
	glibc_survey_take(survey);
}
