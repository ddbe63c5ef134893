/* Pointers in places that are easy to overlook, and stale ones in places that are easy to mistake.
 * Whatever a function named lose_* allocates is leaked, and whatever keep_* does is not. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <ucontext.h>

#include "scrub.h"

#define EACH 100
#define THREADS 8
#define PAGE_BYTES 4096UL
#define GUARD_INSTALL 102 /* for madvise, from Linux 6.13 */
#define SOURCE(name)                                                                               \
	FRAME static char *name(size_t bytes)                                                      \
	{                                                                                          \
		return calloc(1, bytes);                                                           \
	}

SOURCE(keep_packed)
SOURCE(keep_across_pages)
SOURCE(lose_packed)
SOURCE(keep_by_end)
SOURCE(keep_from_one)
SOURCE(keep_in_shared)
SOURCE(keep_in_memfd)
SOURCE(keep_in_system_v)
SOURCE(keep_in_file)
SOURCE(keep_below_coroutine)
SOURCE(keep_in_former_stack)
SOURCE(lose_in_thread)
SOURCE(lose_as_argument)
SOURCE(lose_as_result)
SOURCE(keep_as_result)
SOURCE(lose_from_freed)

struct __attribute__((packed)) link {
	char tag;
	struct link *next;
};

static pthread_barrier_t all_there;

FRAME static struct link *packed_list(char *(*source)(size_t))
{
	struct link *head = NULL;
	for (int i = 0; i < EACH; i++) {
		struct link *added = (void *)source(sizeof(*added));
		added->next = head;
		head = added;
	}
	return head;
}

static char *map(size_t bytes, int flags, int fd)
{
	char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
	REQUIRE(start != MAP_FAILED);
	return start;
}

/* At every misalignment, and each in two pages. */
FRAME static void straddle(void)
{
	char *pages = map((EACH + 1) * PAGE_BYTES, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	for (size_t i = 1; i <= EACH; i++)
		memcpy(pages + i * PAGE_BYTES - 1 - i % 7, &(char *){ keep_across_pages(40) }, 8);
}

static void packed(const long *args __attribute__((unused)))
{
	static volatile struct link head;
	head.next = packed_list(keep_packed);
	REQUIRE(head.next);
	packed_list(lose_packed);
	straddle();
	scrub();
}

/* STEP: the sizes are its multiples, plus 4 unless it is 8. */
static void beside(const long *args)
{
	static char *volatile ends[EACH], *volatile from_one[EACH];

	for (size_t i = 0; i < EACH; i++)
		from_one[i] = keep_from_one(800) - sizeof(double);
	for (size_t i = 0; i < EACH; i++) {
		size_t bytes = (i + 1) * args[0] + (args[0] == 8 ? 0 : 4);
		ends[i] = keep_by_end(bytes) + bytes;
	}
	REQUIRE(ends[0] && from_one[1]);
	scrub();
}

FRAME static void fill_and_drop(char *start, char *(*source)(size_t))
{
	for (size_t i = 0; i < EACH; i++)
		*(char **)(start + i * PAGE_BYTES) = source(48);
	REQUIRE(msync(start, EACH * PAGE_BYTES, MS_SYNC) == 0);
	REQUIRE(madvise(start, EACH * PAGE_BYTES, MADV_DONTNEED) == 0);
}

static void fill_file(int fd, char *(*source)(size_t))
{
	REQUIRE(ftruncate(fd, EACH * PAGE_BYTES) == 0);
	fill_and_drop(map(EACH * PAGE_BYTES, MAP_SHARED, fd), source);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	close(fd);
}

/* A gigabyte of it is never touched. */
static void shared(const long *args __attribute__((unused)))
{
	int segment = shmget(IPC_PRIVATE, EACH * PAGE_BYTES, 0600);
	char *attached = shmat(segment, NULL, 0);

	REQUIRE(shmctl(segment, IPC_RMID, NULL) == 0);
	fill_and_drop(attached, keep_in_system_v);
	fill_and_drop(map(1 << 30, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1) + (1 << 29),
		      keep_in_shared);
	fill_file(memfd_create("pointers", 0), keep_in_memfd);
	fill_file(open("pointers", O_RDWR | O_CREAT, 0600), keep_in_file);
	scrub();
}

static void wait_for_ever(void)
{
	pthread_barrier_wait(&all_there);
	for (;;)
		pause();
}

FRAME static void enter_context(void *stack, size_t bytes)
{
	static ucontext_t caller, coroutine;
	char *volatile local = keep_below_coroutine(200);

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = bytes };
	makecontext(&coroutine, wait_for_ever, 0);
	scrub();
	swapcontext(&caller, &coroutine);
	REQUIRE(local);
}

FRAME static void enter_by_hand(void *stack, size_t bytes)
{
	char *volatile local = keep_below_coroutine(200);

	scrub();
	__asm__ volatile("mov %0, %%rsp\n push $0\n jmp *%1" ::"r"((char *)stack + bytes),
			 "r"(wait_for_ever));
	REQUIRE(local);
}

static void *run_coroutine(void *by_hand)
{
	char stack[65536] __attribute__((aligned(16)));
	(by_hand ? enter_by_hand : enter_context)(stack, sizeof(stack));
	return NULL;
}

static void coroutines(const long *args __attribute__((unused)))
{
	pthread_t thread;

	pthread_barrier_init(&all_there, NULL, 3);
	REQUIRE(pthread_create(&thread, NULL, run_coroutine, NULL) == 0);
	REQUIRE(pthread_create(&thread, NULL, run_coroutine, &all_there) == 0);
	pthread_barrier_wait(&all_there);
}

/* Lays the stack out as glibc 2.42 does. A kernel with no such guards leaves an ordinary page. */
static void move_guard_inside(void)
{
	pthread_attr_t attributes;
	size_t stack_bytes, guard_bytes;
	void *stack;

	pthread_getattr_np(pthread_self(), &attributes);
	pthread_attr_getstack(&attributes, &stack, &stack_bytes);
	pthread_attr_getguardsize(&attributes, &guard_bytes);
	pthread_attr_destroy(&attributes);
	REQUIRE(mprotect((char *)stack - guard_bytes, guard_bytes, PROT_READ | PROT_WRITE) == 0);
	REQUIRE(madvise((char *)stack - guard_bytes, guard_bytes, GUARD_INSTALL) == 0 ||
		errno == EINVAL);
}

/* Deep enough for the rest to miss it, and high enough for glibc to keep it once the thread ends.
 */
FRAME static void leave_in_stack(void)
{
	char *volatile slots[1024];
	scrub();
	slots[0] = lose_in_thread(1000);
	REQUIRE(slots[0]);
	scrub();
}

static void *run_loser(void *ends)
{
	move_guard_inside();
	leave_in_stack();
	if (!ends)
		wait_for_ever();
	pthread_barrier_wait(&all_there);
	return NULL;
}

/* ENDS GUARD_PAGES */
static void threads(const long *args)
{
	pthread_t started[THREADS];
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 20);
	pthread_attr_setguardsize(&attributes, args[1] * PAGE_BYTES);
	pthread_barrier_init(&all_there, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&started[i], &attributes, run_loser,
				       args[0] ? started : NULL) == 0);
	pthread_barrier_wait(&all_there);
	for (int i = 0; args[0] && i < THREADS; i++)
		pthread_join(started[i], NULL);
}

static void *give_back(void *argument)
{
	return argument;
}

static void *give_another(void *argument __attribute__((unused)))
{
	return lose_as_result(56);
}

/* The first thread is never joined, so its result can still be had. */
FRAME static void hand_over(void)
{
	pthread_t unjoined, started[THREADS];

	REQUIRE(pthread_create(&unjoined, NULL, give_back, keep_as_result(56)) == 0);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&started[i], NULL, give_another, lose_as_argument(56)) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(started[i], NULL);
}

static void joined(const long *args __attribute__((unused)))
{
	hand_over();
	scrub();
}

/* The threads' records stay at the top of memory that is the program's again. */
static void former_stacks(const long *args __attribute__((unused)))
{
	const size_t bytes = 64 * PAGE_BYTES;
	pthread_t started[THREADS];
	char *stacks[THREADS];
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	for (int i = 0; i < THREADS; i++) {
		stacks[i] = map(bytes + PAGE_BYTES, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		REQUIRE(mprotect(stacks[i] + bytes, PAGE_BYTES, PROT_NONE) == 0);
		pthread_attr_setstack(&attributes, stacks[i], bytes);
		REQUIRE(pthread_create(&started[i], &attributes, give_back, NULL) == 0);
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(started[i], NULL);
		*(char **)stacks[i] = keep_in_former_stack(56);
	}
	scrub();
}

static void freed(const long *args __attribute__((unused)))
{
	char *volatile *list = malloc(8192);
	for (int i = 0; i < EACH; i++)
		list[EACH + i] = lose_from_freed(100);
	free((void *)list);
	scrub();
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "packed", packed },	{ "beside", beside },
		{ "shared", shared },	{ "coroutines", coroutines },
		{ "threads", threads }, { "freed", freed },
		{ "joined", joined },	{ "former_stacks", former_stacks },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
