#include "cli/commands.h"
#include "cli/option_table.h"

#define NAMES_COLUMNS 28

static const char usage[] =
	"heapwatch shows which call stacks hold a process's memory, without restarting it.\n"
	"\n"
	"Usage:\n"
	"  heapwatch top [METRIC] [VIEW] [options]     list the host's processes, and attach to "
	"one\n"
	"  heapwatch -p PID [options]                  attach, and report at the end\n"
	"  heapwatch [options] -- COMMAND [ARG...]     launch, and see every allocation\n"
	"  heapwatch --top [METRIC] [VIEW] -p PID      watch it live\n"
	"  heapwatch inspect -p PID [options]          what all its memory holds, with no probes\n"
	"  heapwatch inspect CORE [--root DIR]         the same for a core file\n"
	"  heapwatch report FILE... [options]          render a capture or event logs\n"
	"  heapwatch --top [METRIC] [VIEW] FILE        browse one\n"
	"  heapwatch doctor [-p PID]                   will it work here, and at what cost?\n"
	"  heapwatch daemon [-c FILE] [--check]        the service, in the foreground\n"
	"  heapwatch status [-f json]                  what the service is watching\n"
	"  heapwatch snapshot [-p PID] [options]       a report from the service\n"
	"  heapwatch --top [METRIC] [VIEW]             watch the service live, if it has watches\n";

static const char notes[] =
	"\n"
	"heapwatch top is the same as heapwatch --top.\n"
	"A SIZE is like 4096, 512K or 1.5G (powers of 1024), and a TIME like 500ms, 30s, 5m or "
	"2h.\n"
	"Profiling needs root, and inspect only the right to read the process. The exit status is "
	"0,\n"
	"1 for a failure, 2 for wrong usage, 23 for --fail-on-leak, or else that of a launched "
	"command.\n";

int command_version(const struct options *options G_GNUC_UNUSED)
{
	puts("heapwatch " HEAPWATCH_VERSION);
	return EXIT_SUCCESS;
}

int command_help(const struct options *options G_GNUC_UNUSED)
{
	fputs(usage, stdout);
	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		if (spec->heading)
			printf("\n%s:\n", spec->heading);

		g_autofree char *letter =
			spec->letter ? g_strdup_printf("-%c,", spec->letter) : g_strdup("");
		g_autofree char *names = g_strdup_printf("%3s --%s%s%s", letter, spec->name,
							 option_may_lack_argument(spec) ? "" : " ",
							 spec->argument ?: "");
		g_autofree char *help = option_help(spec);
		printf("  %-*s %s\n", NAMES_COLUMNS, names, help);
	}
	fputs(notes, stdout);
	return EXIT_SUCCESS;
}
