#include "report/text/remedies.h"

#include "base/units.h"
#include "report/look_facts.h"
#include "report/text/styled.h"

#define FREE_SHARE 0.1	 /* of resident memory; less needs no remedy */
#define WORTHY_SHARE 0.2 /* of the free memory */
#define MANY_ARENAS 4

struct remedy {
	const char *allocator; /* a part of its name */
	const char *release;   /* or NULL */
	const char *setting;   /* that releases with no call, or NULL */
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
	{ "pymalloc", NULL, .setting = NULL },
	{ "", "The allocator's own trim", .setting = NULL },
};

/* The free memory of one allocator. A process can have several. */
struct kept_memory {
	int64_t free_bytes;
	int64_t returnable_bytes;
	guint arenas;
	const struct arena_stats *fullest; /* NULL if there are no arenas */
};

static const struct remedy *remedy_for(const char *allocator)
{
	const struct remedy *remedy = remedies;

	while (!strstr(allocator ?: "", remedy->allocator))
		remedy++;
	return remedy;
}

static struct kept_memory kept_by(const struct process_snapshot *process,
				  const struct remedy *remedy)
{
	const struct look *look = process->look;
	struct kept_memory kept = { 0 };

	FOR_EACH(const struct arena_stats, arena, look->arenas) {
		const struct resident *resident = &arena->resident;
		if (remedy_for(arena->allocator) != remedy)
			continue;
		kept.arenas++;
		kept.free_bytes = bounded_sum(kept.free_bytes, resident->heap_free_bytes);
		kept.returnable_bytes =
			bounded_sum(kept.returnable_bytes, resident->returnable_bytes);
		if (!kept.fullest ||
		    resident->heap_free_bytes > kept.fullest->resident.heap_free_bytes)
			kept.fullest = arena;
	}
	/* The only allocator also has the free memory that is of no arena. */
	if (look->arenas->len ? kept.arenas == look->arenas->len
			      : remedy == remedy_for(process->allocator)) {
		kept.free_bytes = look->resident.heap_free_bytes;
		kept.returnable_bytes = look->resident.returnable_bytes;
	}
	return kept;
}

static void add_release(GPtrArray *sentences, const struct remedy *remedy,
			const struct kept_memory *kept)
{
	int64_t returnable = kept->returnable_bytes, free_bytes = kept->free_bytes;
	int64_t pinned = bounded_rest(free_bytes, returnable);

	if (!remedy->release) {
		lines_add(sentences,
			  "%s of the free memory is in Python's pools, and no call returns that. "
			  "New objects reuse it, and an arena goes back once its last object does.",
			  units_size(free_bytes).text);
		return;
	}
	if (returnable <= 0) {
		lines_add(sentences,
			  "%s would return none of the free memory. It is pinned by live blocks on "
			  "the same pages, or cached, until the program reuses it.",
			  remedy->release);
		return;
	}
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
	if (kept->fullest && kept->fullest->decay_ms == -1)
		g_string_append(text, " Decay is off, so jemalloc never returns it by itself: set "
				      "dirty_decay_ms in MALLOC_CONF.");
	else if (remedy->setting)
		g_string_append_printf(text, " %s", remedy->setting);
	g_ptr_array_add(sentences, g_string_free(text, FALSE));
}

/* What one arena keeps, the threads of another cannot use. */
static void add_arenas(GPtrArray *sentences, const struct look *look, const struct remedy *remedy,
		       const struct kept_memory *kept)
{
	guint count = 0;

	FOR_EACH(const struct arena_stats, arena, look->arenas)
		count += remedy_for(arena->allocator) == remedy &&
			 arena->resident.heap_free_bytes >= kept->free_bytes / kept->arenas / 4;
	if (count >= MANY_ARENAS && kept->fullest->resident.heap_free_bytes <= kept->free_bytes / 2)
		lines_add(sentences,
			  "%u arenas each keep their own. With MALLOC_ARENA_MAX=2, threads would "
			  "reuse one another's.",
			  count);
}

void remedies_add(GPtrArray *sentences, const struct process_snapshot *process)
{
	const struct look *look = process->look;
	const struct resident *resident = &look->resident;

	if (resident->heap_free_bytes < NOTABLE_LOOK_BYTES ||
	    bounded_share(resident->heap_free_bytes, look->rss_bytes) < FREE_SHARE)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(remedies); i++) {
		struct kept_memory kept = kept_by(process, &remedies[i]);
		if (bounded_share(kept.free_bytes, resident->heap_free_bytes) < WORTHY_SHARE)
			continue;
		if (resident->returnable_bytes != NOT_MEASURED)
			add_release(sentences, &remedies[i], &kept);
		if (kept.arenas && remedies[i].has_thread_arenas)
			add_arenas(sentences, look, &remedies[i], &kept);
	}
	if (bounded_share(resident->huge_free_bytes, resident->heap_free_bytes) >= WORTHY_SHARE)
		lines_add(sentences,
			  "%s of the free memory lies in huge pages, which the kernel may fill "
			  "again. Set transparent_hugepage to madvise, or PR_SET_THP_DISABLE.",
			  units_size(resident->huge_free_bytes).text);
}
