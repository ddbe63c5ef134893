/* profile/apply.h: sends each event to its process, and follows processes as they come and go. */
#pragma once
#include "profile/profile_state.h"

void apply_event(struct profile *profile, const struct event *event);
