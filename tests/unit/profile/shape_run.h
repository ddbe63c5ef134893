/* shape_run.h: plays a shape on a simulated heap, with no clock, to a profile in every mode. */
#pragma once
#include "rig.h"
#include "shape.h"

enum tracking {
	TRACKING_EXACT,
	TRACKING_FIXED,
	TRACKING_AUTO,
	TRACKINGS
};
enum looking {
	WITH_LOOKS,
	WITHOUT_LOOKS,
	LOOKINGS
};

struct shape_settings {
	uint64_t run_ns;
	uint64_t fixed_sample_bytes;
	uint32_t seed; /* of the samplers */
};

/* Without a row, the verdict is unknown. */
struct role_finding {
	bool has_row;
	struct trend trend;
	enum doubt doubt;
	int64_t blocks_out_per_hour;
};

struct shape_findings {
	struct role_finding of[TRACKINGS][LOOKINGS][ROLES];
};

struct shape_findings shape_run(struct shape *shape, struct shape_settings settings);
