#include "cli/service_options.h"

#include <errno.h>

#include "service/watch.h"

static int check_snapshot(const struct options *options, struct error *err)
{
	const char *watch = options->service.watch;

	if (options->service.foreign_option)
		return error_set(
			err, -EINVAL,
			"--%s does not apply to the service, which --top shows when it has "
			"no target; give -p PID or a FILE",
			options->service.foreign_option);
	if (options->files->len)
		return error_set(
			err, -EINVAL,
			"snapshot reads no file; use heapwatch report, or -o to write one");
	if (options->top && (options->engine.leaks || options->leak_limit.is_set))
		return error_set(err, -EINVAL,
				 "the service has no end to scan at; press c in --top, or use "
				 "heapwatch snapshot --leaks");
	if (options->pids->len > 1)
		return error_set(err, -EINVAL, "snapshot takes one PID; for several, use --watch");
	if (watch && !watch_name_is_valid(watch))
		return error_set(err, -EINVAL,
				 "--watch: '%s' is not the name of a watch; see heapwatch status",
				 watch);
	return 0;
}

int service_options_check(struct options *options, struct error *err)
{
	const char *format = options->format->name;

	if (options->command == COMMAND_WATCH && options->top && !options->pids->len &&
	    !options->selections->len && !options->launch)
		options->command = COMMAND_SNAPSHOT;

	switch (options->command) {
	case COMMAND_WATCH:
	case COMMAND_REPORT:
		if (options->service.socket || options->service.watch)
			return error_set(
				err, -EINVAL,
				"--socket and --watch are for asking the service; use heapwatch "
				"snapshot, or --top with no target");
		return 0;
	case COMMAND_DAEMON:
	case COMMAND_STATUS:
	case COMMAND_SNAPSHOT:
		break;
	default:
		return 0;
	}
	if (options->launch)
		return error_set(
			err, -EINVAL,
			"the service launches nothing; start the command, and name it in a watch");
	if (options->command == COMMAND_STATUS && strcmp(format, "text") != 0 &&
	    strcmp(format, "json") != 0)
		return error_set(err, -EINVAL, "status has no %s; choose text or json", format);
	return options->command == COMMAND_SNAPSHOT ? check_snapshot(options, err) : 0;
}
