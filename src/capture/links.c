#include "capture/links.h"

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

struct link {
	struct bpf_link *perf; /* or NULL, and then */
	int multi_fd;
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
		return error_set(
			err, -ENOTSUP,
			"HEAPWATCH_LINKS=%s is no kind of link that this kernel has; unset "
			"it, or try perf or multi",
			wanted);
	return 0;
}

void links_select_programs(struct heapwatch_bpf *bpf, enum link_kind kind)
{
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

static void fill_batch(const struct link_request *request, GArray *offsets, GArray *cookies)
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
		}
	}
}

static void keep(GPtrArray *links, struct link link)
{
	g_ptr_array_add(links, g_memdup2(&link, sizeof(link)));
}

int links_open(const struct heapwatch_bpf *bpf, const struct link_request *request,
	       GPtrArray *links)
{
	/* To the kernel, 0 would mean every process on the host. */
	if (!request->tid)
		return -ESRCH;

	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", request->file_fd);
	g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	g_autoptr(GArray) cookies = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	fill_batch(request, offsets, cookies);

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
			keep(links, (struct link){ .multi_fd = fd });
		return MIN(fd, 0);
	}

	for (guint i = 0; i < offsets->len; i++) {
		struct bpf_uprobe_opts options = { .sz = sizeof(options),
						   .bpf_cookie =
							   g_array_index(cookies, uint64_t, i) };
		struct bpf_link *link = bpf_program__attach_uprobe_opts(
			bpf->progs.perf_entry, (pid_t)request->tid, path,
			g_array_index(offsets, uint64_t, i), &options);
		if (!link)
			return -errno;
		keep(links, (struct link){ .perf = link });
	}
	return 0;
}

static void close_link(void *data, void *unused G_GNUC_UNUSED)
{
	g_autofree struct link *link = data;
	if (link->perf)
		bpf_link__destroy(link->perf);
	else
		close(link->multi_fd);
}

GThreadPool *link_closer_new(void)
{
	return g_thread_pool_new(close_link, NULL, CLOSING_THREADS, FALSE, NULL);
}

void link_closer_free(GThreadPool *closer)
{
	g_thread_pool_free(closer, FALSE, TRUE);
}

void links_close(GThreadPool *closer, GPtrArray *links)
{
	for (guint i = 0; i < links->len; i++)
		g_thread_pool_push(closer, links->pdata[i], NULL);
	g_ptr_array_set_size(links, 0);
}
