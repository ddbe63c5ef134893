#include "collect/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>

#include "heapwatch.skel.h"

/* Newer than libbpf 1.1 and the headers that go with it. */
#define ATTACH_UPROBE_MULTI 48

struct multi_link_attr {
	uint32_t program_fd;
	uint32_t target_fd;
	uint32_t attach_type;
	uint32_t link_flags;
	const char *path;
	const uint64_t *offsets;
	const uint64_t *reference_counters;
	const uint64_t *cookies;
	uint32_t count;
	uint32_t flags;
	int32_t pid;
	uint32_t padding;
};

#define CLOSING_THREADS 32
#define LONGEST_TURN_US G_USEC_PER_SEC

struct link {
	struct bpf_link *perf; /* or NULL, and then */
	int multi_fd;
	bool is_busy;
};

/* The kernel takes perf links off one at a time, so the busy ones must not queue behind others. */
struct turns {
	GMutex lock;
	GCond busy_closed;
	unsigned busy_links; /* being closed, or waiting for a thread */
};

union cookie {
	struct hw_site site;
	uint64_t word;
};

static int create_multi_link(const struct multi_link_attr *attr)
{
	int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, attr, sizeof(*attr));
	return fd < 0 ? -errno : fd;
}

/* "/" is no file, so neither try attaches anything. A kernel that has the link gets as far as the
 * path. One whose pid filter covers whole processes also rejects a negative pid before that. */
static bool kernel_has_multi(void)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	struct bpf_prog_load_opts options = { .sz = sizeof(options),
					      .expected_attach_type = ATTACH_UPROBE_MULTI };
	AUTO(close)
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing,
				    G_N_ELEMENTS(nothing), &options);
	struct multi_link_attr attr = { .program_fd = program,
					.attach_type = ATTACH_UPROBE_MULTI,
					.path = "/",
					.offsets = &(uint64_t){ 0 },
					.count = 1,
					.pid = getpid() };
	if (program < 0 || create_multi_link(&attr) != -EBADF)
		return false;
	attr.pid = -1;
	return create_multi_link(&attr) == -EINVAL;
}

const char *link_kind_name(enum link_kind kind)
{
	return kind == LINK_PERF ? "perf" : "multi";
}

int link_kind_choose(struct error *err, enum link_kind *out)
{
	g_autofree char *wanted = g_ascii_strdown(g_getenv("HEAPWATCH_LINKS") ?: "", -1);
	bool allows_multi =
		g_strv_contains((const char *[]){ "", "multi", "session", NULL }, wanted);

	if (allows_multi && kernel_has_multi())
		*out = LINK_MULTI;
	else if (!*wanted || g_str_equal(wanted, "perf"))
		*out = LINK_PERF;
	else
		return error_set(err, -ENOTSUP,
				 "HEAPWATCH_LINKS=%s is no kind of link that this kernel has; "
				 "unset it, or try perf or multi",
				 wanted);
	return 0;
}

void links_select_programs(struct heapwatch_bpf *bpf, enum link_kind kind)
{
	bpf_program__set_autoload(bpf->progs.perf_entry, kind == LINK_PERF);
	bpf_program__set_autoload(bpf->progs.multi_entry, kind == LINK_MULTI);
	bpf_program__set_expected_attach_type(bpf->progs.multi_entry, ATTACH_UPROBE_MULTI);
}

/* Probes go live one by one. A call must not be seen to begin before its end could be, nor a block
 * be seen allocated before its free could. */
static int attach_order(enum hw_call call)
{
	if (call == HW_CALL_FREE || hw_call_is_about_heaps(call) || call == HW_CALL_EXIT ||
	    call == HW_CALL_LEAVE)
		return 0;
	return call == HW_CALL_RESIZE ? 1 : 2;
}

/* Whether it is in one of the functions that take nearly all of a program's calls. */
static bool is_busy(const struct probe *probe)
{
	const char *name = probe->function ?: "";
	return g_str_has_suffix(name, "malloc") || probe->site.call == HW_CALL_FREE ||
	       g_str_equal(name, "_Znwm");
}

static void fill_batch(const struct link_request *request, GArray *offsets, GArray *cookies,
		       GPtrArray *probes)
{
	for (int order = 0; order <= attach_order(HW_CALL_ALLOC); order++) {
		for (size_t i = 0; i < request->probe_count; i++) {
			const struct probe *probe = &request->probes[i];
			if (attach_order(probe->site.call) != order)
				continue;

			union cookie cookie = { probe->site };
			cookie.site.libc = request->libc;
			cookie.site.slot = request->slot;
			cookie.site.epoch = request->epoch;
			g_array_append_val(offsets, probe->file_offset);
			g_array_append_val(cookies, cookie.word);
			g_ptr_array_add(probes, (void *)probe);
		}
	}
}

int links_open(const struct heapwatch_bpf *bpf, const struct link_request *request,
	       GPtrArray *links)
{
	/* To the kernel, 0 would mean every process on the host. */
	if (!request->tid)
		return -ESRCH;

	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", request->file_fd);
	g_autoptr(GArray) offsets = ARRAY_OF(uint64_t);
	g_autoptr(GArray) cookies = ARRAY_OF(uint64_t);
	g_autoptr(GPtrArray) probes = g_ptr_array_new();
	fill_batch(request, offsets, cookies, probes);

	if (request->kind == LINK_MULTI && offsets->len) {
		int fd = create_multi_link(&(struct multi_link_attr){
			.program_fd = bpf_program__fd(bpf->progs.multi_entry),
			.attach_type = ATTACH_UPROBE_MULTI,
			.path = path,
			.offsets = (const void *)offsets->data,
			.cookies = (const void *)cookies->data,
			.count = offsets->len,
			.pid = (int32_t)request->tid,
		});
		if (fd >= 0)
			g_ptr_array_add(links, NEW(struct link, .multi_fd = fd));
		return MIN(fd, 0);
	}

	for (guint i = 0; i < offsets->len; i++) {
		struct bpf_uprobe_opts options = { .sz = sizeof(options) };
		options.bpf_cookie = g_array_index(cookies, uint64_t, i);
		struct bpf_link *link = bpf_program__attach_uprobe_opts(
			bpf->progs.perf_entry, (pid_t)request->tid, path,
			g_array_index(offsets, uint64_t, i), &options);
		if (!link)
			return -errno;
		g_ptr_array_add(links,
				NEW(struct link, link, .is_busy = is_busy(probes->pdata[i])));
	}
	return 0;
}

static void count_busy(struct turns *turns, int change)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&turns->lock);
	turns->busy_links += change;
	g_cond_broadcast(&turns->busy_closed);
}

/* Not for ever: the busy ones may be a later run's, and wait for this very thread. */
static void wait_for_turn(struct turns *turns)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&turns->lock);
	gint64 deadline_us = g_get_monotonic_time() + LONGEST_TURN_US;
	while (turns->busy_links &&
	       g_cond_wait_until(&turns->busy_closed, &turns->lock, deadline_us))
		continue;
}

static void close_link(void *data, void *turns)
{
	g_autofree struct link *link = data;
	if (!link->perf) {
		close(link->multi_fd);
		return;
	}

	if (!link->is_busy)
		wait_for_turn(turns);
	bpf_link__destroy(link->perf);
	if (link->is_busy)
		count_busy(turns, -1);
}

GThreadPool *link_closer_new(void)
{
	struct turns *turns = g_new0(struct turns, 1);
	g_mutex_init(&turns->lock);
	g_cond_init(&turns->busy_closed);
	return g_thread_pool_new(close_link, turns, CLOSING_THREADS, FALSE, NULL);
}

void link_closer_free(GThreadPool *closer)
{
	g_autofree struct turns *turns = closer->user_data;
	g_thread_pool_free(closer, FALSE, TRUE);
	g_cond_clear(&turns->busy_closed);
	g_mutex_clear(&turns->lock);
}

void links_close(GThreadPool *closer, GPtrArray *links)
{
	for (guint i = 0; i < links->len;) {
		if (!((struct link *)links->pdata[i])->is_busy) {
			i++;
			continue;
		}
		count_busy(closer->user_data, 1);
		g_thread_pool_push(closer, g_ptr_array_steal_index(links, i), NULL);
	}
	for (guint i = 0; i < links->len; i++)
		g_thread_pool_push(closer, links->pdata[i], NULL);
	g_ptr_array_set_size(links, 0);
}
