/* `heapwatch report FILE` and `heapwatch --top FILE`. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/show.h"

static bool wants_history(const struct options *options)
{
	bool wanted = options->top || (!options->quiet && options->format->wants_history);

	FOR_EACH_POINTER(const char, path, options->output_paths)
		wanted |= output_format(path)->wants_history;
	return wanted;
}

int command_report(const struct options *options)
{
	struct error err;
	AUTO(saved_run_free) struct saved_run *run = NULL;

	if (output_failed(show_prepare(options, &err), &err) ||
	    output_failed(saved_run_load(options, wants_history(options), &err, &run), &err))
		return EXIT_FAILURE;
	return show_still(options, run);
}
