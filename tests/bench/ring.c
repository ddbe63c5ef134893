/* ring OBJECT THREADS
 *
 * Prints how many records a second that many threads, each on a core of its own, can put into one
 * ring when they do nothing else. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <glib.h>
#include <pthread.h>
#include <sched.h>

#include "base/clock.h"

#define RING_BYTES (256 << 20)
#define RECORDS 4000000 /* they all fit, so that no reader is needed */
#define RECORDS_PER_CALL 10000

static int program_fd;
static int thread_count;
static pthread_barrier_t start;

static void *flood(void *cpu)
{
	cpu_set_t only = { 0 };
	CPU_SET(GPOINTER_TO_INT(cpu), &only);
	if (sched_setaffinity(0, sizeof(only), &only) < 0)
		err(1, "moving to CPU %d", GPOINTER_TO_INT(cpu));

	pthread_barrier_wait(&start);
	for (int sent = 0; sent < RECORDS / thread_count; sent += RECORDS_PER_CALL) {
		uint64_t count = RECORDS_PER_CALL;
		LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &count, .ctx_size_in = sizeof(count));
		if (bpf_prog_test_run_opts(program_fd, &run) < 0 || run.retval != count)
			errx(1, "the program sent %u of %d records", run.retval, RECORDS_PER_CALL);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: ring OBJECT THREADS");
	struct bpf_object *object = bpf_object__open(argv[1]);
	if (!object ||
	    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "ring"), RING_BYTES) ||
	    bpf_object__load(object))
		err(1, "loading %s", argv[1]);
	program_fd = bpf_program__fd(bpf_object__find_program_by_name(object, "flood"));
	thread_count = (int)strtol(argv[2], NULL, 10);

	g_autoptr(GPtrArray) threads = g_ptr_array_new();
	pthread_barrier_init(&start, NULL, thread_count + 1);
	for (int cpu = 0; cpu < thread_count; cpu++)
		g_ptr_array_add(threads, g_thread_new("flood", flood, GINT_TO_POINTER(cpu)));
	pthread_barrier_wait(&start);
	uint64_t began_ns = clock_now_ns();
	for (guint i = 0; i < threads->len; i++)
		g_thread_join(threads->pdata[i]);
	printf("%.0f\n", (double)RECORDS * NS_PER_S / (double)(clock_now_ns() - began_ns));
	return 0;
}
