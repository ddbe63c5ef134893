/* cli/output.h: report files. Each appears whole or not at all, and under sudo it belongs to the
 * user who typed that. */
#pragma once
#include "report/report.h"

/* NULL if the ending names none; -o accepts no such path. */
const struct report_format *output_format(const char *path);
bool output_has_format(const char *path, const char *name);

/* Finds out before a run whether the file could be written after it. Changes nothing. */
int output_check(const char *path, struct error *err);

/* In the format that its ending names, with every row. */
int output_write(const char *path, const struct snapshot *snapshot,
		 const struct report_options *options, struct error *err);

/* The same with progress, and with a notice if it fails. */
bool output_deliver(const char *path, const struct snapshot *snapshot,
		    const struct report_options *options);

/* Whether rc is a failure, which it then logs. */
bool output_failed(int rc, const struct error *err);

/* To stdout or stderr, in colour if that is a terminal. */
int output_print(FILE *stream, const struct report_format *format, const struct snapshot *snapshot,
		 const struct report_options *options, struct error *err);
int output_print_brief(FILE *stream, const struct snapshot *snapshot,
		       const struct report_options *options, struct error *err);

bool output_wants_color(FILE *stream);
