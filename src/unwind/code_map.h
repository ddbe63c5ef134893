/* unwind/code_map.h: which file is mapped executable where, in one process.
 * Changes carry the time at which they happened and may be applied out of order: the later wins. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

struct module;

struct code_range {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t time_ns;
	struct module *module; /* the caller's own */
};

struct code_map;

struct code_map *code_map_new(void);
void code_map_free(struct code_map *map);
DEFINE_AUTO(struct code_map, code_map_free)

enum code_change {
	CODE_KNOWN,    /* already there, or since replaced */
	CODE_ADDED,    /* where there was none */
	CODE_REPLACED, /* some address now means other code */
};

enum code_change code_map_add(struct code_map *map, const struct code_range *range);
void code_map_remove(struct code_map *map, uint64_t start, uint64_t end, uint64_t time_ns);

/* NULL if there is none. Valid until the next change. */
const struct code_range *code_map_find(const struct code_map *map, uint64_t address);
