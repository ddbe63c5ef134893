/* cli/show.h: prints, browses and writes a run. */
#pragma once
#include "cli/saved_run.h"

/* Before the inputs are read: none is given twice, and each output can be written. */
int show_prepare(const struct options *options, struct error *err);

/* As top_run. */
int show_top(const struct options *options, struct source *source, int quit_fd, struct error *err);

/* For a run that no longer changes. Returns heapwatch's exit status. */
int show_still(const struct options *options, struct saved_run *run);
