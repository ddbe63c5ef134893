/* wakeups.bpf.c: what an exit tracer needs to know of its threads' system calls, without stopping
 * them at each. See ptrace/continuation.h. These programs run for every system call on the host. */
#include "vmlinux.h"

#include <asm/unistd.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <linux/errno.h>
#include <linux/prctl.h>

#include "heapwatch/wakeup.h"
#include "system_call.h"

#define SIGNAL_BIT(signal) (1UL << ((signal)-1))
#define IGNORED_BY_DEFAULT (SIGNAL_BIT(17) | SIGNAL_BIT(23) | SIGNAL_BIT(28)) /* CHLD URG WINCH */
/* SIGCONT to SIGTTOU cancel each other as they are sent, even if they are ignored. */
#define JOB_CONTROL (SIGNAL_BIT(23) - SIGNAL_BIT(18))
#define FIRST_REAL_TIME_SIGNAL 32
#define HANDLER_DEFAULT 0
#define HANDLER_IGNORE 1

#define JOBCTL_WILL_STOP (1 << 17 | 1 << 19 | 1 << 20) /* STOP_PENDING, TRAP_STOP, TRAP_NOTIFY */
#define ERESTARTNOHAND 514
#define PTRACE_TRACEME 0

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_info___wakeups {
	unsigned long flags;
};

struct sigaction___wakeups {
	void *sa_handler;
};

struct k_sigaction___wakeups {
	struct sigaction___wakeups sa;
};

struct sighand_struct___wakeups {
	struct k_sigaction___wakeups action[1];
};

typedef struct {
	unsigned long sig[1];
} sigset_t___wakeups;

struct sigpending___wakeups {
	sigset_t___wakeups signal;
};

struct task_struct___wakeups {
	struct thread_info___wakeups thread_info;
	unsigned long jobctl;
	unsigned long nvcsw;
	struct task_struct *parent;
	struct sighand_struct___wakeups *sighand;
	sigset_t___wakeups blocked;
	struct sigpending___wakeups pending;
};
#pragma clang attribute pop
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The tracer makes itself known by a ppoll with this first argument, which a signal interrupts. */
const volatile __u64 greeting;
__u64 tracer;
__u64 signal_pending_flag;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, HW_LATEST_CALLS);
	__type(key, __u32);
	__type(value, struct hw_latest_call);
} latest_calls SEC(".maps");

/* NULL unless the task is the tracer's. */
static __always_inline struct hw_latest_call *record_of(struct task_struct *task, __u32 *tid)
{
	struct task_struct *parent = ((struct task_struct___wakeups *)task)->parent;
	if ((__u64)parent != tracer)
		return NULL;

	__u64 level = BPF_CORE_READ(parent, thread_pid, level);
	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const char *numbers = (const char *)__builtin_preserve_access_index(&pid->numbers);
	const struct upid *upid = (const void *)(numbers + level * bpf_core_type_size(struct upid));
	*tid = BPF_CORE_READ(upid, nr);

	__u32 index = *tid % HW_LATEST_CALLS;
	return bpf_map_lookup_elem(&latest_calls, &index);
}

SEC("tp_btf/sys_enter")
int on_call_entry(const __u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 tid;
	struct hw_latest_call *call = record_of(task, &tid);

	if (call)
		*call = (struct hw_latest_call){
			.tid = tid,
			.number = args[1],
			.began_ns = bpf_ktime_get_ns(),
			.sleeps = ((struct task_struct___wakeups *)task)->nvcsw
		};
	return 0;
}

/* Makes the thread stop for its tracer, by a signal that does nothing if the tracer has died. */
static __always_inline void call_tracer(const struct task_struct___wakeups *task)
{
	__u64 blocked = task->blocked.sig[0];
	if (task->pending.signal.sig[0] & ~blocked || task->jobctl & JOBCTL_WILL_STOP)
		return;

	const struct sighand_struct___wakeups *handlers = BPF_CORE_READ(task, sighand);
	const char *actions = (const char *)__builtin_preserve_access_index(&handlers->action);
	for (__u64 signal = FIRST_REAL_TIME_SIGNAL - 1; signal > 0; signal--) {
		const struct k_sigaction___wakeups *action =
			(const void *)(actions +
				       (signal - 1) *
					       bpf_core_type_size(struct k_sigaction___wakeups));
		__u64 handler = (__u64)BPF_CORE_READ(action, sa.sa_handler);

		if (!(SIGNAL_BIT(signal) & (blocked | JOB_CONTROL)) &&
		    (handler == HANDLER_IGNORE ||
		     (handler == HANDLER_DEFAULT && SIGNAL_BIT(signal) & IGNORED_BY_DEFAULT))) {
			bpf_send_signal_thread(signal);
			return;
		}
	}
}

static __always_inline bool wants_other_tracer(const struct pt_regs *regs, long result)
{
	return ((long)syscall_number(regs) == __NR_prctl &&
		SYSCALL_ARGUMENT(regs, 1) == PR_SET_PTRACER) ||
	       ((long)syscall_number(regs) == __NR_ptrace &&
		SYSCALL_ARGUMENT(regs, 1) == PTRACE_TRACEME && result == -EPERM);
}

SEC("tp_btf/sys_exit")
int on_call_exit(const __u64 *args)
{
	const struct pt_regs *regs = (const struct pt_regs *)args[0];
	long result = (long)args[1];
	struct task_struct *current = bpf_get_current_task_btf();
	const struct task_struct___wakeups *task = (const struct task_struct___wakeups *)current;

	if (result == -ERESTARTNOHAND && SYSCALL_ARGUMENT(regs, 1) == greeting && !tracer) {
		signal_pending_flag = signal_pending_flag_in(task->thread_info.flags);
		tracer = bpf_get_current_task();
	}

	__u32 tid;
	struct hw_latest_call *call = record_of(current, &tid);
	if (!call)
		return 0;

	if (call->tid != tid || call->number != (long)syscall_number(regs) || call->ended_ns)
		*call = (struct hw_latest_call){ .tid = tid, .number = (long)syscall_number(regs) };
	bool was_signalled = task->thread_info.flags & signal_pending_flag;
	call->ended_ns = bpf_ktime_get_ns();
	call->sleeps = task->nvcsw - call->sleeps;
	call->was_signalled = was_signalled;

	/* Another thread may take the signal that woke this one, which would then not stop. */
	if ((was_signalled && current->signal->live.counter > 1) ||
	    wants_other_tracer(regs, result))
		call_tracer(task);
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
