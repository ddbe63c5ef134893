/* symbols/address_map.h: from an address to the last range added that covers it.
 * Add all ranges, seal the map, then search it. */
#pragma once
#include <stdint.h>

#define ADDRESS_UNMAPPED UINT32_MAX

/* The most that a range takes, which is while the map is sealed; and what it takes afterwards. */
#define RANGE_PEAK_BYTES 80
#define RANGE_KEPT_BYTES 24

struct address_map;

struct address_map *address_map_new(void);
void address_map_free(struct address_map *map); /* accepts NULL */

/* `end` is exclusive. Empty ranges, and any past the first 16 million, are ignored. */
void address_map_add(struct address_map *map, uint64_t start, uint64_t end, uint32_t value);
void address_map_seal(struct address_map *map);
uint32_t address_map_find(const struct address_map *map, uint64_t address);
