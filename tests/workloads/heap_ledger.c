/* Builds heaps under whichever allocator it is given, and knows every block of its own.
 *
 * Thread 0 is the main one, and 1 to N are workers, which wait between commands. Each has a list of
 * the blocks that it allocated, in memory from mmap. Answers are lines of JSON before the ledger's.
 */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "workload.h"

#define MOST_THREADS 65
#define MOST_BLOCKS (64L << 20)
#define BATCH_BLOCKS 16
#define FILLER 0x5a

/* Each is NULL unless its allocator is loaded. Unlike dlsym, this works in a static program. */
#define OPTIONAL __attribute__((weak))
OPTIONAL int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
OPTIONAL void *mallocx(size_t size, int flags);
OPTIONAL void dallocx(void *address, int flags);
OPTIONAL int MallocExtension_GetNumericProperty(const char *name, size_t *value);
OPTIONAL void MallocExtension_ReleaseFreeMemory(void);
OPTIONAL void mi_collect(bool force);
struct mi_area {
	void *start;
	size_t reserved_bytes, committed_bytes, used_blocks, block_bytes;
};
typedef bool mi_visitor(void *heap, const struct mi_area *area, void *block, size_t bytes,
			void *context);
OPTIONAL bool mi_heap_visit_blocks(void *heap, bool each_block, mi_visitor *visit, void *context);
OPTIONAL void *mi_heap_get_default(void); /* from 3.2, NULL stands for the main heap */
OPTIONAL void mi_process_info(size_t *elapsed, size_t *user, size_t *system, size_t *rss,
			      size_t *peak_rss, size_t *commit, size_t *peak_commit,
			      size_t *faults);

struct entry {
	void *address;
	size_t usable_bytes;
};

struct worker {
	pthread_t thread;
	sem_t go;
	uint64_t random;
	struct entry *entries;
	long count;
} __attribute__((aligned(128)));

static struct worker workers[MOST_THREADS];
static long worker_count; /* that are alive, without the main thread */
static void (*job)(struct worker *worker);
static long job_args[4];
static sem_t done;
static bool is_churning;

static uint64_t random_below(struct worker *worker, uint64_t limit)
{
	worker->random = worker->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (worker->random >> 24) % limit;
}

static void seed(struct worker *worker, long number)
{
	worker->random = (number * MOST_THREADS + (worker - workers) + 1) * 0x9e3779b97f4a7c15ULL;
}

static struct entry entry_of(void *address, size_t written_bytes)
{
	REQUIRE(address);
	memset(address, FILLER, written_bytes);
	return (struct entry){ address, malloc_usable_size(address) };
}

static void enter(struct worker *worker, struct entry entry)
{
	if (!worker->entries)
		worker->entries = mmap(NULL, MOST_BLOCKS * sizeof(entry), PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(worker->entries != MAP_FAILED && worker->count < MOST_BLOCKS);
	worker->entries[worker->count++] = entry;
}

static size_t mixed_size(struct worker *worker, size_t most_bytes)
{
	uint64_t rank = random_below(worker, 100000);
	size_t limit = rank < 85000   ? 128
		       : rank < 98500 ? 1 << 10
		       : rank < 99900 ? 8 << 10
		       : rank < 99992 ? 256 << 10
				      : 4 << 20;

	return 1 + random_below(worker, most_bytes && most_bytes < limit ? most_bytes : limit);
}

static struct entry mixed_block(struct worker *worker, size_t most_bytes)
{
	size_t size = mixed_size(worker, most_bytes);
	void *address = NULL;

	switch (random_below(worker, 32)) {
	case 0:
		return entry_of(calloc(1, size), 0);
	case 1:
		return entry_of(realloc(malloc(mixed_size(worker, most_bytes)), size), size);
	case 2:
		REQUIRE(posix_memalign(&address, 32 << random_below(worker, size > 1024 ? 9 : 3),
				       size) == 0);
		return entry_of(address, size);
	default:
		return entry_of(malloc(size), size);
	}
}

static void *work(void *context)
{
	struct worker *worker = context;

	for (;;) {
		while (sem_wait(&worker->go))
			;
		if (!job)
			return NULL;
		job(worker);
		sem_post(&done);
	}
}

static void await_workers(long count)
{
	while (count)
		count -= sem_wait(&done) == 0;
}

static void start_workers(void (*what)(struct worker *), const long *args, long count)
{
	REQUIRE(count < MOST_THREADS && !job);
	job = what;
	memcpy(job_args, args, sizeof(job_args));
	while (worker_count < count) {
		struct worker *worker = &workers[++worker_count];
		sem_init(&worker->go, 0, 0);
		REQUIRE(pthread_create(&worker->thread, NULL, work, worker) == 0);
	}
	for (long i = 1; i <= count; i++)
		sem_post(&workers[i].go);
}

/* On that many workers at once, or with 0 on the main thread. */
static void run_on(long count, void (*what)(struct worker *), const long *args)
{
	start_workers(what, args, count);
	if (!count)
		what(workers);
	await_workers(count);
	job = NULL;
}

static void fill_list(struct worker *worker)
{
	seed(worker, job_args[2]);
	for (long i = 0; i < job_args[1]; i++)
		enter(worker, mixed_block(worker, job_args[3]));
}

/* fill THREADS COUNT SEED MOST_BYTES: COUNT blocks each, of mixed sizes; up to 4 MiB by default. */
static void fill(const long *args)
{
	run_on(args[0], fill_list, args);
}

static void keep_in_list(struct worker *worker)
{
	size_t size = job_args[2], alignment = job_args[3];

	for (long i = 0; i < job_args[1]; i++)
		enter(worker, entry_of(alignment ? memalign(alignment, size) : malloc(size), size));
}

/* keep THREADS COUNT BYTES ALIGNMENT: COUNT blocks each, of one size. */
static void keep(const long *args)
{
	run_on(args[0], keep_in_list, args);
}

static void fragment_list(struct worker *worker)
{
	long first = worker->count, kept = first;

	for (long i = 0; i < job_args[1]; i++)
		enter(worker, entry_of(malloc(job_args[2]), job_args[2]));
	for (long i = 0; i < job_args[1]; i++) {
		if ((job_args[1] - 1 - i) % (job_args[3] ?: 64))
			free(worker->entries[first + i].address);
		else
			worker->entries[kept++] = worker->entries[first + i];
	}
	worker->count = kept;
}

/* fragment THREADS COUNT BYTES STRIDE: keeps the last block and one in each STRIDE, or in 64. */
static void fragment(const long *args)
{
	run_on(args[0], fragment_list, args);
}

static void drop_from_lists(struct worker *worker)
{
	seed(worker, job_args[1]);
	for (long i = 0; i < MOST_THREADS; i++) {
		struct worker *owner = &workers[i];
		long kept = 0;

		if ((i + job_args[2]) % (worker_count + 1) != worker - workers)
			continue;
		for (long j = 0; j < owner->count; j++) {
			if ((long)random_below(worker, 100) < job_args[0])
				free(owner->entries[j].address);
			else
				owner->entries[kept++] = owner->entries[j];
		}
		owner->count = kept;
	}
}

/* drop PERCENT SEED SHIFT: frees that share of all blocks, each on the thread that is SHIFT after
 * its own. Living threads share out the blocks of those that have exited. */
static void drop(const long *args)
{
	if (worker_count)
		run_on(worker_count, drop_from_lists, args);
	run_on(0, drop_from_lists, args);
}

/* retire KEPT: all workers exit but the first KEPT. Their blocks stay. */
static void retire(const long *args)
{
	for (; worker_count > args[0]; worker_count--) {
		sem_post(&workers[worker_count].go);
		REQUIRE(pthread_join(workers[worker_count].thread, NULL) == 0);
	}
}

static void turn_cache_off(struct worker *worker __attribute__((unused)))
{
	REQUIRE(mallctl("thread.tcache.enabled", NULL, NULL, &(bool){ false }, sizeof(bool)) == 0);
}

/* uncache THREADS: those threads turn off jemalloc's cache. */
static void uncache(const long *args)
{
	run_on(args[0], turn_cache_off, args);
}

/* explicit CACHES COUNT: allocates COUNT blocks through each of that many new caches of jemalloc,
 * and frees every other one into it. Then it destroys the first cache. */
static void explicit_caches(const long *args)
{
	unsigned caches[args[0]];

	for (long i = 0; i < args[0]; i++) {
		REQUIRE(mallctl("tcache.create", &caches[i], &(size_t){ sizeof(*caches) }, NULL,
				0) == 0);
		int flags = (int)(caches[i] + 2) << 8; /* MALLOCX_TCACHE */
		for (long j = 0; j < args[1]; j++) {
			size_t size = mixed_size(workers, 0);
			enter(workers, entry_of(mallocx(size, flags), size));
			dallocx(mallocx(size, flags), flags);
		}
	}
	REQUIRE(mallctl("tcache.destroy", NULL, NULL, caches, sizeof(*caches)) == 0);
}

/* Each block gives way to one of the same size, so that the total stays. */
static void replace_batch(struct worker *worker)
{
	struct entry *batch[BATCH_BLOCKS];

	for (size_t i = 0; i < LENGTH(batch); i++) {
		batch[i] = &worker->entries[random_below(worker, worker->count)];
		void *address = batch[i]->address;
		batch[i]->address = NULL; /* first, so that a list never has a freed block */
		free(address);
	}
	for (size_t i = 0; i < LENGTH(batch); i++) {
		size_t size = batch[i]->usable_bytes;
		if (!batch[i]->address)
			batch[i]->address = entry_of(malloc(size), size < 64 ? size : 64).address;
	}
}

static void churn_list(struct worker *worker)
{
	for (long i = 0; i < job_args[0] * worker->count; i += BATCH_BLOCKS)
		replace_batch(worker);
	sem_post(&done);
	while (worker->count && __atomic_load_n(&is_churning, __ATOMIC_RELAXED))
		replace_batch(worker);
	for (long i = 0; i < worker->count; i++)
		worker->entries[i] = entry_of(worker->entries[i].address, 0);
}

/* churn ROUNDS: every worker frees and allocates its blocks flat out. It answers once each has
 * replaced ROUNDS times as many as it has. The next command must be `calm`. */
static void churn(const long *args)
{
	is_churning = true;
	start_workers(churn_list, args, worker_count);
	await_workers(worker_count);
}

static void calm(const long *args __attribute__((unused)))
{
	__atomic_store_n(&is_churning, false, __ATOMIC_RELAXED);
	await_workers(worker_count);
	job = NULL;
}

/* dump: writes each block's address and usable size, as two words, to ./ledger.PID. */
static void dump(const long *args __attribute__((unused)))
{
	char name[32];
	sprintf(name, "ledger.%d", getpid());
	int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	for (long i = 0; i < MOST_THREADS; i++) {
		ssize_t bytes = workers[i].count * sizeof(struct entry);
		REQUIRE(!bytes || write(fd, workers[i].entries, bytes) == bytes);
	}
	close(fd);
}

static char answer[2048];
static size_t answer_length;

static void add_figure(const char *name, size_t value)
{
	answer_length += sprintf(answer + answer_length, "%s\"%s\": %zu",
				 answer_length ? ", " : "{\"figures\": {", name, value);
}

static void print_figures(void)
{
	answer_length += sprintf(answer + answer_length, "}}\n");
	REQUIRE(write(STDOUT_FILENO, answer, answer_length) == (ssize_t)answer_length);
	answer_length = 0;
}

/* lists: where each worker's list starts and ends, for reading it while the process is stopped. */
static void lists(const long *args __attribute__((unused)))
{
	char name[32];

	for (long i = 1; i <= worker_count; i++) {
		sprintf(name, "%zu", (size_t)workers[i].entries);
		add_figure(name, (size_t)(workers[i].entries + workers[i].count));
	}
	print_figures();
}

static void add_jemalloc_figures(void)
{
	static const char *const names[] = {
		"stats.allocated",
		"stats.active",
		"stats.metadata",
		"stats.resident",
		"stats.mapped",
		"stats.retained",
		"stats.arenas.4096.pdirty",
		"stats.arenas.4096.pmuzzy",
		"stats.arenas.4096.tcache_bytes",
	};

	mallctl("epoch", NULL, NULL, &(uint64_t){ 1 }, sizeof(uint64_t));
	for (size_t i = 0, value; i < LENGTH(names); i++) {
		if (mallctl(names[i], &value, &(size_t){ sizeof(value) }, NULL, 0) == 0)
			add_figure(names[i], value);
	}
}

static void add_tcmalloc_figures(void)
{
	static const char *const names[] = {
		"generic.current_allocated_bytes",   "generic.heap_size",
		"tcmalloc.pageheap_free_bytes",	     "tcmalloc.pageheap_unmapped_bytes",
		"tcmalloc.central_cache_free_bytes", "tcmalloc.transfer_cache_free_bytes",
		"tcmalloc.thread_cache_free_bytes",
	};

	for (size_t i = 0, value; i < LENGTH(names); i++) {
		if (MallocExtension_GetNumericProperty(names[i], &value))
			add_figure(names[i], value);
	}
}

static bool count_mimalloc_area(void *heap __attribute__((unused)), const struct mi_area *area,
				void *block __attribute__((unused)), size_t bytes, void *context)
{
	size_t *totals = context;

	totals[0] += area->used_blocks;
	totals[1] += area->used_blocks * bytes;
	return true;
}

/* Of the main thread's heap. */
static void add_mimalloc_figures(void)
{
	size_t commit_bytes, totals[2] = { 0 };

	mi_process_info(NULL, NULL, NULL, NULL, NULL, &commit_bytes, NULL, NULL);
	add_figure("current_commit", commit_bytes);
	mi_heap_visit_blocks(mi_heap_get_default ? mi_heap_get_default() : NULL, false,
			     count_mimalloc_area, totals);
	add_figure("used_blocks", totals[0]);
	add_figure("used_bytes", totals[1]);
}

static void add_glibc_figures(void)
{
#if __GLIBC_PREREQ(2, 33)
	struct mallinfo2 info = mallinfo2();
#else
	struct mallinfo info = mallinfo();
#endif
	add_figure("arena", info.arena);
	add_figure("hblks", info.hblks);
	add_figure("hblkhd", info.hblkhd);
	add_figure("uordblks", info.uordblks);
	add_figure("fordblks", info.fordblks);
	add_figure("fsmblks", info.fsmblks);
}

/* stats: the allocator's own figures, under its own names. */
static void stats(const long *args __attribute__((unused)))
{
	if (mallctl) {
		add_jemalloc_figures();
	} else if (MallocExtension_GetNumericProperty) {
		add_tcmalloc_figures();
	} else if (mi_process_info) {
		add_mimalloc_figures();
	} else {
		add_glibc_figures();
	}
	print_figures();
}

/* Of anonymous memory. Unlike status, this file counts pages exactly. */
static size_t rss_bytes(void)
{
	char text[2048] = "";
	int fd = open("/proc/self/smaps_rollup", O_RDONLY);

	REQUIRE(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	const char *line = strstr(text, "\nAnonymous:");
	REQUIRE(line);
	return strtoul(strchr(line, ':') + 1, NULL, 10) << 10;
}

/* trim: has the allocator give back all that it can. */
static void trim(const long *args __attribute__((unused)))
{
	add_figure("rss_before", rss_bytes());
	if (mallctl)
		REQUIRE(mallctl("arena.4096.purge", NULL, NULL, NULL, 0) == 0);
	else if (MallocExtension_ReleaseFreeMemory)
		MallocExtension_ReleaseFreeMemory();
	else if (mi_collect)
		mi_collect(true);
	else
		malloc_trim(0);
	add_figure("rss_after", rss_bytes());
	print_figures();
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "fill", fill },
		{ "keep", keep },
		{ "fragment", fragment },
		{ "drop", drop },
		{ "retire", retire },
		{ "churn", churn },
		{ "calm", calm },
		{ "dump", dump },
		{ "stats", stats },
		{ "trim", trim },
		{ "lists", lists },
		{ "uncache", uncache },
		{ "explicit", explicit_caches },
	};

	sem_init(&done, 0, 0);
	return serve(commands, LENGTH(commands), argc, argv);
}
