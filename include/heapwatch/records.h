/* heapwatch/records.h: what crosses the ring. */
#pragma once
#include "heapwatch/unwind.h"

#define HW_MAX_FRAMES 256
#define HW_CHUNK_BYTES 512
#define HW_MAX_PATH 1024
#define HW_MAX_RINGS 8

/* Such an id names one unfinished stack, and is never used again. */
#define HW_ONE_OFF (1ULL << 63)

/* A thread's copy of its stack refers to earlier ones for no longer than this. */
#define HW_WHOLE_COPY_NS 100000000ULL

enum hw_record_kind {
	HW_ALLOC,	    /* hw_block_record */
	HW_RESIZED,	    /* hw_block_record */
	HW_FREE,	    /* hw_address_record */
	HW_RELEASE,	    /* hw_address_record */
	HW_RESIZED_AWAY,    /* hw_address_record */
	HW_RESIZE_FAILED,   /* hw_address_record */
	HW_MAP,		    /* hw_block_record */
	HW_UNMAP,	    /* hw_unmap_record */
	HW_REMAP,	    /* hw_remap_record */
	HW_TOUCH,	    /* hw_block_record: a page, and the bytes that it stands for */
	HW_TOUCH_AGAIN,	    /* hw_address_record: an earlier sample's page is new again */
	HW_HEAP,	    /* hw_heap_record */
	HW_STACK_CHUNK,	    /* hw_chunk_record; before the unfinished stack that it belongs to */
	HW_STACK_UNCHANGED, /* hw_unchanged_record; in place of such chunks */
	HW_STACK,	    /* hw_stack_record; after the first record that uses its id */
	HW_PYTHON_TEXT,	    /* see heapwatch/python.h, as for the next */
	HW_PYTHON_STACK,
	HW_CODE, /* hw_code_record */
	HW_HALT, /* a bare hw_header, with no slot; see heapwatch/guard.h */
	HW_FORK, /* hw_task_record, as are the rest */
	HW_EXEC,
	HW_THREAD_EXIT,
	HW_EXIT,
};

/* An HW_MAP record has it in the low bits of its address, which is that of a page. */
enum hw_mapping_kind {
	HW_MAPPING_ANONYMOUS,
	HW_MAPPING_BREAK,
	HW_MAPPING_SHARED,
	HW_MAPPING_MEMFD,
	HW_MAPPING_SYSTEM_V,
	HW_MAPPING_TMPFS,
	HW_MAPPING_FILE,
	HW_MAPPING_KINDS,
};
#define HW_MAPPING_KIND_MASK 7ULL

/* The tracepoints of a task's life. */
enum hw_task_event {
	HW_TASK_FORK,
	HW_TASK_EXEC,
	HW_TASK_EXIT,
	HW_TASK_EVENTS,
};

struct hw_header {
	__u64 kind : 8;
	__u64 slot : 11;
	__u64 sample_shift : 5; /* of a block: see struct hw_pace */
	__u64 cpu : 16;
	__u64 tid : 24;
	__u64 time_ns;
};
_Static_assert(sizeof(struct hw_header) == 16, "no padding");

struct hw_address_record {
	struct hw_header header;
	__u64 address;
};

struct hw_block_record {
	struct hw_header header;
	__u64 address;
	__u64 size_bytes;
	__u64 stack_id;
};

struct hw_unmap_record {
	struct hw_header header; /* stamped when the call began */
	__u64 address;
	__u64 size_bytes; /* 0 for shmdt, which gives none */
	__u64 had_code;
};

struct hw_remap_record {
	struct hw_block_record block;
	__u64 old_address;
	__u64 old_size_bytes;
	__u64 old_time_ns;
};

struct hw_heap_record {
	struct hw_header header;
	__u64 change; /* enum hw_heap_change */
	__u64 heap;
	__u64 other;
};

struct hw_chunk_record {
	struct hw_header header;
	__u64 stack_id;
	__u64 address;
	__u64 hash;
	__u64 words[HW_CHUNK_BYTES / 8];
};

/* Adjacent chunks that are as they were in the thread's last copy. */
struct hw_unchanged_record {
	struct hw_header header;
	__u64 stack_id;
	__u64 end;
	__u64 chunks;
	__u64 hash_sum;
};

/* Only `depth` frames are sent. */
struct hw_stack_record {
	struct hw_header header;
	__u64 id;
	__u32 generation;
	__u16 depth;
	__u16 state;	     /* enum hw_walk */
	struct hw_regs regs; /* where an unfinished walk goes on; its pc is not among the frames */
	__u64 frames[HW_MAX_FRAMES];
};

/* Enough to tell one file from another, and from itself rewritten. */
struct hw_file_id {
	__u64 inode;
	__u64 size_bytes;
	__u64 modified_ns;
};

/* Only `names_bytes` of the names are sent. */
struct hw_code_record {
	struct hw_header header;
	__u64 start;
	__u64 end;
	__u64 file_offset;
	struct hw_file_id file;
	__u64 names_bytes;
	char names[HW_MAX_PATH + 256]; /* the path's parts, last first, each ending in NUL */
};

struct hw_task_record {
	struct hw_header header;
	__u32 number; /* a fork: the child's pid. An exec: the new image. */
	/* An exec: it was not the main thread's. A thread's exit: the process goes on. */
	__u32 alone;
	char name[16];
};
