/* gate/frames.h: how to unwind through a gate, whose code has no unwind tables. */
#pragma once
#include "heapwatch/rule.h"
#include "symbols/module_file.h"

/* By its name alone, which is enough to read it as one: a wrong rule only spoils a stack. */
bool gate_is_module(const struct module_file *file);

/* For the byte before a return address. A stack ends anywhere else in a gate. */
struct hw_rule gate_frame_rule(const struct module_file *file, uint64_t file_offset);
