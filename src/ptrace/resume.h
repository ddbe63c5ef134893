/* ptrace/resume.h: every place at which a held process will go on running: where each thread is,
 * and where each signal handler that is under way will return to. */
#pragma once
#include "ptrace/hold.h"

/* Addresses, as uint64_t. Some may be of handlers that have returned, and then mean nothing. */
GArray *resume_points(const struct hold *hold);
