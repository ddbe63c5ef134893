/* event_log/log_code.h: finds the files behind an event log's addresses on this machine.
 * Private to this folder. */
#pragma once
#include "event_log/log_file.h"
#include "modules/modules.h"
#include "profile/event.h"

struct log_code *log_code_new(struct modules *modules);
void log_code_free(struct log_code *code);

struct log_range {
	const SysprofCaptureMap *map;
	uint32_t module;
};

/* The build id may be NULL. */
struct log_range log_code_add(struct log_code *code, const SysprofCaptureMap *map,
			      const char *build_id);

/* Later ranges hide earlier ones. */
struct frame log_code_frame(const GArray *ranges, uint64_t address);

/* Opens the files that the frames are in, and warns of those that are missing or changed. */
void log_code_open(struct log_code *code, const GArray *frames, GArray *warnings);
