/* symbols/file_view.h: a mapping, for reading, of a file that someone else may change or truncate.
 *
 * What the file loses reads as zeros instead of raising SIGBUS, provided that the reading thread
 * does not block that signal. Zeros also follow the last byte, so a string always ends. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct bytes {
	const uint8_t *data; /* NULL if there are none; not aligned */
	size_t size;
};

/* Empty if the file cannot be mapped. The descriptor may be closed afterwards. */
struct bytes file_view_open(int fd);
void file_view_close(struct bytes view); /* accepts an empty view */

/* Takes the pages that were read out of heapwatch's resident set. The view stays valid. */
void file_view_drop_pages(struct bytes view);

/* Empty unless all of the part lies within the whole. */
static inline struct bytes bytes_slice(struct bytes whole, uint64_t offset, uint64_t size)
{
	if (size == 0 || offset > whole.size || size > whole.size - offset)
		return (struct bytes){ 0 };
	return (struct bytes){ whole.data + offset, size };
}

static inline struct bytes bytes_from(struct bytes whole, uint64_t offset)
{
	return bytes_slice(whole, offset, whole.size - offset);
}

/* False, with `out` left alone, unless all of the part lies within the whole. */
static inline bool bytes_copy(struct bytes whole, uint64_t offset, void *out, size_t size)
{
	struct bytes part = bytes_slice(whole, offset, size);
	if (part.data)
		memcpy(out, part.data, size);
	return part.data;
}
