/* report/formats/pprof.h: pprof's gzipped protocol buffer, which docs/formats.md describes. */
#pragma once
#include "report/options.h"

/* options->sort chooses the default sample type: alloc_space for METRIC_ALLOCATED, alloc_objects
 * for METRIC_ALLOCS, and inuse_space for any other. */
int pprof_report_write(FILE *out, const struct snapshot *snapshot,
		       const struct report_options *options, struct error *err);
