/* gate/patch.h: lists of struct gate_patch, in a process's memory.
 * No thread may run while they are written. A uprobe may come or go at any time. */
#pragma once
#include "gate/jump.h"

bool patches_apply(const GArray *patches, int memory);

/* Puts back the file's bytes wherever one of them is applied. The islands stay if one of `pcs`,
 * which are uint64_t or NULL for none, is on the way through them. */
bool patches_undo(const GArray *patches, int memory, const GArray *pcs);

bool patches_are_applied(const GArray *patches, int memory); /* going by the first site */
bool patches_have_islands(const GArray *patches);

/* Whether another tracer has a probe on a site, so that calls run the file's instruction. */
bool patches_are_bypassed(const GArray *patches, int memory);

/* Undoes them in `bytes`, which were read at the address. */
void patches_hide(const GArray *patches, uint64_t address, uint8_t *bytes, size_t length);
