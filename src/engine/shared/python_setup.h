/* engine/shared/python_setup.h: has BPF read an image's Python frames. */
#pragma once
#include "heapwatch/target.h"
#include "modules/modules.h"

static inline bool has_readable_python(const struct code_range *range)
{
	return range->module->python && !range->module->python->build.refusal;
}

void python_setup(volatile struct hw_target *shared, uint32_t image_number,
		  const struct code_range *interpreter);
