/* report/views/next_step.h: what an answer advises, as a styled sentence. */
#pragma once
#include "report/views/answer.h"

/* "Next: ...", or NULL if there is no step. Release it with g_free. */
char *answer_next_step(const struct answer *answer);
