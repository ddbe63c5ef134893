/* event_log/log_format.h: what heapwatch adds to Sysprof's format, as metadata frames that other
 * readers skip. docs/event-logs.md gives each one's text. Private to this folder. */
#pragma once

#define LOG_BEGIN "heapwatch.begin"
#define LOG_FINISH "heapwatch.finish"
#define LOG_PROGRAM "heapwatch.program"
#define LOG_BUILD "heapwatch.build"
#define LOG_THREAD "heapwatch.thread"
#define LOG_MEMORY "heapwatch.memory"
#define LOG_MAPPING "heapwatch.mapping"
#define LOG_LOSS "heapwatch.loss"
#define LOG_WARNING "heapwatch.warning"
#define LOG_END "heapwatch.end"
#define LOG_VERSION 1
#define LOG_LONGEST_TEXT 4096 /* bytes of a path, a command line or a warning */

/* The whole backtrace of a free that begins a resize. */
#define LOG_RESIZING 3

/* The first number of LOG_MAPPING. */
enum {
	LOG_MAP,
	LOG_UNMAP,
	LOG_REMAP,
};
