/* report/formats/json.h: the JSON format, which docs/json.md describes. */
#pragma once
#include "report/options.h"

int json_report_write(FILE *out, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err);
