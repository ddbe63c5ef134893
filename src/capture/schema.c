#include "capture/schema.h"

static const char fixed_tables[] =
	"CREATE TABLE snapshots (id INTEGER PRIMARY KEY, wall_time_ns INTEGER, time_ns INTEGER,"
	" live_bytes INTEGER, checksum INTEGER, second_checksum INTEGER);"
	"CREATE TABLE names (id INTEGER PRIMARY KEY, text TEXT);"
	"CREATE TABLE symbols (process INTEGER, location INTEGER, depth INTEGER, function INTEGER,"
	" file INTEGER, line INTEGER, inlined INTEGER, module INTEGER, build_id INTEGER,"
	" offset INTEGER, language INTEGER, PRIMARY KEY (process, location, depth)) WITHOUT ROWID;"
	"CREATE TABLE node_rows (process INTEGER, id INTEGER, back INTEGER, location INTEGER,"
	" PRIMARY KEY (process, id)) WITHOUT ROWID;"

	"CREATE VIEW nodes AS SELECT process, id, id - back AS caller, location FROM node_rows;"
	"CREATE VIEW frames AS SELECT process, location, depth,"
	" (SELECT text FROM names WHERE id = function) AS function,"
	" (SELECT text FROM names WHERE id = file) AS file, line, inlined,"
	" (SELECT text FROM names WHERE id = module) AS module,"
	" (SELECT text FROM names WHERE id = build_id) AS build_id, offset, language"
	" FROM symbols;"
	"CREATE VIEW modules AS SELECT DISTINCT process, module AS path, build_id FROM frames;";

static const char *type_name(enum column_type type)
{
	if (type == COLUMN_TEXT || type == COLUMN_CHARS || type == COLUMN_HOLDER ||
	    type == COLUMN_NAME)
		return "TEXT";
	return type == COLUMN_REAL ? "REAL" : "INTEGER";
}

static void create_table(struct database *db, const struct table_spec *table)
{
	g_autoptr(GString) definitions = g_string_new(NULL);
	g_autoptr(GString) selected = g_string_new(NULL);

	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];
		g_string_append_printf(definitions, "%s %s, ", column->name,
				       type_name(column->type));
		g_string_append_printf(selected, ", r.%s", column->name);
	}
	database_run(
		db,
		"CREATE TABLE %s (process INTEGER, position INTEGER, since INTEGER, until INTEGER,"
		" %sPRIMARY KEY (process, position, since)) WITHOUT ROWID",
		table->name, definitions->str);
	database_run(db,
		     "CREATE VIEW %s AS SELECT s.id AS snapshot, process, position%s"
		     " FROM snapshots s JOIN %s r"
		     " ON since <= s.id AND (until IS NULL OR s.id < until)",
		     table->view, selected->str, table->name);
}

void schema_create(struct database *db)
{
	database_run(db, "PRAGMA application_id = %d; PRAGMA user_version = %d; %s",
		     CAPTURE_APPLICATION_ID, FIRST_CAPTURE_VERSION, fixed_tables);
	for (const struct table_spec *table = capture_tables(); table->name; table++)
		create_table(db, table);
}
