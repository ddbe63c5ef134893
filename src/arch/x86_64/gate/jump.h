/* gate/jump.h: the jumps that lead from a function to its stub, and how they share an instruction
 * with another tracer's uprobe. A uprobe writes only the first byte, so a patch keeps that byte
 * where it can. */
#pragma once
#include "gate/stub.h"

#define JUMP_REACH_BYTES (2ULL << 30)
#define JUMP_REACH_TEXT "2 GiB"
#define GATE_PATCH_BYTES 6

/* The islands of a site come before it, and each before the one that leads to it. */
struct gate_patch {
	uint64_t address;
	uint8_t length;
	uint8_t is_site; /* so its first byte is where a uprobe can be; otherwise an island */
	uint8_t original[GATE_PATCH_BYTES];
	uint8_t jump[GATE_PATCH_BYTES];
	uint8_t padding[2];
};

/* Adds the patches for the islands and the site. A jump that cannot reach marks the emitter. */
void jumps_add(struct stub_writer *writer, const struct redirect *function, uint64_t stub);

static inline bool patch_is_valid(const struct gate_patch *patch)
{
	return patch->length >= 2 && patch->length <= GATE_PATCH_BYTES;
}

/* How many bytes at its start it never writes. */
static inline size_t patch_kept_bytes(const struct gate_patch *patch)
{
	return patch->is_site && patch->jump[0] == patch->original[0];
}

/* Whether it is applied in `bytes`, with or without a uprobe on top. */
static inline bool patch_is_in(const struct gate_patch *patch, const uint8_t *bytes)
{
	size_t first = patch->is_site != 0;
	return memcmp(bytes + first, patch->jump + first, patch->length - first) == 0;
}

/* If so, how many bytes at its start are a uprobe's. */
static inline size_t patch_probed_bytes(const struct gate_patch *patch, const uint8_t *bytes)
{
	return bytes[0] != patch->jump[0];
}
