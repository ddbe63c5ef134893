#include "memory/kernel_view.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fcntl.h>

#include "heapwatch/peek.h"
#include "peek.skel.h"
#include "proc/files.h"

#define NO_OFFSET (-1)
#define MOST_NODES (1 << 22)

struct kernel_view {
	struct peek_bpf *programs;
	struct hw_peek *peek;
	GArray *cpu_offsets; /* uint64_t, or NULL until they are needed */
};

/* Facts of the running kernel. */
static int64_t offsets[KERNEL_FIELD_COUNT];

DEFINE_AUTO(struct btf, btf__free)

/* Also looks inside members that have no name. Sets `*type` to the member's. */
static int64_t find_member(const struct btf *btf, int *type, const char *name)
{
	const struct btf_type *whole = btf__type_by_id(btf, btf__resolve_type(btf, *type));

	for (int i = 0; whole && btf_is_composite(whole) && i < btf_vlen(whole); i++) {
		const struct btf_member *member = &btf_members(whole)[i];
		const char *own = btf__name_by_offset(btf, member->name_off);
		int inner = (int)member->type;
		int64_t within = *own ? (strcmp(own, name) == 0 ? 0 : NO_OFFSET)
				      : find_member(btf, &inner, name);
		if (within != NO_OFFSET) {
			*type = inner;
			return btf_member_bit_offset(whole, i) / 8 + within;
		}
	}
	return NO_OFFSET;
}

static int64_t find_field(const struct btf *btf, int type, const char *path)
{
	g_auto(GStrv) names = g_strsplit(path, ".", -1);
	int64_t offset = *path ? 0 : btf__resolve_size(btf, type);

	for (char **name = names; *name; name++) {
		int64_t within = find_member(btf, &type, *name);
		if (within == NO_OFFSET)
			return NO_OFFSET;
		offset += within;
	}
	return offset;
}

static void *find_fields(void *unused G_GNUC_UNUSED)
{
#define AS_ROW(name, type, path) { type, path },
	static const struct {
		const char *type, *path;
	} fields[] = { KERNEL_FIELDS(AS_ROW) };
	AUTO(btf__free) struct btf *btf = btf__load_vmlinux_btf();
	int type = -1;

	for (size_t i = 0; i < KERNEL_FIELD_COUNT; i++) {
		if (btf && (!i || strcmp(fields[i].type, fields[i - 1].type) != 0))
			type = btf__find_by_name_kind(btf, fields[i].type, BTF_KIND_STRUCT);
		offsets[i] = type < 0 ? NO_OFFSET : find_field(btf, type, fields[i].path);
	}
	return NULL;
}

void kernel_view_prepare(void)
{
	static GOnce once = G_ONCE_INIT;
	g_once(&once, find_fields, NULL);
}

struct kernel_view *kernel_view_open(void)
{
	kernel_view_prepare();
	struct peek_bpf *programs = peek_bpf__open_and_load();
	return programs ? NEW(struct kernel_view, programs, &programs->bss->peek, NULL) : NULL;
}

void kernel_view_close(struct kernel_view *view)
{
	peek_bpf__destroy(view->programs);
	g_clear_pointer(&view->cpu_offsets, g_array_unref);
	g_free(view);
}

bool kernel_has(enum kernel_field field)
{
	return offsets[field] >= 0;
}

uint64_t kernel_size(enum kernel_field field)
{
	return MAX(offsets[field], 0);
}

uint64_t kernel_at(uint64_t object, enum kernel_field field)
{
	return object && kernel_has(field) ? object + offsets[field] : 0;
}

uint64_t kernel_around(uint64_t address, enum kernel_field field)
{
	return address && kernel_has(field) ? address - offsets[field] : 0;
}

static bool run(const struct bpf_program *program)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);
	return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0 && !options.retval;
}

void kernel_read(struct kernel_view *view, uint64_t address, void *bytes, size_t size_bytes)
{
	memset(bytes, 0, size_bytes);
	for (size_t done = 0; address && done < size_bytes; done += HW_PEEK_BYTES) {
		view->peek->address = address + done;
		view->peek->size_bytes = MIN(size_bytes - done, HW_PEEK_BYTES);
		if (run(view->programs->progs.peek_bytes))
			memcpy((char *)bytes + done, view->peek->bytes, view->peek->size_bytes);
	}
}

uint64_t kernel_word(struct kernel_view *view, uint64_t address)
{
	uint64_t word;
	kernel_read(view, address, &word, sizeof(word));
	return word;
}

uint64_t kernel_get(struct kernel_view *view, uint64_t object, enum kernel_field field)
{
	return kernel_word(view, kernel_at(object, field));
}

uint32_t kernel_get32(struct kernel_view *view, uint64_t object, enum kernel_field field)
{
	uint32_t value;
	kernel_read(view, kernel_at(object, field), &value, sizeof(value));
	return value;
}

/* BPF is not sure to get the address of the kernel's table of per-CPU offsets. But a CPU's copy of
 * every variable is equally far from the original, so a variable of our own gives the offset. */
static GArray *find_cpu_offsets(struct kernel_view *view)
{
	GArray *found = ARRAY_OF(uint64_t);
	struct hw_peek *peek = view->peek;

	for (peek->cpu = 0; (int)peek->cpu < libbpf_num_possible_cpus() &&
			    run(view->programs->progs.peek_own_addresses);
	     peek->cpu++) {
		uint64_t offset = peek->cpu_slot - kernel_get(view, peek->map, K_ARRAY_PER_CPU);
		g_array_append_val(found, offset);
	}
	return found;
}

int64_t kernel_sum(struct kernel_view *view, uint64_t variable, size_t size_bytes)
{
	uint64_t sum = 0;

	if (!view->cpu_offsets)
		view->cpu_offsets = find_cpu_offsets(view);
	FOR_EACH(const uint64_t, offset, view->cpu_offsets) {
		uint64_t part = 0;
		kernel_read(view, variable ? variable + *offset : 0, &part, size_bytes);
		sum += size_bytes == sizeof(int32_t) ? (uint64_t)(int32_t)part : part;
	}
	return (int64_t)sum;
}

/* A node that moves meanwhile may lead into another ring, which never comes back to `head`. So the
 * walk also ends at a node that it has `passed`, as in Brent's way of finding a cycle. */
GArray *kernel_list(struct kernel_view *view, uint64_t head, enum kernel_field link)
{
	GArray *objects = ARRAY_OF(uint64_t);
	uint64_t passed = head;

	for (uint64_t node = kernel_word(view, head);
	     node && node != head && node != passed && objects->len < MOST_NODES;
	     node = kernel_word(view, node)) {
		uint64_t object = kernel_around(node, link);
		g_array_append_val(objects, object);
		if (!(objects->len & (objects->len - 1)))
			passed = node;
	}
	return objects;
}

uint64_t kernel_file(struct kernel_view *view, uint64_t task, uint32_t fd)
{
	uint64_t table = kernel_get(view, kernel_get(view, task, K_TASK_FILES), K_FILES_TABLE);
	uint64_t files = kernel_get(view, table, K_TABLE_FILES);
	return files ? kernel_word(view, files + fd * sizeof(uint64_t)) : 0;
}

/* The way to another task leads through heapwatch's own descriptor of its directory in /proc. */
uint64_t kernel_task(struct kernel_view *view, uint32_t tid)
{
	AUTO(close) int proc_fd = proc_open(tid, "", O_PATH);
	if (proc_fd < 0 || !run(view->programs->progs.peek_own_addresses))
		return 0;
	uint64_t inode =
		kernel_get(view, kernel_file(view, view->peek->task, proc_fd), K_FILE_INODE);
	uint64_t pid = kernel_get(view, kernel_around(inode, K_PROC_INODE), K_PROC_PID);
	return kernel_around(kernel_get(view, pid, K_PID_TASKS), K_TASK_PID_LINK);
}
