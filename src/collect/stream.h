/* collect/stream.h: records in the order of their times, for the drain to read. Embed one to be a
 * source of them. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "heapwatch/records.h"
#include "heapwatch/target.h"

/* How far a stream had been written. Only the stream knows what the positions mean. */
struct stream_mark {
	uint64_t positions[HW_MAX_RINGS];
};

typedef void record_fn(void *context, const struct hw_header *record, size_t bytes);

struct record_stream {
	/* Hands on at most `most` of the records that are there now, and returns how many. */
	uint32_t (*read)(struct record_stream *stream, uint32_t most, record_fn *on_record,
			 void *context);

	/* Any thread may take a mark. */
	struct stream_mark (*mark)(const struct record_stream *stream);
	bool (*has_passed)(const struct record_stream *stream, const struct stream_mark *mark);

	/* The drain says here how soundly it sleeps, as an enum hw_sleep. Writers wake it
	 * accordingly, by making one of the descriptors readable. */
	volatile uint32_t *sleep;
	const int *wake_fds;
	uint32_t wake_fd_count;
};
