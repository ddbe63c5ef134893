#include "walkers/glibc/tcaches.h"

#define SMALL_BINS 64U
#define MOST_BINS 76U
#define MOST_SMALL_BYTES (CHUNK_LEAST_BYTES + (SMALL_BINS - 1) * CHUNK_ALIGNMENT)
#define SPARE_BYTES 32U /* 2.43 asks for 16 too many, and malloc may give 16 more */
#define TRIAL_STEPS 8

/* A thread's variables are at the top of its stack, or of a small mapping, or before the break. */
#define THREAD_STORAGE_BYTES (24U << 10)
#define NEAR_WORDS 32

/* A tcache has a count for each bin, and then each bin's first block. */
static const struct tcache_layout {
	size_t bins;
	size_t count_bytes;
	bool has_keys;	  /* for certain; 2.29 has them too */
	bool counts_room; /* and not chunks */
} layouts[] = {
	{ SMALL_BINS, 1, false, false },
	{ SMALL_BINS, 2, true, false }, /* from 2.30 */
	{ MOST_BINS, 2, true, true },	/* from 2.42 */
};

struct tcache {
	uint64_t chunk;
	const struct tcache_layout *layout;
	uint16_t counts[MOST_BINS]; /* of chunks */
	bool has_room;		    /* it counts room, and so is not all zeros when it is empty */
	uint64_t heads[MOST_BINS];
};

struct tcache_search {
	const struct glibc_survey *survey;
	struct glibc_marks *marks;
	GHashTable *arenas; /* their addresses */
	int64_t missing;    /* threads whose tcache is not found yet */
	int64_t reads_left; /* memory can be made so that every word invites some */
};

static size_t bytes_of(const struct tcache_layout *layout)
{
	return layout->bins * (layout->count_bytes + sizeof(uint64_t));
}

static uint64_t chunk_bytes_for(const struct tcache_layout *layout)
{
	return glibc_round_up(bytes_of(layout) + sizeof(uint64_t), CHUNK_ALIGNMENT);
}

static const struct tcache_layout *layout_of(uint64_t size_word)
{
	uint64_t size = size_word & ~(uint64_t)(CHUNK_PREVIOUS_USED | CHUNK_NOT_MAIN);

	for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
		if (size - chunk_bytes_for(&layouts[i]) <= SPARE_BYTES &&
		    size % CHUNK_ALIGNMENT == 0)
			return &layouts[i];
	}
	return NULL;
}

/* The bins after the small ones each have sizes up to twice the last one's. */
static size_t bin_of(uint64_t size_word)
{
	uint64_t size = chunk_bytes(size_word);

	if (size <= MOST_SMALL_BYTES)
		return (size - CHUNK_LEAST_BYTES) / CHUNK_ALIGNMENT;
	return SMALL_BINS + g_bit_storage(size) - g_bit_storage(MOST_SMALL_BYTES);
}

/* Some bin is empty, and its room is what each has. */
static void count_chunks(struct tcache *tcache)
{
	uint16_t room = 0;

	for (size_t bin = 0; bin < tcache->layout->bins; bin++)
		room = MAX(room, tcache->counts[bin]);
	for (size_t bin = 0; bin < tcache->layout->bins; bin++)
		tcache->counts[bin] = room - tcache->counts[bin];
	tcache->has_room = room;
}

static bool read_tcache(const struct memory_view *memory, uint64_t chunk, struct tcache *tcache)
{
	const struct tcache_layout *layout = layout_of(chunk_size_word(memory, chunk));
	uint8_t bytes[sizeof(tcache->counts) + sizeof(tcache->heads)];

	if (!layout || !memory_view_read(memory, chunk + CHUNK_HEADER, bytes, bytes_of(layout)))
		return false;
	*tcache = (struct tcache){ chunk, .layout = layout };
	if (layout->count_bytes == 1) {
		for (size_t bin = 0; bin < layout->bins; bin++)
			tcache->counts[bin] = bytes[bin];
	} else {
		memcpy(tcache->counts, bytes, layout->bins * layout->count_bytes);
	}
	memcpy(tcache->heads, bytes + layout->bins * layout->count_bytes,
	       layout->bins * sizeof(uint64_t));
	if (layout->counts_room)
		count_chunks(tcache);
	return true;
}

struct tcache_list {
	const struct tcache *tcache;
	size_t bin;
	bool is_hidden;
	uint64_t block; /* the next one, or 0 at the end */
	uint64_t key;	/* of those so far */
};

static bool advance(struct tcache_search *search, struct tcache_list *list)
{
	uint64_t chunk = list->block - CHUNK_HEADER, words[CHUNK_WORDS];

	if (!list->block || chunk % CHUNK_ALIGNMENT ||
	    !(spans_find(search->survey->heaps, chunk) ||
	      spans_find(search->survey->mappings, chunk)) ||
	    !memory_view_read(search->survey->memory, chunk, words, sizeof(words)) ||
	    bin_of(words[CHUNK_SIZE]) != list->bin)
		return false;
	if (list->tcache->layout->has_keys) {
		if (!words[CHUNK_BACK] || (list->key && list->key != words[CHUNK_BACK]))
			return false;
		list->key = words[CHUNK_BACK];
	}
	list->block =
		list->is_hidden ? chunk_reveal(chunk, words[CHUNK_FORWARD]) : words[CHUNK_FORWARD];
	return true;
}

/* A list that comes to its end scores the most. */
static int trial_score(struct tcache_search *search, struct tcache_list list)
{
	int length = 0;

	while (length < TRIAL_STEPS && advance(search, &list))
		length++;
	search->reads_left -= length + 1;
	return list.block ? length : TRIAL_STEPS + 1;
}

/* Returns the better score of the two ways to store links. */
static int open_list(struct tcache_search *search, const struct tcache *tcache, size_t bin,
		     struct tcache_list *list)
{
	*list = (struct tcache_list){ tcache, bin, true, .block = tcache->heads[bin] };

	int hidden = trial_score(search, *list);
	if (hidden >= TRIAL_STEPS)
		return hidden;
	list->is_hidden = false;

	int plain = trial_score(search, *list);
	list->is_hidden = hidden >= plain;
	return MAX(hidden, plain);
}

/* What points to a chunk that may be a tcache. */
enum tcache_lead {
	LEAD_NONE,
	LEAD_NEAR,  /* a word near a pointer to an arena */
	LEAD_EXACT, /* and only a clear flag is between them, as in a thread's variables */
};

/* Before 2.42 an empty tcache is all zeros, as a block from calloc is, so it needs an exact lead.
 * A thread may be in the middle of changing a bin. */
static bool has_shape(struct tcache_search *search, const struct tcache *tcache,
		      enum tcache_lead lead)
{
	const struct tcache_layout *layout = tcache->layout;
	int good = 0, bad = 0;

	for (size_t bin = 0; bin < layout->bins; bin++) {
		if (tcache->heads[bin] % CHUNK_ALIGNMENT || tcache->heads[bin] >= ADDRESS_LIMIT)
			return false;
	}
	for (size_t bin = 0; bin < layout->bins && bad <= good + 2; bin++) {
		bool seems_empty = !tcache->counts[bin];
		struct tcache_list list;

		if (!tcache->heads[bin] || seems_empty)
			bad += !tcache->heads[bin] != seems_empty;
		else if (open_list(search, tcache, bin, &list) >= TRIAL_STEPS)
			good++;
		else
			bad += search->survey->memory->is_still || lead == LEAD_NONE;
	}
	if (good)
		return bad <= good / 2 + (lead != LEAD_NONE);
	return !bad && (lead == LEAD_EXACT || (lead == LEAD_NEAR && tcache->has_room));
}

/* A running thread may have taken a chunk since, and linked it to its own blocks. So the list ends
 * with its count, which lags by one while a chunk is being added. */
static void mark_list(struct tcache_search *search, const struct tcache *tcache, size_t bin)
{
	unsigned left = tcache->counts[bin] + 1;
	struct tcache_list list;

	if (!tcache->heads[bin])
		return;
	open_list(search, tcache, bin, &list);
	for (uint64_t block = list.block; left-- && advance(search, &list); block = list.block) {
		if (!glibc_marks_add(search->marks, block - CHUNK_HEADER, MARK_CACHED))
			return;
	}
}

static void try_chunk(struct tcache_search *search, uint64_t chunk, enum tcache_lead lead)
{
	struct tcache tcache;

	if (chunk % CHUNK_ALIGNMENT || search->reads_left < 0 ||
	    !spans_find(search->survey->heaps, chunk) ||
	    glibc_marks_get(search->marks, chunk) != MARK_NONE)
		return;
	search->reads_left--;
	if (!read_tcache(search->survey->memory, chunk, &tcache) ||
	    !has_shape(search, &tcache, lead))
		return;
	glibc_marks_add(search->marks, chunk, MARK_TCACHE);
	search->missing--;
	for (size_t bin = 0; bin < tcache.layout->bins; bin++)
		mark_list(search, &tcache, bin);
}

/* A thread's pointer to its tcache is near that to its arena. */
static void search_storage(struct tcache_search *search, struct span part)
{
	const uint64_t *words =
		memory_view_ahead(search->survey->memory, part.start, part.end - part.start);
	ptrdiff_t count = (ptrdiff_t)((part.end - part.start) / sizeof(*words));

	for (ptrdiff_t i = 0; i < count; i++) {
		if (!chunk_may_be_link(words[i]) ||
		    !g_hash_table_contains(search->arenas, GSIZE_TO_POINTER(words[i])))
			continue;
		for (ptrdiff_t j = MAX(i - NEAR_WORDS, 0); j < MIN(i + NEAR_WORDS, count); j++)
			try_chunk(search, words[j] - CHUNK_HEADER,
				  ABS(i - j) == 2 && !words[(i + j) / 2] ? LEAD_EXACT : LEAD_NEAR);
	}
}

static void search_heap(struct tcache_search *search, const struct glibc_heap *heap)
{
	struct memory_view *memory = search->survey->memory;
	const size_t part_bytes = MEMORY_BUFFER_BYTES / 4;

	for (struct span run = { .end = heap->first_chunk };
	     search->missing > 0 && (run = glibc_next_run(memory, run.end, heap->span.end)).end;) {
		run.end = MIN(run.end, run.start + part_bytes);

		const uint64_t *words = memory_view_ahead(memory, run.start, run.end - run.start);

		for (uint64_t chunk = run.start; chunk + CHUNK_HEADER <= run.end;
		     chunk += CHUNK_ALIGNMENT, words += 2) {
			if (layout_of(words[CHUNK_SIZE]))
				try_chunk(search, chunk, LEAD_NONE);
		}
	}
}

void glibc_tcaches_mark(const struct glibc_survey *survey, struct glibc_marks *marks)
{
	g_autoptr(GHashTable) arenas = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) runs = glibc_survey_untaken_runs(survey);
	struct tcache_search search = { survey, marks, .arenas = arenas };
	bool may_have_lists = true;

	FOR_EACH_POINTER(const struct glibc_arena, arena, survey->arenas) {
		g_hash_table_add(arenas, GSIZE_TO_POINTER(arena->span.start));
		search.missing +=
			arena->system_bytes || arena->threads < 0 ? ABS(arena->threads) : 0;
		may_have_lists &= !arena->settings.has_no_tcache;
	}
	search.reads_left = (1 << 20) + (int64_t)(spans_bytes(survey->memory->runs) / 256);
	FOR_EACH(const struct span, run, runs) {
		uint64_t end = run->end & -sizeof(uint64_t);
		uint64_t start = glibc_round_up(MAX(run->start + THREAD_STORAGE_BYTES, end) -
							THREAD_STORAGE_BYTES,
						sizeof(uint64_t));

		if (start < end)
			search_storage(&search, (struct span){ start, end });
	}

	/* A thread's variables may be swapped out, or below larger ones, or in a block. */
	FOR_EACH(const struct glibc_heap, heap, survey->heaps) {
		if (may_have_lists)
			search_heap(&search, heap);
	}
}
