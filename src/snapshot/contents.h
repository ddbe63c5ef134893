/* snapshot/contents.h: what a snapshot holds. Names are the target's own bytes: whoever shows them
 * makes them safe. Figures are signed, because a snapshot can be the difference between two others.
 * Each figure of a record has a row in snapshot/figure_table.c. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "snapshot/warning.h"

#define NOT_MEASURED INT64_MIN
#define NO_NODE UINT32_MAX
#define SIZE_CLASSES 33

struct code_module {
	const char *path;     /* as the target sees it, or a name in brackets, such as "[jit]" */
	const char *build_id; /* in hex, or NULL */
};

/* Captures hold these as numbers. */
enum language {
	LANGUAGE_NATIVE, /* machine code, a JIT's too */
	LANGUAGE_PYTHON, /* `function` is the qualified name */
	LANGUAGES,
};

struct symbol {
	const char *function; /* demangled, or NULL */
	const char *file;     /* or NULL */
	uint32_t line;	      /* or 0 */
	bool inlined;	      /* into the next symbol of its location */
	enum language language;
};

/* A named call site. */
struct location {
	const struct code_module *module;
	uint64_t offset;	      /* the ELF address, as addr2line takes it */
	uint32_t symbol_count;	      /* at least 1 */
	const struct symbol *symbols; /* innermost first */
};

/* Such a location is known by its one symbol's name, file and line. Its offset is only the line. */
static inline bool location_is_interpreted(const struct location *location)
{
	return location->symbols[0].language != LANGUAGE_NATIVE;
}

/* Stacks form a prefix tree. Following `caller` goes from the allocator's caller outwards, and
 * a node's caller always has a smaller index than the node. */
struct stack_node {
	uint32_t caller;   /* or NO_NODE */
	uint32_t location; /* index into `locations` */
};

enum stack_end {
	STACK_COMPLETE, /* reaches the thread's start */
	STACK_CUT,	/* stops at the depth limit */
	STACK_BROKEN,	/* stops where unwinding failed */
};

enum verdict {
	VERDICT_UNKNOWN,
	VERDICT_GROWING,
	VERDICT_STEADY,
	VERDICT_REPLACING,
	VERDICT_CHURN,
	VERDICT_SHRINKING,
};

/* Under sampling these are estimates. */
struct usage {
	int64_t allocs;
	int64_t frees;
	int64_t alloc_bytes;
	int64_t live_blocks;
	int64_t live_bytes;
	int64_t peak_bytes; /* held at the moment of the process's peak */
	int64_t temporary;  /* or NOT_MEASURED */
};

struct trend {
	enum verdict verdict;
	int64_t bytes_per_hour; /* NOT_MEASURED while the verdict is unknown */
};

#define UNKNOWN_TREND ((struct trend){ VERDICT_UNKNOWN, NOT_MEASURED })

/* Why a stack's verdict is unknown. */
enum doubt {
	DOUBT_NONE,	     /* it is known, or no reason was recorded */
	DOUBT_TOO_EARLY,     /* the run is too short, or too little of it follows a loss of frees */
	DOUBT_UNSETTLED,     /* it rises, but unevenly or ever more slowly */
	DOUBT_FEW_SAMPLES,   /* a leak could hide between the samples */
	DOUBT_FEW_LOOKS,     /* older blocks may be going as fast, and more looks will tell */
	DOUBT_NO_LOOKS,	     /* likewise, but the heap is not looked at, or cannot be read */
	DOUBT_SHARED_KIND,   /* blocks like its own grow, but perhaps by another stack's doing */
	DOUBT_STALE_POINTER, /* it refills the slots of a table, or else leaks into their blocks */
	DOUBT_OTHER_SIZES,   /* its holder loses as much in older blocks of other sizes */
	DOUBT_UNCOLLECTED,   /* a garbage collector frees its blocks, and memory does not follow */
	DOUBT_FREE_LIST,     /* its objects may have gone to another line, through a free list */
	DOUBTS,
};

/* All but `usage` may be NOT_MEASURED. */
struct stack_stats {
	uint32_t node; /* innermost frame, or NO_NODE if the stack is not known */
	enum stack_end end;
	struct usage usage;
	struct trend trend; /* net of the older blocks of its kind that went */
	enum doubt doubt;
	bool is_fresh; /* looks found its blocks to be of no type that has a free list; not saved */
	int64_t live_bytes_error; /* one standard error, under sampling */
	int64_t min_size_bytes;
	int64_t max_size_bytes;
	int64_t min_lifetime_ns; /* of freed blocks */
	int64_t mean_lifetime_ns;
	int64_t max_lifetime_ns;
	int64_t oldest_live_ns; /* the age of the oldest live block */
	int64_t migrated_cpu;
	int64_t lifetime_overlaps;
	int64_t same_alloc_cpu;
	int64_t same_free_cpu;
	int64_t blocks_in_per_hour;  /* both only while it is growing or replacing */
	int64_t blocks_out_per_hour; /* its own, and the older ones of its kind */
	int64_t wait_ns;	     /* with a doubt that time can settle: about how much more */
};

/* Captures and event logs hold these as numbers, so new values go at the end. */
enum mapping_kind {
	MAPPING_ANONYMOUS, /* private */
	MAPPING_BREAK,	   /* from brk or sbrk */
	MAPPING_SHARED,	   /* anonymous too */
	MAPPING_MEMFD,
	MAPPING_SYSTEM_V,
	MAPPING_TMPFS, /* a shared file in memory: POSIX shared memory, tmpfs or hugetlbfs */
	MAPPING_FILE,  /* any other shared file, or a device */
	MAPPING_KINDS,
};

/* Whether its pages count as the process's anonymous memory. */
static inline bool mapping_kind_is_private(enum mapping_kind kind)
{
	return kind == MAPPING_ANONYMOUS || kind == MAPPING_BREAK;
}

/* The memory that the program mapped itself, outside its allocator, by stack. */
struct mapping_stats {
	uint32_t node;
	enum stack_end end;
	int64_t count;		/* live ranges */
	int64_t live_bytes;	/* address space, whether touched or not */
	int64_t resident_bytes; /* at the latest readings, or NOT_MEASURED */
	struct trend trend;	/* net of older mappings that went; of resident memory, if known */
	enum mapping_kind kind; /* of most of what it mapped */
	bool only_reserves;	/* it is growing, but only in address space, which the rate is of */
};

/* The anonymous pages that a stack was the first to touch since the attach. It need not own them,
 * and they may hold blocks of `stacks` or be in `mappings`, so the three never add up. Estimates.
 */
struct touch_stats {
	uint32_t node; /* the frame that faulted, or that made the system call that did */
	enum stack_end end;
	int64_t resident_bytes; /* that have not been given back since */
	int64_t touched_bytes;	/* in all */
	struct trend trend;	/* of resident_bytes */
};

struct thread_stats {
	uint32_t tid;
	char name[16];
	int64_t allocs;
	int64_t alloc_bytes;
	int64_t freed_bytes;
};

/* Class 0 holds size 0, class c holds 2^(c-1) to 2^c - 1, and the last holds the rest. */
struct size_class {
	int64_t allocs;
	int64_t live_blocks;
};

struct timeline_point {
	uint64_t time_ns; /* since the start of the run */
	int64_t live_bytes;
	int64_t rss_bytes; /* or NOT_MEASURED */
};

struct quality {
	int64_t dropped_allocs;
	int64_t dropped_frees;
	int64_t dropped_mappings;
	int64_t unknown_frees; /* or NOT_MEASURED */
	int64_t uncertain_blocks;
	int64_t uncertain_bytes;
	int64_t incomplete_stacks; /* allocations whose stack is cut or broken */
	bool hit_memory_limit;
	bool hit_thread_limit; /* only chooses a warning, so it is not stored */
};

/* Each may be NOT_MEASURED. For a process that has ended, they are the last seen. */
struct memory {
	int64_t rss_bytes;
	int64_t anon_bytes;
	int64_t anon_at_attach_bytes;
	int64_t pinned_page_bytes;
	int64_t shared_bytes;	      /* resident shared memory: in rss_bytes, not in anon_bytes */
	int64_t unmapped_memfd_bytes; /* in memfds that it has open and not mapped: in neither */
	int64_t cgroup_limit_bytes;
	int64_t cgroup_used_bytes; /* what the kernel could not reclaim */
	struct trend anon_trend;
	struct trend shared_trend;
	struct trend rss_trend; /* see process_rss_trend */
};

/* How a process's calls reach heapwatch. Whether they are sampled is another matter. */
enum collection {
	COLLECTED_BY_UPROBES,
	COLLECTED_BY_GATE,
	NOT_COLLECTED, /* there is only a look, and no figure of calls means anything */
};

/* The user's one word for both. */
enum mode {
	MODE_EXACT,
	MODE_SAMPLED,
	MODE_INJECT,
};

enum end_reason {
	END_RUNNING,
	END_EXITED,
	END_SIGNAL,
	END_OOM,
	END_EXEC,
	END_DETACHED,
	END_BUDGET,
};

struct process_end {
	enum end_reason reason;
	int status; /* the exit status or the signal's number; -1 if none is known */
};

/* In place of an interval: one that follows the allocations. */
#define SAMPLE_BYTES_AUTO UINT64_MAX

/* Which blocks the figures cover. */
struct coverage {
	enum collection collection;
	uint64_t sample_bytes;	 /* 0 if every block is tracked */
	uint64_t min_size_bytes; /* 0 for no limit */
	uint64_t max_size_bytes; /* UINT64_MAX for no limit */
	uint64_t older_than_ns;	 /* live figures leave out younger blocks */
	bool from_start;	 /* launched, so there are no blocks from before the attach */
	/* 0 unless the interval follows the allocations. In a snapshot it is then the largest that
	 * was used, and `sample_bytes` is the mean over the bytes allocated. */
	uint64_t max_sample_bytes;
};

static inline bool coverage_has_calls(const struct coverage *coverage)
{
	return coverage->collection != NOT_COLLECTED;
}

static inline bool coverage_is_sampled(const struct coverage *coverage)
{
	return coverage->sample_bytes;
}

static inline bool coverage_is_paced(const struct coverage *coverage)
{
	return coverage->max_sample_bytes;
}

/* The interval to judge by where a bound must hold for every part of the run. */
static inline uint64_t coverage_coarsest_bytes(const struct coverage *coverage)
{
	return MAX(coverage->sample_bytes, coverage->max_sample_bytes);
}

static inline bool coverage_limits_sizes(const struct coverage *coverage)
{
	return coverage->min_size_bytes || coverage->max_size_bytes != UINT64_MAX;
}

/* Whether every block is tracked, so that temporary blocks and unknown frees can be told. */
static inline bool coverage_is_whole(const struct coverage *coverage)
{
	return !coverage_is_sampled(coverage) && !coverage_limits_sizes(coverage);
}

static inline enum mode coverage_mode(const struct coverage *coverage)
{
	if (coverage->collection == COLLECTED_BY_GATE)
		return MODE_INJECT;
	return coverage_is_sampled(coverage) ? MODE_SAMPLED : MODE_EXACT;
}

static inline enum collection mode_collection(enum mode mode)
{
	return mode == MODE_INJECT ? COLLECTED_BY_GATE : COLLECTED_BY_UPROBES;
}

/* What --focus and --ignore left out. Only `stacks`, `mappings` and `touches` are filtered. */
struct stack_filter {
	char *focus; /* both NULL if nothing is filtered */
	char *ignore;
	int64_t hidden_mapped_bytes;
	int64_t hidden_shared_bytes; /* the part that is not private, or NOT_MEASURED */
};

/* Owns locations, modules and their strings; see snapshot/name_pool.h. */
struct name_pool;

/* Nothing points to a direct leak, and only leaked blocks point to an indirect one. Of a cycle
 * that nothing else leads to, the oldest block is direct. */
struct leaked {
	int64_t blocks;
	int64_t bytes;
	int64_t indirect_blocks;
	int64_t indirect_bytes;
};

/* Where a chain of pointers starts. If several lead to a block, the earliest kind is named. */
enum root_kind {
	ROOT_NONE,
	ROOT_GLOBAL,
	ROOT_THREAD, /* its stack or thread-local storage */
	ROOT_EPOLL,
	ROOT_UNTRACKED, /* a direct mapping, or a block that is not tracked */
	ROOT_REGISTER,
	ROOT_KERNEL, /* other than for epoll */
};

/* What holds most of a stack's reachable bytes. */
struct leak_holder {
	enum root_kind root; /* ROOT_NONE unless the stack is among the largest */
	uint32_t tid;	     /* for a thread or register, else 0 */
	const char *global;  /* demangled, or NULL */
	const char *module;  /* of a global, else NULL */
	uint32_t via_node;   /* the nearest other stack on the chain, or NO_NODE */
	enum stack_end via_end;
};

struct stack_leaks {
	uint32_t node;
	enum stack_end end;
	struct leaked leaked;
	int64_t suppressed_blocks;
	int64_t suppressed_bytes;
	int64_t reachable_blocks;
	int64_t reachable_bytes;
	struct leak_holder holder;
};

/* A merged entry has the last that applies to any of its processes. Warnings give the reasons. */
enum scan_state {
	SCAN_WHOLE,
	SCAN_SUBSET,   /* of the blocks that the user chose, by sampling or by size */
	SCAN_DEGRADED, /* some blocks could not be judged */
	SCAN_FAILED,   /* a process was not scanned */
};

struct leak_scan {
	enum scan_state state;
	uint32_t processes; /* that were scanned; with none, there are no figures */
	uint64_t time_ns;   /* since the start of the run */
	uint64_t held_ns;   /* the longest that a process was stopped */
	int64_t read_bytes;
	GArray *stacks;	     /* struct stack_leaks, in the order of leak_scan_sort */
	GStringChunk *names; /* of the holders */
};

/* One program in one process, or several added together. It owns all that it points to. */
struct process_snapshot {
	uint32_t pid;
	uint32_t ppid;
	uint32_t process_count; /* above 1 when merged; pid is then the first one's */
	char *comm;
	char **cmdline; /* ends with NULL */
	char *allocator;
	struct coverage coverage;
	struct stack_filter filter;
	bool is_difference; /* figures are changes since `since_ns` into the run */
	bool is_comparison; /* such a difference, but from another run; since_ns is 0 */
	bool has_touches;   /* its page faults were followed */
	uint64_t since_ns;
	uint64_t duration_ns;
	double estimated_slowdown; /* 0.08 is 8% slower; NAN if not measured */
	double probe_cores;	   /* the probes' time, in cores; NAN if not measured */
	struct process_end end;

	struct usage totals;
	int64_t reallocs;
	int64_t live_bytes_error; /* one standard error under sampling, else NOT_MEASURED */
	struct trend trend;
	uint64_t trend_window_ns; /* verdicts cover this last part of the run */
	struct quality quality;
	GArray *warnings; /* struct warning; every format shows them */
	struct memory memory;
	struct size_class size_classes[SIZE_CLASSES];
	struct leak_scan *leaks; /* the latest, or NULL; one reference */
	struct look *look;	 /* likewise; see snapshot/look.h */

	GArray *stacks;	  /* struct stack_stats */
	GArray *mappings; /* struct mapping_stats */
	GArray *touches;  /* struct touch_stats; none unless has_touches */
	GArray *threads;  /* struct thread_stats */
	GArray *timeline; /* struct timeline_point */

	/* In one run these two only grow, so an index means the same in every later snapshot. */
	GArray *nodes;		 /* struct stack_node */
	GPtrArray *locations;	 /* const struct location *, kept alive by `names` */
	struct name_pool *names; /* one reference */
};

struct snapshot {
	int64_t wall_time_ns; /* since the Unix epoch */
	GPtrArray *processes; /* struct process_snapshot *, in the order they were first watched */
};

static inline const struct process_snapshot *snapshot_process(const struct snapshot *snapshot,
							      size_t index)
{
	return snapshot->processes->pdata[index];
}

static inline const struct stack_stats *process_stack(const struct process_snapshot *process,
						      size_t index)
{
	return &g_array_index(process->stacks, struct stack_stats, index);
}

static inline const struct mapping_stats *process_mapping(const struct process_snapshot *process,
							  size_t index)
{
	return &g_array_index(process->mappings, struct mapping_stats, index);
}

static inline const struct touch_stats *process_touch(const struct process_snapshot *process,
						      size_t index)
{
	return &g_array_index(process->touches, struct touch_stats, index);
}

static inline const struct stack_node *process_node(const struct process_snapshot *process,
						    uint32_t node)
{
	return &g_array_index(process->nodes, struct stack_node, node);
}

static inline const struct location *process_location(const struct process_snapshot *process,
						      uint32_t index)
{
	return process->locations->pdata[index];
}

/* Identifies a stack or a mapping's stack in every snapshot of one run. */
static inline uint64_t stack_key(uint32_t node, enum stack_end end)
{
	return (uint64_t)end << 32 | node;
}
