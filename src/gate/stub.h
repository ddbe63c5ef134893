/* gate/stub.h: the code that one patch leads to. */
#pragma once
#include "allocators/redirect.h"
#include "gate/layout.h"
#include "machine/emit.h"

#define STUB_ALIGNMENT 64

struct stub_writer {
	struct emitter out; /* which starts with the header */
	struct gate_header header;
	GArray *patches;       /* struct gate_patch */
	uint64_t file_address; /* where the start of the allocator's file would be */

	/* Only a function that throws needs these. */
	const struct springboard *springboard;
	uint64_t springboard_address;
};

/* False if the function's first instructions cannot be copied. */
bool stub_emit(struct stub_writer *writer, const struct redirect *function);
