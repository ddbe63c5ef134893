/* core/pages.h: finds the pages of a core that are not all zeros. A core has zeros for the pages
 * that the process never touched. Private to this folder. */
#pragma once
#include "core/segments.h"
#include "memory/memory_view.h"

/* Fills in the view's runs and resident pages, and its regions' file_page_bytes. */
void core_pages_find(const struct core_segments *segments, struct memory_view *memory);
