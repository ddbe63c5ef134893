/* engine/control/look_schedule.h: decides when each target is looked at, and keeps the latest look
 * with its image. The looker does the work, and only a scan for leaks may wait for it. */
#pragma once
#include "engine/control/target.h"
#include "look/stopped_look.h"

struct look_schedule;

struct look_schedule *look_schedule_new(const struct control_parts *parts,
					struct image_table *images, const GPtrArray *targets);
void look_schedule_free(struct look_schedule *schedule); /* after look_schedule_skip */

/* The target had its memory before the attach, so it gets a look as soon as may be. */
void look_schedule_want_first(struct look_schedule *schedule, const struct target *target);

/* Starts a look, if one is due and the looker is idle. */
void look_schedule_advance(struct look_schedule *schedule);
void look_schedule_take_answer(struct look_schedule *schedule); /* for each CONTROL_LOOKED */

/* Around a scan for leaks, which needs the memory and the core more. The first cancels the looks
 * that the scan outdates, and waits briefly if they hold much memory. The second takes `stopped`.
 */
void look_schedule_before_scan(struct look_schedule *schedule, const struct target *target);
void look_schedule_after_scan(struct look_schedule *schedule, const struct target *target,
			      struct stopped_look *stopped);
bool look_schedule_is_judging(const struct look_schedule *schedule); /* such a look is to come */

/* Around the end of collection. The second comes before the image's end is posted, and gives a
 * process that lives on its last look, or looks alone if it passed the default budget. */
void look_schedule_before_detach(const struct look_schedule *schedule, struct target *target);
void look_schedule_after_detach(struct look_schedule *schedule, struct target *target,
				enum end_reason reason);

bool look_schedule_goes_on_alone(const struct look_schedule *schedule);
void look_schedule_end(
	struct look_schedule *schedule); /* each process that has looks alone gets its last */
void look_schedule_skip(
	struct look_schedule *schedule); /* gives up every last look, now and from now on */

/* Whether any process that is no longer probed has a look to come, and how far those are. */
bool look_schedule_is_awaited(const struct look_schedule *schedule);
double look_schedule_progress(const struct look_schedule *schedule);

void look_schedule_forget(struct look_schedule *schedule, struct image_facts *image);
