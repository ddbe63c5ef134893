#include "proc/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>

#include "base/clock.h"
#include "base/page.h"
#include "proc/fields.h"
#include "proc/files.h"
#include "proc/maps_parser.h"
#include "proc/sigcont_pipe.h"

#define EXITING_FLAG 0x4

struct process {
	uint32_t pid;
	uint32_t own_pid;
	int pidfd;
	int proc_fd;
	int root_fd;
	int64_t started_unix_ns;
};

static DIR *open_threads(const struct process *process)
{
	int fd = openat(process->proc_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? NULL : fdopendir(fd);
}

static uint32_t next_thread(DIR *threads)
{
	for (const struct dirent *entry; threads && (entry = readdir(threads));) {
		if (entry->d_name[0] != '.')
			return g_ascii_strtoull(entry->d_name, NULL, 10);
	}
	return 0;
}

uint32_t process_live_tid(struct process *process)
{
	AUTO(closedir) DIR *threads = open_threads(process);

	for (uint32_t tid; (tid = next_thread(threads));) {
		g_autofree char *name = g_strdup_printf("%u/stat", tid);
		g_autofree char *stat = fields_read(dirfd(threads), name, NULL);
		if (stat && !(fields_of_stat(stat, STAT_FLAGS) & EXITING_FLAG))
			return tid;
	}
	return 0;
}

/* A thread's own /proc/TID has all that /proc/PID has, which /proc/PID/task/TID does not. */
static int open_live_directory(struct process *process)
{
	char target;
	if (readlinkat(process->proc_fd, "exe", &target, 1) >= 0 || errno != ENOENT)
		return fcntl(process->proc_fd, F_DUPFD_CLOEXEC, 0);

	return proc_open(process_live_tid(process), "", O_PATH);
}

int process_open_file(struct process *process, const char *name, int flags)
{
	AUTO(close) int directory = open_live_directory(process);
	if (directory < 0)
		return -ESRCH;
	int fd = openat(directory, name, flags | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

char *process_read_file(struct process *process, const char *name, size_t *length)
{
	AUTO(close) int directory = open_live_directory(process);
	return directory < 0 ? NULL : fields_read(directory, name, length);
}

char *process_read_maps(struct process *process)
{
	AUTO(close) int directory = open_live_directory(process);
	return directory < 0 ? NULL : fields_read_maps(directory, "maps");
}

int process_open_root(struct process *process)
{
	int fd = process_open_file(process, "root", O_PATH);
	return fd >= 0 ? fd : fcntl(process->root_fd, F_DUPFD_CLOEXEC, 0);
}

static int64_t start_time(const char *stat)
{
	struct timespec up;
	clock_gettime(CLOCK_BOOTTIME, &up);
	int64_t boot_ns = g_get_real_time() * 1000 - (up.tv_sec * (int64_t)NS_PER_S + up.tv_nsec);
	uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	return boot_ns + (int64_t)(fields_of_stat(stat, STAT_START_TICKS) * tick_ns);
}

static int no_such_process(uint32_t pid, struct error *err)
{
	return error_set(err, -ESRCH, "no such process: %u; find its PID with ps or pgrep", pid);
}

static int check(struct process *process, struct error *err)
{
	uint32_t pid = process->pid;
	g_autofree char *status = fields_read(process->proc_fd, "status", NULL);
	g_autofree char *stat = fields_read(process->proc_fd, "stat", NULL);
	if (!status || !stat)
		return no_such_process(pid, err);

	uint32_t leader = fields_number(status, "Tgid:");
	if (leader != pid)
		return error_set(err, -EINVAL, "%u is a thread; use its process, -p %u", pid,
				 leader);
	if (fields_of_stat(stat, STAT_FLAGS) & KERNEL_THREAD_FLAG)
		return error_set(err, -EINVAL,
				 "%u is a kernel thread, which has no heap; choose a user process",
				 pid);
	if (process->pidfd < 0 || !process_live_tid(process))
		return error_set(err, -ESRCH, "process %u has already exited; choose a running one",
				 pid);

	/* One for each namespace, the innermost last. */
	for (char *next = (char *)fields_find(status, "NStgid:"); next && *next && *next != '\n';)
		process->own_pid = g_ascii_strtoull(next, &next, 10);
	process->started_unix_ns = start_time(stat);
	process->root_fd = process_open_file(process, "root", O_PATH);
	if (process->root_fd == -EACCES || process->root_fd == -EPERM)
		return error_set(err, -EPERM,
				 "no permission to inspect process %u; run heapwatch as root "
				 "(sudo), with CAP_SYS_PTRACE",
				 pid);
	return process->root_fd < 0 ? no_such_process(pid, err) : 0;
}

int process_open(uint32_t pid, struct error *err, struct process **out)
{
	if (pid == (uint32_t)getpid())
		return error_set(err, -EINVAL, "%u is heapwatch itself; choose another process",
				 pid);

	AUTO(process_unref) struct process *process = g_atomic_rc_box_new(struct process);
	*process = (struct process){ .pid = pid, .own_pid = pid, .root_fd = -1 };
	/* The directory first: if it still works afterwards, the pidfd is of the same process. */
	process->proc_fd = proc_open(pid, "", O_PATH);
	process->pidfd = pidfd_open((pid_t)pid, 0);

	int rc = check(process, err);
	if (rc == 0)
		*out = MOVE(process);
	return rc;
}

struct process *process_ref(struct process *process)
{
	return g_atomic_rc_box_acquire(process);
}

static void clear_process(void *data)
{
	const struct process *process = data;
	auto_close(&process->pidfd);
	auto_close(&process->proc_fd);
	auto_close(&process->root_fd);
}

void process_unref(struct process *process)
{
	if (process)
		g_atomic_rc_box_release_full(process, clear_process);
}

uint32_t process_pid(const struct process *process)
{
	return process->pid;
}

uint32_t process_own_pid(const struct process *process)
{
	return process->own_pid;
}

bool process_can_continue(const struct process *process)
{
	return geteuid() == 0 || pidfd_send_signal(process->pidfd, 0, NULL, 0) == 0 ||
	       errno != EPERM;
}

void process_continue(const struct process *process)
{
	if (pidfd_send_signal(process->pidfd, SIGCONT, NULL, 0) == 0 || errno != EPERM)
		return;

	/* The service lacks CAP_KILL. If the process is still there, the pid was still its own. */
	struct sigcont_pipe *pipe = sigcont_pipe_open(process->pid);
	sigcont_pipe_close(pipe, !process_has_ended(process));
}

bool process_has_ended(const struct process *process)
{
	return poll(&(struct pollfd){ process->pidfd, POLLIN, 0 }, 1, 0) > 0;
}

static bool read_comm(int directory_fd, const char *name, char comm[16])
{
	size_t length;
	g_autofree char *line = fields_read(directory_fd, name, &length);
	if (line)
		g_strlcpy(comm, line, CLAMP(length, 1, 16));
	return line;
}

/* The kernel's count of hugetlb pages includes shared ones. Only smaps tells those apart, and
 * reading that walks every page table. */
static uint64_t private_huge_bytes(const char *maps, uint64_t huge_bytes)
{
	g_autoptr(GArray) entries = maps_parse(maps);
	uint64_t room_bytes = 0;

	FOR_EACH(const struct map_entry, entry, entries) {
		if (entry->path && entry->is_writable && !entry->is_shared &&
		    (entry->start | entry->end) % huge_page_bytes() == 0)
			room_bytes += entry->end - entry->start;
	}
	return MIN(huge_bytes, room_bytes);
}

bool process_status(struct process *process, struct process_status *out)
{
	g_autofree char *text = process_read_file(process, "status", NULL);
	if (!fields_find(text, "VmRSS:"))
		return false;

	uint64_t huge_bytes = fields_bytes(text, "HugetlbPages:");
	g_autofree char *maps = huge_bytes ? process_read_maps(process) : NULL;
	if (huge_bytes && !maps)
		return false;

	uint64_t private_bytes = private_huge_bytes(maps, huge_bytes);
	*out = (struct process_status){
		.ppid = fields_number(text, "PPid:"),
		.threads = fields_number(text, "Threads:"),
		.seccomp = fields_number(text, "Seccomp:"),
		.rss_bytes = fields_bytes(text, "VmRSS:") + huge_bytes,
		.anon_bytes = fields_bytes(text, "RssAnon:") + fields_bytes(text, "VmSwap:") +
			      private_bytes,
		.shared_bytes = fields_bytes(text, "RssShmem:") + huge_bytes - private_bytes,
	};
	return read_comm(process->proc_fd, "comm", out->comm);
}

char **process_cmdline(struct process *process)
{
	AUTO(close) int directory = open_live_directory(process);
	return fields_read_strings(directory, "cmdline");
}

bool process_cpu_time(const struct process *process, uint64_t *ns)
{
	clockid_t clock;
	struct timespec used;
	if (clock_getcpuclockid((pid_t)process->pid, &clock) || clock_gettime(clock, &used) ||
	    faccessat(process->proc_fd, "stat", F_OK, 0))
		return false;
	*ns = used.tv_sec * NS_PER_S + used.tv_nsec;
	return true;
}

int64_t process_started_unix_ns(const struct process *process)
{
	return process->started_unix_ns;
}

void process_each_thread(struct process *process,
			 void (*visit)(uint32_t tid, const char *name, void *context),
			 void *context)
{
	AUTO(closedir) DIR *threads = open_threads(process);

	for (uint32_t tid; (tid = next_thread(threads));) {
		g_autofree char *name = g_strdup_printf("%u/comm", tid);
		char comm[16];
		if (read_comm(dirfd(threads), name, comm))
			visit(tid, comm, context);
	}
}
