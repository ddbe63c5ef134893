/* runtimes/python/line_table.h: the line of a place in a code object's bytecode. */
#pragma once
#include "symbols/file_view.h"

/* 0 if the place has no line, or the table ends before it. */
uint32_t python_line_of(int minor, struct bytes table, int32_t first_line, int32_t offset_bytes);
