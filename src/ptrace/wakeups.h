/* ptrace/wakeups.h: records the system calls of the threads that the calling thread traces. */
#pragma once
#include "base/error.h"
#include "heapwatch/wakeup.h"

struct wakeups;

int wakeups_load(struct error *err, struct wakeups **out);
void wakeups_free(struct wakeups *wakeups); /* accepts NULL */

const volatile struct hw_latest_call *wakeups_latest_calls(const struct wakeups *wakeups);
