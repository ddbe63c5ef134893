/* event_log/log_code.h: names an event log's addresses from the binaries on this machine.
 * Private to this folder. */
#pragma once
#include "event_log/log_file.h"
#include "profile/event.h"
#include "symbols/module_file.h"

struct log_code;

struct log_code *log_code_new(const struct debug_search *search);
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

/* Whether it is in the library that Sysprof preloads, which is part of the allocator. */
bool log_code_is_collector(const struct log_code *code, const struct frame *frame);

/* Sets the process's locations and names, and warns of binaries that are missing or changed.
 * `known` keeps the locations between snapshots of one profile. */
void log_code_name(struct log_code *code, const GArray *frames, GPtrArray *known,
		   struct process_snapshot *process);
