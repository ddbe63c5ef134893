#include "capture/calibrate.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "capture/calibrate_x86_64.h"
#include "proc/fields.h"
#include "proc/maps.h"

#define ROUNDS 9
#define CALLS_PER_ROUND 16
#define MOST_BYSTANDERS 32

/* Each perf link takes long to close. */
static unsigned bystander_count(enum link_kind kind)
{
	return kind == LINK_PERF ? 4 : MOST_BYSTANDERS;
}

static double time_calls(void (*function)(void))
{
	uint64_t began = clock_now_ns();
	for (int i = 0; i < CALLS_PER_ROUND; i++)
		function();
	return (double)(clock_now_ns() - began) / CALLS_PER_ROUND;
}

/* The fastest round is the one that nothing interrupted. */
static struct calibration measure(unsigned bystanders)
{
	double emulated_ns = INFINITY, stepped_ns = INFINITY, shared_ns = INFINITY;

	for (int round = 0; round < ROUNDS; round++) {
		emulated_ns = fmin(emulated_ns, time_calls(emulated_function));
		shared_ns = fmin(shared_ns, time_calls(shared_function));
		stepped_ns = fmin(stepped_ns, time_calls(stepped_function));
	}
	return (struct calibration){ emulated_ns, stepped_ns,
				     fmax(shared_ns - emulated_ns, 0) / bystanders };
}

__attribute__((noreturn)) static void run_child(int channel, unsigned bystanders)
{
	char go;
	if (read(channel, &go, 1) != 1)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_DUMPABLE, 0);

	struct calibration measured = measure(bystanders);
	send(channel, &measured, sizeof(measured), MSG_NOSIGNAL);
	_exit(EXIT_SUCCESS);
}

static struct probe probe_on(const GArray *maps, void (*function)(void))
{
	struct probe probe = { .site.call = HW_CALL_FREE };

	for (guint i = 0; i < maps->len; i++) {
		const struct map_entry *entry = &g_array_index(maps, struct map_entry, i);
		if ((uintptr_t)function >= entry->start && (uintptr_t)function < entry->end)
			probe.file_offset = (uintptr_t)function - entry->start + entry->file_offset;
	}
	return probe;
}

static int probe_child(const struct heapwatch_bpf *bpf, enum link_kind kind, pid_t child,
		       GPtrArray *links)
{
	AUTO(close) int executable = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	g_autofree char *text = fields_read(AT_FDCWD, "/proc/self/maps", NULL);
	if (executable < 0 || !text)
		return -errno;

	g_autoptr(GArray) maps = maps_parse(text);
	const struct probe probes[] = {
		probe_on(maps, emulated_function),
		probe_on(maps, stepped_function),
		probe_on(maps, shared_function),
	};
	struct link_request request = { .kind = kind,
					.file_fd = executable,
					.probes = probes,
					.probe_count = G_N_ELEMENTS(probes),
					.tid = child,
					.slot = HW_MAX_TARGETS };
	int rc = links_open(bpf, &request, links);
	if (rc < 0)
		return rc;

	/* heapwatch itself is the other process. It never calls the function. */
	struct probe bystanders[MOST_BYSTANDERS];
	for (size_t i = 0; i < MOST_BYSTANDERS; i++)
		bystanders[i] = probe_on(maps, shared_function);
	request.probes = bystanders;
	request.probe_count = bystander_count(kind);
	request.tid = getpid();
	return links_open(bpf, &request, links);
}

int calibrate(const struct heapwatch_bpf *bpf, enum link_kind kind, GPtrArray *links,
	      struct calibration *out)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;

	pid_t child = fork();
	if (child == 0) {
		close(ends[0]);
		run_child(ends[1], bystander_count(kind));
	}
	int rc = child < 0 ? -errno : probe_child(bpf, kind, child, links);
	close(ends[1]);

	if (rc == 0) {
		send(ends[0], "", 1, MSG_NOSIGNAL);
		if (read(ends[0], out, sizeof(*out)) != sizeof(*out))
			rc = -ECHILD;
	}
	close(ends[0]);
	if (child > 0)
		waitpid(child, NULL, 0);
	return rc;
}

double calibration_ns(const struct calibration *each, const struct hw_cost *cost)
{
	return (double)(cost->hits + cost->exit_hits) * each->emulated_ns +
	       (double)cost->stepped_hits * (each->stepped_ns - each->emulated_ns) +
	       (double)cost->program_ns;
}
