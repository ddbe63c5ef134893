/* top/pace.h: the wait between one snapshot and the next. */
#pragma once
#include "snapshot/source.h"

/* Waits for the interval, or until the source ends. True if `stop_fd` became readable first. */
bool pace_wait(const struct source *source, int stop_fd, uint64_t interval_ns);
