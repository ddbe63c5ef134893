/* A thread's cache is in its storage. From 5.2 those are in a ring, to which a global points. In a
 * build with statistics each arena has a ring of its caches too. Where a ring's links are depends
 * on the build, so any pair of links counts if its neighbours link back. */
#include "walkers/jemalloc/cache_search.h"

#include "walkers/jemalloc/arenas.h"
#include "walkers/jemalloc/bases.h"

#define MEMBER_WORDS 512 /* so far into a ring's member are its links and the start of its bins */
#define MOST_MEMBERS (1 << 18)
#define MOST_STRANGERS_IN_A_ROW 64

#define NEAR_ROOT_BYTES (UINT64_C(8) << 20)
#define MOST_NEAR_GLOBALS 2048
#define MOST_ARENA_POINTERS 256

#define MOST_EXPLICIT_CACHES 4094
#define EXPLICIT_CACHE_WORDS 8
#define FLUSHED_EXPLICIT_CACHE 1

enum ring_link {
	LINK_NEXT,
	LINK_PREVIOUS
};

struct ring_search {
	struct cache_reading reading;
	GHashTable *tried;  /* pointers */
	GHashTable *linked; /* the members of rings, by the address of their links */
};

static bool may_be_member(const struct ring_search *search, uint64_t address)
{
	return address % sizeof(uint64_t) == 0 &&
	       memory_view_has(search->reading.memory, address) &&
	       !spans_find(search->reading.bases, address);
}

/* False for a stranger: what is jemalloc's points to an arena or to a leaf of the tree. */
static bool read_member(const struct ring_search *search, uint64_t member, uint64_t *words)
{
	memory_view_read_fresh(search->reading.memory, member, words,
			       MEMBER_WORDS * sizeof(*words));
	for (size_t i = 0; i < MEMBER_WORDS; i++) {
		if (words[i] && words[i] % JEMALLOC_LINE_BYTES == 0 &&
		    spans_find(search->reading.bases, words[i]))
			return true;
	}
	return false;
}

static uint64_t link_of(const struct ring_search *search, uint64_t member, size_t offset,
			enum ring_link link)
{
	uint64_t neighbour;

	memory_view_read_fresh(search->reading.memory, member + offset + link * sizeof(neighbour),
			       &neighbour, sizeof(neighbour));
	return neighbour;
}

static bool take_member(struct ring_search *search, uint64_t member, size_t offset)
{
	return g_hash_table_size(search->linked) < MOST_MEMBERS &&
	       g_hash_table_add(search->linked, GSIZE_TO_POINTER(member + offset));
}

static void follow_ring(struct ring_search *search, uint64_t member, size_t offset,
			enum ring_link link)
{
	uint64_t words[MEMBER_WORDS];

	for (unsigned strangers = 0; strangers < MOST_STRANGERS_IN_A_ROW;) {
		member = link_of(search, member, offset, link);
		if (!may_be_member(search, member) || !take_member(search, member, offset))
			return;
		strangers = read_member(search, member, words) ? 0 : strangers + 1;
		if (!strangers)
			jemalloc_caches_read(&search->reading, member, words, MEMBER_WORDS);
	}
}

static void try_ring(struct ring_search *search, uint64_t member)
{
	uint64_t words[MEMBER_WORDS];

	if (!g_hash_table_add(search->tried, GSIZE_TO_POINTER(member)) ||
	    !read_member(search, member, words))
		return;
	for (size_t i = 0; i + 1 < MEMBER_WORDS; i++) {
		uint64_t next = words[i + LINK_NEXT], previous = words[i + LINK_PREVIOUS];
		size_t offset = i * sizeof(*words);

		if (!may_be_member(search, next) || !may_be_member(search, previous) ||
		    (link_of(search, next, offset, LINK_PREVIOUS) != member &&
		     link_of(search, previous, offset, LINK_NEXT) != member) ||
		    !take_member(search, member, offset))
			continue;
		jemalloc_caches_read(&search->reading, member, words, MEMBER_WORDS);
		/* Both ways, in case a thread is joining or leaving. */
		follow_ring(search, member, offset, LINK_NEXT);
		follow_ring(search, member, offset, LINK_PREVIOUS);
	}
}

struct near_global {
	uint64_t distance_bytes;
	uint64_t value;
};

/* A linker keeps a library's variables together, so the ring's head is not far from the root. */
static void search_globals(struct ring_search *search, struct span root)
{
	const struct memory_view *memory = search->reading.memory;
	struct span near = { root.start - MIN(root.start, NEAR_ROOT_BYTES),
			     root.end + NEAR_ROOT_BYTES };
	g_autoptr(GArray) globals = ARRAY_OF(struct near_global);
	struct word_reader words;

	for (size_t i = spans_from(memory->regions, near.start); i < memory->regions->len; i++) {
		const struct map_entry *region =
			&g_array_index(memory->regions, struct map_entry, i);

		if (region->start >= near.end)
			break;
		if (!region->is_writable || !memory_view_may_hold_globals(memory, region))
			continue;
		word_reader_start(&words, memory,
				  (struct span){ MAX(region->start, near.start),
						 MIN(region->end, near.end) });
		while (word_reader_next(&words)) {
			uint64_t at = words.address;
			struct near_global global = { at < root.end ? root.start - at
								    : at - root.end,
						      words.value };
			if (may_be_member(search, words.value))
				g_array_append_val(globals, global);
		}
	}
	g_array_sort(globals, compare_leading_u64);
	for (size_t i = 0; i < MIN(globals->len, MOST_NEAR_GLOBALS); i++)
		try_ring(search, g_array_index(globals, struct near_global, i).value);
}

static void search_arena(struct ring_search *search, const struct jemalloc_arena *arena)
{
	struct word_reader words;

	word_reader_start(&words, search->reading.memory, arena->head);
	for (unsigned tried = 0; tried < MOST_ARENA_POINTERS && word_reader_next(&words);) {
		if (!may_be_member(search, words.value))
			continue;
		try_ring(search, words.value);
		tried++;
	}
}

/* The caches that a program makes for itself are in a table, whose unused entries form a list. */
static void try_explicit_caches(struct ring_search *search, uint64_t table)
{
	struct span span = { table, table + MOST_EXPLICIT_CACHES * sizeof(uint64_t) };
	uint64_t words[EXPLICIT_CACHE_WORDS];
	struct word_reader entries;

	word_reader_start(&entries, search->reading.memory, span);
	while (word_reader_next(&entries)) {
		uint64_t cache = entries.value;

		if (cache == FLUSHED_EXPLICIT_CACHE || (cache >= span.start && cache < span.end))
			continue;
		if (!may_be_member(search, cache))
			return;
		memory_view_words(search->reading.memory, cache, words, EXPLICIT_CACHE_WORDS);
		jemalloc_caches_read(&search->reading, cache, words, EXPLICIT_CACHE_WORDS);
	}
}

GArray *jemalloc_marks_find(const struct memory_view *memory, const GArray *bases,
			    const GArray *arenas, const GArray *pointers,
			    const struct jemalloc_tree *tree)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) tried = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) linked = g_hash_table_new(NULL, NULL);
	GArray *marks = ARRAY_OF(struct cache_mark);
	struct ring_search search = { { memory, bases, &tree->layout, seen, marks },
				      tried,
				      linked };

	search_globals(&search, tree->root);
	FOR_EACH(const struct jemalloc_arena, arena, arenas)
		search_arena(&search, arena);
	FOR_EACH(const uint64_t, pointer, pointers) {
		const struct jemalloc_base *base = spans_find(bases, *pointer);
		if (!base->arena && g_hash_table_add(tried, GSIZE_TO_POINTER(*pointer)))
			try_explicit_caches(&search, *pointer);
	}
	g_array_sort(marks, compare_leading_u64);
	return marks;
}
