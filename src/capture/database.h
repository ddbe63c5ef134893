/* capture/database.h: an SQLite connection that remembers its first failure and does nothing after
 * it, so that a run of statements needs one check. Private to this folder. */
#pragma once
#include "capture/cell.h"

#define CAPTURE_APPLICATION_ID 0x48706357 /* "HpcW" */
/* A capture has the lowest version whose readers would not get it wrong. In version 2 a process may
 * have no calls, which version 1 has no way to say. */
#define FIRST_CAPTURE_VERSION 1
#define CAPTURE_VERSION 2

struct database {
	sqlite3 *handle;
	GHashTable *statements; /* by their text */
	int failure;		/* an SQLite code, or 0 */
	int system_errno;
	char cause[200];
};

/* `parameters` are those of an SQLite URI. Close it whether or not it failed. */
struct database *database_open(const char *path, const char *parameters);
struct database *database_open_bytes(const void *bytes, size_t length); /* borrows; read-only */
void database_close(struct database *db);
DEFINE_AUTO(struct database, database_close)

G_GNUC_PRINTF(3, 4) void database_fail(struct database *db, int code, const char *fmt, ...);

/* Any number of statements, without parameters or results. */
G_GNUC_PRINTF(2, 3) void database_run(struct database *db, const char *fmt, ...);

/* Reset and ready to bind; the connection keeps it. NULL after a failure. */
G_GNUC_PRINTF(2, 3) sqlite3_stmt *database_prepare(struct database *db, const char *fmt, ...);

/* True if there is a row. Otherwise the statement is reset. */
bool database_step(struct database *db, sqlite3_stmt *statement);

/* Binds the cells from the first parameter on. */
void database_bind(sqlite3_stmt *statement, const struct cell *cells, size_t count);
#define DATABASE_BIND(statement, ...)                                                              \
	database_bind(statement, (struct cell[]){ __VA_ARGS__ },                                   \
		      sizeof((struct cell[]){ __VA_ARGS__ }) / sizeof(struct cell))

/* The first value of a query, or 0. */
G_GNUC_PRINTF(2, 3) int64_t database_integer(struct database *db, const char *fmt, ...);
