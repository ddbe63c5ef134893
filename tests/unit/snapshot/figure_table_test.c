#include <criterion/criterion.h>
#include <jansson.h>

#include "capture/reader.h"
#include "capture/writer.h"
#include "report/metric.h"
#include "snapshot/difference.h"
#include "snapshot/leaks.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"

#define FIRST(array) ((void *)(array)->data)

/* A list of the table, one of its records, and where JSON has that in a process. */
struct place {
	const struct figure *list;
	void *record;
	const char *path;
};

#define PLACES 26

static void find_places(const struct snapshot *snapshot, struct place *places)
{
	struct process_snapshot *process = snapshot->processes->pdata[0];
	struct stack_stats *stack = FIRST(process->stacks);
	struct look *look = process->look;
	struct arena_stats *arena = FIRST(look->arenas);
	const struct place found[PLACES] = {
		{ usage_figures, &process->totals, "totals" },
		{ usage_figures, &stack->usage, "stacks.0" },
		{ stack_figures, stack, "stacks.0" },
		{ leak_figures, process->leaks ? FIRST(process->leaks->stacks) : NULL, "stacks.0" },
		{ mapping_figures, FIRST(process->mappings), "mappings.0" },
		{ touch_figures, FIRST(process->touches), "touches.0" },
		{ thread_figures, FIRST(process->threads), "threads.0" },
		{ size_class_figures, &process->size_classes[3], "size_classes.3" },
		{ timeline_figures, FIRST(process->timeline), "timeline.0" },
		{ total_figures, process, "totals" },
		{ quality_figures, process, "quality" },
		{ memory_figures, process, "memory" },
		{ cgroup_figures, process, "memory" },
		{ look_figures, look, "contents" },
		{ resident_figures, &look->resident, "memory.resident" },
		{ cgroup_usage_figures, &look->cgroup, "contents.cgroup" },
		{ arena_figures, arena, "contents.arenas.0" },
		{ resident_figures, &arena->resident, "contents.arenas.0.resident" },
		{ type_figures, look_type(look, 0), "contents.types.0" },
		{ holder_figures, look_holder(look, 0), "contents.holders.0" },
		{ holding_figures, look_holding(look, 0), "contents.types.0.held_by.0" },
		{ branch_figures, look_branch(look, 0), "contents.branches.0" },
		{ grown_figures, &look->growth, "contents" },
		{ grown_figures, &look_type(look, 0)->growth, "contents.types.0" },
		{ grown_figures, &look_holder(look, 0)->growth, "contents.holders.0" },
		{ grown_figures, &look_holding(look, 0)->growth, "contents.types.0.held_by.0" },
	};
	memcpy(places, found, sizeof(found));
}

/* Its figures are 1, 2, 3 and so on, times `scale`. */
static struct snapshot *numbered(int64_t scale)
{
	struct snapshot *snapshot = snapshot_new();
	struct process_snapshot *process = build_process(snapshot, 42, "svc");
	struct stack_leaks leaks = { .node = build_stack(process, "put < main", held(1, 1))->node,
				     .holder.via_node = NO_NODE };
	struct place places[PLACES];
	int64_t number = 0;

	build_mapping(process, "map < main", 1, 1);
	build_touch(process, "fill < main", 1);
	build_thread(process, (struct thread_stats){ .tid = 42 });
	g_array_set_size(process->timeline, 1);
	process->leaks = leak_scan_new();
	process->leaks->processes = 1;
	g_array_append_val(process->leaks->stacks, leaks);
	made_holding(made_look(process), "Order", "g_orders", 1, 1);
	made_branch(process->look, "g_orders", NO_BRANCH, "Order", 1, 1);
	g_array_append_val(process->look->arenas, ((struct arena_stats){ .allocator = "glibc" }));
	process->look->time_ns = scale;

	find_places(snapshot, places);
	for (int i = 0; i < PLACES; i++) {
		FOR_EACH_FIGURE(figure, places[i].list)
			figure_set(figure, places[i].record, ++number * scale);
	}
	return snapshot;
}

static struct snapshot *through_a_capture(const struct snapshot *snapshot)
{
	g_autofree char *bytes = NULL;
	size_t length;
	FILE *out = open_memstream(&bytes, &length);
	struct snapshot *read = NULL;
	struct error err;

	cr_assert_eq(capture_write_stream(out, NULL, snapshot, &err), 0, "%s", err.text);
	fclose(out);
	cr_assert_eq(capture_read_bytes("it", bytes, length, &err, &read), 0, "%s", err.text);
	return read;
}

static json_t *as_json(const struct snapshot *snapshot)
{
	g_autofree char *text = render("json", snapshot, (struct report_options){ 0 });
	return json_loads(text, JSON_REJECT_DUPLICATES, NULL);
}

static int64_t value_in(json_t *document, const char *path, const struct figure *figure)
{
	g_autofree char *whole = g_strjoin(".", "processes.0", path, figure->json[0], NULL);
	g_auto(GStrv) steps = g_strsplit(whole, ".", 0);
	json_t *value = document;

	for (char **step = steps; *step; step++)
		value = json_is_array(value) ? json_array_get(value, **step - '0')
					     : json_object_get(value, *step);
	value = json_object_get(value, figure->json[1] ?: figure->key);
	cr_assert_not_null(value, "%s lacks %s", whole, figure->key);
	return json_is_null(value) ? NOT_MEASURED : json_integer_value(value);
}

/* A look keeps its figures in a difference, and its growth is the change of its blocks and bytes.
 */
static void check_change_of_look(json_t *document, struct place place, const struct figure *figure,
				 int64_t number)
{
	struct figure changed = *figure;
	g_autofree char *key = g_strconcat(strstr(place.path, "holders") ? "retained" : "",
					   strchr(figure->key, '_') ?: "", NULL);

	changed.key = *key == '_' ? key + 1 : key;
	cr_expect_eq(value_in(document, place.path, figure),
		     place.list == grown_figures
			     ? value_in(document, place.path, &changed) / 1000 * 999
			     : 1000 * number,
		     "%s of %s", figure->key, place.path);
}

static void check_change(const struct figure *figure, int64_t number, int64_t change)
{
	if (g_str_equal(figure->key, "anon_at_attach_bytes")) /* the earlier anon_bytes */
		cr_expect_eq(change, number - 1);
	else if (figure->kind == FIGURE_ERROR) /* difference_test.c has the arithmetic */
		cr_expect_gt(change, 0, "%s", figure->key);
	else if (figure->kind == FIGURE_STATISTIC)
		cr_expect_eq(change, NOT_MEASURED, "%s", figure->key);
	else if (figure->kind == FIGURE_COUNTER || figure->kind == FIGURE_HELD)
		cr_expect_eq(change, 999 * number, "%s", figure->key);
	else
		cr_expect_eq(change, 1000 * number, "%s", figure->key);
}

Test(figure_table, every_figure_survives_a_capture_a_difference_and_json)
{
	AUTO(snapshot_unref) struct snapshot *first = numbered(1);
	AUTO(snapshot_unref) struct snapshot *second = numbered(1000);
	AUTO(snapshot_unref) struct snapshot *then = through_a_capture(first);
	AUTO(snapshot_unref) struct snapshot *now = through_a_capture(second);
	AUTO(snapshot_unref) struct snapshot *difference = snapshot_since(now, then);
	AUTO(snapshot_unref) struct snapshot *change = through_a_capture(difference);
	json_auto_t *now_json = as_json(now);
	json_auto_t *change_json = as_json(change);
	struct place places[PLACES];
	int64_t number = 0;

	find_places(change, places);
	for (int i = 0; i < PLACES; i++) {
		FOR_EACH_FIGURE(figure, places[i].list) {
			number++;
			cr_expect_eq(value_in(now_json, places[i].path, figure), 1000 * number,
				     "%s of %s", figure->key, places[i].path);
			if (g_str_has_prefix(places[i].path, "contents"))
				check_change_of_look(change_json, places[i], figure, number);
			else if (places[i].record) /* a difference has no scan for leaks */
				check_change(figure, number,
					     value_in(change_json, places[i].path, figure));
		}
	}
	cr_expect_geq(number, 110);
}

Test(figure_table, a_sum_goes_by_the_kind)
{
	struct stack_stats sum = { .live_bytes_error = 3,
				   .max_size_bytes = 8,
				   .oldest_live_ns = NOT_MEASURED,
				   .migrated_cpu = 1,
				   .same_free_cpu = 1 };
	struct stack_stats more = { .live_bytes_error = 4,
				    .max_size_bytes = 9,
				    .oldest_live_ns = 7,
				    .migrated_cpu = 2,
				    .same_free_cpu = NOT_MEASURED };

	figures_add(stack_figures, &sum, &more);
	cr_expect_eq(sum.live_bytes_error, 5);
	cr_expect_eq(sum.max_size_bytes, NOT_MEASURED);
	cr_expect_eq(sum.oldest_live_ns, 7);
	cr_expect_eq(sum.migrated_cpu, 3);
	cr_expect_eq(sum.same_free_cpu, NOT_MEASURED);
}

Test(figure_table, each_metric_has_the_number_that_its_name_says)
{
	static const char *const names[] = {
		[METRIC_LIVE] = "live",		  [METRIC_PEAK] = "peak",
		[METRIC_ALLOCS] = "allocs",	  [METRIC_ALLOCATED] = "allocated",
		[METRIC_TEMPORARY] = "temporary", [METRIC_GROWTH] = "growth"
	};
	unsigned sortable = 0;

	for (enum metric metric = 0; metric < G_N_ELEMENTS(names); metric++)
		cr_expect_str_eq(metric_name(metric), names[metric]);
	FOR_EACH_FIGURE(figure, usage_figures)
		sortable += figure->sort_key != 0;
	cr_expect_eq(metric_count(), sortable + 1);
}
