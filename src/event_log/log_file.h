/* event_log/log_file.h: a file in Sysprof's format, with every frame checked to be whole.
 * libsysprof-capture's reader cannot tell a cut file from a whole one. Private to this folder. */
#pragma once
#include <sysprof-capture.h>

#include "base/error.h"
#include "profile/event.h"

struct log_file {
	GMappedFile *mapping;
	GPtrArray *frames; /* those to replay, in the order for that */
	/* In a log of Sysprof's, the map, process and exit frames are here instead, by pid. */
	GHashTable *descriptions;
	bool is_ours;
	uint64_t start_ns; /* of the frames that a replay uses */
	uint64_t end_ns;
	int64_t wall_time_ns; /* at the start */
};

/* Close it whether or not this fails. */
int log_file_open(const char *path, struct error *err, struct log_file *file);
void log_file_close(struct log_file *file);

bool log_frame_is(const SysprofCaptureFrame *frame, const char *metadata_id);

bool log_file_recognises(const char *path);
