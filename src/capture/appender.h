/* capture/appender.h: what a capture holds so far, so that the next snapshot adds only what
 * changed. Private to this folder. */
#pragma once
#include "capture/database.h"

struct appender;

struct appender *appender_new(void);
void appender_free(struct appender *appender);
DEFINE_AUTO(struct appender, appender_free)

/* One transaction. If the database fails, neither it nor the appender has changed. */
void appender_append(struct appender *appender, struct database *db,
		     const struct snapshot *snapshot);
