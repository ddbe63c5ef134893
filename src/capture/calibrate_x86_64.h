/* capture/calibrate_x86_64.h: functions that do nothing, each with a known first instruction. */
#pragma once

void emulated_function(void);
void stepped_function(void);
void shared_function(void); /* the same as the emulated one */
