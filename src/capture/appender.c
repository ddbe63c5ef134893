#include "capture/appender.h"

#include <inttypes.h>

#include "capture/checksum.h"
#include "snapshot/moments.h"

#define MOST_SNAPSHOTS 128
/* Rows that only earlier snapshots need; about 60 bytes each. */
#define MOST_PAST_ROWS 80000

struct written_process {
	int64_t process_id;
	struct checksums checksum;
};

struct appender {
	GArray *moments;
	struct snapshot *last;
	GArray *written; /* struct written_process, for each of its processes */
	int64_t process_count;
	GHashTable *names; /* text -> id, from 1 */
};

/* One process on its way into the capture. */
struct process_update {
	struct appender *appender;
	struct database *db;
	int64_t snapshot_id;
	int64_t process_id;
	const struct process_snapshot *now;
	const struct process_snapshot *before; /* or NULL */
};

struct appender *appender_new(void)
{
	return NEW(struct appender, .moments = ARRAY_OF(struct moment), .last = snapshot_new(),
		   .written = ARRAY_OF(struct written_process),
		   .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL));
}

void appender_free(struct appender *appender)
{
	g_array_unref(appender->moments);
	snapshot_unref(appender->last);
	g_array_unref(appender->written);
	g_hash_table_unref(appender->names);
	g_free(appender);
}

static struct cell name_id(const struct process_update *update, const char *text)
{
	if (!text)
		return cell_of_text(NULL);

	GHashTable *names = update->appender->names;
	guint id = GPOINTER_TO_UINT(g_hash_table_lookup(names, text));
	if (!id) {
		id = g_hash_table_size(names) + 1;
		g_hash_table_insert(names, g_strdup(text), GUINT_TO_POINTER(id));
		sqlite3_stmt *insert =
			database_prepare(update->db, "INSERT INTO names VALUES (?,?)");
		DATABASE_BIND(insert, cell_of_integer(id), cell_of_text(text));
		database_step(update->db, insert);
	}
	return cell_of_integer(id);
}

/* JIT code can get its name late, so a location may change. */
static void add_locations(const struct process_update *update)
{
	guint known = update->before ? update->before->locations->len : 0;
	sqlite3_stmt *insert = database_prepare(
		update->db, "INSERT OR REPLACE INTO symbols VALUES (?,?,?,?,?,?,?,?,?,?,?)");

	for (guint i = 0; i < update->now->locations->len; i++) {
		const struct location *location = process_location(update->now, i);
		if (i < known && location == process_location(update->before, i))
			continue;

		for (uint32_t depth = 0; depth < location->symbol_count; depth++) {
			const struct symbol *symbol = &location->symbols[depth];
			DATABASE_BIND(insert, cell_of_integer(update->process_id),
				      cell_of_integer(i), cell_of_integer(depth),
				      name_id(update, symbol->function),
				      name_id(update, symbol->file), cell_of_integer(symbol->line),
				      cell_of_integer(symbol->inlined),
				      name_id(update, location->module->path),
				      name_id(update, location->module->build_id),
				      cell_of_integer((int64_t)location->offset),
				      cell_of_integer(symbol->language));
			database_step(update->db, insert);
		}
	}
}

/* Most nodes directly follow their caller, and SQLite stores a 1 in no bytes. */
static void add_nodes(const struct process_update *update)
{
	sqlite3_stmt *insert =
		database_prepare(update->db, "INSERT INTO node_rows VALUES (?,?,?,?)");
	guint known = update->before ? update->before->nodes->len : 0;

	for (guint i = known; i < update->now->nodes->len; i++) {
		const struct stack_node *node = process_node(update->now, i);
		DATABASE_BIND(insert, cell_of_integer(update->process_id), cell_of_integer(i),
			      node->caller == NO_NODE ? cell_of_text(NULL)
						      : cell_of_integer(i - node->caller),
			      cell_of_integer(node->location));
		database_step(update->db, insert);
	}
}

static bool is_unchanged(const struct process_update *update, const struct table_spec *table,
			 size_t position)
{
	const void *now = table_row(table, update->now, position);
	const void *before = table_row(table, update->before, position);

	for (size_t i = 0; i < table->column_count; i++) {
		struct cell a = cell_of_member(&table->columns[i], now, update->now);
		struct cell b = cell_of_member(&table->columns[i], before, update->before);
		if (!cell_equal(&a, &b))
			return false;
	}
	return true;
}

static void insert_row(const struct process_update *update, const struct table_spec *table,
		       size_t position, sqlite3_stmt *insert)
{
	const void *row = table_row(table, update->now, position);

	DATABASE_BIND(insert, cell_of_integer(update->process_id),
		      cell_of_integer((int64_t)position), cell_of_integer(update->snapshot_id));
	for (size_t i = 0; i < table->column_count; i++) {
		struct cell cell = cell_of_member(&table->columns[i], row, update->now);
		cell_bind(&cell, insert, (int)i + 4);
	}
	database_step(update->db, insert);
}

/* With no `now`, it ends all of the process's rows. */
static void update_table(const struct process_update *update, const struct table_spec *table)
{
	size_t had = update->before ? table_row_count(table, update->before) : 0;
	size_t has = update->now ? table_row_count(table, update->now) : 0;

	if (!had && !has)
		return;
	if (had && has && table_is_of_look(table) && update->now->look == update->before->look)
		return;

	g_autoptr(GString) values = g_string_new("?,?,?,NULL");
	for (size_t i = 0; i < table->column_count; i++)
		g_string_append(values, ",?");
	sqlite3_stmt *insert = database_prepare(update->db, "INSERT INTO %s VALUES (%s)",
						table->name, values->str);
	sqlite3_stmt *end = database_prepare(
		update->db,
		"UPDATE %s SET until = ? WHERE process = ? AND position = ? AND until IS NULL",
		table->name);

	for (size_t i = 0; i < MAX(had, has) && !update->db->failure; i++) {
		if (i < had && i < has && is_unchanged(update, table, i))
			continue;
		if (i < had) {
			DATABASE_BIND(end, cell_of_integer(update->snapshot_id),
				      cell_of_integer(update->process_id),
				      cell_of_integer((int64_t)i));
			database_step(update->db, end);
		}
		if (i < has)
			insert_row(update, table, i, insert);
	}
}

static void add_process(const struct process_update *update)
{
	if (update->now == update->before)
		return;
	if (update->now) {
		add_locations(update);
		add_nodes(update);
	}
	for (const struct table_spec *table = capture_tables(); table->name; table++)
		update_table(update, table);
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
static int64_t add_processes(struct process_update update, const struct snapshot *snapshot,
			     GArray *ids)
{
	const struct appender *appender = update.appender;
	int64_t process_count = appender->process_count;

	for (guint i = 0; i < appender->last->processes->len; i++) {
		update.before = snapshot_process(appender->last, i);
		struct written_process row =
			g_array_index(appender->written, struct written_process, i);
		update.process_id = row.process_id;
		update.now = NULL;
		if (ids->len < snapshot->processes->len &&
		    continues(snapshot_process(snapshot, ids->len), update.before)) {
			update.now = snapshot_process(snapshot, ids->len);
			if (update.now != update.before)
				row.checksum = checksum_process(update.now);
			g_array_append_val(ids, row);
		}
		add_process(&update);
	}
	update.before = NULL;
	while (ids->len < snapshot->processes->len) {
		update.now = snapshot_process(snapshot, ids->len);
		update.process_id = ++process_count;
		struct written_process row = { update.process_id, checksum_process(update.now) };
		g_array_append_val(ids, row);
		add_process(&update);
	}
	return process_count;
}

static void add_moment(struct database *db, const struct moment *moment, const GArray *ids)
{
	struct checksums all = { { moment->wall_time_ns ^ moment->time_ns } };
	FOR_EACH(const struct written_process, process, ids)
		checksums_add(&all, process->checksum);
	database_run(db,
		     "INSERT INTO snapshots VALUES (%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64
		     ",%" PRId64 ",%" PRId64 ")",
		     moment->id, moment->wall_time_ns, moment->time_ns, moment->live_bytes,
		     (int64_t)all.sums[FIRST_CHECKSUM], (int64_t)all.sums[SECOND_CHECKSUM]);
}

static void raise_version(struct database *db, const struct snapshot *snapshot)
{
	bool has_calls = true;

	FOR_EACH_POINTER(const struct process_snapshot, process, snapshot->processes)
		has_calls &= coverage_has_calls(&process->coverage);
	if (!has_calls)
		database_run(db, "PRAGMA user_version = %d", CAPTURE_VERSION);
}

static void thin(struct database *db, GArray *moments)
{
	int64_t past_rows = 0;
	for (const struct table_spec *table = capture_tables(); table->name; table++)
		past_rows += database_integer(db, "SELECT count(until) FROM %s", table->name);

	while (moments->len > MOST_SNAPSHOTS ||
	       (past_rows > MOST_PAST_ROWS && moments->len > MOMENTS_ALWAYS_KEPT + 1)) {
		size_t index = moments_most_dispensable(moments);
		database_run(db, "DELETE FROM snapshots WHERE id = %" PRId64,
			     moment_at(moments, index)->id);
		for (const struct table_spec *table = capture_tables(); table->name; table++) {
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

void appender_append(struct appender *appender, struct database *db,
		     const struct snapshot *snapshot)
{
	guint name_count = g_hash_table_size(appender->names);
	g_autoptr(GArray) ids = ARRAY_OF(struct written_process);
	g_autoptr(GArray) moments = g_array_copy(appender->moments);
	moments_add(moments, snapshot);
	const struct moment *moment = moment_at(moments, moments->len - 1);

	struct process_update update = { appender, db, .snapshot_id = moment->id };
	database_run(db, "BEGIN IMMEDIATE");
	int64_t process_count = add_processes(update, snapshot, ids);
	add_moment(db, moment, ids);
	raise_version(db, snapshot);
	thin(db, moments);
	database_run(db, "COMMIT");

	if (db->failure) {
		sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
		g_hash_table_foreach_remove(appender->names, is_newer,
					    GUINT_TO_POINTER(name_count));
		return;
	}
	appender->process_count = process_count;
	g_array_unref(appender->moments);
	appender->moments = MOVE(moments);
	g_array_unref(appender->written);
	appender->written = MOVE(ids);
	snapshot_unref(appender->last);
	appender->last = snapshot_ref((struct snapshot *)snapshot);
}
