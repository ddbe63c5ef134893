#include "snapshot/figure_table.h"

#include <math.h>

#include "snapshot/look.h"

/* A row begins with the key, the member of RECORD, the unit, the kind and when it is measured. */
#define FIGURE(key_, member, unit_, kind_, when)                                                   \
	.key = (key_), .offset = offsetof(RECORD, member), .unit = UNIT_##unit_,                   \
	.kind = FIGURE_##kind_, .measured = MEASURED_##when

/* So that a new member cannot go without a row. The members fill `bytes`. */
#define CHECK_ROWS(rows, bytes)                                                                    \
	_Static_assert((rows) * sizeof(int64_t) == (bytes), "each member needs a row")
#define ROWS(list) (G_N_ELEMENTS(list) - 1)
#define BETWEEN(first, next) (offsetof(RECORD, next) - offsetof(RECORD, first))
#define FROM(first) (sizeof(RECORD) - offsetof(RECORD, first))

/* clang-format off */
#define RECORD struct usage
const struct figure usage_figures[] = {
	{ FIGURE("allocs", allocs, COUNT, COUNTER, ALWAYS), .pprof = "alloc_objects",
	  .name = "allocs", .title = "Allocations", .place = 4, .sort_key = 'A',
	  .meaning = "Calls that returned a block",
	  .prometheus = { "allocs_total", "Allocations since the attach." } },
	{ FIGURE("frees", frees, COUNT, COUNTER, ALWAYS),
	  .name = "frees", .title = "Frees", .place = 5,
	  .prometheus = { "frees_total", "Frees of tracked blocks." } },
	{ FIGURE("alloc_bytes", alloc_bytes, BYTES, COUNTER, ALWAYS), .pprof = "alloc_space",
	  .name = "allocated", .title = "Allocated", .place = 6, .sort_key = 'B',
	  .long_name = "bytes allocated", .meaning = "Bytes asked for, whether freed since or not",
	  .prometheus = { "allocated_bytes_total", "Bytes asked for." } },
	{ FIGURE("live_blocks", live_blocks, COUNT, HELD, ALWAYS), .pprof = "inuse_objects",
	  .name = "blocks", .title = "Live blocks", .place = 2,
	  .prometheus = { "live_blocks", "The number of such blocks." } },
	{ FIGURE("live_bytes", live_bytes, BYTES, HELD, ALWAYS), .pprof = "inuse_space",
	  .name = "live", .title = "Live", .place = 1, .sort_key = 'L',
	  .meaning = "Bytes allocated and not yet freed",
	  .prometheus = { "live_bytes", "Allocated since the attach, and not freed." } },
	{ FIGURE("peak_bytes", peak_bytes, BYTES, HELD, ALWAYS),
	  .name = "peak", .title = "Peak", .place = 3, .sort_key = 'P',
	  .meaning = "Bytes held when the heap was at its largest",
	  .prometheus = { "peak_bytes", "The most that was live at one time." } },
	{ FIGURE("temporary", temporary, COUNT, COUNTER, IF_WHOLE),
	  .name = "temporary", .title = "Temporary", .sort_key = 'T',
	  .meaning = "Blocks freed before their thread allocated another",
	  .if_unmeasured = "Temporary blocks are not counted under sampling or size limits." },
	{ 0 },
};
CHECK_ROWS(ROWS(usage_figures), sizeof(RECORD));
#undef RECORD

const struct figure growth_figure = {
	.unit = UNIT_RATE, .kind = FIGURE_READING, .name = "growth", .title = "Growth",
	.sort_key = 'G', .meaning = "The rate of the stacks that keep growing",
};

#define RECORD struct stack_stats
const struct figure stack_figures[] = {
	{ FIGURE("live_bytes_error", live_bytes_error, SIZE, ERROR, IF_SAMPLED),
	  .name = "error", .title = "Standard error" },
	{ FIGURE("min_size_bytes", min_size_bytes, SIZE, STATISTIC, SOMETIMES),
	  .json = { "size", "min" }, .name = "smallest", .title = "Smallest block" },
	{ FIGURE("max_size_bytes", max_size_bytes, SIZE, STATISTIC, SOMETIMES),
	  .json = { "size", "max" }, .name = "largest", .title = "Largest block" },
	{ FIGURE("min_lifetime_ns", min_lifetime_ns, TIME, STATISTIC, SOMETIMES),
	  .json = { "lifetime_ns", "min" } },
	{ FIGURE("mean_lifetime_ns", mean_lifetime_ns, TIME, STATISTIC, SOMETIMES),
	  .json = { "lifetime_ns", "mean" }, .name = "lifetime", .title = "Mean lifetime" },
	{ FIGURE("max_lifetime_ns", max_lifetime_ns, TIME, STATISTIC, SOMETIMES),
	  .json = { "lifetime_ns", "max" } },
	{ FIGURE("oldest_live_ns", oldest_live_ns, TIME, AGE, SOMETIMES),
	  .column = "oldest_live_at_ns", .name = "oldest", .title = "Oldest live block" },
	{ FIGURE("migrated_cpu", migrated_cpu, COUNT, COUNTER, SOMETIMES) },
	/* These compare a block with the one freed before it, which is seldom a sample too. */
	{ FIGURE("lifetime_overlaps", lifetime_overlaps, COUNT, COUNTER, IF_UNSAMPLED) },
	{ FIGURE("same_alloc_cpu", same_alloc_cpu, COUNT, COUNTER, IF_UNSAMPLED) },
	{ FIGURE("same_free_cpu", same_free_cpu, COUNT, COUNTER, IF_UNSAMPLED) },
	{ FIGURE("blocks_in_per_hour", blocks_in_per_hour, COUNT, STATISTIC, SOMETIMES), .is_newer = true },
	{ FIGURE("blocks_out_per_hour", blocks_out_per_hour, COUNT, STATISTIC, SOMETIMES), .is_newer = true },
	{ FIGURE("wait_ns", wait_ns, TIME, STATISTIC, SOMETIMES), .is_newer = true },
	{ 0 },
};
CHECK_ROWS(ROWS(stack_figures), FROM(live_bytes_error));
#undef RECORD

#define RECORD struct stack_leaks
const struct figure leak_figures[] = {
	{ FIGURE("blocks", leaked.blocks, COUNT, HELD, ALWAYS), .json = { "leaked" } },
	{ FIGURE("bytes", leaked.bytes, SIZE, HELD, ALWAYS), .json = { "leaked" } },
	{ FIGURE("indirect_blocks", leaked.indirect_blocks, COUNT, HELD, ALWAYS), .json = { "leaked" } },
	{ FIGURE("indirect_bytes", leaked.indirect_bytes, SIZE, HELD, ALWAYS), .json = { "leaked" } },
	{ FIGURE("suppressed_blocks", suppressed_blocks, COUNT, HELD, ALWAYS), .json = { "suppressed", "blocks" } },
	{ FIGURE("suppressed_bytes", suppressed_bytes, SIZE, HELD, ALWAYS), .json = { "suppressed", "bytes" } },
	{ FIGURE("reachable_blocks", reachable_blocks, COUNT, HELD, ALWAYS), .json = { "reachable", "blocks" } },
	{ FIGURE("reachable_bytes", reachable_bytes, SIZE, HELD, ALWAYS), .json = { "reachable", "bytes" } },
	{ 0 },
};
CHECK_ROWS(ROWS(leak_figures), BETWEEN(leaked, holder));
#undef RECORD

#define RECORD struct mapping_stats
const struct figure mapping_figures[] = {
	{ FIGURE("count", count, COUNT, HELD, ALWAYS) },
	{ FIGURE("live_bytes", live_bytes, BYTES, HELD, ALWAYS) },
	{ FIGURE("resident_bytes", resident_bytes, BYTES, HELD, SOMETIMES), .is_newer = true },
	{ 0 },
};
CHECK_ROWS(ROWS(mapping_figures), BETWEEN(count, trend));
#undef RECORD

#define RECORD struct touch_stats
const struct figure touch_figures[] = {
	{ FIGURE("resident_bytes", resident_bytes, BYTES, HELD, ALWAYS) },
	{ FIGURE("touched_bytes", touched_bytes, BYTES, COUNTER, ALWAYS) },
	{ 0 },
};
CHECK_ROWS(ROWS(touch_figures), BETWEEN(resident_bytes, trend));
#undef RECORD

#define RECORD struct thread_stats
const struct figure thread_figures[] = {
	{ FIGURE("allocs", allocs, COUNT, COUNTER, ALWAYS) },
	{ FIGURE("alloc_bytes", alloc_bytes, BYTES, COUNTER, ALWAYS) },
	{ FIGURE("freed_bytes", freed_bytes, BYTES, COUNTER, ALWAYS) },
	{ 0 },
};
CHECK_ROWS(ROWS(thread_figures), FROM(allocs));
#undef RECORD

#define RECORD struct size_class
const struct figure size_class_figures[] = {
	{ FIGURE("allocs", allocs, COUNT, COUNTER, ALWAYS) },
	{ FIGURE("live_blocks", live_blocks, COUNT, HELD, ALWAYS) },
	{ 0 },
};
CHECK_ROWS(ROWS(size_class_figures), sizeof(RECORD));
#undef RECORD

#define RECORD struct timeline_point
const struct figure timeline_figures[] = {
	{ FIGURE("live_bytes", live_bytes, BYTES, READING, ALWAYS) },
	{ FIGURE("rss_bytes", rss_bytes, SIZE, READING, SOMETIMES) },
	{ 0 },
};
CHECK_ROWS(ROWS(timeline_figures), FROM(live_bytes));
#undef RECORD

#define RECORD struct process_snapshot
const struct figure total_figures[] = {
	{ FIGURE("reallocs", reallocs, COUNT, COUNTER, SOMETIMES) },
	{ FIGURE("live_bytes_error", live_bytes_error, SIZE, ERROR, IF_SAMPLED) },
	{ 0 },
};
CHECK_ROWS(ROWS(total_figures), BETWEEN(reallocs, trend));

/* A loss at any time puts a change in doubt, so these do not subtract. */
const struct figure quality_figures[] = {
	{ FIGURE("dropped_allocs", quality.dropped_allocs, COUNT, READING, ALWAYS) },
	{ FIGURE("dropped_frees", quality.dropped_frees, COUNT, READING, ALWAYS) },
	{ FIGURE("dropped_mappings", quality.dropped_mappings, COUNT, READING, ALWAYS) },
	{ FIGURE("unknown_frees", quality.unknown_frees, COUNT, READING, IF_WHOLE) },
	{ FIGURE("uncertain_blocks", quality.uncertain_blocks, COUNT, READING, ALWAYS) },
	{ FIGURE("uncertain_bytes", quality.uncertain_bytes, BYTES, READING, ALWAYS),
	  .prometheus = { "uncertain_bytes", "Blocks whose free may have been lost." } },
	{ FIGURE("incomplete_stacks", quality.incomplete_stacks, COUNT, READING, ALWAYS) },
	{ 0 },
};
CHECK_ROWS(ROWS(quality_figures), BETWEEN(quality, quality.hit_memory_limit));

const struct figure memory_figures[] = {
	{ FIGURE("rss_bytes", memory.rss_bytes, SIZE, READING, SOMETIMES) },
	{ FIGURE("anon_bytes", memory.anon_bytes, SIZE, READING, SOMETIMES),
	  .prometheus = { "anon_bytes", "Anonymous memory, resident or swapped." } },
	{ FIGURE("anon_at_attach_bytes", memory.anon_at_attach_bytes, SIZE, READING, SOMETIMES) },
	{ FIGURE("pinned_page_bytes", memory.pinned_page_bytes, SIZE, READING, IF_UNSAMPLED) },
	{ FIGURE("shared_bytes", memory.shared_bytes, SIZE, READING, SOMETIMES), .is_newer = true,
	  .prometheus = { "shared_bytes", "Resident shared memory." } },
	{ FIGURE("unmapped_memfd_bytes", memory.unmapped_memfd_bytes, SIZE, READING, SOMETIMES), .is_newer = true },
	{ 0 },
};

const struct figure cgroup_figures[] = {
	{ FIGURE("cgroup_limit_bytes", memory.cgroup_limit_bytes, SIZE, SHARED, SOMETIMES) },
	{ FIGURE("cgroup_used_bytes", memory.cgroup_used_bytes, SIZE, SHARED, SOMETIMES) },
	{ 0 },
};
CHECK_ROWS(ROWS(memory_figures) + ROWS(cgroup_figures), BETWEEN(memory, memory.anon_trend));
#undef RECORD

/* A look's figures stay absolute in a difference, which has the change in struct growth. */
#define RECORD struct look
const struct figure look_figures[] = {
	{ FIGURE("rss_bytes", rss_bytes, SIZE, READING, SOMETIMES), .name = "resident",
	  .title = "Resident", .prometheus = { "resident_bytes", "Resident memory at the latest look." } },
	{ FIGURE("blocks", blocks, COUNT, READING, SOMETIMES), .name = "blocks", .title = "Blocks",
	  .prometheus = { "heap_blocks", "Blocks in the whole heap, also from before the attach." } },
	{ FIGURE("bytes", bytes, SIZE, READING, SOMETIMES), .name = "bytes", .title = "Bytes",
	  .prometheus = { "heap_bytes", "The usable size of those blocks, resident or not." } },
	{ FIGURE("unread_bytes", unread_bytes, SIZE, READING, ALWAYS), .name = "unread",
	  .title = "Unread", .meaning = "Parts of a heap that made no sense or were swapped out",
	  .prometheus = { "heap_unread_bytes", "Parts of a heap that could not be read as blocks." } },
	{ 0 },
};
CHECK_ROWS(ROWS(look_figures), sizeof(int64_t) + BETWEEN(blocks, growth));
#undef RECORD

/* The key and the metric are named for the member, and the meaning is also the metric's help. */
#define SHOWN(prefix, member, kind_, name_, title_, meaning_)                                      \
	FIGURE(#member, member, SIZE, kind_, SOMETIMES), .name = (name_), .title = (title_),       \
	.meaning = (meaning_), .prometheus = { prefix #member, meaning_ "." } /* NOLINT(bugprone-macro-parentheses) */

#define RECORD struct resident
#define PART(member, ...) SHOWN("resident_", member, READING, __VA_ARGS__)
const struct figure resident_figures[] = {
	{ PART(heap_in_use_bytes, "heap in use", "Heap in use", "Blocks that the program has not freed") },
	{ PART(heap_free_bytes, "free but kept", "Free but kept", "Freed memory that the allocator keeps") },
	{ PART(allocator_bytes, "allocator's own", "Allocator's own", "The allocator's headers and tables") },
	{ PART(stack_bytes, "stacks", "Stacks", "The threads' stacks") },
	{ PART(mapped_bytes, "direct mappings", "Direct mappings", "Anonymous memory in no heap that was read") },
	{ PART(data_bytes, "data", "Data", "Variables and relocations of the program and its libraries") },
	{ PART(shared_bytes, "shared", "Shared", "Shared memory") },
	{ PART(file_bytes, "files", "Files", "Code and other pages of mapped files") },
	{ PART(other_bytes, "other", "Other", "Resident memory that is none of the other parts") },
	{ PART(returnable_bytes, "returnable", "Returnable", "Free memory that a trim or purge would give back") },
	{ PART(huge_page_bytes, "huge pages", "In huge pages", "The process's own memory that is in huge pages") },
	{ PART(huge_free_bytes, "free in huge pages", "Free in huge pages", "Free but kept memory that is in huge pages") },
	{ SHOWN("", swapped_bytes, READING, "swapped", "Swapped", "Memory that is swapped out, and so not resident") },
	{ 0 },
};
CHECK_ROWS(ROWS(resident_figures), sizeof(RECORD));
CHECK_ROWS(RESIDENT_PARTS, offsetof(RECORD, returnable_bytes));
#undef PART
#undef RECORD

#define RECORD struct cgroup_usage
#define PART(member, ...) SHOWN("cgroup_", member, SHARED, __VA_ARGS__)
const struct figure cgroup_usage_figures[] = {
	{ PART(usage_bytes, "usage", "Usage", "All that is charged to the process's cgroup") },
	{ PART(working_set_bytes, "working set", "Working set", "The cgroup's usage less its inactive page cache") },
	{ PART(own_anon_bytes, "this process", "This process", "This process's anonymous memory in the cgroup") },
	{ PART(other_anon_bytes, "other processes", "Other processes", "Other processes' anonymous memory in the cgroup") },
	{ PART(page_cache_bytes, "page cache", "Page cache", "The cgroup's cached files") },
	{ PART(shmem_bytes, "shared memory", "Shared memory", "The cgroup's shared memory and tmpfs files") },
	{ PART(kernel_bytes, "kernel", "Kernel", "The kernel's memory for the cgroup, and whatever is left") },
	{ 0 },
};
CHECK_ROWS(ROWS(cgroup_usage_figures), sizeof(RECORD));
CHECK_ROWS(CGROUP_FIRST_PART, offsetof(RECORD, own_anon_bytes));
#undef PART
#undef RECORD

#define RECORD struct arena_stats
const struct figure arena_figures[] = {
	{ FIGURE("threads", threads, COUNT, READING, SOMETIMES), .name = "threads", .title = "Threads" },
	{ FIGURE("decay_ms", decay_ms, COUNT, STATISTIC, SOMETIMES) },
	{ 0 },
};
CHECK_ROWS(ROWS(arena_figures), BETWEEN(threads, resident));
#undef RECORD

#define RECORD struct growth
const struct figure grown_figures[] = {
	{ FIGURE("grown_blocks", grown_blocks, COUNT, READING, SOMETIMES),
	  .name = "more blocks", .title = "Change in blocks" },
	{ FIGURE("grown_bytes", grown_bytes, BYTES, READING, SOMETIMES),
	  .name = "grown", .title = "Change in bytes" },
	{ 0 },
};
CHECK_ROWS(ROWS(grown_figures), offsetof(RECORD, trend));
#undef RECORD

#define BLOCKS_AND_BYTES                                                                           \
	{ FIGURE("blocks", blocks, COUNT, READING, ALWAYS), .name = "blocks", .title = "Blocks" }, \
	{ FIGURE("bytes", bytes, SIZE, READING, ALWAYS), .name = "bytes", .title = "Bytes" }

#define RECORD struct type_stats
const struct figure type_figures[] = {
	BLOCKS_AND_BYTES,
	{ FIGURE("unreachable_blocks", unreachable_blocks, COUNT, READING, SOMETIMES),
	  .name = "lost blocks", .title = "Unreachable blocks" },
	{ FIGURE("unreachable_bytes", unreachable_bytes, SIZE, READING, SOMETIMES),
	  .name = "lost", .title = "Unreachable" },
	{ 0 },
};
CHECK_ROWS(ROWS(type_figures), BETWEEN(blocks, growth));
#undef RECORD

#define RECORD struct holder_stats
const struct figure holder_figures[] = {
	{ FIGURE("retained_blocks", retained_blocks, COUNT, READING, ALWAYS),
	  .name = "blocks", .title = "Retained blocks" },
	{ FIGURE("retained_bytes", retained_bytes, SIZE, READING, ALWAYS),
	  .name = "retained", .title = "Retained", .meaning = "What would be freed if it let go" },
	{ 0 },
};
CHECK_ROWS(ROWS(holder_figures), BETWEEN(retained_blocks, growth));
#undef RECORD

#define RECORD struct holding
const struct figure holding_figures[] = {
	BLOCKS_AND_BYTES,
	{ FIGURE("older_blocks", older_blocks, COUNT, READING, SOMETIMES),
	  .name = "older blocks", .title = "Blocks from before the attach" },
	{ FIGURE("older_bytes", older_bytes, SIZE, READING, SOMETIMES),
	  .name = "older", .title = "Bytes from before the attach" },
	{ 0 },
};
CHECK_ROWS(ROWS(holding_figures), BETWEEN(blocks, growth));
#undef RECORD

#define RECORD struct branch
const struct figure branch_figures[] = {
	BLOCKS_AND_BYTES,
	{ FIGURE("retained_bytes", retained_bytes, SIZE, READING, ALWAYS),
	  .name = "retained", .title = "Retained" },
	{ 0 },
};
CHECK_ROWS(ROWS(branch_figures), FROM(blocks));
#undef RECORD
/* clang-format on */

const struct figure *const process_figures[] = { total_figures, quality_figures, memory_figures,
						 cgroup_figures, NULL };

const struct figure *usage_figure_shown(unsigned index)
{
	for (unsigned i = 0; i < ROWS(usage_figures); i++) {
		if ((usage_figures[i].place ?: i + 1) == index + 1)
			return &usage_figures[i];
	}
	return NULL;
}

static inline void add_one(const struct figure *figure, void *sum, const void *more)
{
	int64_t a = figure_get(figure, sum), b = figure_get(figure, more);
	int64_t both = NOT_MEASURED;

	if (figure->kind == FIGURE_AGE)
		both = MAX(a, b);
	else if (figure->kind == FIGURE_ERROR && a != NOT_MEASURED && b != NOT_MEASURED)
		both = llround(hypot((double)a, (double)b));
	else if (figure->kind != FIGURE_SHARED && figure->kind != FIGURE_STATISTIC)
		both = figure_add(a, b);
	figure_set(figure, sum, both);
}

void figures_add(const struct figure *list, void *sum, const void *more)
{
	FOR_EACH_FIGURE(figure, list)
		add_one(figure, sum, more);
}

/* The functions' totals call it for each frame of each stack. Unrolled, it reads no table. */
void usage_add(struct usage *sum, const struct usage *more)
{
#pragma GCC unroll 16
	for (size_t i = 0; i < ROWS(usage_figures); i++)
		add_one(&usage_figures[i], sum, more);
}

static bool subtracts(const struct figure *figure)
{
	return figure->kind == FIGURE_COUNTER || figure->kind == FIGURE_HELD;
}

void figures_subtract(const struct figure *list, void *now, const void *then)
{
	FOR_EACH_FIGURE(figure, list) {
		int64_t later = figure_get(figure, now), earlier = figure_get(figure, then);
		if (subtracts(figure))
			figure_set(figure, now, figure_subtract(later, earlier));
		else if (figure->kind == FIGURE_STATISTIC)
			figure_set(figure, now, NOT_MEASURED);
	}
}

void figures_reset(const struct figure *list, void *record)
{
	FOR_EACH_FIGURE(figure, list) {
		bool is_counted = subtracts(figure) || figure->measured == MEASURED_ALWAYS;
		figure_set(figure, record, is_counted ? 0 : NOT_MEASURED);
	}
}

void figures_limit_to(const struct figure *list, void *record, const struct coverage *coverage)
{
	const bool lacks[MEASURED_SOMETIMES + 1] = {
		[MEASURED_IF_WHOLE] = !coverage_is_whole(coverage),
		[MEASURED_IF_UNSAMPLED] = coverage_is_sampled(coverage),
		[MEASURED_IF_SAMPLED] = !coverage_is_sampled(coverage),
	};

	FOR_EACH_FIGURE(figure, list) {
		if (lacks[figure->measured])
			figure_set(figure, record, NOT_MEASURED);
	}
}

bool figures_are_zero(const struct figure *list, const void *record)
{
	FOR_EACH_FIGURE(figure, list) {
		if (figure_get(figure, record) && figure_get(figure, record) != NOT_MEASURED)
			return false;
	}
	return true;
}
