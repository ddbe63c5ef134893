/* Event logs, heapwatch's and Sysprof's, replayed through the model into a report. */
#include "event_log/event_log.h"

#include "base/clock.h"
#include "event_log/log_file.h"
#include "event_log/log_format.h"
#include "event_log/replay.h"
#include "profile/kind_count.h"
#include "snapshot/figures.h"
#include "snapshot/moments.h"
#include "support/fuzz.h"
#include "support/reports.h"

#define PROGRAM 1
#define MODULE 1
#define LOOKS 8
#define ENTRY_BYTES 4096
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

static const struct frame frames[] = { { MODULE, 0x10, 0x1010 },
				       { 0, 0x9000, 0x9000 },
				       { MODULE + 1, 1, 0 } };
static const struct event stack = { EVENT_STACK, .pid = PROGRAM,
				    .stack = { .id = 7, .depth = 3, .frames = frames } };

static void add_event(struct event_log *log, struct event event, uint64_t seconds)
{
	event.pid = PROGRAM;
	event.tid = 42;
	event.time_ns = seconds * NS_PER_S;
	event_log_add(log, &event);
}

/* Each second a block takes the place of an older one, and a look counts them. */
static void add_cache(struct event_log *log)
{
	struct allowance allowance = { .limit_bytes = UINT64_MAX };
	AUTO(profile_free)
	struct profile *profile = profile_new(&(struct coverage){ 0 }, NS_PER_S, &allowance);
	uint64_t kind = 1 << KIND_CLASS_BITS | kind_class_of_size(ENTRY_BYTES);

	profile_sink(profile)->deliver(profile_sink(profile), &stack);
	add_event(log, stack, 1);
	for (uint32_t i = 1; i <= LOOKS; i++) {
		AUTO(kind_count_unref) struct kind_count *count = kind_count_empty();
		double bytes = (double)i * ENTRY_BYTES;
		uint64_t address = 0x100000ULL * i;

		add_event(log, (struct event){ EVENT_FREE, .block.address = address }, 1 + i);
		add_event(log,
			  (struct event){ EVENT_ALLOC, .block = { address, ENTRY_BYTES, 7, 0 } },
			  1 + i);
		count->time_ns = i * NS_PER_S;
		kind_count_add_level(
			count, (struct kind_level){ kind, 100.0 * ENTRY_BYTES, bytes, 100, 0 });
		kind_count_add_share(
			count, &(struct kind_share){ profile_key_of_stack(profile, PROGRAM, 7),
						     kind, bytes, bytes, 0, i, 1, 0, 0, 0 });
		kind_count_finish(count);
		event_log_count(log, PROGRAM, count, profile);
	}
	add_event(log, (struct event){ EVENT_PAUSE, .paused_ns = NS_PER_MS }, 1 + LOOKS);
	add_event(log, (struct event){ EVENT_END, .end = { END_DETACHED, -1 } }, 1 + LOOKS);
}

static void add_every_event(struct event_log *log, uint64_t anon_bytes, uint64_t drops)
{
	const struct event events[] = {
		stack,
		{ EVENT_THREAD, .thread = { .name = "main" } },
		{ EVENT_ALLOC, .block = { 0x100, 64, 7, 0 } },
		{ EVENT_ALLOC, .block = { 0x200, 4096, 7, 0 } },
		{ EVENT_TICK, .memory = { MEMORY_BYTES, .anon_bytes = anon_bytes } },
		{ EVENT_TICK, .memory = { 0 } },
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
		{ EVENT_REMAP, .mapping = { 0x80000, 0x2000, 7, 0x10000, 0x1000,
					    .old_time_ns = 11 * NS_PER_S } },
		{ EVENT_END, .end = { END_EXITED, 0 } },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
		add_event(log, events[i], i + 1);
}

struct log_plan {
	uint64_t anon_bytes;
	uint64_t drops;
	bool is_of_cache; /* after an attach, and with neither of those */
};

static void write_log(const char *path, struct log_plan plan)
{
	AUTO(process_snapshot_unref) struct process_snapshot *facts = process_snapshot_new();
	AUTO(event_log_free) struct event_log *log = NULL;
	struct error err;

	g_assert_cmpint(event_log_open(path, &(struct coverage){ .max_size_bytes = UINT64_MAX },
				       1 << 20, &err, &log),
			==, 0);
	event_log_begin(log, PROGRAM, 42, NS_PER_S, !plan.is_of_cache);
	facts->comm = g_strdup("svc");
	facts->cmdline = g_strsplit("svc -x", " ", -1);
	event_log_name(log, PROGRAM, facts);
	event_log_warn(log, PROGRAM, "Something was missed.", NS_PER_S);
	event_log_code(log, PROGRAM, MODULE,
		       &(struct code_event){ 0x1000, 0x2000, 0, 0, "/no/such.so" }, "ab12");
	event_log_symbol(log, PROGRAM, &frames[1], "[jit]", &(struct symbol){ .function = "late" });
	event_log_symbol(
		log, PROGRAM, &frames[2], "[python]",
		&(struct symbol){ "Cache.add", "/app/a\tb.py", 7, .language = LANGUAGE_PYTHON });
	if (plan.is_of_cache)
		add_cache(log);
	else
		add_every_event(log, plan.anon_bytes, plan.drops);
	g_assert_cmpint(event_log_finish(log, &err), ==, 0);
}

/* With its two bytes of options. */
static GByteArray *log_with(struct log_plan plan)
{
	const char *path = scratch_path("seed.syscap");
	char *bytes;
	size_t size;

	write_log(path, plan);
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
	g_autoptr(GByteArray) log = log_with((struct log_plan){ MEMORY_BYTES, DROPS, false });
	g_autoptr(GByteArray) cache = log_with((struct log_plan){ .is_of_cache = true });
	g_autoptr(GByteArray) too_large = log_with((struct log_plan){ 1ULL << 63, DROPS, false });
	g_autoptr(GByteArray) too_many =
		log_with((struct log_plan){ MEMORY_BYTES, 1ULL << 62, false });
	size_t header_bytes = sizeof(SysprofCaptureFileHeader);

	refused(too_large->data, too_large->len);
	refused(too_many->data, too_many->len);
	seed(cache->data, cache->len);
	seed(log->data, log->len);
	/* Without its first frame, it passes for one of Sysprof's own. */
	g_byte_array_remove_range(log, header_bytes,
				  ((SysprofCaptureFrame *)(log->data + header_bytes))->len);
	seed(log->data, log->len);
}
