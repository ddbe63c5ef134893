/* The first screen's answer: which stacks are one cause, what they explain, and what is unknown. */
#include <criterion/criterion.h>

#include "base/clock.h"
#include "report/text/amounts.h"
#include "report/views/answer_text.h"
#include "snapshot/uncollected.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"

#define MIB (INT64_C(1) << 20)
#define BACKEND " < exec_query@query.c:9 < ServerLoop < main"

static struct snapshot *snapshot;
static struct process_snapshot *process;
static struct report_options options;
static char *text;

static void setup(void)
{
	snapshot = snapshot_new();
	process = build_process(snapshot, 42, "svc");
	process->memory.rss_bytes = 100 * MIB;
	options = (struct report_options){ .limit = 10 };
}

static void teardown(void)
{
	g_free(text);
	snapshot_unref(snapshot);
}

TestSuite(answer, .init = setup, .fini = teardown);

/* With wrapped sentences joined. */
static bool says(const char *pattern)
{
	g_autoptr(GRegex) wrap = g_regex_new("\n  (?=\\S)", 0, 0, NULL);
	g_autofree char *report = render("text", snapshot, options);

	g_free(text);
	text = g_regex_replace_literal(wrap, report, -1, 0, " ", 0, NULL);
	return g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0);
}

#define EXPECT(pattern) cr_expect(says(pattern), "no /%s/ in:\n%s", pattern, text)
#define EXPECT_NO(pattern) cr_expect_not(says(pattern), "/%s/ is in:\n%s", pattern, text)

static enum answer_state state(void)
{
	AUTO(labeler_free) struct labeler *labeler = labeler_new(process, &options);
	AUTO(answer_free) struct answer *answer = answer_new(process, labeler);

	return answer->state;
}

static struct trend rising(int64_t mib_per_hour)
{
	return (struct trend){ VERDICT_GROWING, mib_per_hour * MIB };
}

static struct stack_stats *grow(const char *frames, int64_t mib_per_hour)
{
	struct stack_stats *stack = build_stack(process, frames, held(100, MIB));

	stack->trend = rising(mib_per_hour);
	return stack;
}

static void churn(const char *frames)
{
	build_stack(process, frames, (struct usage){ .allocs = 9000, .frees = 9000 })->trend =
		(struct trend){ VERDICT_CHURN, 0 };
}

static void grow_through(const char *callers, int count)
{
	for (int i = 0; i < count; i++) {
		g_autofree char *frames =
			g_strdup_printf("leaf%d@leaf.c:%d < step%d < %s", i, i + 1, i / 2, callers);
		grow(frames, 10);
	}
}

Test(answer, eight_stacks_of_one_cause_are_named_by_their_caller_with_their_sum)
{
	build_stack(process, "cache_put" BACKEND, held(1, 50 * MIB))->trend.verdict =
		VERDICT_STEADY;
	grow_through("prepare@prepare.c:120" BACKEND, 8);
	churn("analyze < prepare@prepare.c:100" BACKEND);
	churn("parse" BACKEND);
	process->memory.rss_trend = rising(100);

	EXPECT("^Growing: #1-8 prepare, prepare.c:120, \\+80 MiB/h in 8 stacks \\(80% of "
	       "it\\)\\.$");
	EXPECT("WHERE\n +8.0 MiB +800  \\+80 MiB/h  prepare +prepare.c:120  8 stacks:\n1 .* leaf0");
	EXPECT("^3 .* leaf2.*\n.*\n9 .* cache_put");
	EXPECT_NO("leaf3|parse");
	options.limit = 0;
	EXPECT("^ 8 .* leaf7");
}

Test(answer, unrelated_leaks_are_not_blamed_on_main_or_a_loop)
{
	static const char *const trunks[] = { "main", "event_loop < main", "aeProcessEvents < main",
					      "app::Server::run() < main",
					      "handler < start_thread" };

	for (size_t i = 0; i < G_N_ELEMENTS(trunks); i++) {
		g_array_set_size(process->stacks, 0);
		for (int leak = 0; leak < 5; leak++) {
			g_autofree char *frames = g_strdup_printf("leak%d < %s", leak, trunks[i]);
			grow(frames, 10 - leak);
		}
		EXPECT("^Growing: #1 leak0, \\+10 MiB/h; #2 leak1, .*; 2 more, \\+13 MiB/h\\.$");
	}
}

Test(answer, a_dispatcher_with_an_ordinary_name_is_known_by_its_other_callees)
{
	for (int i = 0; i < 12; i++) {
		g_autofree char *frames = g_strdup_printf("command%d < handle < main", i);
		if (i < 4)
			grow(frames, 10);
		else
			churn(frames);
	}
	EXPECT("^Growing: #1 command0,");
}

Test(answer, two_leaks_are_one_cause_only_under_a_caller_that_does_little_else)
{
	grow("copy_name < new_user@user.c:4 < handle < main", 20);
	grow("make_buffer < new_user@user.c:5 < handle < main", 10);
	EXPECT("^Growing: #1 copy_name, .*; #2 make_buffer,");
	churn("reply < handle < main");
	EXPECT("^Growing: #1-2 new_user, user.c:4, \\+30 MiB/h in 2 stacks\\.$");
}

Test(answer, a_stack_that_is_nearly_all_of_the_growth_keeps_its_own_name)
{
	grow_through("prepare" BACKEND, 4);
	grow("huge@huge.c:1 < prepare" BACKEND, 1000);
	EXPECT("^Growing: #1 huge, huge.c:1, ");
}

Test(answer, stacks_with_different_holders_are_different_causes)
{
	struct look *look = made_look(process);

	grow_through("prepare" BACKEND, 4);
	made_holding(look, "A", "g_a", 1, MIB)->probable_node = process_stack(process, 0)->node;
	EXPECT("^Growing: #1-4 prepare, .* Held by g_a\\.$");
	made_holding(look, "B", "g_b", 1, MIB)->probable_node = process_stack(process, 3)->node;
	EXPECT_NO("^Growing: #1-4");
}

Test(answer, a_long_list_of_holders_loses_a_name_and_is_not_cut)
{
	struct look *look = made_look(process);
	uint32_t node = grow("prepare" BACKEND, 10)->node;

	made_holding(look, "A", "MessageContext, CacheMemoryContext and others", 1, MIB)
		->probable_node = node;
	look_holder(look, 0)->is_several = true;
	EXPECT("Held by MessageContext and others\\.$");
}

Test(answer, a_tiny_leak_does_not_pass_for_the_growth_of_memory)
{
	grow("tag@late.c:12 < main", 1);
	process->memory.rss_trend = process->memory.anon_trend = rising(900);
	EXPECT("^Resident 100.0 MiB, \\+900 MiB/h\nGrowing: \\+899 MiB/h \\(>99% of it\\) that no "
	       "stack explains\\.\nAlso growing: #1 tag, late.c:12, \\+1.0 MiB/h \\(<1% of it\\)");
	EXPECT("^Next: heapwatch inspect -p 42 ");

	process->has_touches = true;
	build_touch(process, "fill@late.c:26 < main", 9 * MIB)->trend = rising(880);
	EXPECT("^Growing: pages first touched by fill, late.c:26, \\+880 MiB/h \\(98% of it\\); #1 "
	       "tag");
	EXPECT("^T1 .* fill");
	EXPECT_NO("no stack explains");
}

Test(answer, first_touches_of_a_leak_s_own_pages_are_no_second_cause)
{
	grow("leak@a.c:1 < main", 100);
	process->has_touches = true;
	build_touch(process, "leak@a.c:2 < main", MIB)->trend = rising(100);
	process->memory.rss_trend = rising(104);
	EXPECT_NO("touched");
	process->memory.rss_trend = rising(180);
	EXPECT_NO("touched");
}

Test(answer, a_cache_is_not_blamed_for_the_pages_that_it_touches)
{
	struct stack_stats *cache = build_stack(process, "put@a.c:1 < main", held(5000, 90 * MIB));

	process->has_touches = true;
	build_touch(process, "init@a.c:9 < put@a.c:2 < main", MIB)->trend = rising(100);
	process->memory.rss_trend = rising(100);
	cache->trend.verdict = VERDICT_STEADY;
	EXPECT("^Growing: pages first touched by init");
	cache->trend.verdict = VERDICT_REPLACING;
	EXPECT_NO("first touched by");
	cache->trend = UNKNOWN_TREND;
	cache->doubt = DOUBT_FEW_LOOKS;
	EXPECT_NO("first touched by");
}

Test(answer, a_collected_heap_is_told_by_its_touches_and_left_to_its_runtime)
{
	build_mapping(process, "runtime.sysMap < runtime.systemstack", 9, 9 * MIB)->trend =
		rising(900);
	process->memory.rss_trend = rising(900);
	EXPECT("^Growing: mappings from runtime.sysMap");
	EXPECT("^Next: that is Go's collected heap.*pprof");

	process->has_touches = true;
	build_touch(process, "main.load@m.go:7 < runtime.goexit", MIB)->trend = rising(900);
	EXPECT("^Growing: pages first touched by main.load, m.go:7, \\+900 MiB/h \\(all of "
	       "it\\)\\.");
	EXPECT("^Next: that is Go's collected heap.*pprof");
}

Test(answer, c_that_go_calls_is_in_no_collected_heap)
{
	process->has_touches = true;
	process->memory.rss_trend = rising(900);
	build_touch(process, "fill < runtime.asmcgocall < runtime.goexit", MIB)->trend =
		rising(900);
	EXPECT("^Next: find what that code keeps filling");
}

Test(answer, address_space_explains_no_memory)
{
	struct mapping_stats *mapping =
		build_mapping(process, "reserve@a.c:1 < main", 9, 900 * MIB);

	churn("parse < main");
	mapping->trend = rising(900);
	process->memory.rss_trend = rising(900);
	EXPECT("^Growing: mappings from reserve, a.c:1, \\+900 MiB/h \\(all of it\\)");
	mapping->only_reserves = true;
	EXPECT("^Growing: \\+900 MiB/h that no stack explains");
	EXPECT("^Growing in address space only: mappings from reserve");
}

Test(answer, a_collector_s_garbage_is_growth_only_if_memory_follows)
{
	grow("node::NodeArrayBufferAllocator::Allocate(unsigned long) < thumb < main", 4000);
	process->trend = rising(4000);
	process->memory.rss_trend = rising(3900);
	uncollected_withdraw_growth(process);
	EXPECT("^Growing: #1 thumb");
	EXPECT("^Next: a garbage collector frees those blocks, so they may be garbage");

	process->memory.rss_trend = UNKNOWN_TREND;
	process->memory.anon_at_attach_bytes = 50 * MIB;
	process->memory.anon_bytes = 51 * MIB;
	uncollected_withdraw_growth(process);
	EXPECT("^Growing: #1 thumb");

	process->memory.rss_trend = (struct trend){ VERDICT_STEADY, 0 };
	uncollected_withdraw_growth(process);
	EXPECT("^Probably garbage .* #1 thumb rises");
	EXPECT_NO("[gG]rowing|No verdict");
	cr_expect_eq(state(), ANSWER_UNKNOWN);
	cr_expect_eq(process->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_eq(process_stack(process, 0)->trend.verdict, VERDICT_UNKNOWN);
	cr_expect_str_eq(doubt_name(process_stack(process, 0)->doubt), "uncollected");
}

Test(answer, a_leak_beside_garbage_is_all_of_the_process_s_growth)
{
	grow("luaM_malloc_ < script < main", 4000);
	grow("operator new < node::Buffer::New(unsigned long) < thumb < main", 3);
	grow("leak < main", 30);
	process->trend = rising(4100);
	process->memory.rss_trend = rising(30);
	uncollected_withdraw_growth(process);
	EXPECT("^Growing: #. leak");
	cr_expect_eq(trend_growth(process->trend), rising(30).bytes_per_hour);
}

Test(answer, a_leak_into_memory_that_is_resident_already_is_still_growth)
{
	grow("leak < main", 4000);
	process->memory.rss_trend = (struct trend){ VERDICT_STEADY, 0 };
	EXPECT("^Resident 100.0 MiB, steady\nGrowing: #1 leak, \\+3.9 GiB/h\\.$");
	cr_expect_eq(state(), ANSWER_GROWING);
}

Test(answer, memory_is_not_called_steady_beside_a_leak_too_small_to_show_in_it)
{
	process->trend = grow("leak < main", 30)->trend;
	process->memory.rss_trend = (struct trend){ VERDICT_STEADY, 0 };
	process->trend_window_ns = 7 * NS_PER_S;
	EXPECT("^Resident 100.0 MiB\nGrowing: #1 leak");
	process->trend_window_ns = 70 * NS_PER_S;
	EXPECT("^Resident 100.0 MiB, steady\nGrowing: #1 leak");
}

Test(answer, what_arenas_keep_is_not_blamed_on_untouched_thread_stacks)
{
	build_stack(process, "job < main",
		    (struct usage){ .allocs = 16000,
				    .frees = 15984,
				    .alloc_bytes = 160 * MIB,
				    .live_blocks = 16,
				    .live_bytes = 4096,
				    .peak_bytes = 10 * MIB });
	build_mapping(process, "start_pool < main", 16, 128 * MIB)->resident_bytes = 0;
	for (uint32_t tid = 1; tid <= 16; tid++)
		build_thread(process,
			     (struct thread_stats){ tid, "job", 1000, 10 * MIB, 10 * MIB });
	process->memory.anon_at_attach_bytes = MIB;
	process->memory.anon_bytes = 154 * MIB;

	EXPECT("^About 153.0 MiB is probably free but kept");
	EXPECT_NO("thread stacks|start_pool");
}

static struct look *look_now(int64_t in_use_mib, int64_t free_mib)
{
	struct look *look = made_look(process);

	look->time_ns = process->duration_ns;
	look->rss_bytes = (in_use_mib + free_mib) * MIB;
	look->resident.heap_in_use_bytes = in_use_mib * MIB;
	look->resident.heap_free_bytes = free_mib * MIB;
	return look;
}

Test(answer, growth_of_free_memory_is_not_blamed_on_the_code_that_touched_it)
{
	process->trend_window_ns = 30 * NS_PER_S;
	process->memory.rss_trend = process->memory.anon_trend = rising(7200); /* 60 MiB in that */
	process->has_touches = true;
	build_touch(process, "job@a.c:14 < main", 90 * MIB)->trend = rising(7200);
	churn("job@a.c:14 < main");
	look_now(1, 99);
	EXPECT("^Growing: \\+7.0 GiB/h, most of it memory that is free but kept\\.$");
	EXPECT_NO("touched by|keeps filling|heapwatch inspect");

	/* The free memory may be old, with the rise in what is in use. */
	look_now(40, 60);
	EXPECT("^Growing: .*first touched by job");
}

Test(answer, the_table_of_the_first_cause_comes_first_and_no_warning_guesses_at_it)
{
	build_stack(process, "cache < main", held(1, MIB))->trend.verdict = VERDICT_STEADY;
	process->memory.rss_trend = process->memory.anon_trend = rising(900);
	process->has_touches = true;
	build_touch(process, "fill@late.c:26 < main", 9 * MIB)->trend = rising(880);
	WARN(process->warnings, WARNING_UNSEEN_GROWTH, .numbers = { 9 * MIB, MIB });
	EXPECT("(?s)^Warning: Anonymous memory grew.*^T1 .*^1 .* cache");

	look_now(100, 0)->growth.trend = rising(880);
	EXPECT_NO("Warning|shown");
}

Test(answer, two_stacks_from_one_line_are_named_once)
{
	grow("job@a.c:14 < main", 20);
	grow("job@a.c:14 < start_thread", 10);
	EXPECT("^Growing: #1-2 job, a.c:14, \\+30 MiB/h in 2 stacks\\.$");
}

Test(answer, an_unknown_verdict_says_how_long_to_wait_or_what_to_run)
{
	build_stack(process, "cache < main", held(1, 50 * MIB))->trend.verdict = VERDICT_STEADY;
	struct stack_stats *queue = build_stack(process, "enqueue@q.c:7 < main", held(1, 100));
	EXPECT("^No stack is growing\\.$");
	cr_expect_eq(state(), ANSWER_LEVEL);

	queue->doubt = DOUBT_FEW_LOOKS;
	queue->wait_ns = 38 * NS_PER_S;
	EXPECT("^No verdict yet on #2 enqueue, q.c:7: it rises, but older blocks may be freed");
	EXPECT("^Next: keep watching for about 40s\\.$");
	EXPECT_NO("No stack is growing");
	cr_expect_eq(state(), ANSWER_UNKNOWN);

	process->end.reason = END_DETACHED;
	EXPECT("^Next: watch for longer, with -d 2m\\.$");
	queue->doubt = DOUBT_NO_LOOKS;
	EXPECT("^Next: attach without --no-inspect");
	queue->doubt = DOUBT_STALE_POINTER;
	EXPECT("^Next: --leaks");
	EXPECT_NO("(?s)Next:.*Next:");

	g_autofree char *json = render("json", snapshot, options);
	cr_expect(g_regex_match_simple("\"doubt\": ?\"stale_pointer\"", json, 0, 0), "%s", json);
}

Test(answer, every_doubt_has_a_name_and_a_phrase)
{
	for (enum doubt doubt = DOUBT_TOO_EARLY; doubt < DOUBTS; doubt++) {
		cr_expect_not_null(doubt_name(doubt), "%d", doubt);
		cr_expect_not_null(doubt_phrase(doubt), "%d", doubt);
	}
}

Test(answer, close_estimates_get_no_warning)
{
	grow("leak < main", 1);
	process->coverage.sample_bytes = 64;
	WARN(process->warnings, WARNING_ESTIMATES, .numbers = { 64, 0, 0, MIB });
	process->live_bytes_error = MIB / 10;
	EXPECT("^Warning: The figures are estimates");
	process->live_bytes_error = MIB / 200;
	EXPECT_NO("Warning");
	EXPECT("^Figures with ~ are estimates");
}

Test(answer, a_flow_is_told_in_a_period_that_shows_the_backlog)
{
	static const struct {
		int64_t in, out;
		const char *text;
	} flows[] = {
		{ 360000, 324000, "100 in, 90 out a second" },
		{ 360000, 359400, "6,000 in, 5,990 out a minute" },
		{ 90, 30, "90 in, 30 out an hour" },
		{ 360000, 0, "" },
		{ NOT_MEASURED, NOT_MEASURED, "" },
	};
	struct stack_stats *stack = grow("enqueue < main", 1);

	for (size_t i = 0; i < G_N_ELEMENTS(flows); i++) {
		stack->blocks_in_per_hour = flows[i].in;
		stack->blocks_out_per_hour = flows[i].out;

		struct flow_text flow = amount_flow(process, stack);
		cr_expect_str_eq(flow.text, flows[i].text);
	}
}

Test(answer, a_flow_that_does_not_fit_its_row_gets_a_line)
{
	struct stack_stats *stack =
		grow("a_function_with_a_name_that_fills_the_row@and_its_file.c:100 < main", 1);

	stack->blocks_in_per_hour = 360000;
	stack->blocks_out_per_hour = 324000;
	EXPECT("and_its_file.c:100\n +100 in, 90 out a second$");
}

Test(answer, a_small_stack_in_doubt_leaves_a_steady_heap_level)
{
	churn("parse < main");
	struct stack_stats *rare = build_stack(process, "resize@s.c:4 < main", held(30, MIB / 10));
	struct look *look = made_look(process);

	rare->doubt = DOUBT_UNSETTLED;
	process->duration_ns = 300 * NS_PER_S;
	process->memory.rss_trend.verdict = look->growth.trend.verdict = VERDICT_STEADY;
	look->resident.heap_in_use_bytes = 20 * MIB;
	EXPECT("^The heap is not growing\\.\nNo verdict yet on #1 resize");
	EXPECT_NO("Next:|No stack is growing");
	cr_expect_eq(state(), ANSWER_LEVEL);

	rare->doubt = DOUBT_STALE_POINTER;
	cr_expect_eq(state(), ANSWER_UNKNOWN);
	rare->doubt = DOUBT_UNSETTLED;
	rare->usage.live_bytes = MIB;
	cr_expect_eq(state(), ANSWER_UNKNOWN);
	rare->usage.live_bytes = MIB / 10;
	look->growth.trend = UNKNOWN_TREND;
	cr_expect_eq(state(), ANSWER_UNKNOWN);
}

Test(answer, rows_of_0_bytes_are_left_out)
{
	churn("parse < main");
	EXPECT("^Every block that was seen has been freed");
	EXPECT_NO("parse");
	options.limit = 0;
	EXPECT("^1 +0 B .* parse");
}

Test(answer, in_a_difference_a_cache_that_only_replaces_has_gained_nothing)
{
	process->is_difference = true;
	build_stack(process, "cache_put < main", held(50, 50 * MIB))->trend.verdict =
		VERDICT_REPLACING;
	EXPECT_NO("Largest gain");
	build_stack(process, "load < main", held(1, 5 * MIB))->trend.verdict = VERDICT_STEADY;
	EXPECT("^Largest gain: #2 load, ");
}

Test(answer, in_a_difference_the_largest_gain_leads)
{
	process->is_difference = true;
	build_stack(process, "leak < main", held(0, 0))->trend = rising(9);
	build_stack(process, "load@db.c:3 < main", held(1, 5 * MIB))->trend.verdict =
		VERDICT_STEADY;
	EXPECT("^Largest gain: #1 load, db.c:3, \\+5.0 MiB\\.$");
	EXPECT_NO("Growing");
}

#define V8_PAGE "v8::internal::MemoryAllocator::AllocatePage in /usr/bin/node < "

Test(answer, a_collected_heap_is_named_though_no_stack_of_it_has_a_verdict)
{
	process->memory.rss_trend = rising(600);
	build_mapping(process, V8_PAGE "scavenge", 12, 3 * MIB)->resident_bytes = 3 * MIB;
	EXPECT("^Growing: \\+600 MiB/h.* no stack explains|no allocations were seen");

	build_mapping(process, V8_PAGE "compact", 20, 5 * MIB)->resident_bytes = 5 * MIB;
	EXPECT("^Growing: \\+600 MiB/h, probably in V8's collected heap");
	EXPECT("^Next: that is V8's .* heap snapshot");
}

Test(answer, the_mappings_of_a_collected_heap_are_one_cause)
{
	build_mapping(process, V8_PAGE "scavenge", 12, 3 * MIB)->trend = rising(200);
	build_mapping(process, V8_PAGE "compact", 20, 5 * MIB)->trend = rising(400);
	build_mapping(process, "load_table", 2, MIB)->trend = rising(50);

	EXPECT("^Growing: V8's collected heap, \\+600 MiB/h in 2 stacks; mappings from "
	       "load_table,");
}

Test(answer, javascript_leads_and_v8_is_folded)
{
	grow("v8::internal::Runtime_New in /usr/bin/node < alloc@node:buffer:391 in [jit] < "
	     "upload@/srv/a.js:2 in [jit] < Builtins_JSEntry in /usr/bin/node < "
	     "handle@/srv/node_modules/router/index.js:9 in [jit] < uv_run in /usr/bin/node",
	     5);
	build_stack(process, "v8::internal::Zone::Expand in /usr/bin/node < worker", held(1, 100));

	EXPECT("^Growing: #1 upload, a.js:2,");
	EXPECT("^1 .* upload +a.js:2  via node.alloc\n +< 2 frames in router, node$");
	EXPECT("^2 .* v8::internal::Zone::Expand");
}

#define UNSAFE "os::malloc in /jdk/libjvm.so < Unsafe_AllocateMemory0 in /jdk/libjvm.so < "

Test(answer, java_leads_and_the_native_function_stays)
{
	grow(UNSAFE "java.nio.ByteBuffer.allocateDirect@ByteBuffer.java:332 in [jit] < "
		    "shop.Svc.upload@Svc.java:4 in [jit]",
	     5);
	grow(UNSAFE "com.example.shop.orders.Attachments.upload@Attachments.java:4 in [jit]", 4);

	EXPECT("^1 .* shop.Svc.upload +Svc.java:4  via Unsafe_AllocateMemory0$");
	EXPECT("^2 .*Attachments.java:4\n +via Unsafe_AllocateMemory0$");
}

Test(answer, a_broken_java_stack_names_the_flag_that_mends_it)
{
	grow(UNSAFE "[jit]+0x10", 5)->end = STACK_BROKEN;
	EXPECT("^1 .* Unsafe_AllocateMemory0 .*\n.*\\[broken: callers need "
	       "-XX:\\+PreserveFramePointer]");

	g_strfreev(process->cmdline);
	process->cmdline = g_strsplit("java -XX:+PreserveFramePointer", " ", 0);
	EXPECT("\\[broken: callers unknown]");
}
