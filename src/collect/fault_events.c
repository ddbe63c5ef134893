#include "collect/fault_events.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "heapwatch.skel.h"

/* A thread that is made meanwhile, by one that has no event yet, needs another round. */
#define MOST_ROUNDS 3

struct fault_events {
	GHashTable *fds; /* by tid */
};

struct opening {
	struct fault_events *events;
	int program_fd;
	int most_fd; /* the rest are left for links, mapped files and reports */
	int rc;
};

static void close_fd(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

void fault_events_close(struct fault_events *events)
{
	if (events)
		g_hash_table_unref(events->fds);
	g_free(events);
}

static void open_on_thread(uint32_t tid, const char *name G_GNUC_UNUSED, void *context)
{
	struct opening *opening = context;
	struct perf_event_attr faults = { .type = PERF_TYPE_SOFTWARE,
					  .size = sizeof(faults),
					  .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
					  .sample_period = 1,
					  .sample_type = PERF_SAMPLE_ADDR,
					  .inherit = true,
					  .inherit_thread = true };
	if (opening->rc < 0 || g_hash_table_contains(opening->events->fds, GUINT_TO_POINTER(tid)))
		return;

	AUTO(close)
	int fd = (int)syscall(SYS_perf_event_open, &faults, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, opening->program_fd) < 0)
		opening->rc = errno == ESRCH ? 0 : -errno;
	else if (fd > opening->most_fd)
		opening->rc = -EMFILE;
	else
		g_hash_table_insert(opening->events->fds, GUINT_TO_POINTER(tid),
				    GINT_TO_POINTER(MOVE_FD(fd)));
}

int fault_events_open(const struct ebpf *ebpf, struct process *process, struct error *err,
		      struct fault_events **out)
{
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	struct opening opening = {
		NEW(struct fault_events, g_hash_table_new_full(NULL, NULL, NULL, close_fd)),
		bpf_program__fd(ebpf->bpf->progs.on_page_fault),
		.most_fd = (int)MIN(files.rlim_cur / 2, INT_MAX),
	};

	for (guint round = 0; round < MOST_ROUNDS; round++) {
		guint before = g_hash_table_size(opening.events->fds);
		process_each_thread(process, open_on_thread, &opening);
		if (g_hash_table_size(opening.events->fds) == before)
			break;
	}
	if (opening.rc == 0) {
		*out = opening.events;
		return 0;
	}

	fault_events_close(opening.events);
	if (opening.rc == -EMFILE)
		return error_set(err, opening.rc,
				 "each thread needs a file descriptor; raise `ulimit -Hn`");
	return error_set(err, opening.rc, "the kernel refused the perf event (%s)",
			 g_strerror(-opening.rc));
}
