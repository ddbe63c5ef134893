/* The C side of main.go. */
#pragma once

#define BLOCK_BYTES (1 << 20) /* so that every one is sampled */

void keep(void);
void call_back(void);
void call_back_in_thread(void);
