#include <fcntl.h>
#include <locale.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "proc/own_memory.h"

static int run(const struct options *options)
{
	switch (options->command) {
	case COMMAND_REPORT:
		return command_report(options);
	case COMMAND_DOCTOR:
		return command_doctor(options);
	case COMMAND_DAEMON:
		return command_daemon(options);
	case COMMAND_STATUS:
		return command_status(options);
	case COMMAND_SNAPSHOT:
		return command_snapshot(options);
	case COMMAND_HELP:
		return command_help();
	case COMMAND_VERSION:
		puts("heapwatch " HEAPWATCH_VERSION);
		return EXIT_SUCCESS;
	default:
		return command_watch(options);
	}
}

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

	struct options options;
	struct error err;
	int status = EXIT_USAGE;

	if (options_parse(argc, argv, &err, &options) < 0)
		log_notice("%s", err.text);
	else
		status = run(&options);
	options_clear(&options);
	return finish_output() ? status : status ?: EXIT_FAILURE;
}
