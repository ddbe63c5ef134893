/* Saved captures. Random bytes would exercise only SQLite, so the input is a list of edits to a
 * good capture: of its cells and rows, and then of its bytes. */
#include <sqlite3.h>

#include "base/clock.h"
#include "capture/checksum.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "snapshot/figures.h"
#include "snapshot/leaks.h"
#include "support/fuzz.h"
#include "support/made_look.h"
#include "support/reports.h"
#include "support/snapshot_builder.h"

#define MOST_EDITS 16

enum edit_kind {
	EDIT_SMALL,
	EDIT_INTEGER,
	EDIT_REAL,
	EDIT_TEXT,
	EDIT_NULL,
	EDIT_DELETE,
	EDIT_BYTES,
	EDIT_CUT,
	EDIT_KINDS,
};

struct edit {
	uint16_t column; /* among those of all tables */
	uint8_t kind;
	uint8_t row; /* in order of the table's first two columns; past the last, all */
	char value[8];
};

static char *good;
static size_t good_bytes;
static GPtrArray *columns; /* of each, its table, its name and the table's first two columns */

/* A forged capture can have a right checksum, so here every one is right. The link renames it. */
struct checksums
real_checksum(const struct process_snapshot *process) __asm__("__real_checksum_process");
struct checksums
no_checksum(const struct process_snapshot *process) __asm__("__wrap_checksum_process");

struct checksums no_checksum(const struct process_snapshot *process)
{
	real_checksum(process);
	return (struct checksums){ 0 };
}

static const char reseal[] =
	"UPDATE snapshots SET checksum = (wall_time_ns | time_ns) - (wall_time_ns & time_ns),"
	" live_bytes = (SELECT sum(live_bytes) FROM processes WHERE snapshot = id)";

/* An edit that SQLite refuses, such as one that repeats a key, is left out. */
static void edit_cells(sqlite3 *db, const struct edit *edit)
{
	char **column = columns->pdata[edit->column % columns->len];
	g_autofree char *action =
		edit->kind == EDIT_DELETE
			? g_strdup_printf("DELETE FROM %s", column[0])
			: g_strdup_printf("UPDATE %s SET %s = ?", column[0], column[1]);
	g_autofree char *sql = g_strdup_printf(
		"%s WHERE coalesce((%s) = (SELECT %s FROM %s LIMIT 1 OFFSET %u), true)", action,
		column[2], column[2], column[0], edit->row % 32U);
	sqlite3_stmt *statement;
	int64_t integer;
	double real;

	memcpy(&integer, edit->value, sizeof(integer));
	memcpy(&real, edit->value, sizeof(real));
	g_assert_cmpint(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), ==, SQLITE_OK);
	if (edit->kind == EDIT_SMALL || edit->kind == EDIT_INTEGER)
		sqlite3_bind_int64(statement, 1, edit->kind == EDIT_SMALL ? integer % 8 : integer);
	else if (edit->kind == EDIT_REAL)
		sqlite3_bind_double(statement, 1, real);
	else if (edit->kind == EDIT_TEXT)
		sqlite3_bind_text(statement, 1, edit->value, sizeof(edit->value), SQLITE_STATIC);
	sqlite3_step(statement);
	sqlite3_finalize(statement);
}

static sqlite3 *open_good(void)
{
	sqlite3 *db;
	unsigned char *copy = memcpy(sqlite3_malloc64(good_bytes), good, good_bytes);

	sqlite3_open(":memory:", &db);
	sqlite3_deserialize(db, "main", copy, good_bytes, good_bytes,
			    SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE);
	return db;
}

static const char *write_edited(const struct edit *edits, size_t count)
{
	sqlite3 *db = open_good();
	sqlite3_int64 size;

	for (size_t i = 0; i < count; i++) {
		if (edits[i].kind < EDIT_BYTES)
			edit_cells(db, &edits[i]);
	}
	sqlite3_exec(db, reseal, NULL, NULL, NULL);

	unsigned char *bytes = sqlite3_serialize(db, "main", &size, SQLITE_SERIALIZE_NOCOPY);
	for (size_t i = 0; i < count && size > 0; i++) {
		uint32_t offset;
		memcpy(&offset, edits[i].value, sizeof(offset));
		if (edits[i].kind == EDIT_BYTES)
			bytes[offset % size] = edits[i].row;
		else if (edits[i].kind == EDIT_CUT)
			size = offset % size;
	}
	const char *path = scratch_write("edited.hw", bytes, size);
	sqlite3_close(db);
	return path;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	uint16_t variant = TAKE(uint16_t, data, size);
	struct edit edits[MOST_EDITS];
	size_t count = 0;

	for (; size && count < MOST_EDITS; count++) {
		edits[count] = TAKE(struct edit, data, size);
		edits[count].kind %= EDIT_KINDS;
	}

	AUTO(capture_reader_close) struct capture_reader *reader = NULL;
	AUTO(snapshot_unref) struct snapshot *first = NULL, *last = NULL;
	struct error err;
	int rc = capture_reader_open(write_edited(edits, count), &err, &reader);
	if (rc == 0)
		rc = capture_reader_load(reader, 0, SNAPSHOT_WHOLE, &err, &first);
	if (rc == 0)
		rc = capture_reader_load(reader, capture_reader_moments(reader)->len - 1,
					 SNAPSHOT_WHOLE, &err, &last);
	if (rc < 0)
		check_refusal(rc, &err);
	else
		check_report(last, first, variant);
	return rc == 0;
}

static struct leak_scan *scan_of(const struct process_snapshot *process)
{
	struct leak_scan *scan = leak_scan_new();
	struct stack_leaks leaks = {
		.node = process_stack(process, 0)->node,
		.leaked = { 1, 64, 1, 32 },
		.reachable_blocks = 1,
		.reachable_bytes = 4096,
		.holder = { ROOT_GLOBAL, 0, "cache", BUILT_MODULE, process_stack(process, 1)->node,
			    STACK_COMPLETE },
	};

	scan->processes = 1;
	g_array_append_val(scan->stacks, leaks);
	return scan;
}

static struct snapshot *snapshot_after(int64_t minutes)
{
	struct snapshot *snapshot = snapshot_new();
	struct process_snapshot *process = build_process(snapshot, 42, "svc -x");
	struct timeline_point point = { NS_PER_S, 4096, 8192 };

	snapshot->wall_time_ns = minutes * 60 * NS_PER_S;
	process->duration_ns *= minutes;
	process->memory = (struct memory){
		.rss_bytes = 9 << 20,
		.anon_bytes = 8 << 20,
		.anon_at_attach_bytes = 1 << 20,
		.pinned_page_bytes = 4096,
		.cgroup_limit_bytes = 1 << 30,
		.cgroup_used_bytes = 1 << 24,
		.anon_trend = { VERDICT_GROWING, 1 << 20 },
		.rss_trend = { VERDICT_STEADY, 0 },
	};
	build_stack(process, "inner@a.h:3 | put@a.c:9 < main", held(minutes, minutes << 20))
		->trend = process->trend = (struct trend){ VERDICT_GROWING, 60 << 20 };
	build_stack(process, "/lib/x.so+0x10 < main", held(2, 64));
	build_stack(
		process,
		"/lib/x.so+0x10 < ones@/site-packages/numpy/n.py:2 < f@/a.py:3 < /bin/python3+0x1",
		held(1, 64))
		->trend = process->trend;
	build_stack(process, "/bin/python3+0x2 < A.__init__@/a.py:1 < f@/a.py:3 < /bin/python3+0x1",
		    held(1, 64))
		->trend = process->trend;
	build_mapping(process, "grow < main", 1, minutes << 20);
	build_thread(process, (struct thread_stats){ 42, "svc", 3, 4096, 64 });
	process->size_classes[6] = (struct size_class){ 2, 2 };
	g_array_append_val(process->timeline, point);
	WARN(process->warnings, WARNING_SENTENCE, .names = { "Something was missed." });
	process->leaks = scan_of(process);
	made_sample_look(process)->time_ns *= minutes;
	made_holding(process->look, minutes == 1 ? "Early" : "Late", "g_audit", 1, 64);
	build_stack(build_process(snapshot, 43, "child"), "", held(1, 8));

	struct process_snapshot *inspected = build_process(snapshot, 44, "inspected");
	inspected->coverage.collection = NOT_COLLECTED;
	inspected->look = look_new();
	inspected->look->rss_bytes = inspected->look->resident.mapped_bytes = minutes << 20;
	return snapshot;
}

static int add_column(void *context G_GNUC_UNUSED, int count, char **values,
		      char **names G_GNUC_UNUSED)
{
	char **column = g_new0(char *, count);

	for (int i = 0; i < count; i++)
		column[i] = g_strdup(values[i]);
	g_ptr_array_add(columns, column);
	return SQLITE_OK;
}

static void make_good(void)
{
	g_autoptr(GPtrArray) earlier = g_ptr_array_new();
	AUTO(snapshot_unref) struct snapshot *first = snapshot_after(1), *last = snapshot_after(2);
	FILE *out = open_memstream(&good, &good_bytes);
	struct error err;

	g_ptr_array_add(earlier, first);
	g_assert_cmpint(capture_write_stream(out, earlier, last, &err), ==, 0);
	fclose(out);

	sqlite3 *db = open_good();
	columns = g_ptr_array_new();
	sqlite3_exec(
		db,
		"SELECT t.name, c.name, (SELECT group_concat(name) FROM pragma_table_info(t.name)"
		" WHERE cid < 2) FROM sqlite_schema t, pragma_table_info(t.name) c"
		" WHERE t.type = 'table'",
		add_column, NULL, NULL);
	sqlite3_close(db);
	g_assert_cmpuint(columns->len, >, 0);
}

struct __attribute__((packed)) input {
	uint16_t variant;
	struct edit edit;
};

/* An edit of every row. */
static struct input input_of(enum edit_kind kind, const char *table, const char *name,
			     const void *value)
{
	struct input input = { .edit = { .kind = kind, .row = UINT8_MAX } };

	for (guint i = 0; i < columns->len; i++) {
		char **column = columns->pdata[i];
		if (strcmp(column[0], table) == 0 && strcmp(column[1], name) == 0)
			input.edit.column = i;
	}
	g_assert_cmpuint(input.edit.column, >, 0);
	memcpy(input.edit.value, value, sizeof(input.edit.value));
	return input;
}

void fuzz_seeds(void)
{
	make_good();
	const struct input impossible[] = {
		input_of(EDIT_NULL, "stack_rows", "live_bytes", &(int64_t){ 0 }),
		input_of(EDIT_NULL, "stack_rows", "bytes_per_hour", &(int64_t){ 0 }),
		input_of(EDIT_INTEGER, "stack_rows", "allocs", &(int64_t){ 1LL << 59 }),
		input_of(EDIT_INTEGER, "stack_rows", "max_size_bytes", &(int64_t){ INT64_MIN }),
		input_of(EDIT_NULL, "type_rows", "name", &(int64_t){ 0 }),
		input_of(EDIT_INTEGER, "holding_rows", "probable_node", &(int64_t){ 1000 }),
		input_of(EDIT_INTEGER, "branch_rows", "parent", &(int64_t){ 1 }),
		input_of(EDIT_DELETE, "look_rows", "depth", &(int64_t){ 0 }),
	};
	struct input renamed = input_of(EDIT_TEXT, "names", "text", "\033[2J<a>;");
	struct input retyped = input_of(EDIT_TEXT, "type_rows", "name", "\033[2J<a>;");

	for (size_t i = 0; i < G_N_ELEMENTS(impossible); i++)
		refused(&impossible[i], sizeof(*impossible));
	for (unsigned i = 0; i < REPORT_VARIANTS; i++) {
		renamed.variant = retyped.variant = i * (3 * REPORT_VARIANTS + 1);
		seed(&renamed, sizeof(renamed));
		seed(&retyped, sizeof(retyped));
	}
}
