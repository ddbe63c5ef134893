/* capture/calibrate_x86_64.h: functions that do nothing, each with a known first instruction. */
#pragma once

#define URETPROBE_SYSCALL 335

void emulated_function(void);
void stepped_function(void);
void returning_function(void); /* emulated too; it also gets a return probe */
