#include <bpf/libbpf.h>
#include <fcntl.h>
#include <locale.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "proc/own_memory.h"

static int (*const commands[])(const struct options *options) = {
	[COMMAND_WATCH] = command_watch,       [COMMAND_REPORT] = command_report,
	[COMMAND_INSPECT] = command_inspect,   [COMMAND_DOCTOR] = command_doctor,
	[COMMAND_DAEMON] = command_daemon,     [COMMAND_STATUS] = command_status,
	[COMMAND_SNAPSHOT] = command_snapshot, [COMMAND_HELP] = command_help,
	[COMMAND_VERSION] = command_version,   [COMMAND_TOP] = command_top,
};

/* A file that got a closed stream's number would have our messages written into it. A launched
 * command still finds the stream closed. */
static void fill_closed_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR | O_CLOEXEC);
	}
}

/* False if a signal cut the wait short, or a report could not be printed. */
static bool finish_output(void)
{
	if (!interrupt_wait_for_output(STDOUT_FILENO))
		return false;
	bool ok = output_was_printed(stdout);
	return interrupt_wait_for_output(STDERR_FILENO) && ok;
}

int main(int argc, char **argv)
{
	fill_closed_streams();
	own_memory_prepare();
	/* Only the character set: numbers are written the same everywhere. */
	setlocale(LC_CTYPE, "");
	/* libbpf's own messages would break the promise of one line. */
	if (!g_getenv("HEAPWATCH_DEBUG"))
		libbpf_set_print(NULL);

	struct options options;
	struct error err;
	int status = EXIT_USAGE;

	if (options_parse(argc, argv, &err, &options) < 0)
		log_notice("%s", err.text);
	else
		status = commands[options.command](&options);
	options_clear(&options);
	return finish_output() ? status : status ?: EXIT_FAILURE;
}
