// A process to take a core of. Each class is reached in one way, or in none.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <vector>

#include "scrub.h"

namespace
{
template <int Bytes> struct Filled {
	Filled()
	{
		memset(bytes, 0xa5, sizeof(bytes));
	}
	virtual ~Filled() = default;

      private:
	char bytes[Bytes];
};
} // namespace

struct Order : Filled<200> {
};
struct Orphan : Filled<400> {
};
struct InShared : Filled<600> {
};
struct InUndumped : Filled<800> {
};
struct InRegister : Filled<1000> {
};

std::vector<Order *> g_orders;

FRAME static void order(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		g_orders.push_back(new Order);
}

FRAME static void make_orphan()
{
	new Orphan;
}

static void lose(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		make_orphan();
	scrub();
}

static void **map_page(int flags)
{
	void *page =
		mmap(nullptr, getpagesize(), PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
	REQUIRE(page != MAP_FAILED);
	return static_cast<void **>(page);
}

template <typename Class> FRAME static void keep_at(void **place)
{
	*place = new Class;
}

static void share(const long *)
{
	keep_at<InShared>(map_page(MAP_SHARED));
	scrub();
}

static void hide(const long *)
{
	void **page = map_page(MAP_PRIVATE);
	REQUIRE(madvise(page, getpagesize(), MADV_DONTDUMP) == 0);
	keep_at<InUndumped>(page);
	scrub();
}

static void *handed_over;

// Takes the pointer into a vector register, and sleeps with no other copy of it anywhere.
static void *hold_in_register(void *)
{
	__asm__ volatile("movq %0, %%xmm9\n movq $0, %0\n"
			 "1: mov $34, %%eax\n syscall\n jmp 1b" // pause
			 : "+m"(handed_over)::"rax", "rcx", "r11", "xmm9", "memory");
	return nullptr;
}

static void hand_over(const long *)
{
	pthread_t thread;

	keep_at<InRegister>(&handed_over);
	scrub();
	REQUIRE(pthread_create(&thread, nullptr, hold_in_register, nullptr) == 0);
	while (__atomic_load_n(&handed_over, __ATOMIC_ACQUIRE))
		usleep(1000);
}

static char **arguments;

// As servers do, over all of its arguments.
static void set_title(const long *)
{
	char **last = arguments;

	while (last[1])
		last++;
	memset(*arguments, ' ', *last + strlen(*last) - *arguments);
	memcpy(*arguments, "worker",
	       strlen("worker")); // NOLINT(bugprone-not-null-terminated-result)
}

static const command commands[] = {
	{ "order", order }, { "lose", lose },		{ "share", share },
	{ "hide", hide },   { "hand_over", hand_over }, { "set_title", set_title },
};

// Its arguments are only there to be found in the core.
int main(int, char **argv)
{
	rlimit limit;

	REQUIRE(getrlimit(RLIMIT_CORE, &limit) == 0);
	limit.rlim_cur = limit.rlim_max;
	REQUIRE(setrlimit(RLIMIT_CORE, &limit) == 0);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	arguments = argv;
	return serve(commands, LENGTH(commands), 1, argv);
}
