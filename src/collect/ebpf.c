#include "collect/ebpf.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/page.h"
#include "collect/kernel_types.h"
#include "collect/memory_shares.h"
#include "collect/misses.h"
#include "collect/requirements.h"
#include "collect/rings.h"
#include "heapwatch.skel.h"
#include "heapwatch/pending.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU
#define BATCH_ENTRIES 4096
/* One ring's lock is full at about twice this many threads that do nothing but allocate. */
#define CORES_PER_RING 8

/* What the fast path of --inject adds to a call. It is too little to calibrate in passing. */
#define GATED_CALL_NS 1.0
/* What the perf event and BPF add to a page fault that is not sampled. */
#define FAULT_NS 300.0
/* What the tracepoints add to a call that maps or unmaps, besides the part that is timed. */
#define MAPPING_CALL_NS 300.0

DEFINE_AUTO(struct heapwatch_bpf, heapwatch_bpf__destroy)

static size_t map_bytes(const struct bpf_map *map)
{
	return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

static void *share(const struct bpf_map *map)
{
	void *table =
		mmap(NULL, map_bytes(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
	return table == MAP_FAILED ? NULL : table;
}

/* Samples are too few to crowd one lock. */
static uint32_t rings_wanted(const struct coverage *coverage, uint64_t affordable)
{
	const char *forced = g_getenv("HEAPWATCH_RINGS");
	uint64_t cores = coverage->sample_bytes ? 1 : sysconf(_SC_NPROCESSORS_ONLN);
	uint64_t count = forced ? g_ascii_strtoull(forced, NULL, 10)
				: MIN(cores / CORES_PER_RING, affordable);

	return CLAMP(count, 1, HW_MAX_RINGS);
}

static void configure(struct heapwatch_bpf *bpf, const struct coverage *coverage,
		      uint64_t ring_bytes, uint64_t max_memory_bytes)
{
	struct memory_shares shares = memory_shares_of(max_memory_bytes, coverage->sample_bytes);
	const char *seed = g_getenv("HEAPWATCH_SEED");
	uint64_t random_seed = (uint64_t)g_random_int() << 32 | g_random_int();
	struct stat pid_namespace = { .st_ino = FIRST_PID_NAMESPACE };
	stat("/proc/self/ns/pid", &pid_namespace);

	bpf->rodata->ring_bytes = 1ULL << g_bit_storage(ring_bytes - 1);
	bpf->rodata->ring_count =
		rings_wanted(coverage, shares.all_rings_bytes / bpf->rodata->ring_bytes);
	bpf->rodata->page_bytes = page_bytes();
	bpf->rodata->call_buckets = shares.call_buckets;
	bpf->rodata->cache_buckets = shares.cache_buckets;
	bpf->rodata->min_size_bytes = coverage->min_size_bytes;
	bpf->rodata->max_size_bytes = coverage->max_size_bytes;
	bpf->rodata->sample_bytes = coverage->sample_bytes;
	bpf->rodata->paces = coverage_is_paced(coverage);
	bpf->rodata->injects = coverage->collection == COLLECTED_BY_GATE;
	bpf->rodata->sample_seed = seed ? hw_mix(g_ascii_strtoull(seed, NULL, 10)) : random_seed;
	if (pid_namespace.st_ino != FIRST_PID_NAMESPACE)
		bpf->rodata->pid_namespace = pid_namespace.st_ino;

	bpf_map__set_max_entries(bpf->maps.first_ring, bpf->rodata->ring_bytes);
	bpf_map__set_max_entries(bpf->maps.call_keys, shares.call_buckets);
	bpf_map__set_max_entries(bpf->maps.calls, shares.call_buckets * HW_CALL_WAYS);
	bpf_map__set_max_entries(bpf->maps.rules, shares.cache_buckets);
	bpf_map__set_max_entries(bpf->maps.sent_stacks, shares.cache_buckets);
	bpf_map__set_max_entries(bpf->maps.deferred_frees, shares.deferred_frees);
	bpf_map__set_max_entries(bpf->maps.sampled_pages, shares.sampled_pages);
	bpf_map__set_max_entries(bpf->maps.sampled_blocks, shares.sampled_blocks);
}

static int add_rings(struct ebpf *ebpf)
{
	const struct heapwatch_bpf *bpf = ebpf->bpf;

	ebpf->ring_fds[ebpf->ring_count++] = bpf_map__fd(bpf->maps.first_ring);
	for (uint32_t index = 1; index < bpf->rodata->ring_count; index++) {
		int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, bpf->rodata->ring_bytes,
					NULL);
		if (fd < 0)
			return fd;
		ebpf->ring_fds[ebpf->ring_count++] = fd;
		int rc = bpf_map_update_elem(bpf_map__fd(bpf->maps.other_rings), &index, &fd, 0);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* It will take the kernel's types from that file, if there is one. `load` fills it. */
static struct heapwatch_bpf *open_programs(int types_fd)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", types_fd);
	struct bpf_object_open_opts options = { .sz = sizeof(options), .btf_custom_path = path };
	return heapwatch_bpf__open_opts(types_fd < 0 ? NULL : &options);
}

static int load(struct heapwatch_bpf *bpf, int types_fd)
{
	int rc = types_fd < 0 ? 0 : kernel_types_write(bpf_object__btf(bpf->obj), types_fd);
	return rc ?: heapwatch_bpf__load(bpf);
}

static int start(struct ebpf *ebpf, int types_fd, struct error *err)
{
	int rc = load(ebpf->bpf, types_fd) ?: add_rings(ebpf);
	if (rc == -ENOMEM)
		return error_set(
			err, rc,
			"no memory to load the probes, which takes about 20M and the ring; raise "
			"the memory limit of heapwatch's cgroup, or lower --ring-size");
	if (rc < 0)
		return error_set(err, rc,
				 "the kernel refused the probes: %s; HEAPWATCH_DEBUG=1 shows why",
				 g_strerror(-rc));

	ebpf->targets = share(ebpf->bpf->maps.targets);
	ebpf->faults = share(ebpf->bpf->maps.faults);
	ebpf->rules = (struct rule_cache){ share(ebpf->bpf->maps.rules),
					   ebpf->bpf->rodata->cache_buckets };
	ebpf->rings = rings_map(ebpf->ring_fds, ebpf->ring_count, ebpf->bpf->rodata->ring_bytes,
				&ebpf->bpf->bss->drain_sleep);
	if (!ebpf->targets || !ebpf->faults || !ebpf->rules.buckets || !ebpf->rings)
		return error_errno(err, -errno, "mapping the probes' tables");

	rc = calibrate(ebpf->bpf, ebpf->link_kind, ebpf->calibration_links, &ebpf->calibration);
	if (rc == -EPERM || rc == -EACCES)
		return error_set(err, rc,
				 "no permission to place uprobes, which on this kernel need "
				 "CAP_SYS_ADMIN; run heapwatch as root, with all capabilities");
	if (rc < 0)
		return error_errno(err, rc, "trying the probes on a child process");

	rc = heapwatch_bpf__attach(ebpf->bpf);
	return rc < 0 ? error_errno(err, rc, "attaching to the kernel's tracepoints") : 0;
}

int ebpf_load(const struct coverage *coverage, uint64_t ring_bytes, uint64_t max_memory_bytes,
	      struct error *err, struct ebpf **out)
{
	AUTO(ebpf_free)
	struct ebpf *ebpf = NEW(struct ebpf, .calibration_links = g_ptr_array_new(),
				.closer = link_closer_new());
	int rc = requirements_check(err) ?: link_kind_choose(err, &ebpf->link_kind);
	if (rc < 0)
		return rc;

	AUTO(close) int types_fd = kernel_types_new_file();
	ebpf->bpf = open_programs(types_fd);
	if (!ebpf->bpf)
		return error_errno(err, -errno, "opening the probes");
	configure(ebpf->bpf, coverage, ring_bytes, max_memory_bytes);
	ebpf->sample_seed = ebpf->bpf->rodata->sample_seed;
	links_select_programs(ebpf->bpf, ebpf->link_kind);
	misses_select_programs(ebpf->bpf);

	rc = start(ebpf, types_fd, err);
	if (rc == 0)
		*out = MOVE(ebpf);
	return rc;
}

/* A second copy of the object, with the tables and settings of the first, and that one program. */
static int load_for_perf_links(struct ebpf *ebpf)
{
	AUTO(close) int types_fd = kernel_types_new_file();
	AUTO(heapwatch_bpf__destroy) struct heapwatch_bpf *bpf = open_programs(types_fd);
	if (!bpf)
		return -errno;

	struct bpf_program *program;
	bpf_object__for_each_program(program, bpf->obj)
	{
		bpf_program__set_autoload(program, program == bpf->progs.perf_entry);
	}

	struct bpf_map *map, *first = NULL;
	bpf_object__for_each_map(map, bpf->obj)
	{
		first = bpf_object__next_map(ebpf->bpf->obj, first);
		int rc = bpf_map__reuse_fd(map, bpf_map__fd(first));
		if (rc < 0)
			return rc;
	}

	int rc = load(bpf, types_fd);
	if (rc == 0)
		ebpf->for_perf_links = MOVE(bpf);
	return rc;
}

int ebpf_open_links(struct ebpf *ebpf, const struct link_request *request, GPtrArray *links)
{
	if (request->kind == ebpf->link_kind)
		return links_open(ebpf->bpf, request, links);

	int rc = ebpf->for_perf_links ? 0 : load_for_perf_links(ebpf);
	return rc ?: links_open(ebpf->for_perf_links, request, links);
}

void ebpf_leave_tracepoints(struct ebpf *ebpf)
{
	heapwatch_bpf__detach(ebpf->bpf);
}

void ebpf_free(struct ebpf *ebpf)
{
	links_close(ebpf->closer, ebpf->calibration_links);
	link_closer_free(ebpf->closer);
	g_ptr_array_unref(ebpf->calibration_links);
	g_clear_pointer(&ebpf->rings, rings_free);
	if (ebpf->targets)
		munmap((void *)ebpf->targets, map_bytes(ebpf->bpf->maps.targets));
	if (ebpf->faults)
		munmap((void *)ebpf->faults, map_bytes(ebpf->bpf->maps.faults));
	if (ebpf->rules.buckets)
		munmap(ebpf->rules.buckets, map_bytes(ebpf->bpf->maps.rules));
	for (uint32_t i = 1; i < ebpf->ring_count; i++)
		close(ebpf->ring_fds[i]);
	heapwatch_bpf__destroy(ebpf->for_perf_links);
	heapwatch_bpf__destroy(ebpf->bpf);
	g_free(ebpf);
}

int ebpf_watch(struct ebpf *ebpf, uint32_t slot, uint32_t pid, bool follow)
{
	struct hw_relative member = { .slot = slot, .follow = follow };

	ebpf->faults[slot] = (struct hw_faults){ 0 };
	ebpf->targets[slot].pid = pid;
	return bpf_map_update_elem(bpf_map__fd(ebpf->bpf->maps.family), &pid, &member, BPF_ANY);
}

void ebpf_unwatch(struct ebpf *ebpf, uint32_t slot)
{
	ebpf->targets[slot].pid = 0;
}

void ebpf_leave_family(struct ebpf *ebpf, uint32_t pid)
{
	bpf_map_delete_elem(bpf_map__fd(ebpf->bpf->maps.family), &pid);
	bpf_map_delete_elem(bpf_map__fd(ebpf->bpf->maps.guards), &pid);
}

bool ebpf_adopt(struct ebpf *ebpf, uint32_t parent, uint32_t child)
{
	int family = bpf_map__fd(ebpf->bpf->maps.family);
	int guards = bpf_map__fd(ebpf->bpf->maps.guards);
	struct hw_relative member;
	struct hw_guards inherited;

	if (bpf_map_lookup_elem(family, &parent, &member) < 0 ||
	    bpf_map_update_elem(family, &child, &member, BPF_NOEXIST) < 0)
		return false;
	if (bpf_map_lookup_elem(guards, &parent, &inherited) == 0)
		bpf_map_update_elem(guards, &child, &inherited, BPF_ANY);
	return true;
}

bool ebpf_is_out_of_threads(const struct ebpf *ebpf)
{
	static const uint64_t no_task;
	const struct bpf_map *threads = ebpf->bpf->maps.threads;
	g_autofree void *blank = g_malloc0(bpf_map__value_size(threads));

	int rc = bpf_map_update_elem(bpf_map__fd(threads), &no_task, blank, BPF_ANY);
	bpf_map_delete_elem(bpf_map__fd(threads), &no_task);
	return rc == -E2BIG;
}

void ebpf_set_restored(struct ebpf *ebpf, uint32_t pid, bool is_restored)
{
	int family = bpf_map__fd(ebpf->bpf->maps.family);
	struct hw_relative member;
	if (bpf_map_lookup_elem(family, &pid, &member) < 0 || member.is_restored == is_restored)
		return;
	member.is_restored = is_restored;
	bpf_map_update_elem(family, &pid, &member, BPF_EXIST);
}

bool ebpf_is_family(const struct ebpf *ebpf, uint32_t pid)
{
	struct hw_relative member;
	return bpf_map_lookup_elem(bpf_map__fd(ebpf->bpf->maps.family), &pid, &member) == 0;
}

/* Appends a hash map's keys and values to the arrays. */
static void read_map(const struct bpf_map *map, typeof(bpf_map_lookup_batch) *read_batch,
		     GArray *keys, GArray *values)
{
	uint32_t position;

	for (int rc = 0, first = true; rc == 0; first = false) {
		guint held = keys->len;
		uint32_t count = BATCH_ENTRIES;
		g_array_set_size(keys, held + count);
		g_array_set_size(values, held + count);
		rc = read_batch(bpf_map__fd(map), first ? NULL : &position, &position,
				keys->data + (size_t)held * bpf_map__key_size(map),
				values->data + (size_t)held * bpf_map__value_size(map), &count,
				NULL);
		held += rc == 0 || rc == -ENOENT ? count : 0;
		g_array_set_size(keys, held);
		g_array_set_size(values, held);
	}
}

static GArray *read_keys(const struct bpf_map *map)
{
	GArray *keys = g_array_new(FALSE, FALSE, bpf_map__key_size(map));
	g_autoptr(GArray) values = g_array_new(FALSE, FALSE, bpf_map__value_size(map));
	read_map(map, bpf_map_lookup_batch, keys, values);
	return keys;
}

GArray *ebpf_family(const struct ebpf *ebpf)
{
	return read_keys(ebpf->bpf->maps.family);
}

GArray *ebpf_unrestored(const struct ebpf *ebpf, uint32_t slot)
{
	GArray *pids = ARRAY_OF(uint32_t);
	g_autoptr(GArray) members = ARRAY_OF(struct hw_relative);
	read_map(ebpf->bpf->maps.family, bpf_map_lookup_batch, pids, members);

	for (guint i = pids->len; i-- > 0;) {
		const struct hw_relative *member = &g_array_index(members, struct hw_relative, i);
		if (member->slot != slot || member->is_restored)
			g_array_remove_index_fast(pids, i);
	}
	return pids;
}

void ebpf_take_deferred_frees(struct ebpf *ebpf, GArray *blocks, GArray *calls)
{
	uint64_t deferred = __atomic_load_n(&ebpf->bpf->bss->deferred_count, __ATOMIC_ACQUIRE);
	if (deferred == ebpf->deferred_taken)
		return;
	ebpf->deferred_taken = deferred;
	read_map(ebpf->bpf->maps.deferred_frees, bpf_map_lookup_and_delete_batch, blocks, calls);
}

void ebpf_forget_samples(const struct ebpf *ebpf, uint32_t slot, uint32_t image)
{
	const struct bpf_map *samples = ebpf->bpf->maps.sampled_blocks;
	g_autoptr(GArray) blocks = read_keys(samples);

	FOR_EACH(const struct hw_block_key, block, blocks) {
		if (block->slot == slot && block->image == image)
			bpf_map_delete_elem(bpf_map__fd(samples), block);
	}
}

struct probe_cost ebpf_cost(const struct ebpf *ebpf, uint32_t slot)
{
	const struct calibration *each = &ebpf->calibration;
	int cpus = libbpf_num_possible_cpus();
	g_autofree struct hw_cost *costs = g_new0(struct hw_cost, cpus);
	struct probe_cost total = { 0 };

	bpf_map_lookup_elem(bpf_map__fd(ebpf->bpf->maps.costs), &slot, costs);
	for (const struct hw_cost *cost = costs; cost < costs + cpus; cost++) {
		total.calls += cost->hits + cost->gated_calls;
		total.hits += cost->hits + cost->exit_hits;
		total.libc_lead += cost->libc_lead;
		total.hit_ns +=
			(double)(cost->hits + cost->exit_hits) * each->emulated_ns +
			(double)cost->stepped_hits * (each->stepped_ns - each->emulated_ns) +
			(double)cost->program_ns;
		total.ns += (double)cost->gated_calls * GATED_CALL_NS;
		total.mapping_calls += cost->mapping_calls;
		total.ns +=
			(double)cost->mapping_calls * MAPPING_CALL_NS + (double)cost->mapping_ns;
		total.fault_ns += (double)cost->faults * FAULT_NS + (double)cost->fault_ns;
	}
	total.ns += total.hit_ns + total.fault_ns;
	return total;
}
