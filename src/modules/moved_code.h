/* modules/moved_code.h: recognises a file's code that a process has replaced by a copy, as
 * huge-page loaders do. The file's other segments stay, and tell where its code belongs. */
#pragma once
#include "memory/maps.h"

/* Anonymous memory, a memfd or huge pages. */
bool moved_code_may_be_in(const struct map_entry *entry);

struct moved_code {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	const struct map_entry *home; /* another mapping of the file; NULL for the program's own */
};

/* For one of `maps`, which has struct map_entry. False if it holds no such code. */
bool moved_code_find(struct process *process, const GArray *maps, guint index,
		     struct moved_code *out);
