/* engine/control/missed_events.h: makes good from /proc what the kernel ran no program for, and
 * says what cannot be made good. For the control thread. */
#pragma once
#include "engine/control/family.h"

/* Release it with g_free. */
struct missed_events *missed_events_new(struct target_list *list, struct family *family);

/* At every tick, and before a target's last report. */
void missed_events_check(struct missed_events *missed);
