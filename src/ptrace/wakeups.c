#include "ptrace/wakeups.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "wakeups.skel.h"

#define TABLE_BYTES (HW_LATEST_CALLS * sizeof(struct hw_latest_call))
#define GREETINGS 1000
#define BETWEEN_GREETINGS_US 1000

struct wakeups {
	struct wakeups_bpf *bpf;
	void *table;
};

DEFINE_AUTO(struct wakeups, wakeups_free)

/* Tells the BPF program which thread is the tracer, by a call that a signal interrupts.
 * An ignored signal is kept while it is blocked, and interrupts the call that unblocks it. */
static void greet(uint64_t greeting)
{
	sigset_t urgent, usual, without;

	sigemptyset(&urgent);
	sigaddset(&urgent, SIGURG);
	pthread_sigmask(SIG_BLOCK, &urgent, &usual);
	without = usual;
	sigdelset(&without, SIGURG);
	(void)raise(SIGURG);
	syscall(SYS_ppoll, greeting, 0, &(struct timespec){ 0, 1 }, &without, sizeof(uint64_t));
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static int start(struct wakeups *wakeups)
{
	struct wakeups_bpf *bpf = wakeups->bpf = wakeups_bpf__open();
	if (!bpf)
		return -errno;

	/* No real list is at an odd address, but the kernel wants one in user space. */
	uint64_t greeting = bpf->rodata->greeting = (uint64_t)g_random_int() << 8 | 1;
	int rc = wakeups_bpf__load(bpf) ?: wakeups_bpf__attach(bpf);
	if (rc < 0)
		return rc;
	wakeups->table = mmap(NULL, TABLE_BYTES, PROT_READ, MAP_SHARED,
			      bpf_map__fd(bpf->maps.latest_calls), 0);
	if (wakeups->table == MAP_FAILED)
		return -errno;

	/* The kernel may skip the program. */
	for (int i = 0; i < GREETINGS; i++) {
		greet(greeting);
		if (bpf->bss->tracer)
			return 0;
		g_usleep(BETWEEN_GREETINGS_US);
	}
	return -ETIMEDOUT;
}

int wakeups_load(struct error *err, struct wakeups **out)
{
	AUTO(wakeups_free) struct wakeups *wakeups = NEW(struct wakeups, .table = MAP_FAILED);

	int rc = start(wakeups);
	if (rc < 0)
		return error_set(err, rc,
				 "the kernel refused the programs that --leaks needs for a launch: "
				 "%s; HEAPWATCH_DEBUG=1 shows why",
				 g_strerror(-rc));
	*out = MOVE(wakeups);
	return 0;
}

void wakeups_free(struct wakeups *wakeups)
{
	if (!wakeups)
		return;
	if (wakeups->table != MAP_FAILED)
		munmap(wakeups->table, TABLE_BYTES);
	wakeups_bpf__destroy(wakeups->bpf);
	g_free(wakeups);
}

const volatile struct hw_latest_call *wakeups_latest_calls(const struct wakeups *wakeups)
{
	return wakeups->table;
}
