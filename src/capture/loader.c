#include "capture/loader.h"

#include <inttypes.h>
#include <math.h>

#include "capture/checksum.h"
#include "capture/look_check.h"
#include "snapshot/name_pool.h"

/* Far above what a walk takes; it keeps recursion over a stack tree bounded. */
#define MOST_FRAMES 4096
#define MOST_SUM (1ULL << 60)

enum {
	KEY_PROCESS,
	KEY_POSITION,
	KEY_COUNT = 4
};

struct loader {
	struct database *db;
	GPtrArray *names;  /* by id */
	GHashTable *sums;  /* column -> the sum of its magnitudes, in the snapshot being loaded */
	GHashTable *trees; /* process id -> a process_snapshot with only its nodes and locations */
};

static void corrupt(struct loader *loader, const char *table, const char *column)
{
	database_fail(loader->db, SQLITE_CORRUPT, "%s has an impossible %s", table, column);
}

static void load_names(struct loader *loader)
{
	sqlite3_stmt *query =
		database_prepare(loader->db, "SELECT id, text FROM names ORDER BY id");

	g_ptr_array_add(loader->names, NULL);
	while (database_step(loader->db, query)) {
		struct cell text = cell_of_result(query, 1);
		if (sqlite3_column_int64(query, 0) != loader->names->len || !text.text)
			corrupt(loader, "names", "row");
		g_ptr_array_add(loader->names, g_strdup(text.text));
	}
}

struct loader *loader_new(struct database *db)
{
	struct loader *loader = NEW(
		struct loader, db, g_ptr_array_new_with_free_func(g_free),
		g_hash_table_new(NULL, NULL),
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)process_snapshot_unref));
	load_names(loader);
	return loader;
}

void loader_free(struct loader *loader)
{
	g_ptr_array_unref(loader->names);
	g_hash_table_unref(loader->sums);
	g_hash_table_unref(loader->trees);
	g_free(loader);
}

/* 0 for NULL. */
static uint32_t name_id(struct loader *loader, sqlite3_stmt *query, int index)
{
	struct cell id = cell_of_result(query, index);
	if (cell_is_below(&id, loader->names->len))
		return id.integer;
	if (id.type != SQLITE_NULL)
		corrupt(loader, "symbols", sqlite3_column_name(query, index));
	return 0;
}

static const struct code_module *module_of(struct loader *loader, GHashTable *modules,
					   struct name_pool *pool, uint32_t path, uint32_t build_id)
{
	void *key = GSIZE_TO_POINTER((uint64_t)path << 32 | build_id);
	if (!path)
		corrupt(loader, "symbols", "module");
	if (!g_hash_table_contains(modules, key)) {
		struct code_module module = { loader->names->pdata[path],
					      loader->names->pdata[build_id] };
		g_hash_table_insert(modules, key, (void *)name_pool_add_module(pool, &module));
	}
	return g_hash_table_lookup(modules, key);
}

static void finish_location(struct process_snapshot *tree, struct location *location,
			    GArray *symbols)
{
	if (!symbols->len)
		return;
	location->symbol_count = symbols->len;
	location->symbols = (const struct symbol *)symbols->data;
	g_ptr_array_add(tree->locations, (void *)name_pool_add_location(tree->names, location));
	g_array_set_size(symbols, 0);
}

static enum language language_of(struct loader *loader, sqlite3_stmt *query, int index)
{
	struct cell language = cell_of_result(query, index);
	if (cell_is_below(&language, LANGUAGES))
		return language.integer;
	corrupt(loader, "symbols", "language");
	return LANGUAGE_NATIVE;
}

/* In older captures all frames are native. */
static bool has_languages(struct loader *loader)
{
	sqlite3_stmt *query = database_prepare(loader->db, "SELECT * FROM symbols");

	for (int at = 0; at < sqlite3_column_count(query); at++) {
		if (g_strcmp0(sqlite3_column_name(query, at), "language") == 0)
			return true;
	}
	return false;
}

static void load_locations(struct loader *loader, int64_t id, struct process_snapshot *tree)
{
	sqlite3_stmt *query = database_prepare(
		loader->db,
		"SELECT location, depth, function, file, line, inlined, module, build_id,"
		" offset, %s FROM symbols WHERE process = ? ORDER BY location, depth",
		has_languages(loader) ? "language" : "0");
	g_autoptr(GHashTable) modules = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) symbols = ARRAY_OF(struct symbol);
	struct location location = { 0 };

	DATABASE_BIND(query, cell_of_integer(id));
	while (database_step(loader->db, query)) {
		int64_t depth = sqlite3_column_int64(query, 1);
		if (depth == 0)
			finish_location(tree, &location, symbols);
		if (sqlite3_column_int64(query, 0) != tree->locations->len ||
		    depth != symbols->len || depth >= MOST_FRAMES)
			corrupt(loader, "symbols", "location");

		struct symbol symbol = { loader->names->pdata[name_id(loader, query, 2)],
					 loader->names->pdata[name_id(loader, query, 3)],
					 sqlite3_column_int64(query, 4),
					 sqlite3_column_int(query, 5),
					 language_of(loader, query, 9) };
		g_array_append_val(symbols, symbol);
		location.module = module_of(loader, modules, tree->names, name_id(loader, query, 6),
					    name_id(loader, query, 7));
		location.offset = sqlite3_column_int64(query, 8);
	}
	finish_location(tree, &location, symbols);
}

static void load_nodes(struct loader *loader, int64_t id, struct process_snapshot *tree)
{
	sqlite3_stmt *query = database_prepare(
		loader->db,
		"SELECT id, back, location FROM node_rows WHERE process = ? ORDER BY id");
	g_autoptr(GArray) depths = ARRAY_OF(uint32_t);

	DATABASE_BIND(query, cell_of_integer(id));
	while (database_step(loader->db, query)) {
		uint32_t index = tree->nodes->len;
		struct cell back = cell_of_result(query, 1);
		struct cell location = cell_of_result(query, 2);
		bool has_caller = back.integer && cell_is_below(&back, index + 1);
		if (sqlite3_column_int64(query, 0) != index ||
		    (!has_caller && back.type != SQLITE_NULL) ||
		    !cell_is_below(&location, tree->locations->len)) {
			corrupt(loader, "node_rows", "row");
			continue;
		}

		struct stack_node node = { has_caller ? index - back.integer : NO_NODE,
					   location.integer };
		uint32_t depth = process_location(tree, node.location)->symbol_count +
				 (has_caller ? g_array_index(depths, uint32_t, node.caller) : 0);
		if (depth > MOST_FRAMES)
			corrupt(loader, "node_rows", "depth");
		g_array_append_val(depths, depth);
		g_array_append_val(tree->nodes, node);
	}
}

static struct process_snapshot *begin_process(struct loader *loader, int64_t id)
{
	struct process_snapshot *tree = g_hash_table_lookup(loader->trees, GSIZE_TO_POINTER(id));
	if (!tree) {
		tree = process_snapshot_new();
		tree->names = name_pool_new();
		load_locations(loader, id, tree);
		load_nodes(loader, id, tree);
		g_hash_table_insert(loader->trees, GSIZE_TO_POINTER(id), tree);
	}

	struct process_snapshot *process = process_snapshot_new();
	process_snapshot_share_frames(process, tree);
	return process;
}

/* Where each of the table's columns is in the query; -1 if the capture is from before it. */
static int *find_columns(struct loader *loader, const struct table_spec *table, sqlite3_stmt *query)
{
	int *indexes = g_new0(int, table->column_count);

	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];
		indexes[i] = -1;
		for (int at = KEY_COUNT; at < sqlite3_column_count(query); at++) {
			if (g_strcmp0(sqlite3_column_name(query, at), column->name) == 0)
				indexes[i] = at;
		}
		if (indexes[i] < 0 && !column->optional)
			database_fail(loader->db, SQLITE_CORRUPT, "%s lacks its column %s",
				      table->name, column->name);
	}
	return indexes;
}

/* Reports add up any of a column's rows, in any processes, without a check for overflow. */
static void check_sums(struct loader *loader, const struct table_spec *table, const double *sums)
{
	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];
		if (column->type != COLUMN_FIGURE && column->type != COLUMN_RATE)
			continue;
		size_t sum = GPOINTER_TO_SIZE(g_hash_table_lookup(loader->sums, column)) +
			     (size_t)MIN(sums[i], 2.0 * MOST_SUM);
		if (sum > MOST_SUM)
			corrupt(loader, table->name, column->name);
		g_hash_table_insert(loader->sums, (void *)column, GSIZE_TO_POINTER(sum));
	}
}

static void load_table(struct loader *loader, const struct table_spec *table, int64_t snapshot_id,
		       int64_t process_id, struct process_snapshot *process)
{
	if (table->optional &&
	    !database_integer(loader->db, "SELECT count(*) FROM sqlite_schema WHERE name = '%s'",
			      table->name))
		return;

	sqlite3_stmt *query = database_prepare(
		loader->db,
		"SELECT * FROM %s WHERE process = ?1"
		" AND since <= ?2 AND (until IS NULL OR ?2 < until) ORDER BY position",
		table->name);
	g_autofree int *indexes = find_columns(loader, table, query);
	g_autofree double *sums = g_new0(double, table->column_count);
	int64_t count = 0;

	DATABASE_BIND(query, cell_of_integer(process_id), cell_of_integer(snapshot_id));
	for (; database_step(loader->db, query); count++) {
		void *row = table_add_row(table, process, count);
		if (!row || sqlite3_column_int64(query, KEY_POSITION) != count)
			corrupt(loader, table->name, "position");

		for (size_t i = 0; row && i < table->column_count; i++) {
			struct cell cell = indexes[i] < 0 ? cell_of_text(NULL)
							  : cell_of_result(query, indexes[i]);
			if (!cell_to_member(&cell, &table->columns[i], process, row))
				corrupt(loader, table->name, table->columns[i].name);
			sums[i] += fabs((double)cell.integer);
		}
	}
	check_sums(loader, table, sums);
}

/* The first captures have no second checksum, and nothing that it would cover. */
static bool has_checksums(struct database *db, int64_t id, struct checksums computed)
{
	static const char *const names[CHECKSUMS] = { "checksum", "second_checksum" };
	sqlite3_stmt *query = database_prepare(db, "SELECT * FROM snapshots WHERE id = ?");
	struct checksums stored = { 0 };

	DATABASE_BIND(query, cell_of_integer(id));
	while (database_step(db, query)) {
		for (int at = 0; at < sqlite3_column_count(query); at++) {
			for (int i = 0; i < CHECKSUMS; i++) {
				if (g_strcmp0(sqlite3_column_name(query, at), names[i]) == 0)
					stored.sums[i] = sqlite3_column_int64(query, at);
			}
		}
	}
	return memcmp(&stored, &computed, sizeof(stored)) == 0;
}

static void check_look(struct loader *loader, const struct look *look)
{
	const char *fault = look && !loader->db->failure ? look_fault(look) : NULL;

	if (fault)
		corrupt(loader, "a look", fault);
}

struct snapshot *loader_load(struct loader *loader, const struct moment *moment,
			     enum snapshot_detail detail)
{
	struct database *db = loader->db;
	struct snapshot *snapshot = snapshot_new();
	sqlite3_stmt *query = database_prepare(
		db, "SELECT DISTINCT process FROM process_rows"
		    " WHERE since <= ?1 AND (until IS NULL OR ?1 < until) ORDER BY process");
	struct checksums checksums = { { moment->wall_time_ns ^ moment->time_ns } };
	uint64_t live_bytes = 0;
	bool is_whole = detail == SNAPSHOT_WHOLE;

	g_hash_table_remove_all(loader->sums);
	snapshot->wall_time_ns = moment->wall_time_ns;
	DATABASE_BIND(query, cell_of_integer(moment->id));
	while (database_step(db, query)) {
		int64_t id = sqlite3_column_int64(query, KEY_PROCESS);
		struct process_snapshot *process =
			is_whole ? begin_process(loader, id) : process_snapshot_new();
		g_ptr_array_add(snapshot->processes, process);
		const struct table_spec *table = capture_tables();
		do
			load_table(loader, table++, moment->id, id, process);
		while (is_whole && table->name);
		live_bytes += process->totals.live_bytes;
		check_look(loader, process->look);
		if (is_whole && !db->failure)
			checksums_add(&checksums, checksum_process(process));
	}
	if (live_bytes != (uint64_t)moment->live_bytes ||
	    (is_whole && !has_checksums(db, moment->id, checksums)))
		database_fail(db, SQLITE_CORRUPT, "snapshot %" PRId64 " fails its checksum",
			      moment->id);
	return snapshot;
}
