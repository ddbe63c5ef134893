/* heapwatch/gate.h: what the gate of --inject tells BPF.
 *
 * The gate has one probed instruction, the start of a function whose arguments are:
 *   1. the kind of record in the low half, and the gate's session in the high half
 *   2. the block
 *   3. its size
 *   4. where the program's return address is on the stack
 *   5. the program's frame pointer
 *   6. the block that a resize gave up, or 0 */
#pragma once

/* Besides the kinds of enum hw_record_kind: a sample that the gate had no room for. */
#define HW_GATE_DROPPED 255

/* An anonymous mapping ignores its offset. This one marks the gate's tables, which are not the
 * program's own memory. */
#define HW_GATE_MAP_OFFSET 0x68776000
