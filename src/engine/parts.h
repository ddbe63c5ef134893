/* engine/parts.h: what the engine's threads share. Private to this folder. */
#pragma once
#include "capture/drain.h"
#include "engine/engine.h"

struct engine {
	struct source source;
	const struct engine_options *options;
	struct capture *capture;
	struct modules *modules;
	struct dispatch *dispatch;
	struct drain *drain;
	struct resolver *resolver;
	struct control *control;
	int departures_fd;
};
