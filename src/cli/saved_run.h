/* cli/saved_run.h: what `report` and `--top FILE` show, after every option that chooses it. */
#pragma once
#include "cli/options.h"

struct saved_run {
	struct snapshot *snapshot;
	GPtrArray *history; /* as struct report_options wants it */
};

int saved_run_load(const struct options *options, bool with_history, struct error *err,
		   struct saved_run **out);
/* The end of the run that --base names, with all its processes. */
int saved_run_load_base(const struct options *options, struct error *err, struct snapshot **out);

void saved_run_free(struct saved_run *run);
DEFINE_AUTO(struct saved_run, saved_run_free)
