/* cli/commands.h: each returns heapwatch's exit status. */
#pragma once
#include "cli/options.h"

int command_watch(const struct options *options);
int command_report(const struct options *options);
int command_inspect(const struct options *options);
int command_doctor(const struct options *options);
int command_daemon(const struct options *options);
int command_status(const struct options *options);
int command_snapshot(const struct options *options);
int command_top(const struct options *options);
int command_help(const struct options *options);
int command_version(const struct options *options);
