/* ptrace/loading.h: tells when a tracee's dynamic loader has mapped its libraries, and has run no
 * constructor yet.
 *
 * A loader relocates only when everything is mapped, and then makes the relocated data read-only.
 * It does that last for the program and for itself, which the kernel mapped. An LD_AUDIT module is
 * loaded, relocated and run before all that. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

struct loading;

/* For a tracee that has stopped at its exec. NULL if its program loads nothing. */
struct loading *loading_begin(uint32_t pid);
void loading_free(struct loading *loading); /* accepts NULL */
DEFINE_AUTO(struct loading, loading_free)

/* For each of its stops at a system call from then on. */
bool loading_is_done(struct loading *loading);
