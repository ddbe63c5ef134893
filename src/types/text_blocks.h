/* types/text_blocks.h: telling text from other bytes. */
#pragma once
#include "memory/memory_view.h"

#define TEXT_HEAD_BYTES 64

/* Whether about half of the block or more is text, by its start and its middle. `head` has its
 * first TEXT_HEAD_BYTES, or all of it and a word to spare. The view's buffer is kept. */
bool text_fills_block(const struct memory_view *memory, struct span block, const uint8_t *head);

/* The first text near the start of a block, or NULL. Release it with g_free. */
char *text_in_block(const struct memory_view *memory, struct span block);

/* How many bytes at the start are printable UTF-8. */
size_t text_bytes(const uint8_t *bytes, size_t count);
