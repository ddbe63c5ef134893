#include "cli/filtered_source.h"

#include "snapshot/filter.h"

static int take_snapshot(struct source *source, struct error *err, struct snapshot **out)
{
	struct filtered_source *filtered = (struct filtered_source *)source;
	AUTO(snapshot_unref) struct snapshot *whole = NULL;

	int rc = filtered->inner->snapshot(filtered->inner, err, &whole);
	if (rc == 0)
		*out = snapshot_filter(whole, filtered->focus, filtered->ignore);
	return rc;
}

static void pass_command(struct source *source, enum source_command command)
{
	struct source *inner = ((struct filtered_source *)source)->inner;
	inner->command(inner, command);
}

struct filtered_source filtered_source(struct source *inner, GRegex *focus, GRegex *ignore)
{
	return (struct filtered_source){
		{ take_snapshot, pass_command, inner->ended_fd }, inner, focus, ignore
	};
}
