#include "walkers/glibc/fastbins.h"

#include "walkers/glibc/arenas.h"

#define TRIAL_STEPS 16
#define TRIES 4
#define GROUP_CHUNKS 64U
#define ZONE_GROUPS (ZONE_CHUNKS / GROUP_CHUNKS)

/* A fastbin can have millions of chunks in any order, and a read of another page takes as long as
 * reading that page in passing. So for a long one, the arena's heaps are read once, and the links
 * of all chunks that may be in a fastbin are kept. */
struct link_group {
	uint64_t chunks; /* a bit for each that has a link */
	uint64_t first;	 /* the index of the first one's */
};

struct link_table {
	GHashTable *zones; /* ZONE_GROUPS of struct link_group, by address divided by ZONE_BYTES */
	GArray *links;	   /* uint64_t: the next chunk, plus the index of this one's fastbin */
};

struct fastbin_walk {
	const struct glibc_survey *survey;
	const struct glibc_arena *arena;
	struct glibc_marks *marks;
	struct span bounds; /* of the arena's heaps */
	int64_t far_steps_left;
	struct link_table table; /* empty until those steps run out */
};

/* At least GLIBC_FASTBINS if no fastbin has such chunks. */
static uint64_t bin_of(const struct fastbin_walk *walk, uint64_t size_word)
{
	uint64_t flags = walk->arena->is_main ? 0 : CHUNK_NOT_MAIN;
	uint64_t size = (size_word & ~(uint64_t)CHUNK_PREVIOUS_USED) - flags;

	return size % CHUNK_ALIGNMENT ? GLIBC_FASTBINS
				      : (size - CHUNK_LEAST_BYTES) / CHUNK_ALIGNMENT;
}

static bool may_be_chunk(const struct fastbin_walk *walk, uint64_t address)
{
	return address % CHUNK_ALIGNMENT == 0 && address >= walk->bounds.start &&
	       address < walk->bounds.end;
}

/* False unless a chunk of that bin is there. */
static bool read_link(const struct fastbin_walk *walk, uint64_t chunk, size_t bin, bool is_hidden,
		      uint64_t *next)
{
	uint64_t words[CHUNK_FORWARD + 1];

	if (!may_be_chunk(walk, chunk) ||
	    !memory_view_read(walk->survey->memory, chunk, words, sizeof(words)) ||
	    bin_of(walk, words[CHUNK_SIZE]) != bin)
		return false;
	*next = is_hidden ? chunk_reveal(chunk, words[CHUNK_FORWARD]) : words[CHUNK_FORWARD];
	return true;
}

static int trial_length(const struct fastbin_walk *walk, uint64_t chunk, size_t bin, bool is_hidden)
{
	int length = 0;

	while (chunk && length < TRIAL_STEPS && read_link(walk, chunk, bin, is_hidden, &chunk))
		length++;
	return chunk ? length : TRIAL_STEPS + 1;
}

static void keep_link(struct link_table *table, struct link_group **zone, uint64_t chunk,
		      uint64_t link)
{
	size_t place = chunk % ZONE_BYTES / CHUNK_ALIGNMENT;
	void *key = GSIZE_TO_POINTER(chunk / ZONE_BYTES);

	if (!*zone && !(*zone = g_hash_table_lookup(table->zones, key))) {
		*zone = g_new0(struct link_group, ZONE_GROUPS);
		g_hash_table_insert(table->zones, key, *zone);
	}

	struct link_group *group = &(*zone)[place / GROUP_CHUNKS];
	if (!group->chunks)
		group->first = table->links->len;
	group->chunks |= 1ULL << place % GROUP_CHUNKS;
	g_array_append_val(table->links, link);
}

static void gather_links(struct fastbin_walk *walk, struct span run, bool is_hidden)
{
	const size_t part_bytes = ZONE_BYTES / 4;

	for (uint64_t start = run.start, end; start < run.end; start = end) {
		end = MIN(glibc_round_up(start + 1, part_bytes), run.end);

		const uint64_t *words = memory_view_ahead(walk->survey->memory, start, end - start);
		struct link_group *zone = NULL;
		/* The last chunk's link is left to read_link. */
		for (uint64_t chunk = start; chunk + CHUNK_LEAST_BYTES <= end;
		     chunk += CHUNK_ALIGNMENT, words += 2) {
			uint64_t bin = bin_of(walk, words[CHUNK_SIZE]), next = words[CHUNK_FORWARD];

			next = is_hidden ? chunk_reveal(chunk, next) : next;
			if (bin < GLIBC_FASTBINS && may_be_chunk(walk, next) &&
			    walk->table.links->len < G_MAXUINT / 2)
				keep_link(&walk->table, &zone, chunk, next + bin);
		}
	}
}

static void fill_table(struct fastbin_walk *walk, bool is_hidden)
{
	walk->table = (struct link_table){ g_hash_table_new_full(NULL, NULL, NULL, g_free),
					   ARRAY_OF(uint64_t) };
	FOR_EACH(const struct glibc_heap, heap, walk->survey->heaps) {
		for (struct span run = { .end = heap->first_chunk };
		     heap->arena == walk->arena &&
		     (run = glibc_next_run(walk->survey->memory, run.end, heap->span.end)).end;)
			gather_links(walk, run, is_hidden);
	}
}

static bool recall_link(const struct link_table *table, uint64_t chunk, size_t bin, uint64_t *next)
{
	size_t place = chunk % ZONE_BYTES / CHUNK_ALIGNMENT;
	const struct link_group *zone =
		table->zones
			? g_hash_table_lookup(table->zones, GSIZE_TO_POINTER(chunk / ZONE_BYTES))
			: NULL;
	uint64_t bit = 1ULL << place % GROUP_CHUNKS;

	if (!zone || chunk % CHUNK_ALIGNMENT || !(zone[place / GROUP_CHUNKS].chunks & bit))
		return false;

	const struct link_group *group = &zone[place / GROUP_CHUNKS];
	uint64_t link =
		g_array_index(table->links, uint64_t,
			      group->first + __builtin_popcountll(group->chunks & (bit - 1)));
	if (link % CHUNK_ALIGNMENT != bin)
		return false;
	*next = link - bin;
	return true;
}

/* True if it came to the list's end, or to a part that is marked already. */
static bool mark_list(struct fastbin_walk *walk, uint64_t chunk, size_t bin)
{
	bool is_hidden =
		trial_length(walk, chunk, bin, true) >= trial_length(walk, chunk, bin, false);

	for (uint64_t next; chunk; chunk = next) {
		if (!recall_link(&walk->table, chunk, bin, &next) &&
		    !read_link(walk, chunk, bin, is_hidden, &next))
			return false;
		if (!glibc_marks_add(walk->marks, chunk, MARK_FAST))
			break;
		if ((chunk ^ next) >= page_bytes() && --walk->far_steps_left < 0 &&
		    !walk->table.zones)
			fill_table(walk, is_hidden);
	}
	return true;
}

static void mark_arena(struct fastbin_walk *walk)
{
	struct memory_view *memory = walk->survey->memory;

	for (size_t bin = 0; bin < GLIBC_FASTBINS; bin++) {
		uint64_t head = glibc_arena_fastbins(walk->arena) + bin * sizeof(head);

		for (int tries = memory->is_still ? 1 : TRIES; tries; tries--) {
			if (!memory->is_still)
				memory_view_forget(memory);
			if (mark_list(walk, glibc_fresh_word(memory, head), bin))
				break;
		}
	}
	g_clear_pointer(&walk->table.zones, g_hash_table_unref);
	g_clear_pointer(&walk->table.links, g_array_unref);
}

void glibc_fastbins_mark(const struct glibc_survey *survey, struct glibc_marks *marks)
{
	g_autofree struct fastbin_walk *walks = g_new0(struct fastbin_walk, survey->arenas->len);

	FOR_EACH(const struct glibc_heap, heap, survey->heaps) {
		struct fastbin_walk *walk = &walks[heap->arena->number];

		if (!walk->arena)
			*walk = (struct fastbin_walk){ survey, heap->arena, marks,
						       .bounds = heap->span };
		walk->bounds.end = heap->span.end;
		walk->far_steps_left += (int64_t)(spans_overlap(survey->memory->runs, heap->span) /
						  page_bytes() / 2);
	}
	for (guint i = 0; i < survey->arenas->len; i++) {
		if (walks[i].arena && walks[i].arena->has_fastbins && walks[i].arena->threads >= 0)
			mark_arena(&walks[i]);
	}
}
