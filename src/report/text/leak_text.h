/* report/text/leak_text.h: what a scan for leaks found, as styled sentences. */
#pragma once
#include "report/text/labels.h"

/* Adds what leaked, what did not, and what the scan cost; nothing if there was none. */
void leak_text_add_findings(GPtrArray *sentences, const struct process_snapshot *process);

/* The leaked and suppressed blocks of the stack at `index`, and what holds the rest; or NULL. */
char *leak_text_of_stack(struct labeler *labeler, const struct process_snapshot *process,
			 size_t index);
