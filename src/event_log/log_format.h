/* event_log/log_format.h: what heapwatch adds to Sysprof's format, as metadata frames that other
 * readers skip. docs/event-logs.md gives each one's text. Private to this folder. */
#pragma once
#include "profile/event.h"

#define LOG_BEGIN "heapwatch.begin"
#define LOG_FINISH "heapwatch.finish"
#define LOG_PROGRAM "heapwatch.program"
#define LOG_BUILD "heapwatch.build"
#define LOG_SYMBOL "heapwatch.symbol"
#define LOG_THREAD "heapwatch.thread"
#define LOG_MEMORY "heapwatch.memory"
#define LOG_MAPPING "heapwatch.mapping"
#define LOG_OLDER "heapwatch.older"
#define LOG_RESIDENT "heapwatch.resident"
#define LOG_LOSS "heapwatch.loss"
#define LOG_PAUSE "heapwatch.pause"
#define LOG_KIND "heapwatch.kind"
#define LOG_SHARE "heapwatch.share"
#define LOG_LOOK "heapwatch.look"
#define LOG_WARNING "heapwatch.warning"
#define LOG_END "heapwatch.end"
#define LOG_VERSION 1
#define LOG_LONGEST_TEXT 4096 /* bytes of a path, a command line or a warning */

/* The whole backtrace of a free that begins a resize. */
#define LOG_RESIZING 3

/* By the first number of LOG_MAPPING, modulo their count. The quotient is its enum mapping_kind. */
static const enum event_kind log_mapping_kinds[] = { EVENT_MAP, EVENT_UNMAP, EVENT_REMAP };
