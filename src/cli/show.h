/* cli/show.h: prints, browses and writes a run that no longer changes. */
#pragma once
#include "cli/saved_run.h"

/* Before the inputs are read: none is given twice, and each output can be written. */
int show_prepare(const struct options *options, struct error *err);

/* Returns heapwatch's exit status. */
int show_still(const struct options *options, struct saved_run *run);
