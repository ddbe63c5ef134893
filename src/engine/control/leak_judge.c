#include "engine/control/leak_judge.h"

#include "base/text.h"
#include "leaks/scan.h"
#include "leaks/stacks.h"
#include "leaks/suppressions.h"
#include "modules/modules.h"

static GArray *intact_code(const GArray *ranges)
{
	GArray *code = ARRAY_OF(struct mapped_code);

	FOR_EACH(const struct code_range, range, ranges) {
		struct mapped_code mapped = { { range->start, range->end },
					      range->file_offset,
					      &range->module->file };
		if (module_is_intact(range->module))
			g_array_append_val(code, mapped);
	}
	return code;
}

static void read_suppressions(struct leak_outcome *outcome, const GArray *code)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < code->len; i++) {
		const struct module_file *file = g_array_index(code, struct mapped_code, i).file;
		struct error err;
		if (g_hash_table_add(seen, (void *)file) &&
		    suppressions_of_module(file, &err, outcome->suppressions) < 0) {
			g_autofree char *path = text_printable(file->path);
			g_autofree char *cause = text_printable(err.text);
			WARN(outcome->warnings, WARNING_BAD_SUPPRESSIONS, .names = { path, cause });
		}
	}
}

void leak_judge(struct leak_outcome *outcome, struct graph *graph, const GArray *stacks,
		uint64_t born_by_ns)
{
	g_autoptr(GArray) code = intact_code(outcome->code);

	outcome->read_bytes += scan_finish(graph, code);
	outcome->reach = reach_new(graph, stacks, born_by_ns);
	outcome->suppressions = g_ptr_array_new_with_free_func(g_free);
	if (outcome->reach->lost.count)
		read_suppressions(outcome, code);
}
