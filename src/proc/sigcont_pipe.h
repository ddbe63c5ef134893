/* proc/sigcont_pipe.h: a pipe that sends SIGCONT to a process when it is closed.
 * It does so also if heapwatch dies, and root needs no CAP_KILL for it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct sigcont_pipe;

struct sigcont_pipe *sigcont_pipe_open(uint32_t pid);		  /* or NULL */
void sigcont_pipe_close(struct sigcont_pipe *pipe, bool do_send); /* accepts NULL */
