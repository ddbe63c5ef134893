/* engine/parts.h: what the engine's threads share. Private to this folder. */
#pragma once
#include "engine/drain/drain.h"
#include "engine/engine.h"
#include "engine/shared/memory_use.h"

struct engine {
	struct source source;
	const struct engine_options *options; /* points to the next */
	struct engine_options own_options; /* the caller's, with this engine's memory for symbols */
	struct memory_use memory;
	struct frame_names *names; /* shared by all entries, or NULL */
	struct ebpf *ebpf;
	struct modules *modules;
	struct dispatch *dispatch;
	struct drain *drain;
	struct resolver *resolver;
	struct control *control;
	int departures_fd;
};
