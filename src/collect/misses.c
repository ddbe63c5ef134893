#include "collect/misses.h"

#include <bpf/bpf.h>
#include <glib.h>
#include <sys/utsname.h>

#include "heapwatch.skel.h"

/* No feature shows it. A kernel that skips programs sooner still has its misses read. */
#define FIRST_KERNEL_THAT_SKIPS 7

void misses_select_programs(struct heapwatch_bpf *bpf)
{
	const char *forced = g_getenv("HEAPWATCH_SPARES");
	struct utsname system;
	uname(&system);
	bool wanted =
		forced ? g_str_equal(forced, "1")
		       : g_ascii_strtoull(system.release, NULL, 10) >= FIRST_KERNEL_THAT_SKIPS;

	bpf->rodata->has_spares = wanted;
	bpf_program__set_autoload(bpf->progs.on_fork_spare, wanted);
	bpf_program__set_autoload(bpf->progs.on_exec_spare, wanted);
	bpf_program__set_autoload(bpf->progs.on_task_exit_spare, wanted);
	bpf_program__set_autoload(bpf->progs.on_syscall_exit_spare, wanted);
}

static uint64_t skipped(const struct bpf_program *program)
{
	struct bpf_prog_info info = { 0 };
	uint32_t length = sizeof(info);
	if (bpf_program__autoload(program))
		bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &length);
	return info.recursion_misses;
}

/* `taken` is how often the spare stood in. It is read last, so that it is never behind. */
static uint64_t skipped_twice(const struct bpf_program *first, const struct bpf_program *spare,
			      const __u64 *taken)
{
	uint64_t count = skipped(first);
	if (!count || !bpf_program__autoload(spare))
		return count;

	uint64_t most = skipped(spare);
	uint64_t stood_in = taken ? __atomic_load_n(taken, __ATOMIC_ACQUIRE) : 0;
	return MIN(count - MIN(count, stood_in), most);
}

struct misses misses_read(const struct heapwatch_bpf *bpf,
			  const struct heapwatch_bpf *for_perf_links)
{
	const __u64 *taken = bpf->bss->taken_by_spare;
	struct misses misses = {
		.tasks = { skipped_twice(bpf->progs.on_fork, bpf->progs.on_fork_spare,
					 &taken[HW_TASK_FORK]),
			   skipped_twice(bpf->progs.on_exec, bpf->progs.on_exec_spare,
					 &taken[HW_TASK_EXEC]),
			   skipped_twice(bpf->progs.on_task_exit, bpf->progs.on_task_exit_spare,
					 &taken[HW_TASK_EXIT]) },
		.clone_calls = __atomic_load_n(&bpf->bss->family_clone_calls, __ATOMIC_RELAXED),
		.unlisted_children =
			__atomic_load_n(&bpf->bss->unlisted_children, __ATOMIC_RELAXED),
	};

	struct bpf_program *program;
	bpf_object__for_each_program(program, bpf->obj)
	{
		if (bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
			misses.probe_hits += skipped(program);
	}
	if (for_perf_links)
		misses.probe_hits += skipped(for_perf_links->progs.perf_entry);
	return misses;
}

uint64_t misses_of_syscalls(const struct heapwatch_bpf *bpf)
{
	return skipped_twice(bpf->progs.on_syscall_exit, bpf->progs.on_syscall_exit_spare, NULL);
}
