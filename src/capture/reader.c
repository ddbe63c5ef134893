#include "capture/reader.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "capture/loader.h"

#define HEADER_BYTES 100
#define LOG_HEADER_BYTES 32
#define PAGE_SIZE_OFFSET 16
#define PAGE_COUNT_OFFSET 28
#define VERSION_OFFSET 60
#define APPLICATION_ID_OFFSET 68
#define LONGEST_VALUE_BYTES (16 << 20)
#define WRITER_WAIT_MS 5000

static const char magic[] = "SQLite format 3";
static const uint8_t gzip_magic[] = { 0x1f, 0x8b };

struct capture_reader {
	char *path;
	struct database *db;
	GArray *moments;
	struct loader *loader;
};

static int explain(const struct capture_reader *reader, struct error *err)
{
	const struct database *db = reader->db;

	if (db->system_errno)
		return error_errno(err, -db->system_errno, "cannot read %s", reader->path);
	if (db->failure == SQLITE_BUSY || db->failure == SQLITE_NOMEM ||
	    db->failure == SQLITE_CANTOPEN || db->failure == SQLITE_READONLY)
		return error_set(err, -EIO, "cannot read %s: %s; try again", reader->path,
				 db->cause);
	return error_set(err, -EBADMSG, "%s is corrupt (%s); copy it again, or make a new capture",
			 reader->path, db->cause);
}

static char *side_file(const char *path, const char *ending)
{
	g_autofree char *real = realpath(path, NULL);
	return g_strconcat(real ?: path, ending, NULL);
}

static bool has_side_file(const char *path, const char *ending)
{
	g_autofree char *side = side_file(path, ending);
	return g_file_test(side, G_FILE_TEST_IS_REGULAR);
}

bool capture_is_in_use(const char *path)
{
	g_autofree char *index = side_file(path, "-shm");
	AUTO(close) int fd = open(index, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct flock lock = { .l_type = F_WRLCK };
	return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* A writer that was killed may leave a log with only its header. SQLite cannot read that through a
 * read-only index, unless a live writer holds the index locked. */
static bool is_left_with_bare_log(const char *path)
{
	g_autofree char *log = side_file(path, "-wal");
	struct stat status;
	return stat(log, &status) == 0 && status.st_size == LOG_HEADER_BYTES &&
	       !capture_is_in_use(path);
}

/* Each way makes no file and changes none. A writer has a log for as long as it is open. */
static struct database *open_untouched(const char *path, bool has_log)
{
	if (!has_log)
		return database_open(path, "mode=ro&immutable=1");
	if (has_side_file(path, "-shm") && !is_left_with_bare_log(path))
		return database_open(path, "mode=ro&readonly_shm=1");

	/* Without a usable index of the log, which SQLite then builds in memory. */
	struct database *db = database_open(path, "mode=ro&vfs=unix-none");
	database_run(db, "PRAGMA locking_mode = EXCLUSIVE");
	return db;
}

static void treat_as_untrusted(sqlite3 *handle)
{
	sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	sqlite3_drop_modules(handle, NULL);
	sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, LONGEST_VALUE_BYTES);
	sqlite3_busy_timeout(handle, WRITER_WAIT_MS);
}

static uint32_t big_endian(const uint8_t *bytes)
{
	uint32_t value;
	memcpy(&value, bytes, sizeof(value));
	return GUINT32_FROM_BE(value);
}

static bool is_core(const uint8_t *header)
{
	Elf64_Ehdr elf;

	G_STATIC_ASSERT(sizeof(elf) <= HEADER_BYTES);
	memcpy(&elf, header, sizeof(elf));
	return memcmp(elf.e_ident, ELFMAG, SELFMAG) == 0 && elf.e_type == ET_CORE;
}

/* Through SQLite's descriptor: closing one of our own would drop a writer's locks. */
static int check_header(const struct capture_reader *reader, uint64_t size_bytes, bool has_log,
			struct error *err)
{
	uint8_t header[HEADER_BYTES] = { 0 };
	sqlite3_file *file = NULL;
	sqlite3_file_control(reader->db->handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	file->pMethods->xRead(file, header, sizeof(header), 0);

	if (memcmp(header, gzip_magic, sizeof(gzip_magic)) == 0 &&
	    !g_str_has_suffix(reader->path, ".pb.gz") && !g_str_has_suffix(reader->path, ".pprof"))
		return error_set(err, -EINVAL, "%s is compressed; unpack it with gunzip first",
				 reader->path);
	if (is_core(header))
		return error_set(err, -EINVAL, "%s is a core file; read it with heapwatch inspect",
				 reader->path);
	if (memcmp(header, magic, MIN(size_bytes, sizeof(magic))) != 0)
		return error_set(err, -EINVAL,
				 "%s is not a heapwatch capture; give a file made with "
				 "-o FILE.hw or -o FILE.syscap",
				 reader->path);
	if (size_bytes >= HEADER_BYTES &&
	    big_endian(header + APPLICATION_ID_OFFSET) != CAPTURE_APPLICATION_ID)
		return error_set(
			err, -EINVAL,
			"%s is not a heapwatch capture, but another program's SQLite database",
			reader->path);

	uint32_t version = big_endian(header + VERSION_OFFSET);
	if (size_bytes >= HEADER_BYTES && version > CAPTURE_VERSION)
		return error_set(err, -ENOTSUP,
				 "%s is from a newer heapwatch (capture version %u, "
				 "and this one reads %d); upgrade to read it",
				 reader->path, version, CAPTURE_VERSION);

	uint64_t whole_bytes = (uint64_t)(big_endian(header + PAGE_SIZE_OFFSET) >> 16) *
			       big_endian(header + PAGE_COUNT_OFFSET);
	if (size_bytes < HEADER_BYTES || (!has_log && size_bytes < whole_bytes))
		return error_set(err, -EBADMSG,
				 "%s is cut short; copy it again, with its -wal file if it has one",
				 reader->path);
	return 0;
}

static void load_moments(struct capture_reader *reader)
{
	struct database *db = reader->db;
	sqlite3_stmt *query = database_prepare(
		db, "SELECT id, wall_time_ns, time_ns, live_bytes FROM snapshots ORDER BY id");
	int64_t previous_ns = 0;

	while (database_step(db, query)) {
		struct moment moment = { sqlite3_column_int64(query, 0),
					 sqlite3_column_int64(query, 1),
					 sqlite3_column_int64(query, 2),
					 sqlite3_column_int64(query, 3) };
		if (moment.time_ns < previous_ns || moment.wall_time_ns < 0)
			database_fail(db, SQLITE_CORRUPT, "a snapshot has an impossible time");
		previous_ns = moment.time_ns;
		g_array_append_val(reader->moments, moment);
	}
	if (!reader->moments->len)
		database_fail(db, SQLITE_CORRUPT, "it has no snapshots");
}

/* Takes ownership of `db`. `name` is for messages. */
static int start_reader(struct database *db, const char *name, uint64_t size_bytes, bool has_log,
			struct error *err, struct capture_reader **out)
{
	AUTO(capture_reader_close)
	struct capture_reader *reader =
		NEW(struct capture_reader, g_strdup(name), db, .moments = ARRAY_OF(struct moment));
	if (db->failure)
		return explain(reader, err);
	treat_as_untrusted(db->handle);
	int rc = check_header(reader, size_bytes, has_log, err);
	if (rc < 0)
		return rc;

	database_run(db, "PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY; BEGIN");
	load_moments(reader);
	reader->loader = loader_new(db);
	if (db->failure)
		return explain(reader, err);
	*out = MOVE(reader);
	return 0;
}

int capture_reader_open(const char *path, struct error *err, struct capture_reader **out)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return error_errno(err, -errno, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(err, -EINVAL,
				 "%s is not a regular file; give a saved one, as a folder or a "
				 "pipe cannot be read",
				 path);
	if (!status.st_size)
		return error_set(err, -ENODATA, "%s is empty; copy it again, or make a new capture",
				 path);

	bool has_log = has_side_file(path, "-wal");
	return start_reader(open_untouched(path, has_log), path, status.st_size, has_log, err, out);
}

void capture_reader_close(struct capture_reader *reader)
{
	g_clear_pointer(&reader->loader, loader_free);
	database_close(reader->db);
	g_array_unref(reader->moments);
	g_free(reader->path);
	g_free(reader);
}

const GArray *capture_reader_moments(const struct capture_reader *reader)
{
	return reader->moments;
}

int capture_reader_load(struct capture_reader *reader, size_t index, enum snapshot_detail detail,
			struct error *err, struct snapshot **out)
{
	AUTO(snapshot_unref)
	struct snapshot *snapshot =
		loader_load(reader->loader, moment_at(reader->moments, index), detail);

	if (reader->db->failure)
		return explain(reader, err);
	*out = MOVE(snapshot);
	return 0;
}

int capture_read_bytes(const char *name, const void *bytes, size_t length, struct error *err,
		       struct snapshot **out)
{
	AUTO(capture_reader_close) struct capture_reader *reader = NULL;
	int rc =
		start_reader(database_open_bytes(bytes, length), name, length, false, err, &reader);
	if (!reader)
		return rc;
	return capture_reader_load(reader, reader->moments->len - 1, SNAPSHOT_WHOLE, err, out);
}
