/* code.h: reports each file that a target maps executable. The path goes with it, because the
 * process may be gone before user space looks. */
#pragma once
#include "guard.h"

#define MAX_PATH_PARTS HW_MAX_PATH /* so many that the bytes run out first */

struct path_walk {
	struct hw_code_record *code;
	struct dentry *dentry;
	struct vfsmount *mount;
	struct dentry *root;
};

static long climb(__u32 index __attribute__((unused)), struct path_walk *walk)
{
	struct dentry *dentry = walk->dentry;
	struct vfsmount *vfsmount = walk->mount;
	if (dentry == walk->root)
		return 1;

	if (dentry == BPF_CORE_READ(vfsmount, mnt_root)) {
		__u64 offset = bpf_core_field_offset(struct mount, mnt);
		struct mount *mount = (void *)((char *)vfsmount - offset);
		struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
		walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = (void *)((char *)parent + offset);
		return parent == mount;
	}

	/* Read first: 6.1 forgets the bounds of a value that is spilled across a call. */
	const void *name = BPF_CORE_READ(dentry, d_name.name);
	__u64 used = walk->code->names_bytes;
	if (used >= HW_MAX_PATH)
		return 1;
	long length = bpf_probe_read_kernel_str(walk->code->names + used, 256, name);
	if (length <= 0)
		return 1;
	walk->code->names_bytes = used + length;
	walk->dentry = BPF_CORE_READ(dentry, d_parent);
	return walk->dentry == dentry;
}

static __always_inline __u64 modified_ns(struct inode *inode)
{
	struct inode___6_7 *inode_6_7 = (void *)inode;
	struct inode___6_1 *inode_6_1 = (void *)inode;
	struct timespec64 *time;

	if (bpf_core_field_exists(inode->i_mtime_sec))
		return BPF_CORE_READ(inode, i_mtime_sec) * 1000000000 +
		       BPF_CORE_READ(inode, i_mtime_nsec);
	if (bpf_core_field_exists(inode_6_7->__i_mtime))
		time = __builtin_preserve_access_index(&inode_6_7->__i_mtime);
	else
		time = __builtin_preserve_access_index(&inode_6_1->i_mtime);
	return BPF_CORE_READ(time, tv_sec) * 1000000000 + BPF_CORE_READ(time, tv_nsec);
}

/* Global, so that its loops are verified once. The file's address must then be a plain number. */
__noinline int send_file(struct hw_code_record *code, __u64 file_address, __u32 pid)
{
	if (!code)
		return false;

	struct file *file = (struct file *)file_address;
	struct task_struct *task = bpf_get_current_task_btf();
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct path_walk walk = {
		.code = code,
		.dentry = BPF_CORE_READ(file, f_path.dentry),
		.mount = BPF_CORE_READ(file, f_path.mnt),
		.root = BPF_CORE_READ(task, fs, root.dentry),
	};

	code->file.inode = BPF_CORE_READ(inode, i_ino);
	code->file.size_bytes = BPF_CORE_READ(inode, i_size);
	code->file.modified_ns = modified_ns(inode);
	guard_mapping(pid, code);
	code->names_bytes = 0;
	bpf_loop(MAX_PATH_PARTS, climb, &walk, 0);

	__u64 used = code->names_bytes;
	if (used > sizeof(code->names))
		return false;
	return bpf_ringbuf_output(own_ring(), code, offsetof(struct hw_code_record, names) + used,
				  wake_if(HW_NAPPING)) == 0;
}

/* The range is already in thread->code. */
static __always_inline void send_code(const struct caller *caller, struct thread_scratch *thread,
				      struct file *file)
{
	thread->code.header = header_for(caller, HW_CODE, bpf_ktime_get_ns());
	if (!send_file(&thread->code, (__u64)file, caller->target->pid))
		count(&losses(caller)->dropped_mappings);
}

/* Every rule and stack id of the process is then learnt again. */
static __always_inline void raise_generation(struct hw_target *target)
{
	target->has_jit_rules = 0;
	__sync_fetch_and_add(&target->generation, 1);
}
