#include "capture/database.h"

#include <errno.h>

#define FORMATTED(fmt)                                                                             \
	({                                                                                         \
		va_list args;                                                                      \
		va_start(args, fmt);                                                               \
		char *formatted = g_strdup_vprintf(fmt, args);                                     \
		va_end(args);                                                                      \
		formatted;                                                                         \
	})

void database_fail(struct database *db, int code, const char *fmt, ...)
{
	if (db->failure)
		return;
	g_autofree char *cause = FORMATTED(fmt);
	g_strlcpy(db->cause, cause, sizeof(db->cause));
	db->failure = code;
}

static void check(struct database *db, int code)
{
	if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE || db->failure)
		return;
	if (code == SQLITE_FULL)
		db->system_errno = ENOSPC;
	else if (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
		db->system_errno = sqlite3_system_errno(db->handle);
	database_fail(db, code, "%s", sqlite3_errmsg(db->handle));
}

static void finalize(void *statement)
{
	sqlite3_finalize(statement);
}

struct database *database_open(const char *path, const char *parameters)
{
	g_autofree char *absolute = realpath(path, NULL) ?: g_canonicalize_filename(path, NULL);
	g_autofree char *escaped = g_uri_escape_string(absolute, "/", FALSE);
	g_autofree char *uri = g_strdup_printf("file://%s?%s", escaped, parameters);
	struct database *db = g_new0(struct database, 1);

	db->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize);
	check(db,
	      sqlite3_open_v2(uri, &db->handle,
			      SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL));
	return db;
}

struct database *database_open_bytes(const void *bytes, size_t length)
{
	struct database *db = database_open("/", "mode=memory");

	if (!db->failure)
		check(db, sqlite3_deserialize(db->handle, "main", (void *)bytes, (int64_t)length,
					      (int64_t)length, SQLITE_DESERIALIZE_READONLY));
	return db;
}

void database_close(struct database *db)
{
	g_hash_table_unref(db->statements);
	sqlite3_close(db->handle);
	g_free(db);
}

void database_run(struct database *db, const char *fmt, ...)
{
	g_autofree char *sql = FORMATTED(fmt);
	if (!db->failure)
		check(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

sqlite3_stmt *database_prepare(struct database *db, const char *fmt, ...)
{
	if (db->failure)
		return NULL;

	g_autofree char *sql = FORMATTED(fmt);
	sqlite3_stmt *statement = g_hash_table_lookup(db->statements, sql);
	if (statement) {
		sqlite3_reset(statement);
		return statement;
	}
	check(db, sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL));
	if (statement)
		g_hash_table_insert(db->statements, MOVE(sql), statement);
	return statement;
}

bool database_step(struct database *db, sqlite3_stmt *statement)
{
	int code = db->failure ? SQLITE_DONE : sqlite3_step(statement);

	check(db, code);
	if (code != SQLITE_ROW)
		sqlite3_reset(statement);
	return code == SQLITE_ROW;
}

void database_bind(sqlite3_stmt *statement, const struct cell *cells, size_t count)
{
	for (size_t i = 0; statement && i < count; i++)
		cell_bind(&cells[i], statement, (int)i + 1);
}

int64_t database_integer(struct database *db, const char *fmt, ...)
{
	g_autofree char *sql = FORMATTED(fmt);
	sqlite3_stmt *query = database_prepare(db, "%s", sql);
	int64_t value = database_step(db, query) ? sqlite3_column_int64(query, 0) : 0;

	sqlite3_reset(query);
	return value;
}
