/* gate/pacing.h: reads and sets the interval of a gate under --sample-bytes auto, while its
 * process runs. */
#pragma once
#include "gate/gates.h"

/* False if no gate of this run is in place. The process may have written anything there. */
bool gates_read_pace(const struct gates *gates, struct hw_pace *out);

/* `was` is what gates_read_pace has just given. */
void gates_set_pace(const struct gates *gates, struct hw_pace was, struct hw_pace next);

/* How many sampled blocks the tables can hold at a fine interval, and the process can afford. */
uint64_t gates_sample_room(const struct gates *gates);
