#include "report/text/remedies.h"

#include "base/units.h"
#include "report/look_facts.h"
#include "report/text/styled.h"

#define FREE_SHARE 0.1	 /* of resident memory; less needs no remedy */
#define WORTHY_SHARE 0.2 /* of the free memory */
#define MANY_ARENAS 4

struct remedy {
	const char *allocator; /* a part of its name */
	const char *release;
	const char *setting; /* that releases with no call, or NULL */
	bool has_thread_arenas;
};

static const struct remedy remedies[] = {
	{ "glibc", "malloc_trim(0)", NULL, .has_thread_arenas = true },
	{ "jemalloc", "A purge (mallctl arena.4096.purge, or Redis's MEMORY PURGE)",
	  .setting = "With background_thread:true or a shorter dirty_decay_ms in MALLOC_CONF, "
		     "jemalloc returns it by itself." },
	{ "tcmalloc", "MallocExtension::ReleaseFreeMemory()",
	  .setting = "With a higher TCMALLOC_RELEASE_RATE, tcmalloc returns it sooner by itself." },
	{ "mimalloc", "mi_collect(true)", .setting = NULL },
	{ "", "The allocator's own trim", .setting = NULL },
};

/* The arena that keeps the most, or NULL. A process can have several allocators. */
static const struct arena_stats *fullest_arena(const struct look *look)
{
	const struct arena_stats *fullest = NULL;

	FOR_EACH(const struct arena_stats, arena, look->arenas) {
		if (!fullest || arena->resident.heap_free_bytes > fullest->resident.heap_free_bytes)
			fullest = arena;
	}
	return fullest;
}

static const struct remedy *remedy_for(const char *allocator)
{
	const struct remedy *remedy = remedies;

	while (!strstr(allocator ?: "", remedy->allocator))
		remedy++;
	return remedy;
}

static void add_release(GPtrArray *sentences, const struct resident *resident,
			const struct remedy *remedy, const struct arena_stats *fullest)
{
	int64_t returnable = resident->returnable_bytes, free_bytes = resident->heap_free_bytes;
	int64_t pinned = bounded_rest(free_bytes, returnable);

	if (returnable == NOT_MEASURED)
		return;
	if (bounded_share(returnable, free_bytes) < WORTHY_SHARE) {
		lines_add(sentences,
			  "%s would not help: it would return about %s. The other %s is pinned by "
			  "live blocks on the same pages, or cached, until the program reuses it.",
			  remedy->release, units_size(returnable).text, units_size(pinned).text);
		return;
	}

	GString *text = g_string_new(NULL);
	g_string_printf(text, "%s would return about " BOLD "%s" PLAIN ".", remedy->release,
			units_size(returnable).text);
	if (bounded_share(pinned, free_bytes) >= WORTHY_SHARE)
		g_string_append_printf(text, " The other %s is pinned by live blocks, or cached.",
				       units_size(pinned).text);
	if (fullest && fullest->decay_ms == -1)
		g_string_append(text, " Decay is off, so jemalloc never returns it by itself: set "
				      "dirty_decay_ms in MALLOC_CONF.");
	else if (remedy->setting)
		g_string_append_printf(text, " %s", remedy->setting);
	g_ptr_array_add(sentences, g_string_free(text, FALSE));
}

/* What one arena keeps, the threads of another cannot use. */
static void add_arenas(GPtrArray *sentences, const struct look *look,
		       const struct arena_stats *fullest)
{
	int64_t all_free = look->resident.heap_free_bytes, kept = 0;
	guint count = 0;

	FOR_EACH(const struct arena_stats, arena, look->arenas) {
		int64_t bytes = arena->resident.heap_free_bytes;
		if (!g_strcmp0(arena->allocator, fullest->allocator) &&
		    bytes >= all_free / look->arenas->len / 4) {
			kept = bounded_sum(kept, bytes);
			count++;
		}
	}
	if (count >= MANY_ARENAS && fullest->resident.heap_free_bytes <= kept / 2)
		lines_add(sentences,
			  "%u arenas each keep their own. With MALLOC_ARENA_MAX=2, threads would "
			  "reuse one another's.",
			  count);
}

void remedies_add(GPtrArray *sentences, const struct process_snapshot *process)
{
	const struct look *look = process->look;
	const struct resident *resident = &look->resident;
	const struct arena_stats *fullest = fullest_arena(look);
	const struct remedy *remedy = remedy_for(fullest ? fullest->allocator : process->allocator);

	if (resident->heap_free_bytes < NOTABLE_LOOK_BYTES ||
	    bounded_share(resident->heap_free_bytes, look->rss_bytes) < FREE_SHARE)
		return;
	add_release(sentences, resident, remedy, fullest);
	if (fullest && remedy->has_thread_arenas)
		add_arenas(sentences, look, fullest);
	if (bounded_share(resident->huge_free_bytes, resident->heap_free_bytes) >= WORTHY_SHARE)
		lines_add(sentences,
			  "%s of the free memory lies in huge pages, which the kernel may fill "
			  "again. Set transparent_hugepage to madvise, or PR_SET_THP_DISABLE.",
			  units_size(resident->huge_free_bytes).text);
}
