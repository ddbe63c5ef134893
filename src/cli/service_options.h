/* cli/service_options.h: checks the command line of the commands that concern the service. */
#pragma once
#include "cli/options.h"

/* For any command. It turns --top with no target into a view of the service. */
int service_options_check(struct options *options, struct error *err);
