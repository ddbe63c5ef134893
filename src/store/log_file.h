/* store/log_file.h: a file in Sysprof's format, with every frame checked to be whole.
 * libsysprof-capture's reader cannot tell a cut file from a whole one. Private to this folder. */
#pragma once
#include <sysprof-capture.h>

#include "base/error.h"
#include "model/snapshot.h"

struct log_file {
	GMappedFile *mapping;
	const SysprofCaptureFrame *first;
	const void *end;
	bool is_ours;
	uint64_t start_ns; /* of the frames that a replay uses */
	uint64_t end_ns;
	int64_t wall_time_ns; /* at the start */
};

/* Whether or not it fails, release `mapping` if it is set. */
int log_file_open(const char *path, struct error *err, struct log_file *file);

static inline const SysprofCaptureFrame *log_frame_next(const SysprofCaptureFrame *frame)
{
	return (const void *)((const char *)frame + frame->len);
}

bool log_frame_is(const SysprofCaptureFrame *frame, const char *metadata_id);
