/* engine/control/look_facts.h: which of its images' looks a profile's snapshot shows. */
#pragma once
#include "engine/control/image_facts.h"

/* Returns struct look, or NULL if there are none to show, and adds the warnings that only the
 * control thread can give. */
GPtrArray *look_facts_gather(const GPtrArray *images, const struct image_facts *lead,
			     GArray *warnings);
