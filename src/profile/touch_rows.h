/* profile/touch_rows.h: a survey's rows for the stacks that touched pages, and their verdicts. */
#pragma once
#include "profile/profile_state.h"
#include "profile/verdict.h"

/* At the survey's moment. */
struct touch_rows *touch_rows_begin(const struct profile *profile, struct trend_window window);

/* Before the entry next changes. */
void touch_rows_add(struct touch_rows *rows, const struct stack_entry *entry,
		    const struct touch_account *account, bool shows_remains);

/* Fills in the process's `touches`, and frees the rows, which may be NULL. Its `anon_trend` bounds
 * their growth. */
void touch_rows_finish(struct touch_rows *rows, struct process_snapshot *process);
