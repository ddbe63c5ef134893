/* gate/wrappers.h: the code that takes the place of pymalloc's functions in Python's tables. */
#pragma once
#include "gate/stub.h"

/* Emits a wrapper for each of the `originals`, and sets `wrappers`. */
void wrappers_emit(struct stub_writer *writer, bool has_one_gil, struct gate_wrapping *wrapping);
