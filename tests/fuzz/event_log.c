/* Event logs, heapwatch's and Sysprof's, replayed through the model into a report. */
#include "event_log/event_log.h"

#include "base/clock.h"
#include "event_log/log_file.h"
#include "event_log/log_format.h"
#include "event_log/replay.h"
#include "snapshot/figures.h"
#include "snapshot/moments.h"
#include "support/fuzz.h"
#include "support/reports.h"

#define PROGRAM 1
#define MODULE 1
/* In a log's text, these leave room for the digits of a larger number. */
#define MEMORY_BYTES 100000000000000
#define DROPS 100000000000000000

/* These replace GLib's, because ASan does not see a read past a mapped file. */
GMappedFile *g_mapped_file_new(const char *filename, gboolean writable G_GNUC_UNUSED,
			       GError **error)
{
	g_autofree char *contents = NULL;
	size_t size;
	return g_file_get_contents(filename, &contents, &size, error)
		       ? (void *)g_bytes_new(contents, size)
		       : NULL;
}

char *g_mapped_file_get_contents(GMappedFile *file)
{
	return (char *)g_bytes_get_data((void *)file, NULL);
}

gsize g_mapped_file_get_length(GMappedFile *file)
{
	return g_bytes_get_size((void *)file);
}

void g_mapped_file_unref(GMappedFile *file)
{
	g_bytes_unref((void *)file);
}

/* Whatever the events are, and in any order, the books balance. */
static void check_balance(const struct process_snapshot *process)
{
	struct usage sum = process_tally(process).usage;

	g_assert_cmpint(sum.live_bytes, ==, process->totals.live_bytes);
	g_assert_cmpint(sum.allocs, ==, process->totals.allocs);
	for (guint i = 0; i < process->stacks->len; i++) {
		const struct usage *usage = &process_stack(process, i)->usage;
		g_assert_true(usage->live_blocks >= 0 && usage->live_blocks <= usage->allocs);
		g_assert_true(usage->live_bytes >= 0 && usage->live_bytes <= usage->alloc_bytes);
	}
}

/* The last two bytes are options, and the rest is the file. */
bool fuzz_one(const uint8_t *data, size_t size)
{
	if (size < 2)
		return false;
	const char *path = scratch_write("log.syscap", data, size - 2);
	uint8_t flags = data[size - 2];
	struct replay_options options = {
		.coverage = { .max_size_bytes = UINT64_MAX,
			      .older_than_ns = flags & 1 ? NS_PER_S : 0 },
		.merge = flags & 2,
		.max_memory_bytes = 256 << 20,
		.steps = 1,
	};
	g_autoptr(GPtrArray) snapshots =
		g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
	g_autoptr(GArray) moments = g_array_new(FALSE, FALSE, sizeof(struct moment));
	struct error err;

	int rc = replay_logs((const char *[]){ path, path }, flags & 4 ? 2 : 1, &options, &err,
			     snapshots, moments);
	if (rc < 0) {
		check_refusal(rc, &err);
		return false;
	}
	struct snapshot *last = snapshots->pdata[snapshots->len - 1];
	for (guint i = 0; i < last->processes->len; i++)
		check_balance(snapshot_process(last, i));
	check_report(last, snapshots->pdata[snapshots->len / 2], data[size - 1] + (flags & 8) * 32);
	return last->processes->len && snapshot_process(last, 0)->totals.allocs;
}

static void write_log(const char *path, uint64_t anon_bytes, uint64_t drops)
{
	static const struct frame frames[] = { { MODULE, 0x10, 0x1010 }, { .address = 0x9000 } };
	const struct event events[] = {
		{ EVENT_STACK, .stack = { .id = 7, .depth = 2, .frames = frames } },
		{ EVENT_THREAD, .thread = { .name = "main" } },
		{ EVENT_ALLOC, .block = { 0x100, 64, 7, 0 } },
		{ EVENT_ALLOC, .block = { 0x200, 4096, 7, 0 } },
		{ EVENT_TICK, .memory = { MEMORY_BYTES, anon_bytes } },
		{ EVENT_TICK, .memory = { 0, 0 } },
		{ EVENT_LOSS, .loss = { .dropped_allocs = drops } },
		{ EVENT_FREE, .block = { .address = 0x100 } },
		{ EVENT_LOSS, .loss = { drops, drops, .uncertain_before_ns = 1 } },
		{ EVENT_ALLOC, .block = { 0x100, 32, 7, 0 } },
		{ EVENT_DEFERRED_FREE, .block = { .address = 0x200 } },
		{ EVENT_MAP,
		  .mapping = { .address = 0x10000, .size_bytes = 0x40000, .stack_id = 7 } },
		{ EVENT_OLDER_MAPPING, .mapping = { 0x20000, 0x4000, .kind = MAPPING_MEMFD } },
		{ EVENT_RESIDENT, .resident = { 0x10000, 0x4000, 0x1000 } },
		{ EVENT_UNMAP, .mapping = { .address = 0x20000, .size_bytes = 0x1000 } },
		{ EVENT_REMAP, .mapping = { 0x80000, 0x2000, 7, 0x10000, 0x1000, 11 * NS_PER_S } },
		{ EVENT_END, .end = { END_EXITED, 0 } },
	};
	AUTO(process_snapshot_unref) struct process_snapshot *facts = process_snapshot_new();
	AUTO(event_log_free) struct event_log *log = NULL;
	struct error err;

	g_assert_cmpint(event_log_open(path, &(struct coverage){ .max_size_bytes = UINT64_MAX },
				       1 << 20, &err, &log),
			==, 0);
	event_log_begin(log, PROGRAM, 42, NS_PER_S, true);
	facts->comm = g_strdup("svc");
	facts->cmdline = g_strsplit("svc -x", " ", -1);
	event_log_name(log, PROGRAM, facts);
	event_log_warn(log, PROGRAM, "Something was missed.", NS_PER_S);
	event_log_code(log, PROGRAM, MODULE,
		       &(struct code_event){ 0x1000, 0x2000, 0, 0, "/no/such.so" }, "ab12");
	for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
		struct event event = events[i];
		event.pid = PROGRAM;
		event.tid = 42;
		event.time_ns = (i + 1) * NS_PER_S;
		event_log_add(log, &event);
	}
	g_assert_cmpint(event_log_finish(log, &err), ==, 0);
}

/* With its two bytes of options. */
static GByteArray *log_with(uint64_t anon_bytes, uint64_t drops)
{
	const char *path = scratch_path("seed.syscap");
	char *bytes;
	size_t size;

	write_log(path, anon_bytes, drops);
	g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
	GByteArray *log = g_byte_array_new_take((uint8_t *)bytes, size);
	SysprofCaptureFileHeader *header = (void *)bytes;
	SysprofCaptureFrame *first = (void *)(header + 1);

	/* Whatever tells when it was made would keep a run from being repeatable. */
	strncpy(header->capture_time, "2024-01-01T00:00:00Z", sizeof(header->capture_time));
	header->time = header->end_time = 0;
	for (SysprofCaptureFrame *frame = first; (char *)frame < bytes + size;
	     frame = (void *)((char *)frame + frame->len)) {
		if (log_frame_is(frame, LOG_BEGIN) || log_frame_is(frame, LOG_FINISH))
			frame->time = 0;
	}

	return g_byte_array_append(log, (const uint8_t[]){ 0, 0 }, 2);
}

void fuzz_seeds(void)
{
	g_autoptr(GByteArray) log = log_with(MEMORY_BYTES, DROPS);
	g_autoptr(GByteArray) too_large = log_with(1ULL << 63, DROPS);
	g_autoptr(GByteArray) too_many = log_with(MEMORY_BYTES, 1ULL << 62);
	size_t header_bytes = sizeof(SysprofCaptureFileHeader);

	refused(too_large->data, too_large->len);
	refused(too_many->data, too_many->len);
	seed(log->data, log->len);
	/* Without its first frame, it passes for one of Sysprof's own. */
	g_byte_array_remove_range(log, header_bytes,
				  ((SysprofCaptureFrame *)(log->data + header_bytes))->len);
	seed(log->data, log->len);
}
