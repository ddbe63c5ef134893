/* core/first_page.h: the first page of a program or library. A core has it so that the file can be
 * told from another build. Private to this folder. */
#pragma once
#include <elf.h>

#include "symbols/file_view.h"

bool first_page_is_elf(struct bytes page);

struct bytes first_page_build_id(struct bytes page); /* part of the page, or empty */

/* The build id, or else the program headers; empty if the page has neither. Part of the page. */
struct bytes first_page_identity(struct bytes page);

/* The PF_* flags of the segment that is loaded `distance` bytes after the page; 0 if none is. */
uint32_t first_page_flags_at(struct bytes page, uint64_t distance);
