/* top/pages.h: the pages about a listing. Each is in a file named page_*.c. */
#pragma once
#include "top/screen.h"

extern const struct page stack_page, summary_page;
