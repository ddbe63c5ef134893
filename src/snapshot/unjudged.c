#include "snapshot/unjudged.h"

#include "snapshot/figures.h"

#define DWARFS 10
#define NOTABLE_BYTES (4 << 20)
/* Code with no symbols cannot show that it is no allocator, so less will do. */
#define NOTABLE_UNNAMED_BYTES (256 << 10)
#define BLOCK_OVERHEAD_BYTES 32
#define NEAR_FRAMES 3

/* Names are matched in lower case. */
static const char *const c_libraries[] = { "libc.so*", "libc-*", "ld-*", NULL };
static const char *const allocator_words[] = { "*alloc*", "*arena*", "*heap*", "*pool*", NULL };
static const char *const mapping_calls[] = { "*mmap", "*mmap64", "*mremap", "syscall", NULL };
static const char *const break_calls[] = { "brk", "sbrk", "*_brk", "*_sbrk", "syscall", NULL };
static const char *const library_start[] = { "__libc_setup_tls", "_dl_early_allocate", NULL };
static const char *const other_uses[] = {
	"*pthread_create*", "py*", "_py*", "runtime.*", "v8::*", "os::*", NULL
};
static const char *const entry_points[] = { "main", "py_*main", NULL };

enum maker {
	MAKER_OTHER,
	MAKER_ALLOCATOR, /* by its name */
	MAKER_UNNAMED,
	MAKERS,
};

static bool is_any(const char *name, const char *const *patterns)
{
	g_autofree char *lower = g_ascii_strdown(name ?: "", -1);

	while (*patterns && !g_pattern_match_simple(*patterns, lower))
		patterns++;
	return *patterns;
}

static bool names_any(const struct location *location, const char *const *patterns)
{
	for (uint32_t i = 0; i < location->symbol_count && !location_is_interpreted(location);
	     i++) {
		if (is_any(location->symbols[i].function, patterns))
			return true;
	}
	return false;
}

static const struct location *location_of(const struct process_snapshot *process, uint32_t node)
{
	return process_location(process, process_node(process, node)->location);
}

static bool is_in_known_library(const struct process_snapshot *process, uint32_t node)
{
	g_autofree char *file = g_path_get_basename(location_of(process, node)->module->path);
	return is_any(file, c_libraries) ||
	       (process->allocator && strstr(file, process->allocator));
}

static bool stack_names_any(const struct process_snapshot *process, uint32_t node, unsigned frames,
			    const char *const *patterns)
{
	for (; node != NO_NODE && frames--; node = process_node(process, node)->caller) {
		if (names_any(location_of(process, node), patterns))
			return true;
	}
	return false;
}

static enum maker maker_of(const struct process_snapshot *process, uint32_t node)
{
	if (node != NO_NODE &&
	    (is_in_known_library(process, node) ||
	     stack_names_any(process, node, 1, mapping_calls)) &&
	    process_node(process, node)->caller != NO_NODE)
		node = process_node(process, node)->caller;

	if (node == NO_NODE || is_in_known_library(process, node) ||
	    stack_names_any(process, node, UINT_MAX, other_uses))
		return MAKER_OTHER;
	if (!location_of(process, node)->symbols[0].function)
		return MAKER_UNNAMED;
	return stack_names_any(process, node, NEAR_FRAMES, allocator_words) ? MAKER_ALLOCATOR
									    : MAKER_OTHER;
}

/* Whoever moves the break hands out its memory, under any name. A static C library also takes its
 * first thread's storage from there. */
static int64_t bytes_from_break(const struct process_snapshot *process)
{
	int64_t bytes = 0;

	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		uint32_t node = mapping->kind == MAPPING_BREAK ? mapping->node : NO_NODE;
		while (node != NO_NODE && stack_names_any(process, node, 1, break_calls))
			node = process_node(process, node)->caller;
		if (node != NO_NODE && !is_in_known_library(process, node) &&
		    !stack_names_any(process, node, NEAR_FRAMES, library_start))
			bytes += mapping->live_bytes;
	}
	return bytes;
}

static bool has_symbols(const struct process_snapshot *process)
{
	for (guint i = 0; i < process->locations->len; i++) {
		if (names_any(process_location(process, i), entry_points))
			return true;
	}
	return false;
}

static int64_t if_notable(int64_t bytes, int64_t seen_bytes, int64_t least_bytes)
{
	return bytes >= least_bytes && bytes / DWARFS > seen_bytes ? bytes : 0;
}

static int64_t bytes_from_growth(const struct process_snapshot *process)
{
	const struct usage *heap = &process->totals;
	const struct coverage *coverage = &process->coverage;
	int64_t growth = process_anon_change(process);
	/* With size limits, the user has left out a part of the heap. */
	if (growth <= 0 || !coverage_has_calls(coverage) || coverage_limits_sizes(coverage))
		return 0;

	int64_t mapped[MAKERS] = { 0 };
	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		if (mapping->kind == MAPPING_ANONYMOUS)
			mapped[maker_of(process, mapping->node)] += mapping->live_bytes;
	}

	int64_t most_blocks = MIN(heap->allocs, heap->peak_bytes + heap->live_blocks);
	int64_t seen = heap->peak_bytes + most_blocks * BLOCK_OVERHEAD_BYTES;
	int64_t in_mappings =
		if_notable(MIN(growth, mapped[MAKER_UNNAMED]), seen, NOTABLE_UNNAMED_BYTES)
			?: if_notable(MIN(growth, mapped[MAKER_ALLOCATOR]), seen, NOTABLE_BYTES);
	/* Large unnamed mappings count even if they do not dwarf the heap: a library with its own
	 * allocator may use much of the C library's heap too. */
	int64_t unnamed = MIN(growth - seen, mapped[MAKER_UNNAMED]);
	if (!in_mappings && unnamed >= MAX(seen, NOTABLE_BYTES))
		return unnamed;
	if (in_mappings || !process->stacks->len)
		return in_mappings;

	/* In static arrays, or in memory from before the attach. */
	int64_t elsewhere = if_notable(growth - process_private_mapped_bytes(process),
				       MAX(seen, heap->alloc_bytes), NOTABLE_BYTES);
	return elsewhere && coverage->from_start && has_symbols(process) ? 0 : elsewhere;
}

int64_t process_unjudged_bytes(const struct process_snapshot *process)
{
	return bytes_from_break(process) + bytes_from_growth(process);
}
