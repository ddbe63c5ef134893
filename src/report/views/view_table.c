#include "report/views/view_table.h"

#include "report/choices.h"

/* Each is in the file of its name. */
extern const struct listing_view stacks_view, functions_view, tree_view, threads_view, sizes_view,
	mappings_view, processes_view, leaks_view, resident_view, types_view, holders_view,
	touches_view;

const struct view_spec view_table[VIEW_COUNT] = {
	[VIEW_STACKS] = { "stacks", NULL, '1', &stacks_view },
	[VIEW_FUNCTIONS] = { "functions", "funcs", '2', &functions_view },
	[VIEW_TREE] = { "tree", NULL, '3', &tree_view },
	[VIEW_THREADS] = { "threads", NULL, '4', &threads_view },
	[VIEW_SIZES] = { "sizes", NULL, '5', &sizes_view },
	[VIEW_MAPPINGS] = { "mappings", "maps", '6', &mappings_view },
	[VIEW_PROCESSES] = { "processes", "procs", '7', &processes_view },
	[VIEW_LEAKS] = { "leaks", NULL, '8', &leaks_view },
	[VIEW_MEMORY] = { "memory", NULL, 'M', &resident_view },
	[VIEW_TYPES] = { "types", NULL, 'Y', &types_view },
	[VIEW_HOLDERS] = { "holders", NULL, 'H', &holders_view },
	[VIEW_TOUCHES] = { "touches", NULL, '9', &touches_view },
};

const char *view_name(enum view view)
{
	return view < VIEW_COUNT ? view_table[view].name : NULL;
}

int view_by_name(const char *name, struct error *err, enum view *out)
{
	return choices_find(view_name, "view", name, err, out);
}

struct listing *listing_open(const struct snapshot *snapshot, const struct listing_request *request)
{
	return listing_new(view_table[request->options.view].view, snapshot, request);
}
