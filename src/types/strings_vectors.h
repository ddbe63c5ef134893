/* types/strings_vectors.h: the blocks that a std::string or a std::vector owns. */
#pragma once
#include "types/container_search.h"

#define STRING_OWNER_WORDS 4 /* the last is unused in a long string */
#define LEAST_STRING_CAPACITY 16

/* An owner's first word is the start of `block`, and its three words are in a possible order: the
 * characters, length and capacity of a string, or the begin, end and limit of a vector. */
void string_propose(struct container_search *search, const struct owner *owner, uint32_t block);
void vector_propose(struct container_search *search, const struct owner *owner, uint32_t block);

/* Reads a block that has a NOTE_STRING or a NOTE_VECTOR, and clears the note. */
void settle_proposal(struct container_search *search, uint32_t block);
