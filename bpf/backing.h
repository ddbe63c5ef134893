/* backing.h: what lies behind a new mapping. */
#pragma once
#include "guard.h"

#define TMPFS_MAGIC 0x01021994
#define HUGETLBFS_MAGIC 0x958458f6

#define IPC_SHM_IDS 2
#define XA_SLOTS 64
#define XA_NODE_TAG 2
#define XA_LEVELS 4 /* for the 24 bits of an index */

static __always_inline struct file *file_of(__u32 fd)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct file **files = BPF_CORE_READ(task, files, fdt, fd);
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(task, files, fdt, max_fds))
		bpf_probe_read_kernel(&file, sizeof(void *), files + fd);
	return file;
}

/* Older and portable programs map it for anonymous memory. */
static __always_inline bool is_dev_zero(struct file *file)
{
	return BPF_CORE_READ(file, f_inode, i_rdev) == (1 << 20 | 5);
}

/* Devices are on a tmpfs too. */
static __always_inline bool is_in_memory(struct file *file)
{
	__u32 magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);
	return (magic == TMPFS_MAGIC || magic == HUGETLBFS_MAGIC) &&
	       !BPF_CORE_READ(file, f_inode, i_rdev);
}

static __always_inline bool is_named_memfd(struct file *file)
{
	char name[6];
	bpf_probe_read_kernel(name, sizeof(name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
	return name[0] == 'm' && name[1] == 'e' && name[2] == 'm' && name[3] == 'f' &&
	       name[4] == 'd' && name[5] == ':';
}

/* An enum hw_mapping_kind; HW_MAPPING_KINDS for a file's private pages, such as a library's.
 * Global, as is the next, so that it is verified once. */
__noinline __u32 kind_of_mmap(__u64 protection, __u64 flags, __u32 fd)
{
	struct file *file = file_of(fd);
	bool is_shared = flags & MAP_SHARED;

	if (flags & MAP_ANONYMOUS || is_dev_zero(file))
		return is_shared ? HW_MAPPING_SHARED : HW_MAPPING_ANONYMOUS;
	if (!is_shared && (protection & PROT_EXEC || flags & MAP_DENYWRITE))
		return HW_MAPPING_KINDS;
	if (!is_in_memory(file))
		return is_shared ? HW_MAPPING_FILE : HW_MAPPING_KINDS;
	/* Even a private mapping keeps a memfd's pages. */
	if (is_named_memfd(file))
		return HW_MAPPING_MEMFD;
	return is_shared ? HW_MAPPING_TMPFS : HW_MAPPING_KINDS;
}

/* The size of the System V segment with this id, if it is at this index of the kernel's table;
 * else 0. bpf_find_vma would fail while another thread changes the mappings. */
__noinline __u64 segment_bytes_at(__u32 index, int id)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!bpf_core_type_exists(struct shmid_kernel))
		return 0;

	char *entry =
		BPF_CORE_READ(task, nsproxy, ipc_ns, ids[IPC_SHM_IDS].ipcs_idr.idr_rt.xa_head);
	for (int level = 0; level < XA_LEVELS && (__u64)entry % 4 == XA_NODE_TAG; level++) {
		struct xa_node *node = (void *)(entry - XA_NODE_TAG);
		void **slots = (void **)__builtin_preserve_access_index(&node->slots);
		__u64 slot = (index >> BPF_CORE_READ(node, shift) % 32) % XA_SLOTS;
		bpf_probe_read_kernel(&entry, sizeof(entry), slots + slot);
	}

	struct shmid_kernel *segment = (void *)entry;
	return BPF_CORE_READ(segment, shm_perm.id) == id ? BPF_CORE_READ(segment, shm_segsz) : 0;
}

/* An id's low 15 bits are its index, or 24 if the kernel was booted with ipcmni_extend. */
static __always_inline __u64 segment_bytes(__u32 id)
{
	return segment_bytes_at(id % (1 << 15), (int)id)
		       ?: segment_bytes_at(id % (1 << 24), (int)id);
}
