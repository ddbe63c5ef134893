#include "engine/shared/python_setup.h"

#include "runtimes/python/layout.h"

void python_setup(volatile struct hw_target *shared, uint32_t image_number,
		  const struct code_range *interpreter)
{
	if (shared->image != image_number)
		return;

	shared->python = (struct hw_python){
		.code_start = interpreter->start,
		.code_bytes = MIN(interpreter->end - interpreter->start, UINT32_MAX),
		.layout = *python_layout(interpreter->module->python->build.minor),
	};
	__atomic_store_n(&shared->python_image, image_number, __ATOMIC_RELEASE);
}
