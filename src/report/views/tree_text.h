/* report/views/tree_text.h: what the views that are trees have in common. */
#pragma once
#include "report/views/listing.h"

/* For a row with rows below it: as the user has set it, or else as `is_open_at_first` says. */
enum row_fold tree_fold(const struct listing *listing, uint64_t key, bool is_open_at_first);

/* Styled: the row's depth, and whether it is open. It leaves most of `width` for the name. */
char *tree_margin(const struct row *row, int width);
