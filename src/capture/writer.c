#include "capture/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "capture/appender.h"
#include "capture/schema.h"

/* The two bytes of SQLite's header that say that the file has a write-ahead log. */
#define JOURNAL_MODE_OFFSET 18
#define JOURNAL_MODE_WAL 2
#define READER_WAIT_MS 2000

struct capture_writer {
	char *path;
	struct appender *appender; /* NULL until the file is there */
	struct database *db;
	int file_fd; /* O_PATH, the one kind that can be closed without a loss of locks */
};

static struct database *open_in_memory(void)
{
	struct database *db = database_open("/", "mode=memory");
	schema_create(db);
	return db;
}

static int write_serialized(struct database *db, bool with_log, FILE *out, struct error *err)
{
	sqlite3_int64 size;
	unsigned char *bytes = db->failure ? NULL : sqlite3_serialize(db->handle, "main", &size, 0);
	if (!bytes)
		return error_set(err, -ENOMEM, "cannot make the capture: %s",
				 db->failure ? db->cause : g_strerror(ENOMEM));

	/* A pragma would make this change under a rollback journal, which a kill could leave. */
	if (with_log)
		memset(bytes + JOURNAL_MODE_OFFSET, JOURNAL_MODE_WAL, 2);
	fwrite(bytes, 1, size, out);
	sqlite3_free(bytes);
	return 0;
}

int capture_write_stream(FILE *out, const GPtrArray *earlier, const struct snapshot *last,
			 struct error *err)
{
	AUTO(database_close) struct database *db = open_in_memory();
	AUTO(appender_free) struct appender *appender = appender_new();
	for (guint i = 0; earlier && i < earlier->len; i++)
		appender_append(appender, db, earlier->pdata[i]);
	appender_append(appender, db, last);
	if (earlier && earlier->len)
		database_run(db, "PRAGMA temp_store = MEMORY; VACUUM");
	return write_serialized(db, false, out, err);
}

struct capture_writer *capture_writer_new(const char *path)
{
	return NEW(struct capture_writer, .path = g_strdup(path));
}

static int create(struct capture_writer *writer, const struct snapshot *snapshot, struct error *err)
{
	AUTO(database_close) struct database *db = open_in_memory();
	AUTO(appender_free) struct appender *appender = appender_new();
	AUTO(atomic_file_discard) struct atomic_file *created = NULL;

	appender_append(appender, db, snapshot);
	int rc = atomic_file_begin(writer->path, err, &created);
	if (rc == 0)
		rc = write_serialized(db, true, created->file, err);
	if (rc == 0)
		rc = atomic_file_publish(created, err);
	if (rc < 0)
		return rc;

	/* First, because closing any descriptor of a file drops the process's locks on it. */
	atomic_file_discard(MOVE(created));
	writer->appender = MOVE(appender);
	writer->file_fd = open(writer->path, O_PATH | O_CLOEXEC);
	writer->db = database_open(writer->path, "mode=rw");
	/* The read makes the log, by which readers know that the file may change under them. */
	database_run(writer->db, "PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
				 "SELECT count(*) FROM snapshots");
	return 0;
}

int capture_writer_append(struct capture_writer *writer, const struct snapshot *snapshot,
			  struct error *err)
{
	if (!writer->appender)
		return create(writer, snapshot, err);

	struct database *db = writer->db;
	db->failure = db->system_errno = 0;
	appender_append(writer->appender, db, snapshot);
	if (db->failure && db->system_errno)
		return atomic_file_cannot_write(writer->path, -db->system_errno, err);
	if (db->failure)
		return error_set(err, -EIO, "cannot add to %s: %s", writer->path, db->cause);

	/* So that a copy of the file alone is up to date. If this fails, the log has the rest. */
	sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	return 0;
}

bool capture_writer_lost_file(const struct capture_writer *writer)
{
	struct stat status;
	return writer->appender && (fstat(writer->file_fd, &status) < 0 || !status.st_nlink);
}

void capture_writer_close(struct capture_writer *writer)
{
	if (writer->appender) {
		sqlite3 *handle = writer->db->handle;
		sqlite3_busy_timeout(handle, READER_WAIT_MS);
		/* Neither is needed for a valid capture, so neither can fail it. */
		sqlite3_exec(handle, "VACUUM", NULL, NULL, NULL);
		sqlite3_exec(handle,
			     "PRAGMA wal_checkpoint(TRUNCATE); PRAGMA journal_mode = MEMORY", NULL,
			     NULL, NULL);
		database_close(writer->db);
		appender_free(writer->appender);
		auto_close(&writer->file_fd);
	}
	g_free(writer->path);
	g_free(writer);
}
