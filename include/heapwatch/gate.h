/* heapwatch/gate.h: what the gate of --inject tells BPF.
 *
 * The gate has one probed instruction, the start of a function whose arguments are:
 *   1. the kind of record in the low half, and the gate's session in the high half
 *   2. the block
 *   3. its size
 *   4. where the program's return address is on the stack
 *   5. the program's frame pointer
 *   6. the block that a resize gave up, or 0
 * The base pointer is still the program's. */
#pragma once

/* Besides the kinds of enum hw_record_kind: a sample that the gate had no room for. */
#define HW_GATE_DROPPED 255
/* The sampled call at that place on the stack names the heap in argument 2. */
#define HW_GATE_IN_HEAP 254
/* A call about whole heaps: its `pointer`, `size` and `count` are arguments 2, 3 and 6. */
#define HW_GATE_HEAP_CALL 253
/* Its end: the `pointer` again, and the result in argument 6. */
#define HW_GATE_HEAP_RESULT 252
/* It has forgotten the block, to make room. */
#define HW_GATE_EVICTED 251

/* Above the kind: a block's enum hw_heaps, or an enum hw_heap_call. */
#define HW_GATE_DETAIL_SHIFT 8
/* Above that: the `shift` of the struct hw_pace that a block was sampled at. */
#define HW_GATE_PACE_SHIFT 16

/* An anonymous mapping ignores its offset. This one marks the gate's tables, which are not the
 * program's own memory. */
#define HW_GATE_MAP_OFFSET 0x68770000
