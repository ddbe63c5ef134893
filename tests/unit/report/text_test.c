#include <criterion/criterion.h>
#include <signal.h>

#include "base/clock.h"
#include "report/formats/brief.h"
#include "report/formats/text.h"
#include "report/text/styled.h"
#include "report/views/stack_text.h"
#include "report/views/view_table.h"
#include "snapshot/difference.h"
#include "snapshot/figure_warnings.h"
#include "snapshot/filter.h"
#include "support/snapshot_builder.h"

#define MIB (INT64_C(1) << 20)
#define MAIN "main@svc.cpp:30 < __libc_start_main < _start"

static const struct trend growing = { VERDICT_GROWING, 61 * MIB };
static const struct trend steady = { VERDICT_STEADY, 0 };

static struct snapshot *snapshot;
static struct process_snapshot *process;
static struct report_options options;
static char *text;

static void setup(void)
{
	snapshot = snapshot_new();
	process = build_process(snapshot, 42, "svc");
	options = (struct report_options){ .limit = 10 };
}

static void teardown(void)
{
	g_free(text);
	snapshot_unref(snapshot);
}

TestSuite(text_report, .init = setup, .fini = teardown);

/* Every report in these tests must also fit the width, and hold no control character. */
static void write_report_of(const struct snapshot *from)
{
	g_free(text);
	text = render("text", from, options);

	g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
	cr_assert(g_utf8_validate(text, -1, NULL));
	cr_expect_not(g_regex_match_simple("[^\\n\\P{Cc}]", text, 0, 0), "%s", text);
	for (char **line = lines; *line; line++)
		cr_expect_leq(styled_width(*line), TEXT_WIDTH, "too wide: %s", *line);
}

static void write_report(void)
{
	write_report_of(snapshot);
}

static bool has(const char *pattern)
{
	return g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0);
}

#define EXPECT(pattern) cr_expect(has(pattern), "no /%s/ in:\n%s", pattern, text)
#define EXPECT_NO(pattern) cr_expect_not(has(pattern), "/%s/ is in:\n%s", pattern, text)

static void set_anon(int64_t before, int64_t now)
{
	process->memory.anon_at_attach_bytes = before;
	process->memory.anon_bytes = now;
}

Test(text_report, the_first_screen_tells_a_leak_from_a_cache)
{
	struct usage cache = held(40000, 44 * MIB);
	cache.allocs = 140000;
	cache.frees = 100000;
	struct stack_stats *put = build_stack(
		process, "operator new(unsigned long) < cache_put(int)@/src/svc.cpp:9 < " MAIN,
		cache);
	put->trend = (struct trend){ VERDICT_REPLACING, 900 * MIB };
	put->blocks_in_per_hour = put->blocks_out_per_hour = 360000;
	build_stack(process, "open_session@svc.cpp:11 < handle@svc.cpp:13 < " MAIN,
		    held(5460, 3 * MIB))
		->trend = growing;
	build_stack(process, "parse < " MAIN, (struct usage){ .allocs = 9, .frees = 9 });
	set_anon(80 * MIB, 83 * MIB);
	process->memory.rss_bytes = 90 * MIB;
	process->memory.rss_trend = (struct trend){ VERDICT_GROWING, 65 * MIB };
	process->estimated_slowdown = 0.08;
	write_report();

	cr_expect_str_eq(
		text,
		"svc (42)  glibc  exact  watched 60s  slowdown ~8%  nothing dropped\n"
		"\n"
		"Resident 90.0 MiB, +65 MiB/h;  anonymous memory +3.0 MiB since the attach\n"
		"Growing: #1 open_session, svc.cpp:11, +61 MiB/h (94% of it).\n"
		"Not growth: #2 cache_put, svc.cpp:9, which replaces older blocks as a full cache "
		"does.\n"
		"Next: --leaks tells whether anything still points to those blocks.\n"
		"Trends cover the last 30s of 60s.\n"
		"\n"
		"Allocated since the attach:  live 47.0 MiB in 45,460 blocks   peak 47.0 MiB   "
		"145,469 calls\n"
		"#       LIVE   BLOCKS  TREND      WHERE\n"
		"1    3.0 MiB    5,460  +61 MiB/h  open_session             svc.cpp:11\n"
		"     < handle svc.cpp:13 < main svc.cpp:30\n"
		"2   44.0 MiB   40,000  replacing  cache_put                svc.cpp:9  100 in, 100 "
		"out "
		"a second\n"
		"     < main svc.cpp:30\n"
		"\n"
		"2 of 3 stacks shown. -n 0 shows all, --view functions adds them up, --focus RE "
		"picks some.\n",
		"%s", text);
}

Test(text_report, what_grows_has_a_row_however_low_it_ranks)
{
	build_stack(process, "big", held(1, 90 * MIB))->trend = steady;
	build_stack(process, "middling", held(1, MIB))->trend = steady;
	build_stack(process, "leak", held(1, 100))->trend = growing;
	build_mapping(process, "mmap64 < grow_arena", 1, 4096)->trend =
		(struct trend){ VERDICT_GROWING, MIB };
	options.limit = 1;
	write_report();

	EXPECT("^Growing: #1 leak, \\+61 MiB/h; mappings from grow_arena, \\+1.0 MiB/h\\.$");
	EXPECT("^1 .* leak");
	EXPECT("^M1 .* grow_arena");
	EXPECT_NO("middling");
}

static struct usage freed_after_holding(int64_t bytes)
{
	return (struct usage){ .allocs = 1, .frees = 1, .alloc_bytes = bytes, .peak_bytes = bytes };
}

Test(text_report, after_an_exit_the_peak_is_the_answer_and_not_what_grew_for_a_phase)
{
	process->end = (struct process_end){ END_EXITED, 0 };
	build_stack(process, "parse < read_a", freed_after_holding(20 * MIB))->trend = steady;
	build_stack(process, "svc+0x10 < parse < read_b", freed_after_holding(20 * MIB));
	build_stack(process, "optimise", freed_after_holding(30 * MIB))->trend = steady;
	build_stack(process, "emit", freed_after_holding(MIB))->trend = growing;
	build_stack(process, "options", held(1, 100))->trend = steady;
	write_report();

	EXPECT("^Largest at the peak: parse, 40.0 MiB; optimise, 30.0 MiB\\.$");
	EXPECT("^1 stack grew, \\+61 MiB/h, but shrank again by the end");
	EXPECT_NO("Growing|emit");
}

Test(text_report, after_an_exit_leaks_and_large_growth_are_still_named)
{
	process->end = (struct process_end){ END_EXITED, 0 };
	build_stack(process, "leak", held(1, 100))->trend = growing;
	build_stack(process, "sessions", freed_after_holding(30 * MIB))->trend = growing;
	build_stack(process, "emit", freed_after_holding(MIB))->trend = growing;
	write_report();

	EXPECT("^1 other stack grew");
	EXPECT("^Growing: #1 leak, \\+61 MiB/h; sessions, \\+61 MiB/h until freed at the "
	       "end\\.$");
}

Test(text_report, a_class_s_own_operator_new_is_a_wrapper)
{
	build_stack(process, "ir::Value::operator new(unsigned long) < emit", held(1, MIB));
	write_report();
	EXPECT("^1 .* emit .*via .*operator new");
}

Test(text_report, a_call_site_with_no_name_is_one_function_though_two_runs_have_it)
{
	struct location site = { &(struct code_module){ BUILT_MODULE, NULL }, 0x10, 1,
				 &(struct symbol){ 0 } };
	struct location twin = site, other = site;
	other.offset++;
	g_ptr_array_add(process->locations, &site);
	g_ptr_array_add(process->locations, &twin);
	g_ptr_array_add(process->locations, &other);

	AUTO(function_index_free) struct function_index *index = function_index_new(process);
	cr_expect_eq(index->functions->len, 2);
}

Test(text_report, a_line_never_breaks_between_a_size_and_its_unit)
{
	g_autoptr(GPtrArray) lines = lines_new();

	lines_wrap(lines, "it holds 4.5 KiB.", 14, 0);
	cr_assert_eq(lines->len, 2);
	cr_expect_str_eq(lines->pdata[1], "4.5 KiB.");
}

Test(text_report, the_nearest_callers_are_whole_or_left_out)
{
	build_stack(process, "make < xmalloc < accept < serve < svc+0x10 < main", held(1, 1));
	AUTO(listing_free)
	struct listing *listing =
		listing_open(snapshot, &(struct listing_request){ .options = options });
	g_autofree char *narrow = stack_nearest_callers(listing, listing_row(listing, 0), 16);
	g_autofree char *wide = stack_nearest_callers(listing, listing_row(listing, 0), 80);

	cr_expect_str_eq(narrow, DIM " < accept" PLAIN);
	cr_expect_str_eq(wide, DIM " < accept < serve" PLAIN);
}

Test(text_report, a_large_slowdown_is_a_lower_bound)
{
	process->estimated_slowdown = 1;
	write_report();
	EXPECT("slowdown ~100%");
	process->estimated_slowdown = 1.5;
	write_report();
	EXPECT("slowdown at least 150%");
	process->estimated_slowdown = 3.9;
	write_report();
	EXPECT("slowdown at least 4x");
}

Test(text_report, an_empty_profile_never_looks_healthy)
{
	process->trend = steady;
	for (options.view = 0; options.view < VIEW_COUNT; options.view++) {
		write_report();
		EXPECT("No allocations were seen, so this says nothing about leaks");
		EXPECT_NO("is growing");
	}
	g_ptr_array_set_size(snapshot->processes, 0);
	write_report();
	EXPECT("No process has been watched");
}

Test(text_report, all_is_well_only_when_nothing_speaks_against_it)
{
	struct stack_stats *stack = build_stack(process, "f", held(1, 8));
	write_report();
	EXPECT("too early");

	stack->trend = steady;
	write_report();
	EXPECT("^No stack is growing\\.$");

	process->quality.dropped_allocs = 1200;
	write_report();
	EXPECT("inexact: 1,200 events dropped");
	EXPECT("but events were lost");

	process->memory.anon_trend = growing;
	write_report();
	EXPECT("^Growing: \\+61 MiB/h that no stack is yet known to explain");
}

Test(text_report, growth_outside_the_heap_is_named)
{
	build_stack(process, "f", held(1000, MIB));
	set_anon(10 * MIB, 110 * MIB);
	process->totals.peak_bytes = 100 * MIB;
	process->memory.pinned_page_bytes = 90 * MIB;
	process->memory.cgroup_limit_bytes = 232 * MIB;
	process->memory.cgroup_used_bytes = 110 * MIB;
	process->memory.anon_trend = growing;
	write_report();

	EXPECT("^About 99.0 MiB is probably free but kept by the allocator");
	EXPECT("Fragmentation: 1.0 MiB of live blocks keep 90.0 MiB of pages");
	EXPECT("About 2h0m left until the cgroup's limit of 232.0 MiB");

	/* Memory was last read before the program freed everything on its way out. */
	process->end = (struct process_end){ END_EXITED, 0 };
	write_report();
	EXPECT("exited with status 0");
	EXPECT_NO("unexplained|free but kept|left until");
}

Test(text_report, after_an_exit_memory_far_above_the_peak_is_unexplained)
{
	build_stack(process, "main", held(1, MIB));
	set_anon(MIB, 59 * MIB);
	process->end = (struct process_end){ END_EXITED, 0 };
	write_report();
	EXPECT("^At least 57.0 MiB is unexplained, even by the heap's peak: look to mappings");
}

Test(text_report, a_reservation_does_not_explain_growth)
{
	build_stack(process, "main", held(1, MIB));
	build_mapping(process, "reserve", 1, 1024 * MIB)->trend = steady;
	set_anon(MIB, 58 * MIB);
	figure_warnings_add(process);
	write_report();
	EXPECT("^56.0 MiB of the rise is outside the heap. It may or may not lie in the 1.0 GiB");
	EXPECT("^Warning: Anonymous memory grew by 57.0 MiB while the probes saw only 1.0 MiB");
}

Test(text_report, the_allocators_of_runtimes_are_wrappers)
{
	build_stack(process, BUILT_MODULE "+0x10 < palloc0 < InitCatCache", held(1, 3));
	build_stack(process, "os::malloc(unsigned long) < AllocateHeap(unsigned long) < intern",
		    held(1, 2));
	build_stack(process,
		    "node::NodeArrayBufferAllocator::Allocate(unsigned long) < "
		    "v8::internal::BackingStore::Allocate(int) < make_buffer",
		    held(1, 1));
	write_report();
	EXPECT("^1 .*  InitCatCache");
	EXPECT("^2 .*  intern");
	EXPECT("^3 .*  make_buffer");
}

Test(text_report, the_end_is_told)
{
	process->end = (struct process_end){ END_SIGNAL, SIGSEGV };
	write_report();
	EXPECT("killed by SIGSEGV");

	process->end = (struct process_end){ END_OOM, SIGKILL };
	write_report();
	EXPECT("out of memory");
}

Test(text_report, wrappers_fold_as_asked)
{
	build_stack(process, "strdup < my_copy@a.c:2 < load@a.c:7 < " MAIN, held(1, 8));
	write_report();
	EXPECT("^1 .* my_copy +a.c:2  via strdup$");
	EXPECT_NO("_start");

	g_autoptr(GRegex) skip = g_regex_new("^my_", G_REGEX_RAW, 0, NULL);
	options.skip_frames = skip;
	write_report();
	EXPECT("^1 .* load +a.c:7  via my_copy$");

	options.full_stacks = true;
	write_report();
	EXPECT("^1 .* strdup$");
	EXPECT("< my_copy a.c:2 < load a.c:7 < main svc.cpp:30 < __libc_start_main < _start$");
}

Test(text_report, nameless_frames_get_advice_once)
{
	build_stack(process, "/lib/libdb.so+0x1a2b < main", held(1, 80))->end = STACK_BROKEN;
	build_stack(process, "/lib/libdb.so+0x99 < main", held(1, 8))->end = STACK_CUT;
	build_stack(process, BUILT_MODULE "+0x77 < sqlite3Malloc < query", held(1, 4));
	write_report();

	EXPECT("^1 .* libdb.so\\+0x1a2b  under main\n +< main \\[broken");
	EXPECT("^2 .* libdb.so\\+0x99  under main\n +< main \\[cut");
	EXPECT("^3 .* query");
	EXPECT("Names are missing in libdb.so: install");
	EXPECT_NO("(?s)Names are missing.*Names are missing");
}

Test(text_report, named_callers_show_through_a_stripped_library)
{
	build_stack(process,
		    "/lib/libc.so.6+0x5 < /lib/db.so+0x1 < /lib/db.so+0x2 < /lib/db.so+0x3 < "
		    "/lib/db.so+0x4 < query < main < /lib/libc.so.6+0x9",
		    held(1, 8))
		->trend = growing;
	write_report();

	EXPECT("^Growing: #1 db.so\\+0x1 under query,");
	EXPECT("^ +< db.so\\+0x2 \\(and 2 more\\) < query < main$");
	EXPECT_NO("libc.so");
}

Test(text_report, stacks_that_differ_far_out_show_where)
{
	g_autoptr(GString) shared = g_string_new("leaf");
	for (int i = 0; i < 30; i++)
		g_string_append_printf(shared, " < interpreter_step_%d", i);
	g_autofree char *first = g_strconcat(shared->str, " < load_users < main", NULL);
	g_autofree char *second = g_strconcat(shared->str, " < load_orders < main", NULL);
	build_stack(process, first, held(1, 80));
	build_stack(process, second, held(1, 8))->end = STACK_CUT;
	write_report();

	EXPECT("< \\.\\.\\. < load_orders.* \\[cut");
}

Test(text_report, estimates_are_marked_and_have_their_error)
{
	build_stack(process, "f", held(100, 10 * MIB))->live_bytes_error = MIB;
	process->coverage.sample_bytes = 512 << 10;
	process->live_bytes_error = MIB;
	write_report();

	EXPECT("with ~ are estimates");
	EXPECT("live ~10.0 MiB \\+-1.0 MiB");
	EXPECT("^1 +~10.0 MiB +\\+-10% +~100 ");
}

Test(text_report, too_few_samples_give_no_all_clear)
{
	build_stack(process, "f", held(1, MIB))->doubt = DOUBT_FEW_SAMPLES;
	process->coverage.sample_bytes = 512 << 10;
	process->memory.anon_trend.verdict = VERDICT_STEADY;
	write_report();

	EXPECT("^No verdict yet on #1 f: the samples are too few");
	EXPECT("^Next: keep watching, or lower --sample-bytes");

	process->coverage.sample_bytes = 1;
	write_report();
	EXPECT("^Next: keep watching\\.$");
}

Test(text_report, functions_and_the_tree_add_stacks_up)
{
	build_stack(process, "xmalloc < put@a.c:1 < handle < serve < " MAIN, held(1, 600));
	build_stack(process, "put@a.c:2 < handle < serve < " MAIN, held(1, 100));
	build_stack(process, "init < " MAIN, held(1, 300));

	options.view = VIEW_FUNCTIONS;
	write_report();
	EXPECT("^ +700 B +70% +700 B +70%  put +a.c\n +300 B .* init.*\n +0 B +0% +1000 B +100%  "
	       "main");
	EXPECT_NO("xmalloc");

	options.view = VIEW_TREE;
	write_report();
	EXPECT("^ +1000 B +100% +- main\n +700 B +70% +700 B  \\|   serve > handle > put\n"
	       " +300 B +30% +300 B  \\|   init$");
}

Test(text_report, threads_and_sizes_have_views)
{
	build_stack(process, "f", held(10, 1000));
	build_thread(process, (struct thread_stats){ 7, "idle", 9, 100, 0 });
	build_thread(process, (struct thread_stats){ 8, "bulk", 1, 900, 50 });
	process->size_classes[4] = (struct size_class){ 900, 1 };
	process->size_classes[11] = (struct size_class){ 9, 9 };

	options.view = VIEW_THREADS;
	write_report();
	EXPECT("^ +8 +1 +900 B +90% +50 B  bulk\n +7 ");

	options.view = VIEW_SIZES;
	write_report();
	EXPECT("^ +8 B +16 B +900 +1  #+\n1 KiB +2 KiB +9 +9  #+ busiest$");
}

Test(text_report, fifty_processes_read_as_a_list_and_a_few_in_detail)
{
	for (uint32_t pid = 100; pid < 149; pid++) {
		struct process_snapshot *worker = build_process(snapshot, pid, "worker");
		build_stack(worker, "serve", held(1, pid * MIB))->trend = steady;
		WARN(worker->warnings, WARNING_SENTENCE, .names = { "Probes came late." });
	}
	build_stack(process, "leak", held(1, 8))->trend = growing;
	write_report();

	EXPECT("^50 processes  50 running  1 growing");
	EXPECT("^ *42  svc .*\\+61 MiB/h .* leak");
	EXPECT("^-+\nsvc \\(42\\)");
	EXPECT("^Warning for 146 and 46 more: Probes came late");
	EXPECT("3 of 50 processes shown in detail");
	EXPECT_NO("worker \\(146\\)");
}

Test(text_report, hostile_and_long_names_stay_text_in_every_view)
{
	g_autoptr(GString) wide = g_string_new(NULL);
	for (int i = 0; i < 200; i++)
		g_string_append(wide, "\u754c");
	g_autofree char *frames =
		g_strdup_printf("a\033[2J\023\n\xff@\033.c:1 < %s@%s:1 < /\r%s+0x1", wide->str,
				wide->str, wide->str);
	build_stack(process, frames, held(INT64_MAX / 4, INT64_MAX / 4))->trend = growing;
	build_stack(process, strstr(frames, "\u754c"), held(1, 1))->trend = growing;
	build_mapping(process, frames, 1, 4096);
	build_thread(process, (struct thread_stats){ 1, "\033]0;x\a", 1, 1, 1 });
	WARN(process->warnings, WARNING_SENTENCE, .names = { frames });
	build_stack(build_process(snapshot, 43, "\033[31m\xc2\x9b"), "", held(1, 1));
	g_autoptr(GRegex) ignore = g_regex_new("\033x", G_REGEX_RAW, 0, NULL);
	AUTO(snapshot_unref) struct snapshot *filtered = snapshot_filter(snapshot, NULL, ignore);
	AUTO(snapshot_unref) struct snapshot *nothing = snapshot_new();
	AUTO(snapshot_unref) struct snapshot *changes = snapshot_since(filtered, nothing);

	for (options.view = 0; options.view < VIEW_COUNT; options.view++) {
		for (options.sort = 0; options.sort < metric_count(); options.sort++) {
			options.full_stacks = options.sort % 2;
			write_report_of(snapshot);
			write_report_of(changes);
		}
	}
}

Test(text_report, colour_changes_nothing_else)
{
	build_stack(process, "leak@a.c:1 < " MAIN, held(1, 8))->trend = growing;
	write_report();
	options.color = true;
	g_autofree char *colored = render("text", snapshot, options);
	g_autoptr(GRegex) escape = g_regex_new("\033\\[[0-9;]*m", 0, 0, NULL);
	g_autofree char *stripped = g_regex_replace_literal(escape, colored, -1, 0, "", 0, NULL);

	cr_expect_str_neq(colored, text);
	cr_expect_str_eq(stripped, text);
}

Test(text_report, a_process_that_hardly_runs_has_a_share_of_a_core_and_no_slowdown)
{
	process->estimated_slowdown = 0.98;
	process->probe_cores = 0.004;
	write_report();
	EXPECT("watched 60s  probes took 0.4% of a core  nothing dropped\n");
	process->probe_cores = 0.31;
	write_report();
	EXPECT("watched 60s  probes took 31% of a core  slowdown ~98%  nothing dropped\n");
}

Test(text_report, the_brief_is_a_few_lines)
{
	for (int i = 0; i < 20; i++) {
		g_autofree char *name = g_strdup_printf("f%d", i);
		build_stack(process, name, held(1, 100 - i))->trend = i == 19 ? growing : steady;
	}
	process->estimated_slowdown = 1.5;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	report_brief(out, snapshot, &options);
	fclose(out);

	EXPECT("\\A\\[60s\\] svc \\(42\\)  live 1.8 KiB in 20 blocks.*at least 150%\nGrowing: #1 "
	       "f19.*\n#.*\n(.+\n){3}\n\\z");
}
