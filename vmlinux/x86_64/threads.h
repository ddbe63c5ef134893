/* The kernel types that bpf/tripwire.bpf.c reads, in the manner of vmlinux.h. libbpf ignores the
 * part of a name from its three underscores on. */
#pragma once
#include "vmlinux.h"

#define TASK_RUNNING 0
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_USER_WORKER 0x4000

#define JOBCTL_STOP_PENDING (1UL << 17)
#define JOBCTL_TRAP_STOP (1UL << 19)
#define JOBCTL_TRAP_NOTIFY (1UL << 20)
#define JOBCTL_LISTENING (1UL << 22)
#define JOBCTL_TRAP_FREEZE (1UL << 23)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	unsigned long sig[1];
} sigset_t___thread;

struct sigaction___thread {
	void (*sa_handler)(int);
};

struct k_sigaction___thread {
	struct sigaction___thread sa;
};

struct sighand_struct___thread {
	struct k_sigaction___thread action[64];
};

struct signal_struct___thread {
	int nr_threads;
	unsigned int flags;
};

struct seccomp___thread {
	int mode;
};

union fpregs_state___thread {
	__u8 __padding[4096];
};

struct fpstate___thread {
	unsigned int size;
	union fpregs_state___thread regs;
};

struct fpu___thread {
	struct fpstate___thread *fpstate;
};

struct thread_struct___thread {
	unsigned long fsbase;
	unsigned long gsbase;
	struct fpu___thread fpu; /* until Linux 6.15 */
};

struct task_struct___thread {
	unsigned int __state;
	unsigned int flags;
	unsigned int ptrace;
	int exit_state;
	unsigned long jobctl;
	unsigned restore_sigmask : 1;
	int pid;
	int tgid;
	struct pid *thread_pid;
	struct signal_struct___thread *signal;
	struct sighand_struct___thread *sighand;
	sigset_t___thread blocked;
	sigset_t___thread real_blocked;
	sigset_t___thread saved_sigmask;
	struct seccomp___thread seccomp;
	__u64 self_exec_id;
	struct thread_struct___thread thread;
};

#pragma clang attribute pop
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
