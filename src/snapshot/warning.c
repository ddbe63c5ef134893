#include "snapshot/warning.h"

#include <inttypes.h>

#include "base/units.h"

#define UNPROBED "an allocator that is not probed (name it with --allocator)."
#define UNCERTAIN                                                                                  \
	", so {size0} in {count1} block{s1} may or may not be live. That memory is counted as "    \
	"uncertain, and is in no live figure or verdict. "

/* {size0}, {count0}, {time0} and {plain0} print the first number, and {s0} makes a plural of it.
 * {0:a|b} chooses by it. {name0} is the first name, and {drops0} lists the first three numbers. */
static const char *const wordings[WARNING_KINDS] = {
	[WARNING_SENTENCE] = "{name0}",
	[WARNING_OF_PROCESS] = "Process {plain0}: {name0}",
	[WARNING_IN_BASE] = "In the base: {name0}",
	[WARNING_MORE_LIKE_THESE] = "Further warnings like these are left out.",
	[WARNING_MORE_PROCESSES] =
		"{plain0} more processes have warnings, which a run without --merge shows.",

	[WARNING_DROPS] = "The figures are inexact: heapwatch {3:fell behind the target|ran out of "
			  "memory or fell behind} and dropped {drops0}. Raise --ring-size, or send "
			  "fewer events with {4:|a larger }--sample-bytes.",
	[WARNING_TOO_MANY_THREADS] =
		"The figures are inexact: the targets have more threads than heapwatch's table "
		"holds, so it dropped {drops0}. Watch fewer processes at once.",
	[WARNING_FREES_LOST] = "Frees were lost" UNCERTAIN
			       "Raise --ring-size, or send fewer events with --sample-bytes.",
	[WARNING_FREES_UNSEEN] =
		"Some frees could not be seen" UNCERTAIN
		"The probes were off for a time, a heap from before the attach was destroyed "
		"(launch the program under heapwatch), or it frees through code that is not probed "
		"(build it without inlining its allocator).",
	[WARNING_MEMORY_LIMIT] = "heapwatch reached its memory limit and stopped taking new blocks "
				 "and stacks, so the figures are inexact and too low. Raise "
				 "--max-memory, or track fewer blocks with --sample-bytes.",
	[WARNING_NO_ALLOCATIONS] =
		"No allocations were seen, so this report cannot tell whether memory leaks. The "
		"process may have been idle (watch it for longer, under load),{0:| it may allocate "
		"too little to be sampled (lower --sample-bytes),}{1:| its blocks may lie outside "
		"--min-size and --max-size,} or it may use " UNPROBED,
	[WARNING_UNSEEN_GROWTH] =
		"Anonymous memory grew by {size0} while the probes saw only {size1} allocated. The "
		"process may be filling memory that it already had or has reserved,{2:| allocating "
		"blocks outside --min-size and --max-size,} or using " UNPROBED,
	[WARNING_UNMAPPED_MEMFDS] =
		"The process holds {size0} in memfds that it keeps open and has not mapped. That "
		"memory is not in its RSS and has no stack; `ls -lL /proc/PID/fd` shows their "
		"sizes.",
	[WARNING_UNKNOWN_PYTHON] = "Stacks have no Python frames: {name0} is {0:|older than Python "
				   "3.9|Python 3.{plain1}|a "
				   "prerelease of Python 3.{plain1}|a free-threaded build|a debug "
				   "build|not laid out like "
				   "other builds of Python 3.{plain1}}. heapwatch reads ordinary "
				   "builds of CPython 3.9 to 3.14.",
	[WARNING_BROKEN_STACKS] =
		"{plain0}% of allocations have a stack that stops early, so their outer callers "
		"are missing. The usual cause is code with neither unwind tables nor frame "
		"pointers: build it with -fasynchronous-unwind-tables, or have its JIT keep frame "
		"pointers.",
	[WARNING_ESTIMATES] =
		"The figures are estimates, from one sample in every {size0} allocated{4:| on "
		"average}; a stack "
		"that holds less may not show.{1:| The change in the live total is within {size2}, "
		"19 times in 20.| The live total of {size3} is within {size2}, 19 times in 20.| No "
		"sample is live, so the live total is under {size2}, 19 times in 20.}{4: Lower "
		"--sample-bytes for closer figures.|}",
	[WARNING_FILTERED] = "Filtered by{3:| --focus '{name0}'}{4:| --ignore '{name1}'}: {count0} "
			     "of {count1} stacks remain, with {size2} live. Totals, memory, "
			     "threads, sizes and the timeline still cover the whole process.",
	[WARNING_OTHER_COVERAGE] =
		"{0:The two runs do not cover the same blocks: one was launched and one attached "
		"to, "
		"or their filters differ. Part of the change is due to that|The base is only a "
		"look at the heap, so there are no calls to compare}.",
	[WARNING_OTHER_PROCESS_COUNT] = "The runs add up different numbers of processes (--merge): "
					"{plain0} here, and {plain1} in the base.",
	[WARNING_OTHER_BUILD] = "Some code is not of the same build in both runs. Its frames are "
				"matched by function, so a row may add up calls from several "
				"lines, and frames with no name may not match.",
	[WARNING_ONLY_IN_BASE] = "Only the base has this process.",
	[WARNING_NOT_IN_BASE] = "The base lacks this process.",

	[WARNING_NO_ALLOCATOR] = "No allocator was probed in this program: it has none that "
				 "heapwatch supports (see --allocator), or ended first.",
	[WARNING_ONLY_PAGES] = "No allocator was probed, so this report has no blocks, and cannot "
			       "tell a leak from memory in use: {name0}.",
	[WARNING_NO_TOUCHES] = "The stacks that first touch pages are not known, because {name0}.",
	[WARNING_TOUCHES_MISSED] =
		"{0:Some page faults were dropped|Page faults cost more than the budget, and were "
		"no longer followed}, so the figures of --view touches are too low. {0:Raise "
		"--ring-size|Raise --budget}.",
	[WARNING_SMALL_OBJECTS] = "Python objects of up to 512 bytes have no lines here{0:|, "
				  "because pymalloc could not be wrapped}. The look at the heap "
				  "counts them{0:, and --inject gives their lines|}.",
	[WARNING_SMALL_OBJECTS_MISSED] = "Python objects of up to 512 bytes were not seen for a "
					 "moment after the interpreter set up its allocator.",
	[WARNING_NO_GATE] = "This program had no gate: it ended or called exec before one could be "
			    "put in, or has no supported allocator.",
	[WARNING_GAP] = "Allocations were not seen for {time0} after {1:the fork|the exec|{name0} "
			"was loaded|an allocator was loaded again|the allocator's code was "
			"changed|the thread that the probes were attached through exited|the "
			"kernel removed the probes|a thread woke}.",
	[WARNING_GAP_AFTER_FORK] = "Allocations were not seen for a moment after the fork.",
	[WARNING_PARTLY_PROBED] = "Some allocations are not seen: {name0}.",
	[WARNING_WITHDRAWN] = "Allocations and frees are no longer seen: {name0}.",
	[WARNING_GATE_BYPASSED] =
		"Some calls were not seen while another tracer had a probe in the allocator.",
	[WARNING_OVER_BUDGET] = "heapwatch detached early: {name0}.",
	[WARNING_LATE_EXEC] =
		"The process's exec was noticed late, so some calls of the new program are counted "
		"under the old one. If events were dropped, raise --ring-size.",
	[WARNING_UNPROFILED_CHILDREN] =
		"Child process{0:||es} {name0}{1:| and {plain1} more} {0:|was|were} not "
		"{2:profiled; use --follow-forks for that|counted here; any that a watch matches "
		"has its own report|profiled: probes could not be placed, or not in time|profiled: "
		"heapwatch reached its memory limit. Raise --max-memory, or use --merge}.",
	[WARNING_MISSED_FORKS] = "The kernel skipped heapwatch at some forks on this host, so a "
				 "child that ended at once may be missing from this report.",
	[WARNING_MISSED_CALLS] = "The kernel skipped heapwatch at some calls of the allocator.",
	[WARNING_TOO_MANY_DESCENDANTS] =
		"The targets had over {plain0} descendants at once, so the children of some are "
		"missing from this report. Watch fewer at once.",

	[WARNING_UNSEEN_ALLOCATIONS] = "Blocks allocated by {name0} are not seen.",
	[WARNING_UNSEEN_FREES] =
		"If the program calls {name0}, the blocks that it holds then become uncertain.",
	[WARNING_UNSEEN_RESULTS] = "Some blocks allocated by {name0} may not be seen.",
	[WARNING_REPEATED_FREES] = "Some calls of {name0} also count as unknown frees.",
	[WARNING_NO_FREE] = "There is no {name0}free beside {name0}malloc, so its blocks count as "
			    "live unless another function that is probed frees them.",

	[WARNING_NOT_SCANNED] = "Not scanned for leaks: {name0}.",
	[WARNING_MORE_NOT_SCANNED] = "{plain0} more processes were not scanned.",
	[WARNING_CHILDREN_NOT_SCANNED] =
		"Children that were not profiled were not scanned for leaks.",
	[WARNING_SCAN_OF_SAMPLES] =
		"Only sampled blocks were judged, and they are counted as they are, so far more "
		"may have leaked.",
	[WARNING_SCAN_OF_SIZES] = "Only blocks within the size limits were judged.",
	[WARNING_SCAN_MISSED_CALLS] = "Some calls were not seen, so some blocks could not be "
				      "judged. The leaks shown are certain, but there may be more.",
	[WARNING_SCAN_LEFT_OUT] =
		"{count0} of the blocks may have been freed unseen, and were left out.",
	[WARNING_SCAN_STALE_POINTERS] = "Freed memory could not be told from untracked blocks, so "
					"a stale pointer in it may hide a leak.",
	[WARNING_SCAN_LACKS_ROOTS] =
		"No pointer was found to {count0} of the blocks of process {plain1}, but they were "
		"not judged, because {name0}. Scan it again.",
	[WARNING_BAD_SUPPRESSIONS] = "The suppressions in {name0} were not used: {name1}.",

	[WARNING_SYSPROF_LOG] = "Sysprof recorded this log. It misses direct mmap, blocks of no "
				"bytes, and resizes in place.",
	[WARNING_MISSING_BINARY] = "{name0} is missing or is another build, so its frames have no "
				   "names. Replay needs the binaries that ran.",

	[WARNING_NO_LOOK] =
		"heapwatch could not look at the memory that was already there: {name0}.",
	[WARNING_LOOKS_ALONE] =
		"The probes came off after {time0}, so the stacks and their figures cover only "
		"that time. What the memory holds, and how that grew, covers all {time1}.",
	[WARNING_NO_LOOK_IN_BASE] =
		"{0:The base has no earlier look at the whole heap|The two looks did not go "
		"equally deep}, "
		"so types and holders are shown as they are, and not as changes.",
	[WARNING_OTHER_PROGRAM] = "The base is of {name0}, and this is {name1}. If those are "
				  "different programs, the changes are not growth.",
	[WARNING_LOOK_CUT_SHORT] =
		"The process ended, or called exec, during the look. {0:Only its pages were "
		"counted, so its heap is among the other memory|The totals and types are whole, "
		"but there are no holders}.",
	[WARNING_UNKNOWN_ALLOCATOR] =
		"No heap of glibc, jemalloc, gperftools or mimalloc was found, so there are no "
		"blocks, types or holders. Either the process has allocated nothing yet, or it has "
		"another allocator, whose memory counts as direct mappings.",
	[WARNING_HEAP_UNREAD] =
		"{size0} of the heap could not be read as blocks, because {1:a thread was inside "
		"the allocator, or its records are damaged or missing|it was changing, or is "
		"damaged or swapped out}. The figures may lack blocks there, and what is resident "
		"of it counts as other memory.",
	[WARNING_HEAP_CHANGED] =
		"{size0} of its pages came or went while the heap was read, so the figures may be "
		"off by about as much. A look with --leaks is of one moment.",
	[WARNING_SWAP_UNREAD] = "{size0} is swapped out, and was not read, since that would bring "
				"it back. Blocks there may be missing, or have no type or holder.",
	[WARNING_NO_HOLDERS] =
		"There are no holders, and containers are not told from their contents, because "
		"that needs over {size0} for {count1} blocks. Raise --max-memory.",
	[WARNING_NOT_JUDGED] = "No block is called unreachable, because {name0}.",
	[WARNING_KERNEL_ROOTS_UNREAD] =
		"{0:A core lacks|Without BPF heapwatch cannot read all} the pointers that a "
		"process leaves with the kernel, as for {0:epoll or io_uring|a signal stack or "
		"mq_notify}. A block that only those lead to counts as unreachable.",
	[WARNING_FILES_MISSING] = "{count0} file{s0} of the program could not be read, such as "
				  "{name0}, so classes and globals from there have no names.{1:| "
				  "Pass the folder that holds the very same files with --root.}",
	[WARNING_CORE_CUT] =
		"The core is cut short, and lacks {size0} of memory, so the figures are too low. "
		"Raise `ulimit -c`, or free some disk space, and dump it again.",
	[WARNING_CORE_BLANK] = "The core has no pages for {size0} of writable mappings. If the "
			       "program kept them out of it, with MADV_DONTDUMP, then what only "
			       "they point to counts as unreachable.",
	[WARNING_CORE_FILTERED] =
		"The core leaves out {size0} of writable mappings, by coredump_filter or "
		"MADV_DONTDUMP, so whatever they held is missing.",
	[WARNING_CORE_UNCHECKED] =
		"The core lacks the first page of {name0}, so heapwatch cannot check that this is "
		"the build that ran. If it is not, names are wrong. Bit 0x10 of coredump_filter "
		"keeps those pages.",
};

static void list_drops(GString *text, const int64_t *counts)
{
	static const char *const events[] = { "allocation", "free", "mapping change" };

	for (size_t i = 0, start = text->len; i < G_N_ELEMENTS(events); i++) {
		if (counts[i] > 0)
			g_string_append_printf(text, "%s%s %s%s", text->len > start ? ", " : "",
					       units_count(counts[i]).text, events[i],
					       counts[i] == 1 ? "" : "s");
	}
}

static void fill_field(GString *text, const char *field, int index,
		       const struct warning_values *values)
{
	int64_t number = values->numbers[index];

	if (g_str_has_prefix(field, "size"))
		g_string_append(text, units_size(number).text);
	else if (g_str_has_prefix(field, "count"))
		g_string_append(text, units_count(number).text);
	else if (g_str_has_prefix(field, "time"))
		g_string_append(text, units_time(number).text);
	else if (g_str_has_prefix(field, "plain"))
		g_string_append_printf(text, "%" PRId64, number);
	else if (g_str_has_prefix(field, "name"))
		g_string_append(text, values->names[index] ?: "");
	else if (g_str_has_prefix(field, "drops"))
		list_drops(text, values->numbers);
	else if (number != 1)
		g_string_append_c(text, 's');
}

/* Returns where it stopped: at the end of the wording, or of one of its choices. */
static const char *fill(GString *text, const char *at, const struct warning_values *values)
{
	for (; !strchr("|}", *at); at++) {
		if (*at != '{') {
			g_string_append_c(text, *at);
		} else if (g_ascii_isdigit(at[1])) {
			/* A number beyond the choices takes the last. */
			int64_t wanted = values->numbers[at[1] - '0'];
			size_t start = text->len, end = start;
			at += 2;
			for (int64_t choice = 0; *at != '}'; choice++) {
				at = fill(g_string_truncate(text, choice <= wanted ? start : end),
					  at + 1, values);
				end = choice <= wanted ? text->len : end;
			}
			g_string_truncate(text, end);
		} else {
			const char *field = at + 1;
			at = strchr(field, '}');
			fill_field(text, field, at[-1] - '0', values);
		}
	}
	return at;
}

static void clear_warning(void *warning)
{
	g_free(((struct warning *)warning)->text);
}

GArray *warnings_new(void)
{
	GArray *warnings = g_array_new(FALSE, TRUE, sizeof(struct warning));
	g_array_set_clear_func(warnings, clear_warning);
	return warnings;
}

void warnings_add(GArray *warnings, enum warning_kind kind, struct warning_values values)
{
	GString *text = g_string_new(NULL);
	fill(text, wordings[kind], &values);

	struct warning warning = { kind, .text = g_string_free(text, FALSE) };
	memcpy(warning.numbers, values.numbers, sizeof(warning.numbers));
	g_array_append_val(warnings, warning);
}

void warnings_add_copy(GArray *warnings, const struct warning *warning)
{
	struct warning copy = *warning;
	copy.text = g_strdup(warning->text);
	g_array_append_val(warnings, copy);
}

void warnings_add_all(GArray *warnings, const GArray *more)
{
	for (guint i = 0; i < more->len; i++)
		warnings_add_copy(warnings, warning_at(more, i));
}

bool warnings_have(const GArray *warnings, const struct warning *warning)
{
	for (guint i = 0; i < warnings->len; i++) {
		if (g_str_equal(warning_at(warnings, i)->text, warning->text))
			return true;
	}
	return false;
}

/* A bare sentence goes by how it begins. */
static bool is_of_kind(const struct warning *warning, enum warning_kind kind)
{
	const char *wording = wordings[kind];
	return warning->kind == kind || (warning->kind == WARNING_SENTENCE && *wording != '{' &&
					 !strncmp(warning->text, wording, strcspn(wording, "{")));
}

bool warnings_remove(GArray *warnings, enum warning_kind kind)
{
	guint count = warnings->len;

	for (guint i = count; i-- > 0;) {
		if (is_of_kind(warning_at(warnings, i), kind))
			g_array_remove_index(warnings, i);
	}
	return warnings->len < count;
}
