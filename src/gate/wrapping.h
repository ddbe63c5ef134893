/* gate/wrapping.h: the pointers to pymalloc in a process's memory, which can lead to a gate.
 *
 * Only pymalloc's own functions are replaced, each by a wrapper that ends in that function whatever
 * the state of the gate. So any mix of old and new pointers works, as does a copy of them that the
 * program keeps. Where a hook such as tracemalloc is in a table, the pointers are in its copy. */
#pragma once
#include "gate/layout.h"
#include "runtimes/python/pymalloc.h"

/* For an interpreter that has pymalloc's malloc at that address. It has no wrappers yet. */
struct gate_wrapping wrapping_at(const struct pymalloc *pymalloc, uint64_t malloc_address);

enum wrapping_state {
	WRAPPING_NOT_LOADED, /* the loader has yet to fill in the tables */
	WRAPPING_BARE,	     /* some calls go straight to pymalloc */
	WRAPPING_APPLIED,
	WRAPPING_ELSEWHERE, /* another allocator, or a hook that does not show what it calls */
};

enum wrapping_state wrapping_state(const struct gate_wrapping *wrapping, int memory);

/* Some bytes of pymalloc, which change if another file takes the interpreter's place. */
uint64_t wrapping_code_sample(const struct gate_wrapping *wrapping, int memory);

/* Whether one of `pcs`, which are uint64_t, may be halfway through copying a pointer. */
bool wrapping_may_tear(const struct gate_wrapping *wrapping, int memory, const GArray *pcs);

/* No thread may run meanwhile. Each changes only the pointers that it knows. */
void wrapping_apply(const struct gate_wrapping *wrapping, int memory, const GArray *maps);
bool wrapping_undo(const struct gate_wrapping *wrapping, int memory);
