/* report/formats/format_table.h: the formats that a snapshot can be written in. */
#pragma once
#include "report/options.h"

struct report_format {
	const char *name;
	const char *endings[3]; /* ends with NULL */
	report_writer *write;
	bool wants_history;
	bool is_binary; /* not for a terminal, nor for a stream that notices go to */
};

/* Names and endings match in either case. An error lists those there are. */
int report_format_by_name(const char *name, struct error *err, const struct report_format **out);
int report_format_by_path(const char *path, struct error *err, const struct report_format **out);

/* In the format that its ending names, with every row. The file appears whole or not at all. */
int report_write_file(const char *path, const struct snapshot *snapshot,
		      const struct report_options *options, struct error *err);
