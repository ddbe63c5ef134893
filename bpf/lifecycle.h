/* lifecycle.h: fork, exec and exit of the targets and their descendants. */
#pragma once
#include "code.h"
#include "python_stacks.h"
#include "spares.h"

__u64 unlisted_children; /* that the table of the family had no room for */

static __always_inline void send_task(const struct caller *caller, enum hw_record_kind kind,
				      __u32 number, bool alone)
{
	struct hw_task_record record = {
		.header = header_for(caller, kind, bpf_ktime_get_ns()),
		.number = number,
		.alone = alone,
	};
	bpf_get_current_comm(record.name, sizeof(record.name));
	/* If this is lost, user space finds out from the tables a moment later. */
	bpf_ringbuf_output(own_ring(), &record, sizeof(record), wake_if(HW_NAPPING));
}

static __always_inline int take_fork(const __u64 *args, bool is_spare)
{
	struct task_struct *parent = (struct task_struct *)args[0];
	struct task_struct *child = (struct task_struct *)args[1];
	if (!is_my_turn(is_spare, HW_TASK_FORK, child->pid))
		return 0;

	__u32 pid = pid_of(parent);
	const struct hw_relative *relative = bpf_map_lookup_elem(&family, &pid);
	if (!relative || child->pid != child->tgid)
		return 0;

	struct hw_relative descendant = *relative;
	struct caller caller = { .slot = descendant.slot, .tid = tid_of(parent) };
	__u32 parent_pid = pid;
	pid = pid_of(child);
	if (bpf_map_update_elem(&family, &pid, &descendant, BPF_ANY))
		count(&unlisted_children);
	else
		inherit_guards(parent_pid, pid);

	struct hw_target *ancestor = bpf_map_lookup_elem(&targets, &caller.slot);
	if (ancestor && !descendant.is_restored)
		count(&ancestor->unrestored_forks);
	send_task(&caller, HW_FORK, pid, false);
	return 0;
}

struct exec_mapping {
	struct thread_scratch *thread;
	struct file *file;
};

static long take_mapping(struct task_struct *task __attribute__((unused)),
			 struct vm_area_struct *vma, struct exec_mapping *found)
{
	found->thread->code.start = vma->vm_start;
	found->thread->code.end = vma->vm_end;
	found->thread->code.file_offset = vma->vm_pgoff * page_bytes;
	found->file = BPF_CORE_READ(vma, vm_file);
	return 0;
}

/* The kernel maps the program and its loader itself, with no system call to see. */
static __always_inline void send_first_code(const struct caller *caller, struct task_struct *task)
{
	struct exec_mapping found = { .thread = current_thread() };
	if (!found.thread)
		return;

	/* On overlayfs only exe_file has the path that the process sees. */
	if (bpf_find_vma(task, task->mm->start_code, take_mapping, &found, 0) == 0)
		send_code(caller, found.thread, BPF_CORE_READ(task, mm, exe_file));

	__u64 entry = instruction_pointer((const struct pt_regs *)bpf_task_pt_regs(task));
	bool has_loader = entry < task->mm->start_code || entry >= task->mm->end_code;
	if (has_loader && bpf_find_vma(task, entry, take_mapping, &found, 0) == 0)
		send_code(caller, found.thread, found.file);
}

static __always_inline int take_exec(const __u64 *args, bool is_spare)
{
	if (!is_my_turn(is_spare, HW_TASK_EXEC,
			BPF_CORE_READ((struct task_struct *)args[0], mm, start_stack)))
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = pid_of(task);
	const struct hw_relative *relative = bpf_map_lookup_elem(&family, &pid);
	if (!relative)
		return 0;

	struct caller caller;
	bpf_map_delete_elem(&guards, &pid);
	if (!identify(&caller, relative->slot)) {
		/* Its inherited breakpoints went with its old address space. */
		if (!relative->follow)
			bpf_map_delete_elem(&family, &pid);
		return 0;
	}

	raise_generation(caller.target);
	__sync_fetch_and_add(&caller.target->image, 1);
	caller.target->pace = PACE_FIRST;
	caller.target->live_samples = 0;
	send_task(&caller, HW_EXEC, caller.target->image, (int)args[1] != task->pid);
	send_first_code(&caller, task);
	return 0;
}

static __always_inline int take_exit(const __u64 *args, bool is_spare)
{
	if (!is_my_turn(is_spare, HW_TASK_EXIT, ((struct task_struct *)args[0])->pid))
		return 0;
	forget_thread();
	forget_python_thread();

	struct task_struct *task = bpf_get_current_task_btf();
	struct signal_struct *signal = task->signal;
	__u32 pid = pid_of(task);
	const struct hw_relative *relative = bpf_map_lookup_elem(&family, &pid);
	if (!relative)
		return 0;

	struct caller caller;
	bool watched = identify(&caller, relative->slot);
	bool all_exit = signal->flags & SIGNAL_GROUP_EXIT;
	if (watched)
		send_task(&caller, HW_THREAD_EXIT, 0, !all_exit && !signal->group_exec_task);
	if (signal->live.counter)
		return 0;

	bpf_map_delete_elem(&family, &pid);
	bpf_map_delete_elem(&guards, &pid);
	if (watched) {
		/* The next process to get this pid is not the target. */
		caller.target->pid = 0;
		caller.target->exit = HW_EXITED | (signal->oom_mm ? HW_OOM : 0) |
				      (all_exit ? signal->group_exit_code : task->exit_code);
		send_task(&caller, HW_EXIT, 0, false);
	}
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(const __u64 *args)
{
	return take_fork(args, false);
}

SEC("tp_btf/sched_process_fork")
int on_fork_spare(const __u64 *args)
{
	return take_fork(args, true);
}

SEC("tp_btf/sched_process_exec")
int on_exec(const __u64 *args)
{
	return take_exec(args, false);
}

SEC("tp_btf/sched_process_exec")
int on_exec_spare(const __u64 *args)
{
	return take_exec(args, true);
}

SEC("tp_btf/sched_process_exit")
int on_task_exit(const __u64 *args)
{
	return take_exit(args, false);
}

SEC("tp_btf/sched_process_exit")
int on_task_exit_spare(const __u64 *args)
{
	return take_exit(args, true);
}
