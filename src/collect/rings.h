/* collect/rings.h: reads the kernel's rings as one stream, in which a record never comes before
 * one that was complete when it was stamped. Each thread of a target keeps to one ring. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "heapwatch/records.h"

struct rings;

/* How far each ring had been written. */
struct rings_mark {
	uint64_t positions[HW_MAX_RINGS];
};

/* Maps the rings behind these descriptors. NULL, with errno set, on failure. */
struct rings *rings_map(const int *fds, uint32_t count, uint64_t bytes_each);
void rings_free(struct rings *rings);

typedef void record_fn(void *context, const struct hw_header *record, size_t bytes);

/* Hands on at most `most` of the records that are there now, and returns how many it took. */
uint32_t rings_read(struct rings *rings, uint32_t most, record_fn *on_record, void *context);

/* Any thread may call this one. */
struct rings_mark rings_mark(const struct rings *rings);
bool rings_have_passed(const struct rings *rings, const struct rings_mark *mark);
