/* proc/auxv.h: what the kernel told a program at its start. */
#pragma once
#include <stdint.h>

/* The value of an AT_ key, or 0. */
uint64_t auxv_find(uint32_t tid, uint64_t key);
