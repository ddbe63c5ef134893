#include <criterion/criterion.h>
#include <glib/gstdio.h>
#include <sqlite3.h>

#include "base/clock.h"
#include "capture/checksum.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "snapshot/name_pool.h"
#include "support/made_look.h"
#include "support/snapshot_builder.h"

#define HOUR_NS (3600 * NS_PER_S)
#define WEEK_HOURS (7 * 24)
#define STACKS 20

Test(moments, a_week_is_covered_and_its_end_most_densely)
{
	g_autoptr(GArray) moments = g_array_new(FALSE, FALSE, sizeof(struct moment));
	const int64_t step_ns = 60 * NS_PER_S, count = WEEK_HOURS * 60, fullest = 1234;

	for (int64_t id = 1; id <= count; id++) {
		struct moment moment = { id, 0, id * step_ns, id == fullest };
		g_array_append_val(moments, moment);
		if (moments->len > 128)
			g_array_remove_index(moments, moments_most_dispensable(moments));
	}

	cr_expect_eq(moment_at(moments, 0)->id, 1);
	cr_expect_eq(moment_at(moments, moments_fullest(moments))->id, fullest);
	cr_expect_eq(moment_at(moments, moments->len - 1)->id, count);
	for (guint i = 1; i < moments->len; i++) {
		int64_t minutes = moment_at(moments, i)->id - moment_at(moments, i - 1)->id;
		cr_expect_leq(minutes, i < moments->len - 10 ? 8 * 60 : 60, "before %u", i);
	}
}

/* Stack n changes every n hours, so rows serve runs of snapshots of every length. */
static struct snapshot *after_hours(int64_t hours, const struct snapshot *first)
{
	struct snapshot *snapshot = snapshot_new();
	struct process_snapshot *process = build_process(snapshot, 42, "svc");

	process->duration_ns = snapshot->wall_time_ns = hours * HOUR_NS;
	for (int64_t n = 1; n <= STACKS; n++) {
		g_autofree char *frames = g_strdup_printf("site%d < main", (int)n);
		build_stack(process, frames, held(1 + hours / n, 100 + hours / n * n));
	}
	if (first) {
		const struct process_snapshot *same = first->processes->pdata[0];
		name_pool_unref(process->names);
		process->names = name_pool_ref(same->names);
		g_ptr_array_unref(process->locations);
		process->locations = g_ptr_array_ref(same->locations);
	}
	return snapshot;
}

static int64_t size_after(const char *path, int64_t hours, const struct snapshot *first)
{
	struct error err;
	struct capture_writer *writer = capture_writer_new(path);
	GStatBuf status;

	for (int64_t hour = 0; hour <= hours; hour++) {
		AUTO(snapshot_unref) struct snapshot *snapshot = after_hours(hour, first);
		cr_assert_eq(capture_writer_append(writer, snapshot, &err), 0, "%s", err.text);
	}
	capture_writer_close(writer);
	cr_assert_eq(g_stat(path, &status), 0);
	return status.st_size;
}

Test(writer, thinning_bounds_the_size_and_leaves_the_rest_as_they_were)
{
	g_autofree char *folder =
		g_mkdtemp(g_strdup("/dev/shm/heapwatch-XXXXXX")); /* no waits for a disk */
	g_autofree char *path = g_build_filename(folder, "long.hw", NULL);
	AUTO(snapshot_unref) struct snapshot *first = after_hours(0, NULL);
	AUTO(capture_reader_close) struct capture_reader *reader = NULL;
	struct error err;

	int64_t week_bytes = size_after(path, WEEK_HOURS, first);
	cr_expect_lt(size_after(path, 4 * WEEK_HOURS, first), week_bytes * 3 / 2);

	cr_assert_eq(capture_reader_open(path, &err, &reader), 0, "%s", err.text);
	const GArray *moments = capture_reader_moments(reader);
	cr_expect_eq(moments->len, 128);
	for (guint i = 0; i < moments->len; i++) {
		AUTO(snapshot_unref) struct snapshot *loaded = NULL;
		AUTO(snapshot_unref)
		struct snapshot *written = after_hours(moment_at(moments, i)->id - 1, first);
		cr_assert_eq(capture_reader_load(reader, i, SNAPSHOT_WHOLE, &err, &loaded), 0, "%s",
			     err.text);
		g_autofree char *got = render("json", loaded, (struct report_options){ 0 });
		g_autofree char *wanted = render("json", written, (struct report_options){ 0 });
		cr_assert_str_eq(got, wanted);
	}
	cr_expect_eq(g_unlink(path), 0);
	cr_expect_eq(g_rmdir(folder), 0);
}

Test(writer, a_capture_in_memory_that_is_cut_short_is_refused)
{
	AUTO(snapshot_unref) struct snapshot *snapshot = after_hours(0, NULL);
	g_autofree char *bytes = NULL;
	size_t length;
	FILE *out = open_memstream(&bytes, &length);
	struct snapshot *read = NULL;
	struct error err;

	cr_assert_eq(capture_write_stream(out, NULL, snapshot, &err), 0);
	fclose(out);
	for (size_t kept = 0; kept < length; kept = 2 * kept + 50) {
		cr_assert_lt(capture_read_bytes("the reply", bytes, kept, &err, &read), 0);
		cr_expect(g_str_has_prefix(err.text, "the reply is cut short"), "%s", err.text);
	}
}

Test(writer, a_warning_keeps_its_numbers_and_its_kind_even_if_that_is_unknown)
{
	AUTO(snapshot_unref) struct snapshot *snapshot = after_hours(0, NULL);
	AUTO(snapshot_unref) struct snapshot *read = NULL;
	struct warning later = { WARNING_KINDS + 5, { 1, 2, 3, 4, -5 }, "From a later version." };
	g_autofree char *bytes = NULL;
	size_t length;
	FILE *out = open_memstream(&bytes, &length);
	struct error err;

	warnings_add_copy(snapshot_process(snapshot, 0)->warnings, &later);
	cr_assert_eq(capture_write_stream(out, NULL, snapshot, &err), 0);
	fclose(out);
	cr_assert_eq(capture_read_bytes("it", bytes, length, &err, &read), 0, "%s", err.text);

	const struct warning *warning = warning_at(snapshot_process(read, 0)->warnings, 0);
	cr_expect_eq(warning->kind, later.kind);
	cr_expect_arr_eq(warning->numbers, later.numbers, sizeof(later.numbers));
	cr_expect_str_eq(warning->text, later.text);
}

static uint64_t first_checksum(const struct process_snapshot *process)
{
	return checksum_process(process).sums[FIRST_CHECKSUM];
}

/* Version 0.1.0 reads only the text, and calls a capture corrupt if its own sum differs. */
Test(checksum, a_warning_counts_by_its_text_alone)
{
	AUTO(process_snapshot_unref) struct process_snapshot *with_kind = process_snapshot_new();
	AUTO(process_snapshot_unref) struct process_snapshot *bare = process_snapshot_new();

	WARN(with_kind->warnings, WARNING_ESTIMATES,
	     .numbers = { 4096, MARGIN_OF_TOTAL, 8, 9, 10 });
	WARN(bare->warnings, WARNING_SENTENCE,
	     .names = { warning_at(with_kind->warnings, 0)->text });
	cr_expect_eq(first_checksum(with_kind), first_checksum(bare));

	warning_at(bare->warnings, 0)->text[0]++;
	cr_expect_neq(first_checksum(with_kind), first_checksum(bare));
}

Test(checksum, the_first_leaves_out_what_version_0_1_0_does_not_read)
{
	AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new();
	struct process_snapshot *process = build_process(snapshot, 42, "svc");

	made_sample_look(process);
	process->memory.rss_trend = (struct trend){ VERDICT_GROWING, 5 };
	struct checksums with_look = checksum_process(process);
	g_clear_pointer(&process->look, look_unref);
	process->memory.rss_trend = UNKNOWN_TREND;

	cr_expect_eq(with_look.sums[FIRST_CHECKSUM], first_checksum(process));
	cr_expect_neq(with_look.sums[SECOND_CHECKSUM], 0);
	cr_expect_eq(checksum_process(process).sums[SECOND_CHECKSUM], 0);
}

static GBytes *written(const GPtrArray *earlier, const struct snapshot *last)
{
	char *bytes = NULL;
	size_t length;
	FILE *out = open_memstream(&bytes, &length);
	struct error err;

	cr_assert_eq(capture_write_stream(out, earlier, last, &err), 0, "%s", err.text);
	fclose(out);
	return g_bytes_new_take(bytes, length);
}

static int64_t query(GBytes *capture, const char *sql)
{
	int64_t size = (int64_t)g_bytes_get_size(capture);
	sqlite3_stmt *statement;
	sqlite3 *db;

	sqlite3_open(":memory:", &db);
	sqlite3_deserialize(db, "main", (void *)g_bytes_get_data(capture, NULL), size, size,
			    SQLITE_DESERIALIZE_READONLY);
	cr_assert_eq(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK, "%s", sql);
	cr_assert_eq(sqlite3_step(statement), SQLITE_ROW);

	int64_t value = sqlite3_column_int64(statement, 0);
	sqlite3_finalize(statement);
	sqlite3_close(db);
	return value;
}

static int read_back(GBytes *capture, struct error *err, struct snapshot **out)
{
	return capture_read_bytes("it", g_bytes_get_data(capture, NULL), g_bytes_get_size(capture),
				  err, out);
}

static void expect_to_read_as(GBytes *capture, const struct snapshot *snapshot)
{
	AUTO(snapshot_unref) struct snapshot *read = NULL;
	struct error err;

	cr_assert_eq(read_back(capture, &err, &read), 0, "%s", err.text);
	g_autofree char *got = render("json", read, (struct report_options){ 0 });
	g_autofree char *wanted = render("json", snapshot, (struct report_options){ 0 });
	cr_expect_str_eq(got, wanted);
}

Test(writer, a_look_that_snapshots_share_is_stored_once_and_without_its_peeks)
{
	g_autoptr(GPtrArray) earlier =
		g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
	AUTO(snapshot_unref) struct snapshot *last = snapshot_new();
	struct look *look = made_sample_look(build_process(last, 42, "svc"));

	for (int i = 0; i < 5; i++) {
		struct snapshot *snapshot = snapshot_new();
		g_ptr_array_add(snapshot->processes,
				process_snapshot_derive(snapshot_process(last, 0)));
		g_ptr_array_add(earlier, snapshot);
	}
	g_autoptr(GBytes) capture = written(earlier, last);
	const char *peek = look_type(look, 0)->peeks[0];

	expect_to_read_as(capture, last);
	cr_expect_eq(query(capture, "SELECT count(*) FROM type_rows"), look->types->len);
	cr_expect_eq(query(capture, "SELECT sum(bytes) FROM types"), 6 * look->bytes);
	cr_expect_eq(query(capture, "PRAGMA user_version"), 1);
	cr_expect_null(memmem(g_bytes_get_data(capture, NULL), g_bytes_get_size(capture), peek,
			      strlen(peek)));
}

Test(writer, a_process_without_calls_has_no_figures_of_them_and_needs_version_2)
{
	AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new();
	struct process_snapshot *process = build_process(snapshot, 42, "svc");

	process->coverage.collection = NOT_COLLECTED;
	made_holding(made_look(process), "Order", "g_orders", 3, 96);
	g_array_append_val(process->timeline, ((struct timeline_point){ 1, 0, 4096 }));
	g_autoptr(GBytes) capture = written(NULL, snapshot);

	expect_to_read_as(capture, snapshot);
	cr_expect_eq(query(capture, "PRAGMA user_version"), 2);
	cr_expect(query(
		capture,
		"SELECT coalesce(mode, allocs, live_bytes, dropped_frees) IS NULL FROM processes"));
	cr_expect(query(capture, "SELECT live_bytes IS NULL AND rss_bytes = 4096 FROM timeline"));
}

Test(writer, a_look_with_an_impossible_row_is_refused_though_its_checksum_is_right)
{
	for (int fault = 0; fault < 6; fault++) {
		AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new(), *read = NULL;
		struct look *look = made_sample_look(build_process(snapshot, 42, "svc"));
		struct error err;

		look_holding(look, 0)->type += fault == 0 ? look->types->len : 0;
		look_holding(look, 0)->holder += fault == 1 ? look->holders->len : 0;
		look_branch(look, 1)->parent += fault == 2;
		look_branch(look, 1)->holder += fault == 3;
		look_type(look, 0)->bytes *= fault == 4 ? -1 : 1;
		look->depth = fault == 5 ? LOOK_PAGES : look->depth;
		g_autoptr(GBytes) capture = written(NULL, snapshot);
		cr_assert_lt(read_back(capture, &err, &read), 0, "fault %d", fault);
		cr_expect_not_null(strstr(err.text, "a look has an impossible"), "%s", err.text);
	}
}
