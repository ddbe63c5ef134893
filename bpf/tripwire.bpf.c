/* tripwire.bpf.c: makes a traced thread signal itself where that cuts no system call short, and
 * shows the threads of a process without waking them. See ptrace/tripwire.h. */
#include "threads.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "heapwatch/tripwire.h"
#include "saved_registers.h"
#include "system_call.h"

#define SIGCHLD 17
#define SIGSTOP 19
#define SIGURG 23
#define SIGWINCH 28
#define SIG_IGN 1

#define MAX_THREADS (1 << 17)
#define CHUNK_BYTES 256

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_THREADS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u32);
	__type(value, struct hw_wire);
} wires SEC(".maps");

static __always_inline __u64 handler_of(struct task_struct___thread *task, int signal)
{
	const char *actions = (const char *)&BPF_CORE_READ(task, sighand)->action;
	const struct k_sigaction___thread *action =
		(const void *)(actions + (__u64)(signal - 1) *
						 bpf_core_type_size(struct k_sigaction___thread));
	return (__u64)BPF_CORE_READ(action, sa.sa_handler);
}

static __always_inline bool is_in(__u64 set, int signal)
{
	return set >> (signal - 1) & 1;
}

/* One that does nothing if heapwatch dies and it is delivered after all; or 0. */
static __always_inline int harmless_signal(struct task_struct___thread *task, __u64 blocked)
{
	if (!is_in(blocked, SIGURG) && handler_of(task, SIGURG) <= SIG_IGN)
		return SIGURG;
	if (!is_in(blocked, SIGWINCH) && handler_of(task, SIGWINCH) <= SIG_IGN)
		return SIGWINCH;
	if (!is_in(blocked, SIGCHLD) && handler_of(task, SIGCHLD) <= SIG_IGN)
		return SIGCHLD;
	if (!is_in(blocked, HW_LIBC_SIGNAL) && handler_of(task, HW_LIBC_SIGNAL))
		return HW_LIBC_SIGNAL;
	return 0;
}

static __always_inline int trip(void)
{
	__u32 tid = bpf_get_current_pid_tgid();
	struct hw_wire *armed = bpf_map_lookup_elem(&wires, &tid);
	struct task_struct___thread *task = (struct task_struct___thread *)bpf_get_current_task();

	/* A thread that is about to stop anyway would be left with the signal pending. */
	if (!armed || !BPF_CORE_READ(task, ptrace) ||
	    BPF_CORE_READ(task, jobctl) &
		    (JOBCTL_STOP_PENDING | JOBCTL_TRAP_STOP | JOBCTL_TRAP_NOTIFY))
		return 0;

	struct hw_wire wire = *armed;
	int signal = harmless_signal(task, BPF_CORE_READ(task, blocked.sig[0]));
	if (!signal && !wire.may_use_sigstop) {
		armed->escapes++;
		return 0;
	}
	/* Whoever deletes the wire decides whether there is a signal. */
	if (bpf_map_delete_elem(&wires, &tid) == 0 && bpf_send_signal_thread(signal ?: SIGSTOP)) {
		wire.escapes++;
		bpf_map_update_elem(&wires, &tid, &wire, BPF_NOEXIST);
	}
	return 0;
}

/* Linux 7 skips a program on a CPU where it has been preempted, so there are spares. */
SEC("raw_tp/sys_exit")
int after_call(void *context __attribute__((unused)))
{
	return trip();
}

SEC("raw_tp/sys_exit")
int after_call_2(void *context __attribute__((unused)))
{
	return trip();
}

SEC("raw_tp/sys_exit")
int after_call_3(void *context __attribute__((unused)))
{
	return trip();
}

SEC("perf_event")
int in_user_code(void *context __attribute__((unused)))
{
	return trip();
}

static __always_inline __u32 tid_for_reader(struct task_struct___thread *task)
{
	struct task_struct___thread *reader = (struct task_struct___thread *)bpf_get_current_task();
	__u64 level = BPF_CORE_READ(reader, thread_pid, level);
	const char *numbers = (const char *)&BPF_CORE_READ(task, thread_pid)->numbers;
	const struct upid *upid = (const void *)(numbers + level * bpf_core_type_size(struct upid));

	return BPF_CORE_READ(upid, nr);
}

/* ppoll, sigtimedwait and their like go back to another mask before they return. */
static __always_inline __u64 blocked_on_return(struct task_struct___thread *task)
{
	__u64 blocked =
		BPF_CORE_READ(task, blocked.sig[0]) | BPF_CORE_READ(task, real_blocked.sig[0]);
	if (BPF_CORE_READ_BITFIELD_PROBED(task, restore_sigmask))
		blocked |= BPF_CORE_READ(task, saved_sigmask.sig[0]);
	return blocked;
}

static __always_inline __u32 flags_of(struct task_struct___thread *task)
{
	__u32 own = BPF_CORE_READ(task, flags);

	return (BPF_CORE_READ(task, exit_state) ? HW_THREAD_DEAD : 0) |
	       (own & (PF_IO_WORKER | PF_USER_WORKER) ? HW_THREAD_WORKER : 0) |
	       (harmless_signal(task, blocked_on_return(task)) ? HW_THREAD_HAS_SIGNAL : 0) |
	       (BPF_CORE_READ(task, jobctl) & (JOBCTL_TRAP_FREEZE | JOBCTL_LISTENING)
			? HW_THREAD_SUSPENDED
			: 0) |
	       (BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT ? HW_THREAD_DOOMED : 0) |
	       (BPF_CORE_READ(task, tgid) == 1 ? HW_THREAD_OF_INIT : 0) |
	       (BPF_CORE_READ(task, seccomp.mode) ? HW_THREAD_FILTERED : 0);
}

SEC("iter/task")
int show_threads(struct bpf_iter__task *context)
{
	struct task_struct *shown = context->task;
	struct task_struct___thread *task = (struct task_struct___thread *)shown;
	if (!shown)
		return 0;

	struct hw_thread thread = { .tid = tid_for_reader(task),
				    .kernel_tid = BPF_CORE_READ(task, pid),
				    .thread_count = BPF_CORE_READ(task, signal, nr_threads),
				    .exec_count = BPF_CORE_READ(task, self_exec_id) };
	const struct hw_wire *wire = bpf_map_lookup_elem(&wires, &thread.kernel_tid);
	thread.escapes = wire ? wire->escapes : 0;

	/* The state comes first, because the saved registers of a thread in user code are stale.
	 * A call that is under way has yet to pass the thread's wire. */
	bool waits = BPF_CORE_READ(task, __state) != TASK_RUNNING;
	const struct pt_regs *saved = read_saved_registers(shown, &thread.registers);
	thread.flags = flags_of(task);
	if (waits && call_is_under_way(saved) && !(BPF_CORE_READ(task, flags) & PF_EXITING))
		thread.flags |= HW_THREAD_ASLEEP;
	if (bpf_map_lookup_elem(&wires, &thread.kernel_tid))
		thread.flags |= HW_THREAD_ARMED;

	bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
	return 0;
}

SEC("iter/task")
int show_vectors(struct bpf_iter__task *context)
{
	struct task_struct___thread *task = (struct task_struct___thread *)context->task;
	if (!task)
		return 0;

	__u32 size;
	const char *vectors = find_saved_vectors(task, &size);
	struct hw_vectors header = { tid_for_reader(task),
				     size < HW_MOST_VECTOR_BYTES ? size : HW_MOST_VECTOR_BYTES };

	bpf_seq_write(context->meta->seq, &header, sizeof(header));
	for (__u32 at = 0; at < HW_MOST_VECTOR_BYTES && at < size; at += CHUNK_BYTES) {
		__u8 chunk[CHUNK_BYTES] = { 0 };
		__u64 length = size - at;
		barrier_var(length); /* or Linux 6.1 sees the bound only on a copy */
		if (length > CHUNK_BYTES)
			length = CHUNK_BYTES;
		bpf_probe_read_kernel(chunk, length, vectors + at);
		bpf_seq_write(context->meta->seq, chunk, length);
	}
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
