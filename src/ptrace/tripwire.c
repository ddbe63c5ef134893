#include "ptrace/tripwire.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "proc/sigcont_pipe.h"
#include "tripwire.skel.h"

#define TIMER_PERIOD_NS 250000
#define KEEP_ATTACHED_US 1000000
#define READ_BYTES 32768
#define PEEKED_SIGNALS 32

struct tripwire {
	uint32_t pid;
	int threads, vectors;	      /* iterators' links */
	struct sigcont_pipe *sigcont; /* once a thread may use SIGSTOP */
};

/* The programs serve every tripwire, and stay loaded. While attached they cost each system call on
 * the host a little, but to attach them takes a grace period, so they are kept for a moment. */
static struct {
	GMutex lock;
	struct tripwire_bpf *bpf;
	unsigned users;
	bool is_attached;
	bool was_used;
	int idle_timer; /* the host's first timer takes a grace period too */
} shared;

static int open_timer(uint32_t tid, bool disabled)
{
	struct perf_event_attr timer = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(timer),
					 .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = TIMER_PERIOD_NS,
					 .disabled = disabled,
					 .exclude_kernel = true };
	return (int)syscall(SYS_perf_event_open, &timer, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static void *detach_when_unused(void *unused G_GNUC_UNUSED)
{
	for (;;) {
		g_usleep(KEEP_ATTACHED_US);
		G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);
		if (!shared.users && !shared.was_used) {
			tripwire_bpf__detach(shared.bpf);
			auto_close(&shared.idle_timer);
			shared.is_attached = false;
			return NULL;
		}
		shared.was_used = false;
	}
}

static int attach(void)
{
	if (!shared.bpf) {
		shared.bpf = tripwire_bpf__open_and_load();
		if (!shared.bpf)
			return -errno;
		bpf_program__set_autoattach(shared.bpf->progs.show_threads, false);
		bpf_program__set_autoattach(shared.bpf->progs.show_vectors, false);
	}

	int rc = tripwire_bpf__attach(shared.bpf);
	GThread *closer =
		rc < 0 ? NULL : g_thread_try_new("tripwire", detach_when_unused, NULL, NULL);
	if (!closer) {
		tripwire_bpf__detach(shared.bpf);
		return rc ?: -EAGAIN;
	}
	g_thread_unref(closer);
	shared.idle_timer = open_timer(0, true);
	shared.is_attached = true;
	return 0;
}

static int take_programs(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);
	int rc = shared.is_attached ? 0 : attach();
	shared.users += rc == 0;
	return rc;
}

static void leave_programs(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);
	shared.users--;
	shared.was_used = true;
}

void tripwire_prepare(void)
{
	if (take_programs() == 0)
		leave_programs();
}

static int link_iterator(const struct bpf_program *program, uint32_t pid)
{
	union bpf_iter_link_info process = { .task.pid = pid };
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &process,
		    .iter_info_len = sizeof(process));
	return bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options);
}

static int refuse(int rc, uint32_t pid, struct error *err)
{
	return error_set(err, -ENOTSUP,
			 "the kernel refused the programs that stop process %u: %s; run heapwatch "
			 "as root, and see why with HEAPWATCH_DEBUG=1",
			 pid, g_strerror(-rc));
}

int tripwire_new(uint32_t pid, struct error *err, struct tripwire **out)
{
	int rc = take_programs();
	if (rc < 0)
		return refuse(rc, pid, err);

	int threads = link_iterator(shared.bpf->progs.show_threads, pid);
	int vectors = link_iterator(shared.bpf->progs.show_vectors, pid);
	AUTO(tripwire_free)
	struct tripwire *tripwire = NEW(struct tripwire, pid, threads, vectors, NULL);
	if (threads < 0 || vectors < 0)
		return refuse(MIN(threads, vectors), pid, err);
	*out = MOVE(tripwire);
	return 0;
}

void tripwire_free(struct tripwire *tripwire)
{
	sigcont_pipe_close(tripwire->sigcont, false);
	auto_close(&tripwire->threads);
	auto_close(&tripwire->vectors);
	g_free(tripwire);
	leave_programs();
}

static GByteArray *read_iterator(int link)
{
	AUTO(close) int iterator = bpf_iter_create(link);
	GByteArray *bytes = g_byte_array_new();
	uint8_t buffer[READ_BYTES];

	for (ssize_t length; (length = read(iterator, buffer, sizeof(buffer))) > 0;)
		g_byte_array_append(bytes, buffer, length);
	return bytes;
}

GArray *tripwire_look(const struct tripwire *tripwire)
{
	g_autoptr(GByteArray) bytes = read_iterator(tripwire->threads);
	return g_array_append_vals(ARRAY_OF(struct hw_thread), bytes->data,
				   bytes->len / sizeof(struct hw_thread));
}

GHashTable *tripwire_read_vectors(const struct tripwire *tripwire)
{
	g_autoptr(GBytes) all = g_byte_array_free_to_bytes(read_iterator(tripwire->vectors));
	GHashTable *by_tid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
	const struct hw_vectors *header;

	for (size_t at = 0; (header = g_bytes_get_region(all, sizeof(*header), at, 1));
	     at += header->size_bytes) {
		at += sizeof(*header);
		if (header->size_bytes <= g_bytes_get_size(all) - at)
			g_hash_table_insert(by_tid, GUINT_TO_POINTER(header->tid),
					    g_bytes_new_from_bytes(all, at, header->size_bytes));
	}
	return by_tid;
}

static int wires(void)
{
	return bpf_map__fd(shared.bpf->maps.wires);
}

bool tripwire_arm(uint32_t kernel_tid)
{
	return bpf_map_update_elem(wires(), &kernel_tid, &(struct hw_wire){ 0 }, BPF_ANY) == 0;
}

bool tripwire_disarm(uint32_t kernel_tid)
{
	return bpf_map_delete_elem(wires(), &kernel_tid) == 0;
}

int tripwire_start_timer(uint32_t tid)
{
	AUTO(close) int timer = open_timer(tid, false);
	if (timer < 0 || ioctl(timer, PERF_EVENT_IOC_SET_BPF,
			       bpf_program__fd(shared.bpf->progs.in_user_code)) < 0)
		return -errno;
	return MOVE_FD(timer);
}

void tripwire_allow_sigstop(struct tripwire *tripwire, uint32_t kernel_tid)
{
	tripwire->sigcont = tripwire->sigcont ?: sigcont_pipe_open(tripwire->pid);
	bpf_map_update_elem(wires(), &kernel_tid, &(struct hw_wire){ .may_use_sigstop = true },
			    BPF_EXIST);
}

bool tripwire_sent(uint32_t tid, int signal)
{
	siginfo_t info;
	return (signal == SIGURG || signal == SIGWINCH || signal == SIGCHLD ||
		signal == HW_LIBC_SIGNAL || signal == SIGSTOP) &&
	       ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0 && info.si_code == SI_KERNEL;
}

bool tripwire_is_pending(uint32_t tid)
{
	siginfo_t pending[PEEKED_SIGNALS];
	struct __ptrace_peeksiginfo_args which = { .nr = PEEKED_SIGNALS };

	for (long count; (count = ptrace(PTRACE_PEEKSIGINFO, tid, &which, pending)) > 0;
	     which.off += count) {
		for (long i = 0; i < count; i++) {
			if (pending[i].si_signo == SIGSTOP && pending[i].si_code == SI_KERNEL)
				return true;
		}
	}
	return false;
}
