/* ptrace/pending_detach.h: tracees that could not be let go yet, because they had not stopped.
 * Like tracees, they belong to the calling thread. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

void pending_detach_add(uint32_t tid, bool may_reap);
bool pending_detach_has(uint32_t tid);
void pending_detach_release(void); /* call it now and then */
