/* cli/arguments.h: reads and checks the command line. */
#pragma once
#include "cli/options.h"

/* Any failure is wrong usage. Call options_clear either way. The result points into argv. */
int options_parse(int argc, char **argv, struct error *err, struct options *out);
void options_clear(struct options *options);

/* Whether they suit a view of the service. For COMMAND_TOP, only the service tells if they must. */
int options_check_snapshot(const struct options *options, struct error *err);
