#include "cli/targets.h"

#include <errno.h>

#include "base/log.h"
#include "heapwatch/target.h"
#include "proc/process.h"

static int select_some(const struct selection *selection, struct error *err, GArray **out)
{
	static const char *const nothing[][2] = {
		[SELECT_NAME] = { "is named", "check the name with ps -e" },
		[SELECT_UNIT] = { "is in the unit", "check it with systemctl status" },
		[SELECT_CGROUP] = { "is in the cgroup", "compare the path with /proc/PID/cgroup" },
	};

	*out = select_processes(selection->selector, selection->wanted);
	if ((*out)->len)
		return 0;
	return error_set(err, -ESRCH, "no running process %s %s; %s",
			 nothing[selection->selector][0], selection->wanted,
			 nothing[selection->selector][1]);
}

static void add_all(GHashTable *set, const GArray *pids)
{
	FOR_EACH(const uint32_t, pid, pids)
		g_hash_table_add(set, GUINT_TO_POINTER(*pid));
}

int targets_check(const struct options *options, struct error *err)
{
	g_autoptr(GHashTable) chosen = g_hash_table_new(NULL, NULL);
	int rc = 0;

	add_all(chosen, options->pids);
	FOR_EACH(const struct selection, selection, options->selections) {
		g_autoptr(GArray) pids = NULL;
		if (select_some(selection, err, &pids) < 0)
			return err->code;
		add_all(chosen, pids);
	}
	/* The engine would find this only after minutes of attaching to the others. */
	if (g_hash_table_size(chosen) > HW_MAX_TARGETS)
		return error_set(err, -E2BIG,
				 "%u processes are chosen, and heapwatch watches at most %d at "
				 "once; choose fewer",
				 g_hash_table_size(chosen), HW_MAX_TARGETS);

	for (guint i = 0; i < options->pids->len && rc == 0; i++) {
		AUTO(process_unref) struct process *process = NULL;
		rc = process_open(g_array_index(options->pids, uint32_t, i), err, &process);
	}
	return rc;
}

static void list_new(GArray *list, GHashTable *seen, const GArray *pids)
{
	FOR_EACH(const uint32_t, pid, pids) {
		if (g_hash_table_add(seen, GUINT_TO_POINTER(*pid)))
			g_array_append_val(list, *pid);
	}
}

GArray *targets_list(const struct options *options)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	GArray *list = ARRAY_OF(uint32_t);

	list_new(list, seen, options->pids);
	FOR_EACH(const struct selection, selection, options->selections) {
		g_autoptr(GArray) pids = select_processes(selection->selector, selection->wanted);
		list_new(list, seen, pids);
	}
	return list;
}

static int attach_selection(const struct selection *selection, struct engine *engine,
			    struct error *err)
{
	g_autoptr(GArray) pids = NULL;
	int rc = select_some(selection, err, &pids);
	if (rc < 0)
		return rc;

	g_autoptr(GPtrArray) failures = g_ptr_array_new_with_free_func(g_free);
	FOR_EACH(const uint32_t, pid, pids) {
		if (engine_add(engine, *pid, err) < 0)
			g_ptr_array_add(failures, g_strdup(err->text));
	}
	if (failures->len == pids->len)
		return err->code;
	FOR_EACH_POINTER(const char, failure, failures)
		log_notice("left out: %s", failure);
	return 0;
}

int targets_attach(const struct options *options, struct engine *engine, struct error *err)
{
	int rc = 0;

	FOR_EACH(const uint32_t, pid, options->pids)
		rc = rc ?: engine_add(engine, *pid, err);
	FOR_EACH(const struct selection, selection, options->selections)
		rc = rc ?: attach_selection(selection, engine, err);
	return rc;
}
