/* cli/option_table.h: every option: its names, its help, and what it sets. */
#pragma once
#include "cli/options.h"

#define FOR_WATCH (1U << COMMAND_WATCH)
#define FOR_REPORT (1U << COMMAND_REPORT)
#define FOR_INSPECT (1U << COMMAND_INSPECT)
#define FOR_DOCTOR (1U << COMMAND_DOCTOR)
#define FOR_DAEMON (1U << COMMAND_DAEMON)
#define FOR_STATUS (1U << COMMAND_STATUS)
#define FOR_SNAPSHOT (1U << COMMAND_SNAPSHOT)
#define FOR_VIEWS (FOR_WATCH | FOR_REPORT | FOR_SNAPSHOT)
#define FOR_ALL (~0U)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the help shows */
struct option_spec {
	const char *heading; /* starts a group in the help, or NULL */
	const char *name;
	char letter;	      /* or 0 */
	const char *argument; /* or NULL; like "[=SIZE]" if it may be left out */
	unsigned commands;
	/* `field` is the member of struct options at `offset`. */
	int (*set)(const char *text, struct error *err, void *field);
	size_t offset;
	const char *help; /* NULL for --sort and --view, which list their choices */
};

/* Ends with a NULL name. */
extern const struct option_spec option_table[];

char *option_help(const struct option_spec *spec);

static inline bool option_may_lack_argument(const struct option_spec *spec)
{
	return spec->argument && *spec->argument == '[';
}
