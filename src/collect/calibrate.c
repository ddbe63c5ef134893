#include "collect/calibrate.h"

#include <errno.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "collect/empty_functions.h"
#include "heapwatch/target.h"

#define ROUNDS 9
#define CALLS_PER_ROUND 16
#define MOST_BYSTANDERS 32

/* Each perf link takes long to close. */
static unsigned bystander_count(enum link_kind kind)
{
	return kind == LINK_PERF ? 4 : MOST_BYSTANDERS;
}

static double time_calls(const uint8_t *code)
{
	void (*function)(void) = (void (*)(void))code;
	uint64_t began = clock_now_ns();
	for (int i = 0; i < CALLS_PER_ROUND; i++)
		function();
	return (double)(clock_now_ns() - began) / CALLS_PER_ROUND;
}

/* The fastest round is the one that nothing interrupted. */
static struct calibration measure(const struct idle_code *code, unsigned bystanders)
{
	double emulated_ns = INFINITY, stepped_ns = INFINITY, shared_ns = INFINITY;

	for (int round = 0; round < ROUNDS; round++) {
		emulated_ns = fmin(emulated_ns, time_calls(code->emulated));
		shared_ns = fmin(shared_ns, time_calls(code->shared));
		stepped_ns = fmin(stepped_ns, time_calls(code->stepped));
	}
	return (struct calibration){ emulated_ns, stepped_ns,
				     fmax(shared_ns - emulated_ns, 0) / bystanders };
}

__attribute__((noreturn)) static void run_child(int channel, const struct idle_code *code,
						unsigned bystanders)
{
	char go;
	if (read(channel, &go, 1) != 1)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_DUMPABLE, 0);

	struct calibration measured = measure(code, bystanders);
	send(channel, &measured, sizeof(measured), MSG_NOSIGNAL);
	_exit(EXIT_SUCCESS);
}

static struct probe probe_at(size_t offset)
{
	return (struct probe){ .site.call = HW_CALL_FREE, .file_offset = offset };
}

static int probe_child(const struct heapwatch_bpf *bpf, enum link_kind kind, int code_fd,
		       pid_t child, GPtrArray *links)
{
	const struct probe probes[] = {
		probe_at(offsetof(struct idle_code, emulated)),
		probe_at(offsetof(struct idle_code, stepped)),
		probe_at(offsetof(struct idle_code, shared)),
	};
	struct link_request request = { .kind = kind,
					.file_fd = code_fd,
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
		bystanders[i] = probe_at(offsetof(struct idle_code, shared));
	request.probes = bystanders;
	request.probe_count = bystander_count(kind);
	request.tid = getpid();
	return links_open(bpf, &request, links);
}

static int time_in_child(const struct heapwatch_bpf *bpf, enum link_kind kind, int code_fd,
			 const struct idle_code *code, GPtrArray *links, struct calibration *out)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;

	pid_t child = fork();
	if (child == 0) {
		close(ends[0]);
		run_child(ends[1], code, bystander_count(kind));
	}
	int rc = child < 0 ? -errno : probe_child(bpf, kind, code_fd, child, links);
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

/* The code gets a file of its own. In heapwatch's executable, the probes of every calibration under
 * way would add to each other's times. */
int calibrate(const struct heapwatch_bpf *bpf, enum link_kind kind, GPtrArray *links,
	      struct calibration *out)
{
	AUTO(close) int fd = memfd_create("heapwatch-calibration", MFD_CLOEXEC);
	if (fd < 0 || write(fd, &idle_code, sizeof(idle_code)) < 0)
		return -errno;
	void *code = mmap(NULL, sizeof(idle_code), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	if (code == MAP_FAILED)
		return -errno;

	int rc = time_in_child(bpf, kind, fd, code, links, out);
	munmap(code, sizeof(idle_code));
	return rc;
}
