/* cli/output.h: report files. Each appears whole or not at all, and under sudo it belongs to the
 * user who typed that. */
#pragma once
#include "report/formats/format_table.h"

/* NULL if the ending names none; -o accepts no such path. */
const struct report_format *output_format(const char *path);
bool output_has_format(const char *path, const char *name);

/* Finds out before a run whether the file could be written after it. Changes nothing. */
int output_check(const char *path, struct error *err);

/* report_write_file with progress, and with a notice if it fails. */
bool output_deliver(const char *path, const struct snapshot *snapshot,
		    const struct report_options *options);

/* Whether rc is a failure, which it then logs. */
bool output_failed(int rc, const struct error *err);

/* To stdout or stderr, in colour on a terminal; false after a notice. Text goes through
 * base/console.h, so a failure to write it shows only in output_was_printed. Other formats are too
 * large for that. */
bool output_print(FILE *stream, const struct report_format *format, const struct snapshot *snapshot,
		  const struct report_options *options);

/* Whether output_print may wait for as long as the reader likes. */
bool output_print_may_wait(const struct report_format *format);

/* It is left out if the reader has not taken the last one yet. */
void output_print_brief(FILE *stream, const struct snapshot *snapshot,
			const struct report_options *options);

/* False, with a notice, if a write has failed for any cause but a reader that left. */
bool output_was_printed(FILE *stream);

bool output_wants_color(FILE *stream);
