/* Memory whose holders are known, and memory of each kind that is not on the heap. */
#include <fcntl.h>
#include <list>
#include <malloc.h>
#include <map>
#include <memory>
#include <pthread.h>
#include <semaphore.h>
#include <string>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <vector>

#include "scrub.h"

struct Event {
	virtual ~Event() = default;
};

struct Order : Event {
	char body[384] = {};
};

struct Audit : Event {
	std::string text = "secret of an audit" + std::string(900, '.');
};

struct Orphan : Event {
	char body[992] = {};
};

struct Session : Event {
	char body[192] = {};
};

struct Job : Event {
	char body[96] = {};
};

struct Closable {
	virtual ~Closable() = default;
};

struct Connection : Event, Closable {
	char body[200] = {};
};

/* NOLINTBEGIN(cert-err58-cpp) */
std::vector<std::unique_ptr<Closable>> g_open;
std::vector<Event *> g_observed;
char *g_before_connection;
std::map<long, std::unique_ptr<Event>> g_orders;
std::map<long, std::unique_ptr<Event>>::iterator g_latest_order;
std::vector<std::unique_ptr<Event>> g_audit;
std::vector<Session *> g_by_user, g_by_token;
std::vector<std::string> g_names;
std::list<long> g_queue;
std::string g_log;
std::map<long, long> g_index;
/* NOLINTEND(cert-err58-cpp) */
static void *volatile kept;

FRAME static void add_orders(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		g_latest_order = g_orders.emplace(g_orders.size(), new Order).first;
}

FRAME static void add_audits(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		g_audit.emplace_back(new Audit);
}

FRAME static void lose_orphans(long count)
{
	for (long i = 0; i < count; i++)
		kept = new Orphan;
	kept = nullptr;
}

static void lose(const long *args)
{
	lose_orphans(args[0]);
	scrub();
}

static void add_sessions(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		g_by_user.push_back(new Session);
		g_by_token.push_back(g_by_user.back());
	}
}

static void connect(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		auto *connection = new Connection;
		g_open.emplace_back(connection);
		g_observed.push_back(connection);
		g_before_connection =
			(char *)connection - sizeof(void *); /* as a full buffer's end */
	}
}

static void queue(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		g_queue.push_back(i);
}

/* With random keys, neighbours in the tree lie far apart. */
static void index_keys(const long *args)
{
	for (uint64_t i = 0; i < (uint64_t)args[0]; i++)
		g_index[(long)(args[1] ? i * 0x9e3779b97f4a7c15ULL : i)] = 0;
}

static sem_t ready;

static void *hold_jobs(void *count)
{
	std::vector<std::unique_ptr<Job>> jobs(*(const long *)count);

	pthread_setname_np(pthread_self(), "worker");
	for (auto &job : jobs)
		job = std::make_unique<Job>();
	__asm__ volatile("" ::"r"(&jobs) : "memory");
	sem_post(&ready);
	while (pause())
		continue;
	return nullptr;
}

static void *use_stack(void *bytes)
{
	size_t size_bytes = *(const long *)bytes;
	char *frame = (char *)memset(alloca(size_bytes), 1, size_bytes);

	__asm__ volatile("" ::"r"(frame) : "memory");
	sem_post(&ready);
	while (pause())
		continue;
	return nullptr;
}

/* It frees all but the last of its blocks, which keeps its arena from shrinking. */
static void *leave_free_memory(void *count)
{
	std::vector<void *> blocks(*(const long *)count);

	for (void *&block : blocks)
		block = memset(malloc(10000), 1, 10000);
	void *volatile last = malloc(10000);
	for (void *block : blocks)
		free(block);
	sem_post(&ready);
	while (pause())
		continue;
	return last;
}

template <void *(*run)(void *)> static void start_thread(const long *args)
{
	pthread_t thread;

	REQUIRE(pthread_create(&thread, nullptr, run, (void *)args) == 0);
	while (sem_wait(&ready))
		continue;
}

static char *map_memory(long bytes, int flags, int advice)
{
	char *memory = (char *)mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
				    flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(memory != MAP_FAILED);
	madvise(memory, bytes, advice);
	return memory;
}

/* Mappings go downwards, so each block gets one that ends where one of the program's begins. */
FRAME static void lose_below_mappings(long count)
{
	static char *volatile mappings[100];

	for (long i = 0; i < count && i < (long)LENGTH(mappings); i++) {
		mappings[i] = map_memory(1 << 20, MAP_PRIVATE, MADV_NORMAL);
		kept = memset(malloc(1000000), 1, 1000000);
	}
	kept = nullptr;
}

static void lose_large(const long *args)
{
	lose_below_mappings(args[0]);
	scrub();
}

/* Writes that many more bytes of a block of 256 MiB. */
static void append_to_log(const long *args)
{
	g_log.reserve(256 << 20);
	g_log.append(args[0], 'x');
}

static void drop_log(const long *)
{
	std::string().swap(g_log);
}

/* Of a mapping four times as large, it writes one quarter and only reads another. */
static void map_private(const long *args)
{
	volatile char *memory = map_memory(4 * args[0], MAP_PRIVATE, MADV_NOHUGEPAGE);

	for (long at = 0; at < args[0]; at += getpagesize())
		memory[at] = (char)(memory[2 * args[0] + at] + 1);
}

static void map_shared(const long *args)
{
	memset(map_memory(2 * args[0], MAP_SHARED, MADV_NOHUGEPAGE), 1, args[0]);
}

static void map_huge(const long *args)
{
	prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
	memset(map_memory(args[0], MAP_PRIVATE, MADV_HUGEPAGE), 1, args[0]);
}

/* As V8 does with its built-in functions. */
static void map_own_code(const long *)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	REQUIRE(mmap(nullptr, getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd,
		     getpagesize()) != MAP_FAILED);
	close(fd);
}

/* As if the buffer of stderr had taken the place of an old vector. */
static void leave_stale_pointers(const long *)
{
	void *buffer = memcpy(malloc(BUFSIZ), (const void *)g_audit.data(), BUFSIZ);
	REQUIRE(setvbuf(stderr, (char *)buffer, _IOFBF, BUFSIZ) == 0);
}

static void add_names(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		g_names.emplace_back("a name that is no business of the audits");
}

/* Swaps out that many bytes from the middle of the main heap. */
static void page_out(const long *args)
{
	uintptr_t middle = (uintptr_t)g_audit[g_audit.size() / 2].get() & -(uintptr_t)getpagesize();
	REQUIRE(madvise((void *)middle, args[0], MADV_PAGEOUT) == 0);
}

static void trim(const long *)
{
	malloc_trim(0);
}

/* Where Yama is on, a process of the same user needs this to read it. */
static void allow_tracers(const long *)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static long now_ns()
{
	timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* For that many milliseconds. Prints the longest that a mapping took to make and remove. */
static void time_mappings(const long *args)
{
	long longest_ns = 0;

	for (long end_ns = now_ns() + args[0] * 1000000, began_ns; (began_ns = now_ns()) < end_ns;
	     usleep(200)) {
		munmap(mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
		longest_ns = std::max(longest_ns, now_ns() - began_ns);
	}
	dprintf(STDOUT_FILENO, "longest %ld\n", longest_ns);
}

int main(int argc, char **argv)
{
	static const command commands[] = {
		{ "orders", add_orders },
		{ "audits", add_audits },
		{ "lose", lose },
		{ "sessions", add_sessions },
		{ "queue", queue },
		{ "connect", connect },
		{ "lose_large", lose_large },
		{ "log", append_to_log },
		{ "drop_log", drop_log },
		{ "index", index_keys },
		{ "jobs", start_thread<hold_jobs> },
		{ "stack", start_thread<use_stack> },
		{ "retain", start_thread<leave_free_memory> },
		{ "private", map_private },
		{ "shared", map_shared },
		{ "huge", map_huge },
		{ "own_code", map_own_code },
		{ "stale", leave_stale_pointers },
		{ "names", add_names },
		{ "page_out", page_out },
		{ "trim", trim },
		{ "allow_tracers", allow_tracers },
		{ "time_mappings", time_mappings },
	};

	/* Otherwise the kernel may add pages at any time. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	sem_init(&ready, 0, 0);
	return serve(commands, LENGTH(commands), argc, argv);
}
