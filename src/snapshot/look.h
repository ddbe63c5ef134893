/* snapshot/look.h: what one look at a process's memory found, including all that was there before
 * anyone watched. It is of its own moment, which may be earlier than its snapshot. Sizes of blocks
 * are usable sizes, since those that were asked for are not known. Once shared it never changes. */
#pragma once
#include "snapshot/contents.h"

#define NO_TYPE UINT32_MAX
#define NO_HOLDER UINT32_MAX
#define NO_BRANCH UINT32_MAX

/* Of the one type, and the one holder, that stand for the smallest of very many. */
#define FOLDED_NAME "(the rest)"

/* The resident part of some memory. The heap's three are NOT_MEASURED if no allocator was read. */
struct resident {
	/* These nine add up to the look's rss_bytes. */
	int64_t heap_in_use_bytes;
	int64_t heap_free_bytes;
	int64_t allocator_bytes; /* headers and tables */
	int64_t stack_bytes;
	int64_t mapped_bytes; /* anonymous, and in no heap that was read */
	int64_t data_bytes;   /* of modules: variables and relocations that were written */
	int64_t shared_bytes;
	int64_t file_bytes; /* NOT_MEASURED in a core */
	int64_t other_bytes;

	int64_t returnable_bytes; /* of heap_free_bytes: what a trim or purge would give back */
	int64_t huge_page_bytes;  /* of the process's own memory; or NOT_MEASURED */
	int64_t huge_free_bytes;  /* of heap_free_bytes, in huge pages; or NOT_MEASURED */
	int64_t swapped_bytes;	  /* not resident, and not read */
};

struct arena_stats {
	const char *allocator;
	uint32_t number;
	int64_t threads;	  /* or NOT_MEASURED */
	int64_t decay_ms;	  /* jemalloc's: -1 for never; or NOT_MEASURED */
	struct resident resident; /* the six that are not of a heap are 0 */
};

/* Why the figure of the process's memory cgroup is not its own. All are NOT_MEASURED without one.
 */
struct cgroup_usage {
	int64_t usage_bytes;	   /* memory.current */
	int64_t working_set_bytes; /* less the inactive page cache, as Kubernetes shows it */
	/* These five add up to the usage. */
	int64_t own_anon_bytes;	  /* this process's */
	int64_t other_anon_bytes; /* other processes' */
	int64_t page_cache_bytes;
	int64_t shmem_bytes;
	int64_t kernel_bytes; /* and whatever else is left */
};

/* Of a type, a holder or a holding, over the looks of one run. */
struct growth {
	int64_t grown_blocks; /* since the first look; both NOT_MEASURED at that one */
	int64_t grown_bytes;
	struct trend trend;
};

#define UNKNOWN_GROWTH ((struct growth){ NOT_MEASURED, NOT_MEASURED, UNKNOWN_TREND })

enum type_kind {
	TYPE_CLASS,	/* or a C struct */
	TYPE_CONTAINER, /* a part of a string, vector, map, list or hash table */
	TYPE_TEXT,
	TYPE_SIZE,   /* nothing else is known */
	TYPE_PYTHON, /* an object, named by its class */
};

struct type_stats {
	const char *name; /* no other type has it */
	enum type_kind kind;
	int64_t blocks;
	int64_t bytes;
	int64_t unreachable_blocks; /* both NOT_MEASURED unless the look is judged */
	int64_t unreachable_bytes;
	struct growth growth;
	const char *peeks[3]; /* the start of a few blocks, or NULL. They never go into a file. */
};

/* What would be freed if a root let go. A block that several roots lead to belongs to a holder
 * that names them together. Each block has one holder, and ROOT_NONE has those that no root that
 * was read leads to: in a judged look, the unreachable ones. */
struct holder_stats {
	const char
		*name; /* no other holder has it; it is the same in another run, where it can be */
	enum root_kind root;
	const char *module; /* of a global, else NULL */
	bool is_several;
	int64_t retained_blocks;
	int64_t retained_bytes;
	struct growth growth;
};

/* The blocks of one type that one holder retains. */
struct holding {
	uint32_t type;
	uint32_t holder; /* NO_HOLDER if the look has none */
	int64_t blocks;
	int64_t bytes;
	int64_t older_blocks; /* of those, from before the attach; both NOT_MEASURED unless every */
	int64_t older_bytes;  /* block since then was tracked */
	struct growth growth;
	uint32_t probable_node; /* the stack of like blocks that were seen since, or NO_NODE */
	enum stack_end probable_end;
	int64_t untouched_bytes; /* never written, of its large blocks; not saved */
};

/* What holds what, as a tree under each holder. A branch is the blocks of one type that only its
 * parent's blocks lead to. No type repeats on a path, so a list or a tree is one branch. */
struct branch {
	uint32_t parent; /* a smaller index, or NO_BRANCH right under the holder */
	uint32_t holder;
	uint32_t type;
	int64_t blocks;
	int64_t bytes;
	int64_t retained_bytes; /* with all below it, also what was too small for a branch */
};

enum look_depth {
	LOOK_PAGES, /* no allocator that heapwatch can read, so no blocks */
	LOOK_TYPES, /* holders would have passed --max-memory */
	LOOK_HOLDERS,
};

struct look {
	uint64_t time_ns; /* since the start of the run */
	uint64_t took_ns;
	uint64_t held_ns; /* how long the process was stopped */
	bool stopped;	  /* also true of a core */
	bool is_core;	  /* so `resident` is of the pages in it that are not all zeros */
	bool is_judged;	  /* it has unreachable figures */
	enum look_depth depth;
	uint32_t looks;		/* that its growth covers, with itself */
	uint64_t first_look_ns; /* the time of the first of those */

	int64_t rss_bytes;
	struct resident resident;
	struct cgroup_usage cgroup;
	int64_t blocks;	      /* these two are NOT_MEASURED at LOOK_PAGES */
	int64_t bytes;	      /* resident or not */
	int64_t unread_bytes; /* of heaps, that made no sense or were swapped out */
	struct growth growth;
	int64_t filled_bytes; /* newly written in blocks that the base had; not saved */
	struct trend rss_trend;

	/* The largest come first, and the smallest of very many are folded into one. So types,
	 * holdings and, if there are any, holders each add up to `blocks` and `bytes`. */
	GArray *arenas;	  /* struct arena_stats, by allocator and number */
	GArray *types;	  /* struct type_stats */
	GArray *holders;  /* struct holder_stats */
	GArray *holdings; /* struct holding */
	GArray *branches; /* struct branch; after their parents, but in no other order */

	GArray *warnings; /* struct warning, for whoever puts it in a snapshot to add to its own */
	GStringChunk *names;
};

struct look *look_new(void);			 /* at LOOK_PAGES, with nothing measured */
struct look *look_copy(const struct look *look); /* one that may be changed */
struct look *look_ref(struct look *look);
void look_unref(struct look *look); /* accepts NULL */
DEFINE_AUTO(struct look, look_unref)

/* A copy that lives as long as the look. NULL gives NULL. */
const char *look_keep_name(struct look *look, const char *name);

static inline struct type_stats *look_type(const struct look *look, uint32_t index)
{
	return &g_array_index(look->types, struct type_stats, index);
}

static inline struct holder_stats *look_holder(const struct look *look, uint32_t index)
{
	return &g_array_index(look->holders, struct holder_stats, index);
}

static inline struct holding *look_holding(const struct look *look, uint32_t index)
{
	return &g_array_index(look->holdings, struct holding, index);
}

static inline struct branch *look_branch(const struct look *look, uint32_t index)
{
	return &g_array_index(look->branches, struct branch, index);
}

/* The branch of a holder where memory piles up: going down by the largest, the last that retains
 * most of what the one above does. NO_BRANCH if the holder has none. */
uint32_t look_pile_of(const struct look *look, uint32_t holder);
uint32_t *look_piles(const struct look *look); /* that of each holder; release it with g_free */

/* Puts types, holders and holdings in order, the largest first, and renumbers what refers to them.
 */
void look_sort(struct look *look);

/* The trend of the process's resident memory, from its readings or else from its looks. */
struct trend process_rss_trend(const struct process_snapshot *process);

/* As they are spelled in JSON. */
const char *type_kind_name(enum type_kind kind);
const char *look_depth_name(enum look_depth depth);
