#include <criterion/criterion.h>
#include <jansson.h>
#include <signal.h>

#include "base/clock.h"
#include "snapshot/filter.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"

static struct snapshot *snapshot;
static struct process_snapshot *process;
static json_t *document;

static void setup(void)
{
	snapshot = snapshot_new();
	process = build_process(snapshot, 42, "svc");
}

static void teardown(void)
{
	json_decref(document);
	snapshot_unref(snapshot);
}

TestSuite(json, .init = setup, .fini = teardown);

static void parse(const struct snapshot *from, enum metric sort)
{
	g_autofree char *text = render("json", from, (struct report_options){ .sort = sort });
	json_error_t error;

	json_decref(document);
	document = json_loads(text, JSON_REJECT_DUPLICATES, &error);
	cr_assert_not_null(document, "%s", error.text);
}

/* A path such as "stacks.0.allocs" in the first process; ' stands for " in `expected`. */
static void expect_at(const char *path, const char *expected)
{
	json_t *value = json_array_get(json_object_get(document, "processes"), 0);
	g_auto(GStrv) steps = g_strsplit(path, ".", 0);

	for (char **step = steps; *step; step++)
		value = json_is_array(value) ? json_array_get(value, strtoul(*step, NULL, 10))
					     : json_object_get(value, *step);
	cr_assert_not_null(value, "no %s", path);

	g_autofree char *found = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
	g_autofree char *wanted = g_strdelimit(g_strdup(expected), "'", '"');
	cr_expect_str_eq(found, wanted, "%s is %s, not %s", path, found, wanted);
}

Test(json, inlined_symbols_are_frames_and_unnamed_frames_keep_their_place)
{
	build_stack(process, "inner@a.h:3 | outer@a.c:9 < /lib/x.so+0x10", held(2, 64))->end =
		STACK_CUT;
	parse(snapshot, METRIC_LIVE);

	expect_at("stacks.0.frames.0.function", "'inner'");
	expect_at("stacks.0.frames.0.inlined", "true");
	expect_at("stacks.0.frames.1.line", "9");
	expect_at("stacks.0.frames.1.inlined", "false");
	expect_at("stacks.0.frames.2", "{'function':null,'file':null,'line':null,'inlined':false,"
				       "'module':'/lib/x.so','offset':16}");
	expect_at("stacks.0.complete", "false");
	expect_at("stacks.0.stack_end", "'cut'");
}

Test(json, what_was_not_measured_is_null)
{
	process->totals.temporary = NOT_MEASURED;
	build_stack(process, "", held(1, 8));
	parse(snapshot, METRIC_LIVE);

	expect_at("totals.temporary", "null");
	expect_at("estimated_slowdown", "null");
	expect_at("sample_bytes", "null");
	expect_at("memory.anon_bytes", "null");
	expect_at("memory.time_to_limit_ns", "null");
	expect_at("busiest_size_class", "null");
	expect_at("stacks.0.frames", "[]");
	expect_at("stacks.0.complete", "false");
	expect_at("stacks.0.trend", "{'verdict':'unknown','bytes_per_hour':null}");
}

Test(json, a_signal_is_not_an_exit_status)
{
	process->end = (struct process_end){ END_SIGNAL, SIGSEGV };
	parse(snapshot, METRIC_LIVE);
	expect_at("end", "{'reason':'signal','status':null,'signal':11}");

	process->end = (struct process_end){ END_EXITED, 3 };
	parse(snapshot, METRIC_LIVE);
	expect_at("end", "{'reason':'exited','status':3,'signal':null}");
}

Test(json, stacks_follow_the_sort)
{
	build_stack(process, "many", held(100, 100))->trend =
		(struct trend){ VERDICT_REPLACING, 9000 };
	build_stack(process, "big", held(1, 5000));
	build_stack(process, "leak", held(1, 1))->trend = (struct trend){ VERDICT_GROWING, 5 };

	parse(snapshot, METRIC_LIVE);
	expect_at("stacks.0.frames.0.function", "'big'");
	parse(snapshot, METRIC_ALLOCS);
	expect_at("stacks.0.frames.0.function", "'many'");
	parse(snapshot, METRIC_GROWTH);
	expect_at("stacks.0.frames.0.function", "'leak'");
}

Test(json, a_recursive_function_counts_once)
{
	build_stack(process, "leaf < walk@a.c:1 < walk@a.c:2 < main", held(1, 100));
	build_stack(process, "walk@a.c:3 < walk@a.c:2 < main", held(2, 10));
	parse(snapshot, METRIC_LIVE);

	expect_at("functions.1", "{'function':'walk','module':'/usr/bin/svc','offset':null,"
				 "'own_bytes':10,'total_bytes':110,'own_allocs':2,'total_allocs':3,"
				 "'own_live_bytes':10,'total_live_bytes':110}");
}

Test(json, size_classes_cover_every_size)
{
	process->size_classes[7] = (struct size_class){ 9, 4 };
	parse(snapshot, METRIC_LIVE);

	expect_at("size_classes.0", "{'min':0,'max':0,'allocs':0,'live_blocks':0}");
	expect_at("size_classes.7", "{'min':64,'max':127,'allocs':9,'live_blocks':4}");
	expect_at("size_classes.32", "{'min':2147483648,'max':null,'allocs':0,'live_blocks':0}");
	expect_at("busiest_size_class", "7");
}

Test(json, time_left_is_the_room_over_the_rate)
{
	process->memory.cgroup_limit_bytes = 3000;
	process->memory.cgroup_used_bytes = 1000;
	process->memory.anon_trend = (struct trend){ VERDICT_GROWING, 1000 };
	parse(snapshot, METRIC_LIVE);

	expect_at("memory.time_to_limit_ns", "7200000000000");
}

Test(json, any_bytes_in_a_name_stay_text)
{
	build_stack(process, "a\"\\\n\xff</script>", held(1, 1));
	build_thread(process, (struct thread_stats){ .tid = 7, .name = "sixteen_letters!" });
	parse(snapshot, METRIC_LIVE);

	expect_at("stacks.0.frames.0.function", "'a\\'\\\\\\n\xef\xbf\xbd</script>'");
	expect_at("threads.0.name", "'sixteen_letters!'");
}

Test(json, a_filter_has_totals_of_its_own)
{
	build_stack(process, "kept", held(1, 10));
	build_stack(process, "other", held(1, 200));
	build_mapping(process, "other", 1, 4096);
	g_autoptr(GRegex) focus = g_regex_new("kept", G_REGEX_RAW, 0, NULL);
	AUTO(snapshot_unref) struct snapshot *filtered = snapshot_filter(snapshot, focus, NULL);
	parse(filtered, METRIC_LIVE);

	expect_at("filter.focus", "'kept'");
	expect_at("filter.totals.live_bytes", "10");
	expect_at("totals.live_bytes", "210");
	expect_at("mappings", "[]");
	expect_at("memory.mapped_bytes", "4096");
}

Test(json, a_document_larger_than_the_buffer_is_whole)
{
	g_autofree char *name = g_strnfill(100000, 'x');
	for (int i = 0; i < 12; i++) {
		g_autofree char *frames = g_strdup_printf("f%d < %s", i, name);
		build_stack(process, frames, held(1, 100 - i));
	}
	parse(snapshot, METRIC_LIVE);

	expect_at("stacks.11.frames.0.function", "'f11'");
}

Test(json, without_a_look_there_are_no_contents)
{
	parse(snapshot, METRIC_LIVE);

	expect_at("method", "'uprobes'");
	expect_at("contents", "null");
	expect_at("memory.resident", "null");
	expect_at("memory.rss_trend", "null");
}

Test(json, a_process_that_was_only_looked_at_has_no_figures_of_calls)
{
	process->coverage.collection = NOT_COLLECTED;
	made_look(process);
	parse(snapshot, METRIC_LIVE);

	expect_at("method", "'none'");
	expect_at("mode", "null");
	expect_at("totals.allocs", "null");
	expect_at("totals.live_bytes", "null");
	expect_at("quality.dropped_allocs", "null");
	expect_at("memory.mapped_bytes", "null");
	expect_at("size_classes.3.allocs", "null");
	expect_at("stacks", "[]");
}

Test(json, a_type_names_its_main_holder_and_its_probable_stack)
{
	made_sample_look(process);
	parse(snapshot, METRIC_LIVE);

	expect_at("memory.resident.heap_free_bytes", "461373440");
	expect_at("memory.rss_trend.verdict", "'growing'");
	expect_at("contents.depth", "'holders'");
	expect_at("contents.types.0.name", "'std::string'");
	expect_at("contents.types.0.kind", "'container'");
	expect_at("contents.types.0.holder", "'g_audit'");
	expect_at("contents.types.0.unreachable_bytes", "0");
	expect_at("contents.types.0.trend.verdict", "'growing'");
	expect_at("contents.types.0.probable_frames.0.function", "'add_audit'");
	expect_at("contents.types.0.held_by.1.holder", "'g_orders'");
	expect_at("contents.types.0.held_by.1.blocks", "1000");
	expect_at("contents.types.1.probable_frames", "[]");
	expect_at("contents.types.2.name", "'Orphan'");
	expect_at("contents.types.2.holder", "null");
	expect_at("contents.holders.1.name", "'g_orders'");
	expect_at("contents.holders.1.root", "'global'");
	expect_at("contents.holders.1.path", "['std::map node','OrderEvent']");
	expect_at("contents.branches.1.parent", "0");
	expect_at("contents.arenas.1.number", "1");
	expect_at("contents.cgroup.kernel_bytes", "8388608");
}

Test(json, peeks_stay_out)
{
	made_sample_look(process);
	g_autofree char *text = render("json", snapshot, (struct report_options){ 0 });

	cr_expect_null(strstr(text, look_type(process->look, 0)->peeks[0]));
}
