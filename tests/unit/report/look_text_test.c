/* What the text report makes of a look: which findings and remedies it chooses, and its tables. */
#include <criterion/criterion.h>

#include "base/clock.h"
#include "report/formats/brief.h"
#include "report/formats/text.h"
#include "report/metric.h"
#include "report/text/short_type.h"
#include "report/text/styled.h"
#include "snapshot/comparison.h"
#include "snapshot/figure_table.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"

#define MIB (INT64_C(1) << 20)

static struct snapshot *snapshot;
static struct process_snapshot *process;
static struct look *look;
static struct report_options options;
static char *text, *sentences;

static void setup(void)
{
	snapshot = snapshot_new();
	process = build_process(snapshot, 42, "svc");
	options = (struct report_options){ .limit = 10 };
}

static void teardown(void)
{
	g_free(text);
	g_free(sentences);
	snapshot_unref(snapshot);
}

TestSuite(look_text, .init = setup, .fini = teardown);

/* `sentences` is the same with wrapped lines joined. */
static void write_report_of(const struct snapshot *from)
{
	g_autoptr(GRegex) wrap = g_regex_new("\n  (?=\\S)", 0, 0, NULL);

	g_free(text);
	g_free(sentences);
	text = render("text", from, options);
	cr_assert(g_utf8_validate(text, -1, NULL));
	sentences = g_regex_replace_literal(wrap, text, -1, 0, " ", 0, NULL);

	g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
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
	return g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0) ||
	       g_regex_match_simple(pattern, sentences, G_REGEX_MULTILINE, 0);
}

#define EXPECT(pattern) cr_expect(has(pattern), "no /%s/ in:\n%s", pattern, text)
#define EXPECT_NO(pattern) cr_expect_not(has(pattern), "/%s/ is in:\n%s", pattern, text)

/* The sample, as `inspect -d` would give it. */
static void inspect_sample(void)
{
	look = made_sample_look(process);
	process->coverage.collection = NOT_COLLECTED;
	process->end.reason = END_DETACHED;
	process->totals = (struct usage){ 0 };
	g_array_set_size(process->stacks, 0);
	FOR_EACH(struct holding, holding, look->holdings)
		holding->probable_node = NO_NODE;
}

/* One look, at a process that has so many MiB in each part and nothing else. */
static void inspect(struct resident parts)
{
	look = made_look(process);
	look->time_ns = process->duration_ns;
	look->rss_bytes = 0;
	process->coverage.collection = NOT_COLLECTED;
	for (int i = 0; resident_figures[i].key; i++) {
		int64_t bytes = figure_get(&resident_figures[i], &parts) * MIB;
		G_STRUCT_MEMBER(int64_t, &look->resident, resident_figures[i].offset) = bytes;
		look->rss_bytes += i < RESIDENT_PARTS ? bytes : 0;
	}
}

static void add_arena(const char *allocator, int64_t free_mib, int64_t decay_ms)
{
	struct arena_stats arena = { allocator, look->arenas->len, 1, decay_ms,
				     .resident.heap_free_bytes = free_mib * MIB };
	g_array_append_val(look->arenas, arena);
}

Test(look_text, the_first_screen_says_what_grows_what_holds_it_and_what_is_lost)
{
	inspect_sample();
	options.limit = 3;
	write_report();
	cr_expect_str_eq(
		text,
		"svc (42)  glibc  12 looks in 59s  stopped for 500ms\n"
		"\n"
		"Resident 1.4 GiB, +33 MiB/h:  heap in use 981.0 MiB, free but kept 440.0 MiB, "
		"other 23.0 MiB\n"
		"Growing: std::string held by g_audit, +31 MiB/h.\n"
		"g_audit holds 551.0 MiB, 56% of the heap, mostly in std::vector -> std::string.\n"
		"g_orders holds 271.0 MiB, 28% of the heap, mostly in std::map node -> "
		"OrderEvent.\n"
		"Unreachable: 146.0 MiB in 150,000 blocks, all Orphan.\n"
		"What is free but kept is no leak: the allocator will reuse it.\n"
		"malloc_trim(0) would return about 410.0 MiB.\n"
		"Its cgroup is charged 1.8 GiB, which also counts other processes 100.0 MiB, page "
		"cache 300.0 MiB.\n"
		"  The cgroup's working set is 1.6 GiB.\n"
		"\n"
		"    BYTES   BLOCKS       GROWN  TREND      UNREACHABLE  WHAT         HELD BY\n"
		"535.0 MiB  600,000  +512.0 KiB  +31 MiB/h            -  std::string  g_audit\n"
		"238.0 MiB  600,000        +0 B  steady               -  OrderEvent   g_orders\n"
		"146.0 MiB  150,000        +0 B  steady       146.0 MiB  Orphan       nothing\n"
		"\n"
		"3 of 8 rows shown. Next: --view holders shows what holds what, --view memory "
		"every part.\n",
		"%s", text);
}

Test(look_text, no_view_of_a_look_alone_has_figures_of_calls)
{
	inspect_sample();
	for (int has_look = 1; has_look >= 0; has_look--) {
		for (options.view = 0; options.view < VIEW_COUNT; options.view++) {
			write_report();
			EXPECT_NO("Live|LIVE|allocations|probe|exact|dropped|Detached|^Anonymous");
		}
		g_clear_pointer(&process->look, look_unref);
	}
}

Test(look_text, only_a_judged_look_calls_a_block_unreachable)
{
	inspect_sample();
	look->is_judged = look->stopped = false;
	for (options.view = 0; options.view < VIEW_COUNT; options.view++) {
		write_report();
		EXPECT("^No pointer was found to 146.0 MiB, all Orphan. --leaks tells whether");
		EXPECT_NO("(?i)unreachable|leaked|nothing");
	}
	options.view = VIEW_TYPES;
	write_report();
	EXPECT("Orphan +no pointer found$");
}

Test(look_text, a_heap_with_unread_parts_is_not_cleared_of_leaks)
{
	inspect((struct resident){ .heap_in_use_bytes = 10 });
	look->is_judged = true;
	made_holding(look, "Item", "g_items", 10, 10 * MIB);
	write_report();
	EXPECT("^No block is unreachable");
	look->unread_bytes = 1;
	write_report();
	EXPECT("^No block that could be read is unreachable");
}

Test(look_text, what_is_lost_has_a_row_however_small)
{
	inspect_sample();
	options.limit = 1;
	write_report();
	EXPECT("std::string +g_audit\n.* 146.0 MiB +Orphan +nothing\n\n2 of ");
}

Test(look_text, free_memory_gets_the_remedy_of_its_allocator)
{
	static const char *const cases[][2] = {
		{ "glibc", "^malloc_trim\\(0\\) would return about 470.0 MiB.$" },
		{ "jemalloc", "^A purge .* about 470.0 MiB. With background_thread:true" },
		{ "tcmalloc", "^MallocExtension::ReleaseFreeMemory\\(\\) would return about 470" },
		{ "mimalloc", "^mi_collect\\(true\\) would return about 470.0 MiB.$" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		inspect((struct resident){ 8, 500, .returnable_bytes = 470 });
		made_holding(look, "Item", "g_items", 10, 8 * MIB);
		add_arena(cases[i][0], 500, NOT_MEASURED);
		write_report();
		EXPECT("free but kept 500.0 MiB\nWhat is free but kept is no leak");
		EXPECT(cases[i][1]);
		EXPECT_NO("holds 8|pinned|ARENA_MAX|huge");
		cr_expect_eq(has("malloc_trim"), i == 0);
	}
}

Test(look_text, each_of_two_allocators_returns_only_its_own)
{
	inspect((struct resident){ 8, 300, .returnable_bytes = 270 });
	add_arena("glibc", 100, NOT_MEASURED);
	add_arena("jemalloc", 200, 10000);
	FOR_EACH(struct arena_stats, arena, look->arenas)
		arena->resident.returnable_bytes = arena->resident.heap_free_bytes / 10 * 9;
	write_report();
	EXPECT("^malloc_trim\\(0\\) would return about 90.0 MiB.\nA purge .* about 180.0 MiB");
}

Test(look_text, a_little_free_memory_gets_no_remedy)
{
	inspect((struct resident){ 900, 50, .returnable_bytes = 50 });
	made_holding(look, "Item", "g_items", 10, 900 * MIB);
	write_report();
	EXPECT("^g_items holds 900.0 MiB, 100% of the heap.$");
	EXPECT_NO("trim|no leak");
}

Test(look_text, a_trim_is_not_promised_for_pinned_memory)
{
	inspect((struct resident){ 100, 400, .returnable_bytes = 4 });
	write_report();
	EXPECT("malloc_trim\\(0\\) would not help: .* 4.0 MiB. The other 396.0 MiB is pinned");
	look->resident.returnable_bytes = 200 * MIB;
	write_report();
	EXPECT("would return about 200.0 MiB. The other 200.0 MiB is pinned");
	look->resident.returnable_bytes = 0;
	write_report();
	EXPECT("^malloc_trim\\(0\\) would return none of the free memory. It is pinned");
	look->resident.returnable_bytes = NOT_MEASURED;
	write_report();
	EXPECT_NO("would|pinned");
}

Test(look_text, fewer_arenas_are_advised_only_if_many_keep_memory)
{
	inspect((struct resident){ 1, 160, .returnable_bytes = 150 });
	for (int i = 0; i < 16; i++)
		add_arena("glibc", 10, NOT_MEASURED);
	write_report();
	EXPECT("^16 arenas .* MALLOC_ARENA_MAX");

	g_array_set_size(look->arenas, 0);
	for (int i = 0; i < 16; i++)
		add_arena("glibc", i ? 1 : 145, NOT_MEASURED);
	write_report();
	EXPECT_NO("MALLOC_ARENA_MAX");

	g_array_set_size(look->arenas, 0);
	for (int i = 0; i < 16; i++)
		add_arena("jemalloc", 10, -1);
	write_report();
	EXPECT("Decay is off");
	EXPECT_NO("MALLOC_ARENA_MAX|background_thread");
}

Test(look_text, huge_pages_matter_only_if_free_memory_lies_in_them)
{
	inspect((struct resident){ 300, 200, .returnable_bytes = 190, .huge_page_bytes = 300 });
	write_report();
	EXPECT_NO("transparent_hugepage");
	look->resident.huge_free_bytes = 120 * MIB;
	write_report();
	EXPECT("^120.0 MiB of the free memory lies in huge pages");
}

Test(look_text, memory_outside_the_heap_is_named)
{
	inspect((struct resident){ 5, .mapped_bytes = 700, .shared_bytes = 300,
				   .swapped_bytes = 64 });
	write_report();
	EXPECT("^Resident 1005.0 MiB:  heap in use 5.0 MiB, .*; 64.0 MiB more in swap$");
	EXPECT("^700.0 MiB \\(70%\\) is in direct mappings, which the heap does not explain");
	EXPECT("^300.0 MiB \\(30%\\) is shared memory");
}

Test(look_text, an_unknown_allocator_gets_the_account_of_pages)
{
	inspect((struct resident){ .mapped_bytes = 90, .file_bytes = 10 });
	look->depth = LOOK_PAGES;
	look->blocks = look->bytes = NOT_MEASURED;
	look->resident.heap_in_use_bytes = look->resident.heap_free_bytes = NOT_MEASURED;
	write_report();
	EXPECT("^Resident 100.0 MiB:  direct mappings 90.0 MiB, files 10.0 MiB$");
	EXPECT("^ +- +- +heap in use ");
	options.view = VIEW_HOLDERS;
	write_report();
	EXPECT("No allocator's heap could be read");
}

Test(look_text, without_holders_the_largest_types_are_named)
{
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	look->depth = LOOK_TYPES;
	made_holding(look, "Item", NULL, 10, 70 * MIB);
	made_holding(look, "text", NULL, 10, 30 * MIB);
	write_report();
	EXPECT("^The heap has 100.0 MiB in 20 blocks: Item 70.0 MiB, text 30.0 MiB.$");
	EXPECT_NO("HELD BY|pointer");
	options.view = VIEW_HOLDERS;
	write_report();
	EXPECT("Raise --max-memory");
}

Test(look_text, the_cgroup_is_explained_only_if_it_differs_by_much)
{
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	look->cgroup =
		(struct cgroup_usage){ 110 * MIB, 110 * MIB, 100 * MIB, .kernel_bytes = 10 * MIB };
	write_report();
	EXPECT_NO("Its cgroup");
	look->cgroup.usage_bytes += look->cgroup.page_cache_bytes = 900 * MIB;
	write_report();
	EXPECT("^Its cgroup is charged 1010.0 MiB, .* page cache 900.0 MiB. The cgroup's working "
	       "set is 110");

	look->cgroup.usage_bytes += look->cgroup.other_anon_bytes = 2000 * MIB;
	write_report();
	EXPECT_NO("Its cgroup");
	process->memory.cgroup_used_bytes = 2110 * MIB;
	process->memory.cgroup_limit_bytes = 64000 * MIB;
	write_report();
	EXPECT_NO("Its cgroup");
	process->memory.cgroup_limit_bytes = 3072 * MIB;
	write_report();
	EXPECT("^Its cgroup is charged 2.9 GiB, which also counts other processes");
}

Test(look_text, a_core_has_no_resident_memory)
{
	inspect_sample();
	look->is_core = true;
	for (options.view = 0; options.view < VIEW_COUNT; options.view++) {
		write_report();
		EXPECT("^svc \\(42\\)  glibc  core file$");
		EXPECT("^Dumped 1.4 GiB");
		EXPECT_NO("^Resident| resident  ");
	}
}

Test(look_text, a_change_without_a_verdict_is_not_called_growing)
{
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	look->looks = 3;
	look->first_look_ns = look->time_ns - 10 * NS_PER_S;
	look->growth = (struct growth){ 5, 5 * MIB, UNKNOWN_TREND };
	made_holding(look, "Big", "g_big", 10, 90 * MIB)->growth =
		(struct growth){ 0, 0, UNKNOWN_TREND };
	made_holding(look, "Item", "g_items", 10, 10 * MIB)->growth = look->growth;
	look_type(look, 1)->growth = look->growth;
	look_holder(look, 1)->growth = (struct growth){ 0, 0, UNKNOWN_TREND };
	write_report();
	EXPECT_NO("^Grown");
	look_holder(look, 1)->growth = look->growth;
	write_report();
	EXPECT("^Grown in 10s: Item held by g_items, \\+5.0 MiB.$");
	EXPECT("HELD BY\n.* Item .*\n.* Big ");
	EXPECT_NO("Growing|TREND");

	look->growth.trend = look_holding(look, 1)->growth.trend =
		(struct trend){ VERDICT_STEADY, 0 };
	write_report();
	EXPECT("^No type is growing.$");
	look->rss_trend = (struct trend){ VERDICT_GROWING, 9 * MIB };
	write_report();
	EXPECT("^Memory is growing, \\+9.0 MiB/h, but the heap in use is not.$");
}

Test(look_text, a_type_that_grows_under_no_one_holder_is_named)
{
	inspect_sample();
	look_holding(look, 0)->growth.trend = UNKNOWN_TREND;
	write_report();
	EXPECT("^Growing: std::string, \\+31 MiB/h.$");
}

Test(look_text, a_comparison_starts_with_what_grew)
{
	AUTO(snapshot_unref) struct snapshot *base = snapshot_ref(snapshot);
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	made_holding(look, "Big", "g_big", 10, 90 * MIB);
	made_holding(look, "Item", "g_items", 10, 1 * MIB);
	snapshot_unref(snapshot);
	setup();
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	made_holding(look, "Big", "g_big", 10, 80 * MIB);
	made_holding(look, "Item", "g_items", 30, 3 * MIB);
	AUTO(snapshot_unref) struct snapshot *changes = snapshot_compare(snapshot, base);

	write_report_of(changes);
	EXPECT("^Grown: Item held by g_items, \\+2.0 MiB.$");
	EXPECT(" 3.0 MiB +30 +\\+2.0 MiB +Item .*\n 80.0 MiB +10 +-10.0 MiB +Big ");
	options.view = VIEW_HOLDERS;
	write_report_of(changes);
	EXPECT("g_items\n.*g_big$");

	g_autofree char *folded = render("folded", changes, options);
	cr_expect(strstr(folded, "g_items;Item 0 2097152\n"), "%s", folded);
	cr_expect(strstr(folded, "g_big;Big 10485760 0\n"), "%s", folded);
}

/* The blocks with no pointer may only have been missed, so no holder's change is known. */
Test(look_text, a_comparison_names_a_type_whose_holder_is_in_doubt)
{
	AUTO(snapshot_unref) struct snapshot *base = snapshot_ref(snapshot);
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	made_holding(look, "Item", "lost", 14, 14 * MIB);
	look_holder(look, 0)->root = ROOT_NONE;
	snapshot_unref(snapshot);
	setup();
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	made_holding(look, "Item", "g_items", 95, 95 * MIB);
	AUTO(snapshot_unref) struct snapshot *changes = snapshot_compare(snapshot, base);

	write_report_of(changes);
	EXPECT("^Grown: Item, \\+81.0 MiB.$");

	g_autofree char *folded = render("folded", changes, options);
	cr_expect(strstr(folded, "Item 0 99614720\n"), "%s", folded);
	cr_expect(strstr(folded, "Item 14680064 0\n"), "%s", folded);
}

Test(look_text, small_sizes_under_one_holder_share_a_row)
{
	static const char *const sizes[] = { "24-byte blocks", "40-byte blocks", "56-byte blocks" };

	inspect((struct resident){ .heap_in_use_bytes = 100 });
	made_holding(look, sizes[0], "g_big", 10, 96 * MIB);
	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		made_holding(look, sizes[i], "g_small", 10, MIB);
		look_type(look, i)->kind = TYPE_SIZE;
	}
	made_holding(look, "Item", "g_small", 1, MIB);
	write_report();
	EXPECT("24-byte blocks +g_big\n +3.0 MiB +30 +blocks of 3 sizes +g_small\n.* Item "
	       "+g_small");
}

Test(look_text, a_type_under_many_small_holders_has_one_row)
{
	inspect((struct resident){ .heap_in_use_bytes = 1000 });
	made_holding(look, "Buffer", "g_pool", 1, 100 * MIB);
	made_holding(look, "Buffer", "lost", 1, MIB);
	look_holder(look, 1)->root = ROOT_NONE;
	for (int i = 0; i < 300; i++) {
		g_autofree char *thread = g_strdup_printf("thread %d", i);
		g_autofree char *global = g_strdup_printf("g_%d", i);
		g_autofree char *size = g_strdup_printf("%d-byte blocks", i);
		made_holding(look, "Buffer", thread, 1, MIB);
		made_holding(look, "Task", thread, 1, MIB / 2);
		look_holder(look, made_holder(look, thread))->root = ROOT_THREAD;
		made_holding(look, size, global, 1, MIB / 4);
		look_type(look, made_type(look, size))->kind = TYPE_SIZE;
	}
	options.limit = 0;
	write_report();
	EXPECT("^300.0 MiB +300 +Buffer +300 threads\n150.0 MiB +300 +Task +300 threads\n"
	       "100.0 MiB +1 +Buffer +g_pool\n 75.0 MiB +300 +blocks of 300 sizes +300 holders\n"
	       " +1.0 MiB +1 +Buffer +no pointer found\n\nNext: ");

	made_holding(look, "Task", FOLDED_NAME, 9, 2 * MIB);
	options.view = VIEW_TYPES;
	write_report();
	EXPECT(" Task +300 threads and others$");
}

Test(look_text, small_rows_are_shown_while_most_of_the_heap_is_unexplained)
{
	inspect((struct resident){ .heap_in_use_bytes = 1000 });
	made_holding(look, "Big", "g", 1, 10 * MIB);
	for (int i = 0; i < 990; i++) {
		g_autofree char *type = g_strdup_printf("Class%d", i);
		made_holding(look, type, "g", 1, MIB);
	}
	write_report();
	EXPECT("^10 of 991 rows");
}

Test(look_text, a_sum_says_that_it_counts_shared_pages_again)
{
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	made_holding(look, "Item", "g_items", 10, 100 * MIB);
	process->process_count = 4;
	options.view = VIEW_PROCESSES;
	write_report();
	EXPECT("^Resident 100.0 MiB \\(shared pages count once for each process\\): +heap");
	EXPECT("LARGEST TYPE\n42 and 3 more .* Item$");

	process = build_process(snapshot, 43, "svc");
	inspect((struct resident){ .heap_in_use_bytes = 100 });
	write_report();
	EXPECT("200.0 MiB resident in all \\(shared pages count once for each process\\)$");
}

Test(look_text, blocks_that_are_not_resident_are_explained)
{
	inspect((struct resident){ .heap_in_use_bytes = 90 });
	made_holding(look, "Item", "a direct mapping", 10, 100 * MIB);
	write_report();
	EXPECT("^A direct mapping holds");
	EXPECT_NO("add up");
	look->resident.heap_in_use_bytes = MIB;
	write_report();
	EXPECT("^The blocks add up to 100.0 MiB, but only 1.0 MiB .* the rest is untouched.$");
	look->resident.swapped_bytes = 50 * MIB;
	write_report();
	EXPECT("untouched or swapped out.$");
}

Test(look_text, one_block_is_not_all_of_its_size)
{
	inspect((struct resident){ .heap_in_use_bytes = 1 });
	made_holding(look, "56-byte blocks", "lost", 1, 56);
	look->is_judged = true;
	look_holder(look, 0)->root = ROOT_NONE;
	look_type(look, 0)->kind = TYPE_SIZE;
	look_type(look, 0)->unreachable_blocks = 1;
	look_type(look, 0)->unreachable_bytes = 56;
	write_report();
	EXPECT("^Unreachable: 56 B in 1 block.$");
}

Test(look_text, a_partial_look_guesses_nothing)
{
	inspect((struct resident){ .mapped_bytes = 90 });
	look->depth = LOOK_PAGES;
	look->is_core = true;
	look->resident.heap_in_use_bytes = look->resident.heap_free_bytes = NOT_MEASURED;
	process->pid = 0;
	g_free(process->allocator);
	process->allocator = g_strdup("none");
	WARN(process->warnings, WARNING_CORE_CUT, .numbers = { MIB });
	write_report();
	EXPECT("^svc  allocator unknown  core file$");
	EXPECT("is anonymous memory, which may be of a heap");

	look->resident.other_bytes = look->rss_bytes;
	look->resident.mapped_bytes = NOT_MEASURED;
	write_report();
	EXPECT("had not yet placed when it was cut short");

	look->rss_bytes = 0;
	figures_reset(resident_figures, &look->resident);
	look->resident.heap_in_use_bytes = look->resident.heap_free_bytes = NOT_MEASURED;
	write_report();
	EXPECT("^Dumped 0 B$");
}

Test(look_text, the_leaks_view_says_that_a_look_was_not_judged)
{
	inspect_sample();
	options.view = VIEW_LEAKS;
	write_report();
	EXPECT_NO("not judged");
	look->is_judged = look->stopped = false;
	write_report();
	EXPECT("^This look was not judged, .* heapwatch inspect --leaks");
}

Test(look_text, a_base_of_another_program_gets_a_warning)
{
	AUTO(snapshot_unref) struct snapshot *base = snapshot_new();

	inspect_sample();
	made_look(build_process(base, 7, "python3"));
	AUTO(snapshot_unref) struct snapshot *changes = snapshot_compare(snapshot, base);
	write_report_of(changes);
	EXPECT("^Warning: The base is of python3, and this is svc");
}

Test(look_text, a_brief_names_growth_that_nothing_holds_however_small)
{
	static const char *const types[] = { "A", "B", "C", "Lost" };
	size_t length;
	FILE *out = open_memstream(&text, &length);

	inspect((struct resident){ .heap_in_use_bytes = 100 });
	look->looks = 12;
	process->duration_ns = look->time_ns = 71000;
	for (int i = 0; i < 4; i++)
		made_holding(look, types[i], types[i], 1, MIB)->growth =
			(struct growth){ 1, MIB, { VERDICT_GROWING, (i < 3 ? 900 - i : 1) * MIB } };
	look_holder(look, 3)->root = ROOT_NONE;
	report_brief(out, snapshot, &options);
	fclose(out);
	cr_expect(g_str_has_prefix(text, "[0s] ") && strstr(text, "; Lost with no pointer"), "%s",
		  text);
}

Test(look_text, an_attach_says_what_was_already_there)
{
	look = made_sample_look(process);
	process->memory.anon_at_attach_bytes = 1000 * MIB;
	process->memory.anon_bytes = 1400 * MIB;
	write_report();
	EXPECT("^Resident 1.4 GiB, \\+33 MiB/h:  heap in use 981.0 MiB, free but kept 440.0 MiB");
	EXPECT("^Allocated since the attach:  live 512.0 KiB");
	EXPECT("^Growing: #1 add_audit, orders.cc:18, \\+31 MiB/h \\(94% of it\\). Held by "
	       "g_audit.$");
	EXPECT("^Already there\n.* PROBABLY FROM\n534.5 MiB +598,800 .* add_audit, orders.cc:18$");
	EXPECT_NO("Live heap|unexplained|Growing in the whole heap");

	look_holding(look, 0)->older_bytes = NOT_MEASURED;
	write_report();
	EXPECT("^Already there or new: the whole heap\n.*\n535.0 MiB ");
}

Test(look_text, an_early_look_does_not_explain_later_growth)
{
	look = made_sample_look(process);
	look->time_ns = NS_PER_S;
	process->memory.anon_at_attach_bytes = 1000 * MIB;
	process->memory.anon_bytes = 1400 * MIB;
	write_report();
	EXPECT("^Resident 1.4 GiB, \\+33 MiB/h; at 1.0s: ");
	EXPECT("is unexplained");
	EXPECT("^Already there, at 1.0s$");
}

Test(look_text, growth_that_no_stack_shows_is_still_told)
{
	look = made_sample_look(process);
	g_array_index(process->stacks, struct stack_stats, 0).trend.verdict = VERDICT_STEADY;
	write_report();
	EXPECT("^Growing in the whole heap: std::string held by g_audit, \\+31 MiB/h.$");
	EXPECT_NO("No stack is growing");

	look_holding(look, 0)->growth.trend = look_type(look, 0)->growth.trend = UNKNOWN_TREND;
	write_report();
	EXPECT("^Growing: \\+33 MiB/h that no stack explains.$");
	look->rss_trend = process->memory.rss_trend = UNKNOWN_TREND;
	write_report();
	EXPECT("^No stack is growing.$");
	g_array_index(process->stacks, struct stack_stats, 0).trend.verdict = VERDICT_REPLACING;
	write_report();
	EXPECT("Grown in 59s in the whole heap: std::string held by g_audit, \\+512.0 KiB.$");
}

Test(look_text, the_holders_view_is_a_tree)
{
	inspect_sample();
	options.view = VIEW_HOLDERS;
	write_report();
	EXPECT("^551.0 MiB .* - g_audit\n551.0 MiB .* \\| - std::vector\n535.0 MiB .* \\| \\|   "
	       "std::string$");
	EXPECT(" - unreachable\n.* Orphan$");
}

Test(look_text, a_view_without_a_look_says_how_to_get_one)
{
	build_stack(process, "f", held(1, 8));
	for (options.view = VIEW_MEMORY; options.view <= VIEW_HOLDERS; options.view++) {
		write_report();
		EXPECT("no look at the whole heap. heapwatch inspect -p PID");
	}
}

Test(look_text, peeks_are_only_in_text_that_asks_for_them)
{
	static const char *const formats[] = { "text", "json", "folded" };

	inspect_sample();
	options.shows_peeks = true;
	write_report();
	EXPECT("g_audit\n +\"user 17 changed order 4711\"$");
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
		g_autofree char *path = g_strconcat(folder, "/look.", i ? formats[i] : "txt", NULL);
		g_autofree char *written = NULL;
		struct error err;
		cr_assert_eq(report_write_file(path, snapshot, &options, &err), 0, "%s", err.text);
		cr_assert(g_file_get_contents(path, &written, NULL, NULL));
		cr_expect(strstr(written, "g_audit") && !strstr(written, "4711"), "%s", written);
		unlink(path);
		rmdir(folder);
	}
}

Test(look_text, a_brief_gives_the_look_one_line)
{
	size_t length;
	FILE *out = open_memstream(&text, &length);

	made_sample_look(process);
	report_brief(out, snapshot, &options);
	fclose(out);
	cr_expect(strstr(text, "\nResident 1.4 GiB") && !strstr(text, "OrderEvent"), "%s", text);
}

Test(look_text, folded_stacks_are_the_holders_tree)
{
	inspect((struct resident){ 0 });
	made_holding(look, "Item", "g;items", 7, 1000);
	made_branch(look, "g;items", made_branch(look, "g;items", NO_BRANCH, "List", 1, 100),
		    "Item", 5, 800);
	text = render("folded", snapshot, options);
	cr_expect_str_eq(text, "g,items 100\ng,items;List 100\ng,items;List;Item 800\n");
}

static bool refuses(const char *name)
{
	const struct report_format *format;
	struct error err;
	AUTO(fclose) FILE *out = tmpfile();

	cr_assert_eq(report_format_by_name(name, &err, &format), 0);
	return format->write(out, snapshot, &options, &err) < 0 && ftell(out) == 0;
}

Test(look_text, a_format_refuses_what_it_cannot_show)
{
	inspect_sample();
	cr_expect(refuses("massif"));
	cr_expect_not(refuses("pprof") || refuses("folded"));
	options.sort = METRIC_ALLOCS;
	cr_expect(refuses("folded"));
	options.sort = METRIC_LIVE;
	look->depth = LOOK_PAGES;
	cr_expect(refuses("pprof") && refuses("folded"));
	options.is_scrape = true;
	cr_expect_not(refuses("pprof"));
}

static int64_t any_figure(GRand *random)
{
	static const int64_t figures[] = {
		0, 1, -1, 700 * MIB, INT64_MAX, -INT64_MAX, NOT_MEASURED
	};
	return figures[g_rand_int_range(random, 0, G_N_ELEMENTS(figures))];
}

static void scramble(GRand *random, const struct figure *figures, void *record)
{
	FOR_EACH_FIGURE(figure, figures)
		G_STRUCT_MEMBER(int64_t, record, figure->offset) = any_figure(random);
}

static void scramble_growth(GRand *random, struct growth *growth)
{
	scramble(random, grown_figures, growth);
	growth->trend = (struct trend){ g_rand_int_range(random, 0, VERDICT_SHRINKING + 1),
					any_figure(random) };
}

static void scramble_look(GRand *random)
{
	scramble(random, look_figures, look);
	scramble(random, resident_figures, &look->resident);
	scramble(random, cgroup_usage_figures, &look->cgroup);
	scramble_growth(random, &look->growth);
	look->is_judged = g_rand_boolean(random);
	FOR_EACH(struct arena_stats, arena, look->arenas)
		scramble(random, resident_figures, &arena->resident);
	FOR_EACH(struct type_stats, type, look->types) {
		scramble(random, type_figures, type);
		scramble_growth(random, &type->growth);
	}
	FOR_EACH(struct holder_stats, holder, look->holders) {
		scramble(random, holder_figures, holder);
		scramble_growth(random, &holder->growth);
	}
	FOR_EACH(struct holding, holding, look->holdings) {
		scramble(random, holding_figures, holding);
		scramble_growth(random, &holding->growth);
	}
	FOR_EACH(struct branch, branch, look->branches)
		scramble(random, branch_figures, branch);
}

Test(look_text, any_names_and_figures_fit_and_stay_text)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GString) name = g_string_new("\033[2J\023\n\xff");
	uint32_t branch = NO_BRANCH;

	look = made_sample_look(process);
	for (int i = 0; i < 100; i++) {
		g_string_append(name, i % 3 ? "\u754c::a<" : ">, ");
		if (i % 20 == 0)
			made_holding(look, name->str, name->str, 1, 1);
		branch = made_branch(look, "g_audit", branch, i % 20 ? "" : name->str, 1, 1);
	}
	look_type(look, 0)->peeks[0] = name->str;
	add_arena(name->str, 1, -1);
	for (int round = 0; round < 60; round++) {
		scramble_look(random);
		process->coverage.collection = round % 2 ? NOT_COLLECTED : COLLECTED_BY_UPROBES;
		process->is_difference = round % 3 == 0;
		options = (struct report_options){ .sort = round % 5 ? METRIC_LIVE : METRIC_GROWTH,
						   .limit = round % 7,
						   .shows_peeks = true };
		for (options.view = VIEW_MEMORY; options.view <= VIEW_HOLDERS; options.view++)
			write_report();
		options.view = VIEW_STACKS;
		write_report();
		cr_expect_not(refuses("html") || (refuses("pprof") && !process->is_difference));
		(void)refuses("folded");
	}
}

Test(short_type, a_long_type_loses_what_says_least_first)
{
	static const char name[] = "std::map<std::string, std::vector<app::orders::Order>> node";
	static const struct {
		int width;
		const char *shown;
	} cases[] = {
		{ 60, name },
		{ 40, "std::map<string, vector<Order>> node" },
		{ 34, "std::map<string, vector<..>> node" },
		{ 24, "std::map<..> node" },
		{ 10, "std::ma..." },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *shown = short_type(name, cases[i].width);
		cr_expect_str_eq(shown, cases[i].shown);
	}
	g_autofree char *global = short_type("(anonymous namespace)::g_names[abi:cxx11]", 80);
	cr_expect_str_eq(global, "g_names");
}
