/* symbols/line_cost.h: the memory that libdw will take for a line table, which it reads whole. */
#pragma once
#include "symbols/file_view.h"

struct line_cost {
	uint64_t kept_bytes;
	uint64_t passing_bytes; /* more, while it is read */
};

/* `table` begins with the table's header. Damage ends the count where it would end libdw's. */
struct line_cost line_cost_of(struct bytes table);
