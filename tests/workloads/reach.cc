/* Loses blocks, and keeps others, in every way that a scan for leaks must tell apart. Whatever a
 * function named lose_* allocates is leaked, and whatever keep_* does is not. */
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <string>

#include "scrub.h"

struct node {
	node *next;
	node *other;
	char payload[32];
};

#define NEW(bytes) (static_cast<node *>(calloc(1, bytes)))
#define LARGE_BYTES (16 << 20)

node *volatile global;
node *volatile *volatile cache;
static char *volatile interior;
static thread_local node *volatile in_tls;
static node *volatile early_block;
static node *volatile *volatile mapping;
static sem_t ready;

static void *pause_for_ever()
{
	sem_post(&ready);
	for (;;)
		pause();
}

static void start_thread(void *(*run)(void *))
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, nullptr, run, nullptr) == 0);
	while (sem_wait(&ready))
		continue;
}

static node *volatile *map_page(void *where)
{
	void *page = mmap(where, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(page != MAP_FAILED);
	return static_cast<node *volatile *>(page);
}

FRAME static node *lose_single(size_t bytes)
{
	return NEW(bytes);
}

FRAME static node *lose_list(int length)
{
	node *head = nullptr;
	for (int i = 0; i < length; i++) {
		node *added = NEW(sizeof(node));
		added->next = head;
		head = added;
	}
	return head;
}

FRAME static node *lose_child()
{
	return NEW(100);
}

FRAME static void lose_parent()
{
	volatile node *parent = NEW(200);
	parent->next = lose_child();
	parent->other = lose_child();
}

FRAME static void lose_cycle(int length)
{
	node *first = nullptr, *last = nullptr;
	for (int i = 0; i < length; i++) {
		node *added = NEW(sizeof(node));
		added->next = last;
		last = added;
		first = first ?: added;
	}
	first->next = last;
}

struct peer {
	std::shared_ptr<peer> other;
};

FRAME static std::shared_ptr<peer> lose_shared()
{
	return std::make_shared<peer>();
}

FRAME static void link_peers()
{
	auto one = lose_shared();
	one->other = lose_shared();
	one->other->other = one;
}

FRAME static node *lose_orphan()
{
	return NEW(300);
}

/* The only pointer stays behind in freed memory, past the allocator's own links. */
FRAME static void free_owner()
{
	auto *owner = static_cast<node *volatile *>(calloc(1, 400));
	owner[20] = lose_orphan();
	free(const_cast<node **>(owner));
}

FRAME static void *lose_resized()
{
	return realloc(calloc(1, 10), 5000);
}

FRAME static void *lose_with_thread(void *)
{
	in_tls = NEW(600);
	return nullptr;
}

FRAME static void keep_global()
{
	global = NEW(1000);
}

FRAME static void keep_interior()
{
	interior = reinterpret_cast<char *>(NEW(1100)) + 1099;
}

FRAME static void keep_in_tls()
{
	in_tls = NEW(1200);
}

FRAME static void keep_in_mapping()
{
	mapping = map_page(nullptr);
	mapping[5] = NEW(1300);
}

FRAME static void keep_in_early_block()
{
	early_block->other = NEW(1400);
}

FRAME static void keep_by_key()
{
	pthread_key_t key;
	REQUIRE(pthread_key_create(&key, nullptr) == 0);
	pthread_setspecific(key, NEW(1500));
}

FRAME static void *keep_on_stack(void *)
{
	node *volatile local = NEW(1600);
	scrub();
	pause_for_ever();
	return local;
}

FRAME static void *keep_in_thread_tls(void *)
{
	in_tls = NEW(1700);
	scrub();
	return pause_for_ever();
}

/* It is disguised everywhere else. */
FRAME static uintptr_t keep_in_register()
{
	return ~reinterpret_cast<uintptr_t>(NEW(1800));
}

FRAME static uintptr_t keep_in_vector_register()
{
	return ~reinterpret_cast<uintptr_t>(NEW(1900));
}

/* From the moment that the pointer is revealed, no code runs that might save it. */
#define WAIT_WITH(disguised, reveal)                                                               \
	do {                                                                                       \
		uintptr_t value = disguised;                                                       \
		scrub();                                                                           \
		asm volatile("mov %1, %%r12\n not %%r12\n" reveal "\n movl $1, %0\n"               \
			     "1: mov %2, %%eax\n syscall\n jmp 1b"                                 \
			     : "=m"(is_waiting)                                                    \
			     : "r"(value), "i"(SYS_pause)                                          \
			     : "r12", "rax");                                                      \
	} while (0)

static volatile int is_waiting;

static void *wait_with_register(void *)
{
	sem_post(&ready);
	WAIT_WITH(keep_in_register(), "");
	return nullptr;
}

static void *wait_with_vector_register(void *)
{
	sem_post(&ready);
	WAIT_WITH(keep_in_vector_register(), "movq %%r12, %%xmm9\n xor %%r12, %%r12");
	return nullptr;
}

FRAME static uintptr_t keep_in_upper_half()
{
	return ~reinterpret_cast<uintptr_t>(NEW(1950));
}

static void *wait_with_upper_half(void *)
{
	sem_post(&ready);
	WAIT_WITH(keep_in_upper_half(), "vmovq %%r12, %%xmm8\n xor %%r12, %%r12\n"
					"vinsertf128 $1, %%xmm8, %%ymm9, %%ymm9\n"
					"vpxor %%xmm8, %%xmm8, %%xmm8");
	return nullptr;
}

FRAME static uintptr_t lose_from_vector_register()
{
	return ~reinterpret_cast<uintptr_t>(NEW(700));
}

/* The sleep makes the kernel save both halves of a register. It need not save them again once they
 * are unused, so its copy keeps the pointer. */
static void *wait_after_clearing(void *)
{
	static const timespec moment = { 0, 5000000 };
	uintptr_t disguised = lose_from_vector_register();
	long call = SYS_nanosleep;

	sem_post(&ready);
	asm volatile("not %0\n vmovq %0, %%xmm9\n xor %0, %0\n"
		     "vinsertf128 $1, %%xmm9, %%ymm9, %%ymm9\n syscall"
		     : "+r"(disguised), "+a"(call)
		     : "D"(&moment), "S"(nullptr)
		     : "rcx", "r11", "xmm9");
	WAIT_WITH(UINTPTR_MAX, "");
	return nullptr;
}

static void start_waiter(void *(*run)(void *))
{
	is_waiting = false;
	start_thread(run);
	while (!is_waiting)
		usleep(100);
}

FRAME static void keep_empty_array()
{
	static std::string *volatile array;
	array = new std::string[0];
	REQUIRE(array);
}

FRAME static void keep_in_epoll()
{
	int ends[2];
	epoll_event event = { EPOLLIN, { NEW(2000) } };
	REQUIRE(pipe(ends) == 0 &&
		epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0], &event) == 0);
}

FRAME static node *keep_where_a_block_was()
{
	return NEW(2100);
}

FRAME static void map_over_freed_block()
{
	void *block = malloc(4 * LARGE_BYTES);
	uintptr_t inside = (reinterpret_cast<uintptr_t>(block) + LARGE_BYTES) & -4096UL;
	free(block);
	map_page(reinterpret_cast<void *>(inside))[0] = keep_where_a_block_was();
}

FRAME static node *keep_in_slack()
{
	return NEW(2200);
}

FRAME static void keep_roomy_block()
{
	static node *volatile *volatile roomy;
	free(calloc(1, 88));
	roomy = static_cast<node *volatile *>(calloc(1, 73));
	roomy[malloc_usable_size(const_cast<node **>(roomy)) / 8 - 1] = keep_in_slack();
}

FRAME static void keep_below_signal_stack()
{
	node *volatile local = NEW(2300);
	scrub();
	raise(SIGUSR1);
	REQUIRE(local);
}

static void *handle_on_inner_stack(void *)
{
	char inner[65536];
	stack_t stack = { inner, 0, sizeof(inner) };
	struct sigaction action = {};

	action.sa_handler = [](int) { pause_for_ever(); };
	action.sa_flags = SA_ONSTACK;
	REQUIRE(sigaltstack(&stack, nullptr) == 0 && sigaction(SIGUSR1, &action, nullptr) == 0);
	keep_below_signal_stack();
	return nullptr;
}

static void lose(const long *)
{
	lose_single(24);
	lose_single(0);
	lose_single(256 << 10); /* mapped by glibc, yet too small for a stray word to hit */
	lose_list(10);
	lose_parent();
	lose_cycle(1);
	lose_cycle(3);
	link_peers();
	free_owner();
	lose_resized();
	scrub();
}

static void abandon(const long *)
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, nullptr, lose_with_thread, nullptr) == 0);
	pthread_join(thread, nullptr);
	scrub();
}

static void keep(const long *)
{
	keep_global();
	keep_interior();
	keep_in_tls();
	keep_in_mapping();
	keep_in_early_block();
	keep_by_key();
	start_thread(keep_on_stack);
	start_thread(keep_in_thread_tls);
	start_waiter(wait_with_register);
	scrub();
}

/* Valgrind would call some of these lost. */
static void keep_oddly(const long *)
{
	start_waiter(wait_with_vector_register);
	start_thread(handle_on_inner_stack);
	keep_in_epoll();
	keep_empty_array();
	map_over_freed_block();
	keep_roomy_block();
	scrub();
}

/* Needs AVX. */
static void use_wide_registers(const long *)
{
	start_waiter(wait_with_upper_half);
	start_waiter(wait_after_clearing);
}

FRAME static void keep_table(long count)
{
	cache = static_cast<node *volatile *>(calloc(count, sizeof(node *)));
}

FRAME static node *keep_entry(size_t bytes)
{
	return static_cast<node *>(memset(malloc(bytes), 1, bytes));
}

/* COUNT BYTES: a cache whose entries also point to one another, in no order. */
static void fill(const long *args)
{
	keep_table(args[0]);
	for (long i = 0; i < args[0]; i++) {
		cache[i] = keep_entry(args[1]);
		cache[i]->next = cache[random() % (i + 1)];
	}
	scrub();
}

FRAME static void *lose_planted(size_t bytes)
{
	return memset(malloc(bytes), 2, bytes);
}

FRAME static void *keep_churned(void *old, size_t bytes)
{
	return realloc(old, bytes);
}

/* Frees, resizes and links blocks at random. Nothing is scrubbed. */
static void churn(node **slots, size_t count, unsigned *seed)
{
	node **slot = &slots[rand_r(seed) % count];
	size_t bytes = sizeof(node) + rand_r(seed) % (1 << rand_r(seed) % 12);

	if (!*slot) {
		*slot = static_cast<node *>(keep_churned(nullptr, bytes));
		(*slot)->next = static_cast<node *>(keep_churned(nullptr, bytes));
	} else if (rand_r(seed) % 2) {
		*slot = static_cast<node *>(keep_churned(*slot, bytes));
	} else {
		free((*slot)->next);
		free(*slot);
		*slot = nullptr;
	}
}

/* COUNT: that many leaks amid other work, each once known to a block that is then freed. */
static void plant(const long *args)
{
	static node *slots[256];
	unsigned seed = 1;

	for (long i = 0; i < args[0]; i++) {
		auto *owner = static_cast<void *volatile *>(malloc(64));
		owner[4] = lose_planted(1 + rand_r(&seed) % 600);
		for (int step = 0; step < 4; step++)
			churn(slots, LENGTH(slots), &seed);
		if (i % 2)
			owner[4] = nullptr;
		free(const_cast<void **>(owner));
	}
}

FRAME static node *lose_under_older()
{
	return NEW(800);
}

FRAME static node *keep_under_older()
{
	return NEW(2500);
}

static node *volatile elders[2];

/* COUNT: two lists, for before an attach. */
static void age(const long *args)
{
	for (long i = 0; i < args[0]; i++) {
		for (auto &elder : elders) {
			node *added = NEW(sizeof(node));
			added->next = elder;
			elder = added;
		}
	}
	scrub();
}

static node *last_of(node *list)
{
	while (list->next)
		list = list->next;
	return list;
}

/* Hangs a new block on the end of each list, and loses one of the lists. */
static void orphan(const long *)
{
	last_of(elders[0])->other = keep_under_older();
	last_of(elders[1])->other = lose_under_older();
	elders[1] = nullptr;
	scrub();
}

#define MOST_OWNERS 1000
static void *volatile *volatile owners[MOST_OWNERS];

/* COUNT: blocks for `bequeath`, from before an attach. */
static void own(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		owners[i] = static_cast<void *volatile *>(calloc(1, 3000));
}

/* Each gets the only pointer to a new block, and is then freed. */
static void bequeath(const long *)
{
	for (long i = 0; i < MOST_OWNERS && owners[i]; i++)
		owners[i][20] = lose_planted(200);
	for (auto &owner : owners) {
		free(const_cast<void **>(owner));
		owner = nullptr;
	}
	scrub();
}

static void *churn_for_ever(void *)
{
	node *slots[64] = {};
	unsigned seed = gettid();

	for (sem_post(&ready);;)
		churn(slots, LENGTH(slots), &seed);
	return nullptr;
}

/* THREADS */
static void spin(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		start_thread(churn_for_ever);
}

FRAME static node *keep_in_reservation()
{
	return NEW(2400);
}

/* GIGABYTES: writable, and untouched but for one page. */
static void reserve(const long *args)
{
	size_t bytes = args[0] << 30;
	void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(start != MAP_FAILED);
	madvise(start, bytes, MADV_NOHUGEPAGE);
	static_cast<node *volatile *>(start)[bytes / 16] = keep_in_reservation();
	scrub();
}

/* MILLISECONDS, in each of two calls that the kernel does not start again by itself. */
static void time_out(const long *args)
{
	epoll_event event;
	sigset_t none = {};
	timespec length = { 0, args[0] * 1000000 };
	auto due = std::chrono::steady_clock::now() + std::chrono::milliseconds(2 * args[0]);

	REQUIRE(epoll_wait(epoll_create1(0), &event, 1, static_cast<int>(args[0])) == 0);
	REQUIRE(sigtimedwait(&none, nullptr, &length) < 0 && errno == EAGAIN);
	REQUIRE(std::chrono::steady_clock::now() >= due);
}

static void quit(const long *args)
{
	exit(static_cast<int>(args[0]));
}

static void die(const long *args)
{
	raise(static_cast<int>(args[0]));
}

int main(int argc, char **argv)
{
	static const command commands[] = {
		{ "lose", lose },	  { "keep", keep },
		{ "abandon", abandon },	  { "keep_oddly", keep_oddly },
		{ "fill", fill },	  { "plant", plant },
		{ "spin", spin },	  { "reserve", reserve },
		{ "exit", quit },	  { "raise", die },
		{ "age", age },		  { "orphan", orphan },
		{ "own", own },		  { "bequeath", bequeath },
		{ "time_out", time_out }, { "use_wide_registers", use_wide_registers },
	};

	sem_init(&ready, 0, 0);
	early_block = NEW(sizeof(node));
	return serve(commands, LENGTH(commands), argc, argv);
}
