/* cli/arguments.h: reads and checks the command line. */
#pragma once
#include "cli/options.h"

/* Any failure is wrong usage. Call options_clear either way. The result points into argv. */
int options_parse(int argc, char **argv, struct error *err, struct options *out);
void options_clear(struct options *options);
