/* report/formats/massif.h: Massif's format, for ms_print and massif-visualizer. */
#pragma once
#include "report/options.h"

/* The format holds one process, so of several it takes the one with the highest peak.
 * It refuses a difference. */
int massif_report_write(FILE *out, const struct snapshot *snapshot,
			const struct report_options *options, struct error *err);
