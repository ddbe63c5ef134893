/* collect/rings.h: reads the kernel's rings as one stream, in which a record never comes before
 * one that was complete when it was stamped. Each thread of a target keeps to one ring. */
#pragma once
#include "collect/stream.h"

/* Maps the rings behind these descriptors, which must outlive the stream. NULL, with errno set, on
 * failure. */
struct record_stream *rings_map(const int *fds, uint32_t count, uint64_t bytes_each,
				volatile uint32_t *sleep);
void rings_free(struct record_stream *stream);
