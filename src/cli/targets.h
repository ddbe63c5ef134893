/* cli/targets.h: the running processes that the command line names. */
#pragma once
#include "cli/options.h"

/* Before any probe is loaded: each PID exists, and each selection matches something. */
int targets_check(const struct options *options, struct error *err);

/* uint32_t: those that -p names, then those of the selections, each once. */
GArray *targets_list(const struct options *options);

/* Each PID has to work. Of a selection's processes one has to, and the rest get a notice. */
int targets_attach(const struct options *options, struct engine *engine, struct error *err);
