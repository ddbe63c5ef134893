/* heapwatch/python_layout.h: where one version of CPython keeps what a stack needs. */
#pragma once
#include <linux/types.h>

/* Offsets in bytes. A member that the version lacks is 0. */
struct hw_python_layout {
	__u8 thread_id;
	__u8 thread_frame;  /* leads to the frame, or with `has_cframe` to a _PyCFrame */
	__u8 has_cframe;    /* 3.11 and 3.12 */
	__u8 cframe_frame;  /* its current frame */
	__u8 cframe_caller; /* only 3.11 needs the one before */

	__u8 frame_caller;
	__u8 frame_code;
	__u8 frame_position; /* a pointer into the bytecode, or with `index_bytes` an index */
	__u8 index_bytes;    /* to 3.10 */
	__u8 frame_is_entry; /* 3.11 */
	__u8 frame_owner;    /* from 3.11 */

	__u8 code_first_line;
	__u8 code_version;	   /* from 3.12 */
	__u8 code_first_traceable; /* from 3.11 */
	__u8 code_bytes;	   /* its fixed part; from 3.11 the bytecode follows */
	__u8 code_texts[3];	   /* by enum hw_python_text */

	__u8 ascii_data;
	__u8 compact_data;
};

struct hw_python {
	__u64 code_start; /* the interpreter's machine code */
	__u32 code_bytes;
	/* BPF's own: one more than the place among a thread's keys where it last found a state. */
	__u32 state_place;
	struct hw_python_layout layout;
	__u32 unused;
};
