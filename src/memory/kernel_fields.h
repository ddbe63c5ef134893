/* memory/kernel_fields.h: the fields that a kernel_view can find, each by its struct and its path
 * there. An empty path gives the struct's size. No one kernel has them all. */
#pragma once

#define KERNEL_FIELDS(FIELD)                                                                       \
	FIELD(ARRAY_PER_CPU, "bpf_array", "pptrs")                                                 \
	FIELD(TASK_FLAGS, "task_struct", "flags")                                                  \
	FIELD(TASK_MEMORY, "task_struct", "mm")                                                    \
	FIELD(TASK_FILES, "task_struct", "files")                                                  \
	FIELD(TASK_SIGNAL, "task_struct", "signal")                                                \
	FIELD(TASK_PID_LINK, "task_struct", "pid_links")                                           \
	FIELD(TASK_THREAD_LINK, "task_struct", "thread_node")                                      \
	FIELD(TASK_PENDING, "task_struct", "pending.list")                                         \
	FIELD(TASK_DELIVERING, "task_struct", "last_siginfo")                                      \
	FIELD(TASK_SIGNAL_STACK, "task_struct", "sas_ss_sp")                                       \
	FIELD(TASK_ROBUST_LIST, "task_struct", "robust_list")                                      \
	FIELD(TASK_FUTEX_ROBUST_LIST, "task_struct", "futex.robust_list")                          \
	FIELD(TASK_TID_ADDRESS, "task_struct", "clear_child_tid")                                  \
	FIELD(TASK_URING, "task_struct", "io_uring")                                               \
	FIELD(TASK_WORKER, "task_struct", "worker_private")                                        \
	FIELD(SIGNAL_THREADS, "signal_struct", "thread_head")                                      \
	FIELD(SIGNAL_PENDING, "signal_struct", "shared_pending.list")                              \
	FIELD(QUEUED_LINK, "sigqueue", "list")                                                     \
	FIELD(QUEUED_INFO, "sigqueue", "info")                                                     \
	FIELD(FILES_TABLE, "files_struct", "fdt")                                                  \
	FIELD(TABLE_FILES, "fdtable", "fd")                                                        \
	FIELD(FILE_INODE, "file", "f_inode")                                                       \
	FIELD(FILE_PRIVATE, "file", "private_data")                                                \
	FIELD(INODE_SUPER, "inode", "i_sb")                                                        \
	FIELD(SUPER_MAGIC, "super_block", "s_magic")                                               \
	FIELD(PROC_INODE, "proc_inode", "vfs_inode")                                               \
	FIELD(PROC_PID, "proc_inode", "pid")                                                       \
	FIELD(PID_TASKS, "pid", "tasks")                                                           \
                                                                                                   \
	FIELD(MQUEUE_INODE, "mqueue_inode_info", "vfs_inode")                                      \
	FIELD(MQUEUE_OWNER, "mqueue_inode_info", "notify_owner")                                   \
	FIELD(MQUEUE_VALUE, "mqueue_inode_info", "notify.sigev_value")                             \
	FIELD(MQUEUE_HOW, "mqueue_inode_info", "notify.sigev_notify")                              \
	FIELD(MQUEUE_COOKIE, "mqueue_inode_info", "notify_cookie")                                 \
	FIELD(PACKET_DATA, "sk_buff", "data")                                                      \
                                                                                                   \
	FIELD(MEMORY_AIO, "mm_struct", "ioctx_table")                                              \
	FIELD(AIO_TABLE_COUNT, "kioctx_table", "nr")                                               \
	FIELD(AIO_TABLE, "kioctx_table", "table")                                                  \
	FIELD(AIO_RING, "kioctx", "mmap_base")                                                     \
	FIELD(AIO_RING_BYTES, "kioctx", "mmap_size")                                               \
	FIELD(AIO_ACTIVE, "kioctx", "active_reqs")                                                 \
	FIELD(AIO_USES_PER_CPU, "kioctx", "reqs.percpu_count_ptr")                                 \
	FIELD(AIO_USES, "kioctx", "reqs.data")                                                     \
	FIELD(USES_COUNT, "percpu_ref_data", "count")                                              \
	FIELD(AIO_REQUEST_LINK, "aio_kiocb", "ki_list")                                            \
	FIELD(AIO_REQUEST_EVENT, "aio_kiocb", "ki_res")                                            \
                                                                                                   \
	FIELD(SUBMITTER_USES, "io_uring_task", "inflight.count")                                   \
	FIELD(SUBMITTER_USES_PER_CPU, "io_uring_task", "inflight.counters")                        \
	FIELD(SUBMITTER_SPARE_USES, "io_uring_task", "cached_refs")                                \
	FIELD(SUBMITTER_RINGS, "io_uring_task", "registered_rings")                                \
	FIELD(SUBMITTER_READY_LIST, "io_uring_task", "task_list.first")                            \
	FIELD(SUBMITTER_READY_QUEUE, "io_uring_task", "task_head")                                 \
	FIELD(SUBMITTER_QUEUE_STUB, "io_uring_task", "task_list.stub")                             \
	FIELD(SUBMITTER_POOL, "io_uring_task", "io_wq")                                            \
	FIELD(POOL_QUEUES, "io_wq", "acct")                                                        \
	FIELD(POOL_QUEUE_BYTES, "io_wq_acct", "")                                                  \
	FIELD(POOL_QUEUE_FIRST, "io_wq_acct", "work_list.first")                                   \
	FIELD(POOL_NODES, "io_wq", "wqes")                                                         \
	FIELD(NODE_QUEUES, "io_wqe", "acct")                                                       \
	FIELD(NODE_QUEUE_BYTES, "io_wqe_acct", "")                                                 \
	FIELD(NODE_QUEUE_FIRST, "io_wqe_acct", "work_list.first")                                  \
	FIELD(WORKER_WORK, "io_worker", "cur_work")                                                \
	FIELD(RING_FLAGS, "io_ring_ctx", "flags")                                                  \
	FIELD(RING_SHARED, "io_ring_ctx", "rings")                                                 \
	FIELD(RING_SQES, "io_ring_ctx", "sq_sqes")                                                 \
	FIELD(RING_SQ_ENTRIES, "io_ring_ctx", "sq_entries")                                        \
	FIELD(RING_CQ_ENTRIES, "io_ring_ctx", "cq_entries")                                        \
	FIELD(RING_CQ_TAIL, "io_ring_ctx", "cached_cq_tail")                                       \
	FIELD(RING_POLLS, "io_ring_ctx", "cancel_table.hbs")                                       \
	FIELD(RING_POLL_BITS, "io_ring_ctx", "cancel_table.hash_bits")                             \
	FIELD(RING_LOCKED_POLLS, "io_ring_ctx", "cancel_table_locked.hbs")                         \
	FIELD(RING_LOCKED_POLL_BITS, "io_ring_ctx", "cancel_table_locked.hash_bits")               \
	FIELD(RING_TIMEOUTS, "io_ring_ctx", "timeout_list")                                        \
	FIELD(RING_LINKED_TIMEOUTS, "io_ring_ctx", "ltimeout_list")                                \
	FIELD(RING_WAITS, "io_ring_ctx", "waitid_list")                                            \
	FIELD(RING_FUTEXES, "io_ring_ctx", "futex_list")                                           \
	FIELD(RING_COMMANDS, "io_ring_ctx", "cancelable_uring_cmd")                                \
	FIELD(RING_DEVICE_LIST, "io_ring_ctx", "iopoll_list.first")                                \
	FIELD(RING_DEVICE_RING, "io_ring_ctx", "iopoll_list.next")                                 \
	FIELD(RING_READY_LIST, "io_ring_ctx", "work_llist")                                        \
	FIELD(RING_RETRY_LIST, "io_ring_ctx", "retry_llist")                                       \
	FIELD(RING_READY_QUEUE, "io_ring_ctx", "work_head")                                        \
	FIELD(RING_QUEUE_STUB, "io_ring_ctx", "work_list.stub")                                    \
	FIELD(RING_DEFERRED, "io_ring_ctx", "defer_list")                                          \
	FIELD(RING_OVERFLOW, "io_ring_ctx", "cq_overflow_list")                                    \
	FIELD(SHARED_SQ_HEAD, "io_rings", "sq.head")                                               \
	FIELD(SHARED_SQ_TAIL, "io_rings", "sq.tail")                                               \
	FIELD(SHARED_CQ_HEAD, "io_rings", "cq.head")                                               \
	FIELD(SHARED_CQES, "io_rings", "cqes")                                                     \
	FIELD(BUCKET_BYTES, "io_hash_bucket", "")                                                  \
	FIELD(BUCKET_LIST, "io_hash_bucket", "list")                                               \
	FIELD(TIMEOUT_LINK, "io_timeout", "list")                                                  \
	FIELD(DEFERRED_LINK, "io_defer_entry", "list")                                             \
	FIELD(DEFERRED_REQUEST, "io_defer_entry", "req")                                           \
	FIELD(OVERFLOW_LINK, "io_overflow_cqe", "list")                                            \
	FIELD(OVERFLOW_DATA, "io_overflow_cqe", "cqe.user_data")                                   \
	FIELD(REQUEST_DATA, "io_kiocb", "cqe.user_data")                                           \
	FIELD(REQUEST_TASK, "io_kiocb", "task")                                                    \
	FIELD(REQUEST_SUBMITTER, "io_kiocb", "tctx")                                               \
	FIELD(REQUEST_NEXT, "io_kiocb", "link")                                                    \
	FIELD(REQUEST_HASH_LINK, "io_kiocb", "hash_node")                                          \
	FIELD(REQUEST_READY_LINK, "io_kiocb", "io_task_work.node")                                 \
	FIELD(REQUEST_DEVICE_LIST_LINK, "io_kiocb", "comp_list")                                   \
	FIELD(REQUEST_DEVICE_RING_LINK, "io_kiocb", "iopoll_node")                                 \
	FIELD(REQUEST_WORK, "io_kiocb", "work")                                                    \
	FIELD(REQUEST_WORK_LINK, "io_kiocb", "work.list")

#define AS_KERNEL_FIELD(name, type, path) K_##name,
enum kernel_field {
	KERNEL_FIELDS(AS_KERNEL_FIELD) KERNEL_FIELD_COUNT
};
