/* runtimes/python/layout.h: where each supported version keeps its frames and code. */
#pragma once
#include "heapwatch/python_layout.h"
#include "symbols/file_view.h"

const struct hw_python_layout *python_layout(int minor);

/* From 3.13, _PyRuntime begins with the build's own offsets. True for older versions. */
bool python_layout_agrees(int minor, struct bytes runtime);
