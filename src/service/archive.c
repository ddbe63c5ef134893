#include "service/archive.h"

#include <errno.h>
#include <malloc.h>

#include "base/clock.h"
#include "base/log.h"
#include "service/process_files.h"
#include "service/state_dir.h"

/* Past this many, a job is only a note that its process has ended. */
#define MAX_WAITING 2048

#define LONGEST_PRUNE_PERIOD_NS (600 * NS_PER_S)

#define RETRY_PERIOD_US (2 * G_USEC_PER_SEC)

/* Of max_memory, for ended processes that wait for room on the disk. */
#define UNSAVED_SHARE 8
#define NAMED_LOCATION_BYTES 256

/* Pruning reads the whole directory, so it frees more than is needed at once. */
#define PRUNE_TO_SHARE 0.9

struct archive_job {
	char *watch;
	uint32_t pid;
	bool ended;
	struct process_snapshot *process; /* or NULL */
	int64_t wall_time_ns;
};

struct archive {
	char *directory;
	GThread *thread;
	GHashTable *files_by_process; /* the thread's: "watch pid" -> struct process_files */
	GQueue unsaved;		      /* the thread's: those of ended processes, oldest first */
	int64_t retry_at_us;	      /* the thread's */

	GMutex lock; /* of the rest */
	GCond changed;
	GQueue jobs;
	struct archive_state state;
	uint64_t keep_ns;
	uint64_t max_unsaved_bytes;
	int64_t prune_at_us;
	bool stopping;
};

static void free_job(struct archive_job *job)
{
	process_snapshot_unref(job->process);
	g_free(job->watch);
	g_free(job);
}

/* The operator hears of a spell of failures once. */
static void note_result(struct archive *archive, const struct error *err, int64_t added_bytes)
{
	g_mutex_lock(&archive->lock);
	struct archive_state *state = &archive->state;
	bool was_failing = state->trouble.code;
	if (err->code || !archive->unsaved.length)
		state->trouble = *err;
	state->failures += err->code != 0;
	state->used_bytes = MAX((int64_t)state->used_bytes + added_bytes, 0);
	g_mutex_unlock(&archive->lock);

	if (err->code && !was_failing)
		log_notice("%s. Profiling goes on, and `heapwatch snapshot` still works.",
			   err->text);
	if (!err->code && was_failing && !archive->unsaved.length)
		log_notice("writing to %s works again", archive->directory);
}

static GHashTable *stems_in_use(const struct archive *archive)
{
	GHashTable *stems = g_hash_table_new(g_str_hash, g_str_equal);
	GHashTableIter each;

	g_hash_table_iter_init(&each, archive->files_by_process);
	for (struct process_files *files; g_hash_table_iter_next(&each, NULL, (void **)&files);)
		g_hash_table_add(stems, files->stem);
	for (const GList *link = archive->unsaved.head; link; link = link->next)
		g_hash_table_add(stems, ((struct process_files *)link->data)->stem);
	return stems;
}

/* The directory may have been deleted or moved, and the open captures with it. */
static int restore_directory(struct archive *archive, struct error *err)
{
	int rc = state_dir_restore(archive->directory, archive->state.directory_fd, err);
	if (rc <= 0)
		return rc;

	GHashTableIter each;
	g_hash_table_iter_init(&each, archive->files_by_process);
	for (struct process_files *files; g_hash_table_iter_next(&each, NULL, (void **)&files);)
		process_files_close_capture(files);
	log_notice("%s was removed; starting it again", archive->directory);

	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&archive->lock);
	archive->prune_at_us = 0;
	return 0;
}

static const struct process_snapshot *unsaved_process(const GList *link)
{
	return ((const struct process_files *)link->data)->unsaved->processes->pdata[0];
}

static uint64_t memory_of(const struct process_snapshot *process)
{
	return process->stacks->len * sizeof(struct stack_stats) +
	       process->nodes->len * sizeof(struct stack_node) +
	       process->timeline->len * sizeof(struct timeline_point) +
	       process->locations->len * (uint64_t)NAMED_LOCATION_BYTES;
}

static bool has_too_much_unsaved(struct archive *archive)
{
	uint64_t bytes = 0;
	for (const GList *link = archive->unsaved.head; link; link = link->next)
		bytes += memory_of(unsaved_process(link));

	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&archive->lock);
	return bytes > archive->max_unsaved_bytes || archive->unsaved.length > MAX_WAITING;
}

static void give_up(struct archive *archive, struct process_files *files)
{
	log_notice("giving up on %s.*, which could not be written in time", files->base_path);
	g_queue_remove(&archive->unsaved, files);
	process_files_free(files);
}

/* The oldest go first, and an out-of-memory kill last. One is always kept. */
static void keep_unsaved(struct archive *archive, struct process_files *files)
{
	g_queue_push_tail(&archive->unsaved, files);
	while (archive->unsaved.length > 1 && has_too_much_unsaved(archive)) {
		GList *link = archive->unsaved.head;
		while (link && unsaved_process(link)->end.reason == END_OOM)
			link = link->next;
		give_up(archive, link ? link->data : g_queue_peek_head(&archive->unsaved));
	}
}

static void save_unsaved(struct archive *archive)
{
	int fd = archive->state.directory_fd;
	struct error err = { 0 };

	while (archive->unsaved.length && !err.code) {
		struct process_files *files = g_queue_pop_head(&archive->unsaved);
		restore_directory(archive, &(struct error){ 0 });
		uint64_t before = state_dir_bytes_of(fd, files->stem);
		err.code = process_files_save_again(files, &err);
		int64_t added_bytes = (int64_t)(state_dir_bytes_of(fd, files->stem) - before);

		/* To the back, so that one that never fits does not hold up the others. */
		if (err.code)
			g_queue_push_tail(&archive->unsaved, files);
		else
			process_files_free(files);
		note_result(archive, &err, added_bytes);
	}
	archive->retry_at_us = g_get_monotonic_time() + RETRY_PERIOD_US;
}

static void do_job(struct archive *archive, const struct archive_job *job)
{
	int fd = archive->state.directory_fd;
	g_autofree char *key = g_strdup_printf("%s %u", job->watch, job->pid);
	struct process_files *files = g_hash_table_lookup(archive->files_by_process, key);
	struct error err = { 0 };
	int64_t added_bytes = 0;
	struct error lost_directory = { 0 };

	restore_directory(archive, &lost_directory);
	if (job->process && !files) {
		g_autoptr(GHashTable) in_use = stems_in_use(archive);
		g_autofree char *stem =
			state_dir_new_stem(fd, job->watch, job->process, job->wall_time_ns, in_use);
		files = process_files_new(archive->directory, job->watch, stem);
		g_hash_table_insert(archive->files_by_process, g_strdup(key), files);
	}
	if (job->process) {
		uint64_t before = state_dir_bytes_of(fd, files->stem);
		err.code = process_files_add(files, job->process, job->wall_time_ns, &err);
		added_bytes = (int64_t)(state_dir_bytes_of(fd, files->stem) - before);
	} else {
		error_set(&err, -ENOBUFS,
			  "%s is too slow, so the reports of some processes are lost",
			  archive->directory);
	}
	if (job->ended)
		g_hash_table_remove(archive->files_by_process, key);
	if (job->ended && files && files->unsaved)
		keep_unsaved(archive, files);
	else if (job->ended && files)
		process_files_free(files);
	note_result(archive, lost_directory.code ? &lost_directory : &err, added_bytes);
}

/* Returns the bytes that this freed, or 0 if there is no capture left. */
static uint64_t drop_largest_capture(struct archive *archive)
{
	int fd = archive->state.directory_fd;
	struct process_files *largest = NULL;
	uint64_t most = 0;
	GHashTableIter each;

	g_hash_table_iter_init(&each, archive->files_by_process);
	for (struct process_files *files; g_hash_table_iter_next(&each, NULL, (void **)&files);) {
		uint64_t bytes = state_dir_bytes_of(fd, files->stem);
		if (bytes > most) {
			most = bytes;
			largest = files;
		}
	}
	if (largest) {
		if (!largest->was_dropped)
			log_notice("running captures alone exceed max_disk, so %s.hw loses its "
				   "history; raise max_disk",
				   largest->base_path);
		largest->was_dropped = true;
		process_files_close_capture(largest);
		state_dir_remove(fd, largest->stem);
	}
	return most;
}

static uint64_t prune(struct archive *archive, uint64_t keep_ns, uint64_t max_bytes, bool is_full)
{
	g_autoptr(GHashTable) in_use = stems_in_use(archive);
	int64_t oldest_s = g_get_real_time() / G_USEC_PER_SEC - (int64_t)(keep_ns / NS_PER_S);
	uint64_t goal = is_full ? (uint64_t)((double)max_bytes * PRUNE_TO_SHARE) : max_bytes;
	uint64_t bytes = state_dir_prune(archive->state.directory_fd, oldest_s, goal, in_use);
	for (uint64_t freed; bytes > max_bytes && (freed = drop_largest_capture(archive));)
		bytes -= MIN(freed, bytes);
	return bytes;
}

/* Call it with the lock held. It releases the lock while it prunes. */
static void prune_if_due(struct archive *archive)
{
	int64_t now_us = g_get_monotonic_time();
	uint64_t keep_ns = archive->keep_ns;
	uint64_t max_bytes = archive->state.max_bytes;
	bool is_full = archive->state.used_bytes > max_bytes;
	if (!is_full && now_us < archive->prune_at_us)
		return;

	archive->prune_at_us = now_us + (int64_t)MIN(keep_ns / 4, LONGEST_PRUNE_PERIOD_NS) / 1000;
	g_mutex_unlock(&archive->lock);
	uint64_t bytes = prune(archive, keep_ns, max_bytes, is_full);
	g_mutex_lock(&archive->lock);
	archive->state.used_bytes = bytes;
}

static void *run(void *argument)
{
	struct archive *archive = argument;
	bool has_freed_a_process = false;

	g_mutex_lock(&archive->lock);
	for (;;) {
		prune_if_due(archive);
		if (archive->unsaved.length && g_get_monotonic_time() >= archive->retry_at_us) {
			g_mutex_unlock(&archive->lock);
			save_unsaved(archive);
			g_mutex_lock(&archive->lock);
		}
		struct archive_job *job = g_queue_pop_head(&archive->jobs);
		if (job) {
			g_mutex_unlock(&archive->lock);
			do_job(archive, job);
			has_freed_a_process |= job->ended;
			free_job(job);
			g_mutex_lock(&archive->lock);
		} else if (has_freed_a_process) {
			/* malloc would keep the pages that a crowd of them once took. */
			g_mutex_unlock(&archive->lock);
			malloc_trim(0);
			has_freed_a_process = false;
			g_mutex_lock(&archive->lock);
		} else if (archive->stopping) {
			break;
		} else {
			int64_t retry_at_us =
				archive->unsaved.length ? archive->retry_at_us : INT64_MAX;
			g_cond_wait_until(&archive->changed, &archive->lock,
					  MIN(archive->prune_at_us, retry_at_us));
		}
	}
	g_mutex_unlock(&archive->lock);

	save_unsaved(archive);
	while (archive->unsaved.length)
		give_up(archive, g_queue_peek_head(&archive->unsaved));
	return NULL;
}

int archive_start(const struct config *config, struct error *err, struct archive **out)
{
	int fd;
	int rc = state_dir_open(config->state_dir, err, &fd);
	if (rc < 0)
		return rc;

	struct archive *archive = NEW(struct archive, .directory = g_strdup(config->state_dir));
	archive->state.directory = archive->directory;
	archive->state.directory_fd = fd;
	archive->files_by_process = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	archive_set_limits(archive, config);
	archive->thread = g_thread_new("archive", run, archive);
	*out = archive;
	return 0;
}

void archive_stop(struct archive *archive)
{
	g_mutex_lock(&archive->lock);
	archive->stopping = true;
	g_cond_signal(&archive->changed);
	g_mutex_unlock(&archive->lock);

	g_thread_join(archive->thread);
	g_list_free_full(g_hash_table_get_values(archive->files_by_process),
			 (GDestroyNotify)process_files_free);
	g_hash_table_unref(archive->files_by_process);
	close(archive->state.directory_fd);
	g_free(archive->directory);
	g_free(archive);
}

void archive_set_limits(struct archive *archive, const struct config *config)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&archive->lock);
	archive->keep_ns = config->keep_ns;
	archive->state.max_bytes = config->max_disk_bytes;
	archive->max_unsaved_bytes = config->max_memory_bytes / UNSAVED_SHARE;
	archive->prune_at_us = 0;
	g_cond_signal(&archive->changed);
}

static struct archive_job *waiting_job(const struct archive *archive, const char *watch,
				       uint32_t pid)
{
	for (const GList *link = archive->jobs.tail; link; link = link->prev) {
		struct archive_job *job = link->data;
		if (job->pid == pid && strcmp(job->watch, watch) == 0)
			return job->ended ? NULL : job;
	}
	return NULL;
}

void archive_post(struct archive *archive, const char *watch, struct process_snapshot *process,
		  int64_t wall_time_ns)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&archive->lock);
	struct archive_job *job = waiting_job(archive, watch, process->pid);

	if (!job) {
		job = NEW(struct archive_job, .watch = g_strdup(watch), .pid = process->pid);
		g_queue_push_tail(&archive->jobs, job);
	}
	process_snapshot_unref(MOVE(job->process));
	if (archive->jobs.length <= MAX_WAITING || process->end.reason == END_OOM)
		job->process = process_snapshot_ref(process);
	job->ended = process->end.reason != END_RUNNING;
	job->wall_time_ns = wall_time_ns;
	g_cond_signal(&archive->changed);
}

struct archive_state archive_state(struct archive *archive)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&archive->lock);
	return archive->state;
}
