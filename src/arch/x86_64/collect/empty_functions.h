/* collect/empty_functions.h: functions that do nothing, each with a known first instruction. */
#pragma once
#include <stdint.h>

struct idle_code {
	uint8_t emulated[16];
	uint8_t stepped[16];
	uint8_t shared[16]; /* the same as the emulated one */
};

static const struct idle_code idle_code = {
	.emulated = { 0x53, 0x5b, 0xc3 },      /* push %rbx; pop %rbx; ret */
	.stepped = { 0x48, 0x85, 0xff, 0xc3 }, /* test %rdi, %rdi; ret */
	.shared = { 0x53, 0x5b, 0xc3 },
};
