#include "capture/appender.h"

#include <inttypes.h>

#include "capture/checksum.h"
#include "snapshot/figures.h"
#include "snapshot/moments.h"

#define MOST_SNAPSHOTS 128
/* Rows that only earlier snapshots need; about 60 bytes each. */
#define MOST_PAST_ROWS 80000

struct written_process {
	int64_t process_id;
	uint64_t checksum;
};

struct ledger {
	GArray *moments;
	struct snapshot *last;
	GArray *written; /* struct written_process, for each of its processes */
	int64_t process_count;
	GHashTable *names; /* text -> id, from 1 */
};

/* One process on its way into the capture. */
struct entry {
	struct ledger *ledger;
	struct database *db;
	int64_t snapshot_id;
	int64_t process_id;
	const struct process_snapshot *now;
	const struct process_snapshot *before; /* or NULL */
};

struct ledger *ledger_new(void)
{
	struct ledger *ledger = g_new0(struct ledger, 1);
	ledger->moments = g_array_new(FALSE, FALSE, sizeof(struct moment));
	ledger->last = snapshot_new();
	ledger->written = g_array_new(FALSE, FALSE, sizeof(struct written_process));
	ledger->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	g_array_unref(ledger->moments);
	snapshot_unref(ledger->last);
	g_array_unref(ledger->written);
	g_hash_table_unref(ledger->names);
	g_free(ledger);
}

static struct cell name_id(const struct entry *entry, const char *text)
{
	if (!text)
		return cell_of_text(NULL);

	GHashTable *names = entry->ledger->names;
	guint id = GPOINTER_TO_UINT(g_hash_table_lookup(names, text));
	if (!id) {
		id = g_hash_table_size(names) + 1;
		g_hash_table_insert(names, g_strdup(text), GUINT_TO_POINTER(id));
		sqlite3_stmt *insert =
			database_prepare(entry->db, "INSERT INTO names VALUES (?,?)");
		DATABASE_BIND(insert, cell_of_integer(id), cell_of_text(text));
		database_step(entry->db, insert);
	}
	return cell_of_integer(id);
}

/* JIT code can get its name late, so a location may change. */
static void add_locations(const struct entry *entry)
{
	guint known = entry->before ? entry->before->locations->len : 0;
	sqlite3_stmt *insert = database_prepare(
		entry->db, "INSERT OR REPLACE INTO symbols VALUES (?,?,?,?,?,?,?,?,?,?)");

	for (guint i = 0; i < entry->now->locations->len; i++) {
		const struct location *location = process_location(entry->now, i);
		if (i < known && location == process_location(entry->before, i))
			continue;

		for (uint32_t depth = 0; depth < location->symbol_count; depth++) {
			const struct symbol *symbol = &location->symbols[depth];
			DATABASE_BIND(insert, cell_of_integer(entry->process_id),
				      cell_of_integer(i), cell_of_integer(depth),
				      name_id(entry, symbol->function),
				      name_id(entry, symbol->file), cell_of_integer(symbol->line),
				      cell_of_integer(symbol->inlined),
				      name_id(entry, location->module->path),
				      name_id(entry, location->module->build_id),
				      cell_of_integer((int64_t)location->offset));
			database_step(entry->db, insert);
		}
	}
}

/* Most nodes directly follow their caller, and SQLite stores a 1 in no bytes. */
static void add_nodes(const struct entry *entry)
{
	sqlite3_stmt *insert =
		database_prepare(entry->db, "INSERT INTO node_rows VALUES (?,?,?,?)");

	for (guint i = entry->before ? entry->before->nodes->len : 0; i < entry->now->nodes->len;
	     i++) {
		const struct stack_node *node = process_node(entry->now, i);
		DATABASE_BIND(insert, cell_of_integer(entry->process_id), cell_of_integer(i),
			      node->caller == NO_NODE ? cell_of_text(NULL)
						      : cell_of_integer(i - node->caller),
			      cell_of_integer(node->location));
		database_step(entry->db, insert);
	}
}

static bool is_unchanged(const struct entry *entry, const struct table_spec *table, size_t position)
{
	const void *now = table_row(table, entry->now, position);
	const void *before = table_row(table, entry->before, position);

	for (size_t i = 0; i < table->column_count; i++) {
		struct cell a = cell_of_member(&table->columns[i], now, entry->now);
		struct cell b = cell_of_member(&table->columns[i], before, entry->before);
		if (!cell_equal(&a, &b))
			return false;
	}
	return true;
}

static void insert_row(const struct entry *entry, const struct table_spec *table, size_t position,
		       sqlite3_stmt *insert)
{
	const void *row = table_row(table, entry->now, position);

	DATABASE_BIND(insert, cell_of_integer(entry->process_id),
		      cell_of_integer((int64_t)position), cell_of_integer(entry->snapshot_id));
	for (size_t i = 0; i < table->column_count; i++) {
		struct cell cell = cell_of_member(&table->columns[i], row, entry->now);
		cell_bind(&cell, insert, (int)i + 4);
	}
	database_step(entry->db, insert);
}

/* With no `now`, it ends all of the process's rows. */
static void update_table(const struct entry *entry, const struct table_spec *table)
{
	g_autoptr(GString) values = g_string_new("?,?,?,NULL");
	for (size_t i = 0; i < table->column_count; i++)
		g_string_append(values, ",?");
	sqlite3_stmt *insert =
		database_prepare(entry->db, "INSERT INTO %s VALUES (%s)", table->name, values->str);
	sqlite3_stmt *end = database_prepare(
		entry->db,
		"UPDATE %s SET until = ? WHERE process = ? AND position = ? AND until IS NULL",
		table->name);
	size_t had = entry->before ? table_row_count(table, entry->before) : 0;
	size_t has = entry->now ? table_row_count(table, entry->now) : 0;

	for (size_t i = 0; i < MAX(had, has) && !entry->db->failure; i++) {
		if (i < had && i < has && is_unchanged(entry, table, i))
			continue;
		if (i < had) {
			DATABASE_BIND(end, cell_of_integer(entry->snapshot_id),
				      cell_of_integer(entry->process_id),
				      cell_of_integer((int64_t)i));
			database_step(entry->db, end);
		}
		if (i < has)
			insert_row(entry, table, i, insert);
	}
}

static void add_process(const struct entry *entry)
{
	if (entry->now == entry->before)
		return;
	if (entry->now) {
		add_locations(entry);
		add_nodes(entry);
	}
	for (const struct table_spec *table = capture_tables; table->name; table++)
		update_table(entry, table);
}

static bool continues(const struct process_snapshot *now, const struct process_snapshot *before)
{
	return now == before || (now->pid == before->pid && now->names == before->names &&
				 now->locations->len >= before->locations->len &&
				 now->nodes->len >= before->nodes->len &&
				 (!before->nodes->len ||
				  memcmp(now->nodes->data, before->nodes->data,
					 before->nodes->len * sizeof(struct stack_node)) == 0));
}

/* Processes keep their order, though some may have gone. Returns the count of ids in use. */
static int64_t add_processes(struct entry entry, const struct snapshot *snapshot, GArray *ids)
{
	const struct ledger *ledger = entry.ledger;
	int64_t process_count = ledger->process_count;

	for (guint i = 0; i < ledger->last->processes->len; i++) {
		entry.before = snapshot_process(ledger->last, i);
		struct written_process row =
			g_array_index(ledger->written, struct written_process, i);
		entry.process_id = row.process_id;
		entry.now = NULL;
		if (ids->len < snapshot->processes->len &&
		    continues(snapshot_process(snapshot, ids->len), entry.before)) {
			entry.now = snapshot_process(snapshot, ids->len);
			if (entry.now != entry.before)
				row.checksum = checksum_process(entry.now);
			g_array_append_val(ids, row);
		}
		add_process(&entry);
	}
	entry.before = NULL;
	while (ids->len < snapshot->processes->len) {
		entry.now = snapshot_process(snapshot, ids->len);
		entry.process_id = ++process_count;
		struct written_process row = { entry.process_id, checksum_process(entry.now) };
		g_array_append_val(ids, row);
		add_process(&entry);
	}
	return process_count;
}

static void add_moment(struct database *db, const struct moment *moment, const GArray *ids)
{
	uint64_t checksum = moment->wall_time_ns ^ moment->time_ns;
	for (guint i = 0; i < ids->len; i++)
		checksum += g_array_index(ids, struct written_process, i).checksum;
	database_run(db,
		     "INSERT INTO snapshots VALUES (%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64
		     ",%" PRId64 ")",
		     moment->id, moment->wall_time_ns, moment->time_ns, moment->live_bytes,
		     (int64_t)checksum);
}

static void thin(struct database *db, GArray *moments)
{
	int64_t past_rows = 0;
	for (const struct table_spec *table = capture_tables; table->name; table++)
		past_rows += database_integer(db, "SELECT count(until) FROM %s", table->name);

	while (moments->len > MOST_SNAPSHOTS ||
	       (past_rows > MOST_PAST_ROWS && moments->len > MOMENTS_ALWAYS_KEPT + 1)) {
		size_t index = moments_most_dispensable(moments);
		database_run(db, "DELETE FROM snapshots WHERE id = %" PRId64,
			     moment_at(moments, index)->id);
		for (const struct table_spec *table = capture_tables; table->name; table++) {
			database_run(db,
				     "DELETE FROM %s WHERE since > %" PRId64
				     " AND until <= %" PRId64,
				     table->name, moment_at(moments, index - 1)->id,
				     moment_at(moments, index + 1)->id);
			past_rows -= sqlite3_changes(db->handle);
		}
		g_array_remove_index(moments, index);
	}
}

static gboolean is_newer(void *text G_GNUC_UNUSED, void *id, void *last_id)
{
	return GPOINTER_TO_UINT(id) > GPOINTER_TO_UINT(last_id);
}

void ledger_append(struct ledger *ledger, struct database *db, const struct snapshot *snapshot)
{
	guint name_count = g_hash_table_size(ledger->names);
	g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(struct written_process));
	g_autoptr(GArray) moments = g_array_copy(ledger->moments);
	moments_add(moments, snapshot);
	const struct moment *moment = moment_at(moments, moments->len - 1);

	database_run(db, "BEGIN IMMEDIATE");
	int64_t process_count = add_processes(
		(struct entry){ .ledger = ledger, .db = db, .snapshot_id = moment->id }, snapshot,
		ids);
	add_moment(db, moment, ids);
	thin(db, moments);
	database_run(db, "COMMIT");

	if (db->failure) {
		sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
		g_hash_table_foreach_remove(ledger->names, is_newer, GUINT_TO_POINTER(name_count));
		return;
	}
	ledger->process_count = process_count;
	g_array_unref(ledger->moments);
	ledger->moments = MOVE(moments);
	g_array_unref(ledger->written);
	ledger->written = MOVE(ids);
	snapshot_unref(ledger->last);
	ledger->last = snapshot_ref((struct snapshot *)snapshot);
}
