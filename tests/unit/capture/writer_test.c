#include <criterion/criterion.h>
#include <glib/gstdio.h>

#include "base/clock.h"
#include "capture/checksum.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "snapshot/name_pool.h"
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

/* Version 0.1.0 reads only the text, and calls a capture corrupt if its own sum differs. */
Test(checksum, a_warning_counts_by_its_text_alone)
{
	AUTO(process_snapshot_unref) struct process_snapshot *with_kind = process_snapshot_new();
	AUTO(process_snapshot_unref) struct process_snapshot *bare = process_snapshot_new();

	WARN(with_kind->warnings, WARNING_ESTIMATES,
	     .numbers = { 4096, MARGIN_OF_TOTAL, 8, 9, 10 });
	WARN(bare->warnings, WARNING_SENTENCE,
	     .names = { warning_at(with_kind->warnings, 0)->text });
	cr_expect_eq(checksum_process(with_kind), checksum_process(bare));

	warning_at(bare->warnings, 0)->text[0]++;
	cr_expect_neq(checksum_process(with_kind), checksum_process(bare));
}
