/* report/formats/brief.h: the few lines that are printed at each interval. */
#pragma once
#include "report/options.h"

void report_brief(FILE *out, const struct snapshot *snapshot, const struct report_options *options);
