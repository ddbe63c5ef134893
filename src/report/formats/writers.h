/* report/formats/writers.h: the formats for other programs, which docs/formats.md and docs/json.md
 * describe. Each is in the file of its name. */
#pragma once
#include "report/options.h"

report_writer json_report_write;

/* The value is options->sort. The format has no comments, so caveats go to the log. */
report_writer folded_report_write;

/* Takes the process with the highest peak, as the format holds only one. Refuses a difference. */
report_writer massif_report_write;

/* The default sample type is that of options->sort if it has one, and else inuse_space. */
report_writer pprof_report_write;
