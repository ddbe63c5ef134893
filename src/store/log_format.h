/* store/log_format.h: what heapwatch adds to Sysprof's format, as metadata frames that other
 * readers skip. Each text is the program's number in the log, more numbers, and perhaps a name.
 * Private to this folder. */
#pragma once

#define LOG_BEGIN "heapwatch.begin"	/* LOG_VERSION; the first frame */
#define LOG_FINISH "heapwatch.finish"	/* the last frame */
#define LOG_PROGRAM "heapwatch.program" /* from_start, min and max size; before a process frame */
#define LOG_BUILD "heapwatch.build"	/* the build id of the map frame that follows */
#define LOG_THREAD "heapwatch.thread"	/* tid, exited, name */
#define LOG_MEMORY "heapwatch.memory"	/* rss and anonymous bytes */
#define LOG_LOSS "heapwatch.loss"	/* allocs, frees, uncertain_before_ns */
#define LOG_END "heapwatch.end"		/* end reason, status + 1, comm */
#define LOG_VERSION 1

/* A backtrace has return addresses. If it is incomplete, its last word is an enum stack_end. */
