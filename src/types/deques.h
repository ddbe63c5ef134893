/* types/deques.h: the chunks of a std::deque, and its map, which is the array that lists them. */
#pragma once
#include "types/container_search.h"

#define LEAST_DEQUE_MAP_SLOTS 8

/* The owner has the map and its size, and two iterators. */
enum {
	DEQUE_MAP,
	DEQUE_MAP_SLOTS,
	DEQUE_BEGIN,
	DEQUE_END = 6,
	DEQUE_OWNER_WORDS = 10
};
enum {
	DEQUE_ELEMENT,
	DEQUE_CHUNK,
	DEQUE_CHUNK_END,
	DEQUE_SLOT
};

static inline bool may_be_deque(const uint64_t *words)
{
	const uint64_t *begin = &words[DEQUE_BEGIN], *end = &words[DEQUE_END];

	return words[DEQUE_MAP_SLOTS] >= LEAST_DEQUE_MAP_SLOTS &&
	       end[DEQUE_SLOT] - words[DEQUE_MAP] < 8 * words[DEQUE_MAP_SLOTS] &&
	       begin[DEQUE_SLOT] >= words[DEQUE_MAP] && begin[DEQUE_SLOT] <= end[DEQUE_SLOT];
}

void deque_propose(struct container_search *search, const struct owner *owner);
