/* saved_registers.h: where the kernel keeps the registers of a thread that is not on a CPU. */
#pragma once
#include "threads.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "heapwatch/saved_registers.h"

/* Returns the part of `out` that the thread entered the kernel with. */
static __always_inline const struct pt_regs *read_saved_registers(struct task_struct *shown,
								  struct hw_saved_registers *out)
{
	struct task_struct___thread *task = (struct task_struct___thread *)shown;

	bpf_probe_read_kernel(out->general, sizeof(out->general),
			      (const void *)bpf_task_pt_regs(shown));
	out->fs_base = BPF_CORE_READ(task, thread.fsbase);
	out->gs_base = BPF_CORE_READ(task, thread.gsbase);
	return (const struct pt_regs *)out->general;
}

static __always_inline const struct fpstate___thread *vectors_of(struct task_struct___thread *task)
{
	if (bpf_core_field_exists(task->thread.fpu))
		return BPF_CORE_READ(task, thread.fpu.fpstate);

	const struct fpu___thread *after_task =
		(const void *)((const char *)task +
			       bpf_core_type_size(struct task_struct___thread));
	return BPF_CORE_READ(after_task, fpstate);
}

/* Returns a kernel address. */
static __always_inline const char *find_saved_vectors(struct task_struct___thread *task,
						      __u32 *size_bytes)
{
	const struct fpstate___thread *state = vectors_of(task);
	*size_bytes = BPF_CORE_READ(state, size);
	return (const char *)&state->regs;
}
