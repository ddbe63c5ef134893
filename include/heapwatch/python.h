/* heapwatch/python.h: what BPF is told of a process's CPython, and what it sends of its frames. */
#pragma once
#include "heapwatch/records.h"

#define HW_MAX_PYTHON_ENTRIES 256
#define HW_PYTHON_PIECE_BYTES 512
#define HW_MAX_PYTHON_NAME_BYTES 4096
#define HW_MAX_PYTHON_LINES_BYTES (512 << 10)

enum hw_python_text {
	HW_PYTHON_NAME,
	HW_PYTHON_FILE,
	HW_PYTHON_LINES,
	HW_PYTHON_TEXTS,
};

/* A frame, or else the end of the frames that one call of the interpreter's loop runs. */
struct hw_python_entry {
	__u64 code;	     /* a hash of the code object's contents; 0 for an end */
	__s32 offset_bytes;  /* in the bytecode; negative before the first instruction */
	__u32 stack_address; /* of an end: the low half of an address in that call's own frame */
};

/* Just before the hw_stack_record with the same id. Only `count` entries are sent. */
struct hw_python_stack_record {
	struct hw_header header;
	__u64 id;
	__u32 count;
	__u32 state;			     /* enum hw_walk */
	__u32 stack_pointers[HW_MAX_FRAMES]; /* the low halves, for the frames that BPF walked */
	struct hw_python_entry entries[HW_MAX_PYTHON_ENTRIES];
};

/* Before the first stack that has the code, in each generation. Only `bytes` of data are sent. */
struct hw_python_text_record {
	struct hw_header header;
	__u64 code;
	__s32 first_line;
	__u32 start; /* of this piece, in the text */
	__u16 bytes;
	__u8 text;	      /* enum hw_python_text */
	__u8 character_bytes; /* 1, 2 or 4 */
	__u16 is_last;
	__u16 is_cut; /* the rest could not be read */
	__u64 data[HW_PYTHON_PIECE_BYTES / 8];
};
