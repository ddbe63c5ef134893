/* cli/options.h: the command line, checked and converted. */
#pragma once
#include "engine/engine.h"
#include "proc/select.h"
#include "report/formats/format_table.h"

enum {
	EXIT_USAGE = 2,
	EXIT_LEAKED = 23,
};

enum command {
	COMMAND_WATCH,
	COMMAND_REPORT,
	COMMAND_INSPECT,
	COMMAND_DOCTOR,
	COMMAND_DAEMON,
	COMMAND_STATUS,
	COMMAND_SNAPSHOT,
	COMMAND_TOP, /* --top with no target */
	COMMAND_HELP,
	COMMAND_VERSION,
};

struct selection {
	enum selector selector;
	const char *wanted;
};

/* A moment of a saved run. */
struct when {
	enum {
		WHEN_UNSET,
		WHEN_TIME,
		WHEN_PEAK,
	} kind;
	uint64_t time_ns; /* into the run */
};

/* The strings are NULL unless given. */
struct service_options {
	const char *config;
	bool check;
	const char *socket;
	const char *watch;
	bool is_skipped;	    /* --no-service */
	const char *foreign_option; /* the first that `snapshot` does not take */
};

/* --fail-on-leak */
struct leak_limit {
	bool is_set;
	uint64_t bytes;
};

struct options {
	enum command command;
	GArray *pids;	    /* uint32_t */
	GArray *selections; /* struct selection */
	char **launch;	    /* a command and its arguments, or NULL */
	bool top;
	bool returns_to_list; /* the target was chosen from the host's, and another may be */

	GPtrArray *files; /* a capture, event logs, or a core */
	const char *root; /* of a core's files, or NULL */
	const char *base; /* or NULL */
	struct when at;
	struct when since;
	/* With --top, only the last word tells a live run from a file. The first of each kind: */
	const char *live_option;
	const char *file_option;

	struct service_options service;
	struct engine_options engine;
	uint64_t interval_ns;
	bool interval_chosen;
	struct leak_limit leak_limit;

	struct report_options report;
	bool view_chosen;
	const struct report_format *format;
	GPtrArray *output_paths;
	bool quiet;
	bool peeks;
	GRegex *focus;
	GRegex *ignore;
};
