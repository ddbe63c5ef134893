/* symbols/jit_ranges.h: disjoint address ranges that can be overwritten between searches. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct jit_ranges;

struct jit_ranges *jit_ranges_new(void);
void jit_ranges_free(struct jit_ranges *ranges);
void jit_ranges_clear(struct jit_ranges *ranges);
size_t jit_ranges_count(const struct jit_ranges *ranges);

/* `end` is exclusive and above `start`. Earlier ranges keep only what lies outside the new one.
 * True if any of them lost something. */
bool jit_ranges_put(struct jit_ranges *ranges, uint64_t start, uint64_t end, uint32_t value);
uint32_t jit_ranges_find(const struct jit_ranges *ranges, uint64_t address); /* 0 if none */
