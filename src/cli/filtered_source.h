/* cli/filtered_source.h: another source's snapshots, after --focus and --ignore. */
#pragma once
#include "snapshot/source.h"

struct filtered_source {
	struct source source;
	struct source *inner;
	GRegex *focus;
	GRegex *ignore;
};

/* It borrows all three. */
struct filtered_source filtered_source(struct source *inner, GRegex *focus, GRegex *ignore);
