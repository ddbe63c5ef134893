/* machine/signal_frame.h: the registers that the kernel saves on a stack for a signal handler. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

#define SIGNAL_FRAME_WORDS (REG_CSGSFS + 1) /* that it takes to tell one */
#define SIGNAL_FRAME_SP REG_RSP
#define SIGNAL_FRAME_IP REG_RIP

/* Goes by the segment registers, as they are saved for 64-bit code. */
static inline bool signal_frame_is_at(const uint64_t *words)
{
	return words[REG_CSGSFS] == 0x002b000000000033;
}
