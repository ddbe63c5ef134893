/* `heapwatch daemon`. */
#include "base/log.h"
#include "cli/commands.h"
#include "service/config.h"
#include "service/service.h"

static int check(const char *path, bool quiet, struct error *err)
{
	AUTO(config_free) struct config *config = NULL;
	int rc = config_load(path, err, &config);
	if (rc < 0 || quiet)
		return rc;

	g_autofree char *settings = config_describe(config);
	fputs(settings, stdout);
	config_log_doubts(config);
	return 0;
}

int command_daemon(const struct options *options)
{
	const char *path = options->service.config ?: CONFIG_DEFAULT_PATH;
	struct error err;

	int rc = options->service.check ? check(path, options->quiet, &err)
					: service_run(path, &err);
	if (rc == 0)
		return EXIT_SUCCESS;
	log_notice("%s", err.text);
	return EXIT_FAILURE;
}
