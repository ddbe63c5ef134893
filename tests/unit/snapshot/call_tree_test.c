#include <criterion/criterion.h>

#include "snapshot/call_tree.h"
#include "support/snapshot_builder.h"

#define STACKS 60

static const char *function_name(const struct function_index *index, uint32_t id)
{
	if (id == NO_FUNCTION)
		return "";
	const struct function *function = function_at(index, id);
	return process_location(index->process, function->location)
		->symbols[function->symbol]
		.function;
}

/* Functions are single letters, so a path is a word. Several lines of each are call sites. */
static char *random_stack(GRand *random, GString *outermost_first)
{
	GString *frames = g_string_new(NULL);

	for (int depth = g_rand_int_range(random, 1, 6); depth > 0; depth--) {
		char function = (char)g_rand_int_range(random, 'a', 'e');
		g_string_append_printf(frames, "%c@f.c:%d%s", function,
				       g_rand_int_range(random, 1, 3),
				       depth == 1		? ""
				       : g_rand_boolean(random) ? " < "
								: " | ");
		g_string_prepend_c(outermost_first, function);
	}
	return g_string_free(frames, FALSE);
}

static char *path_of(const struct function_index *index, const GArray *calls, uint32_t call)
{
	GString *path = g_string_new(NULL);

	for (; call != NO_NODE; call = g_array_index(calls, struct tree_call, call).parent)
		g_string_prepend(
			path, function_name(index,
					    g_array_index(calls, struct tree_call, call).function));
	return g_string_free(path, FALSE);
}

static void check_tree(const struct function_index *index, char **paths, const int64_t *weights)
{
	g_autoptr(GArray) calls = call_tree_new(index, weights);
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (guint c = 0; c < calls->len; c++) {
		char *path = path_of(index, calls, c);
		int64_t own = 0, total = 0;
		for (int i = 0; i < STACKS; i++) {
			own += g_str_equal(paths[i], path) ? weights[i] : 0;
			total += g_str_has_prefix(paths[i], path) ? weights[i] : 0;
		}
		cr_assert_eq(g_array_index(calls, struct tree_call, c).own, own, "at '%s'", path);
		cr_assert_eq(g_array_index(calls, struct tree_call, c).total, total, "at '%s'",
			     path);
		cr_assert(g_hash_table_add(seen, path));
	}
}

static void check_functions(const struct function_index *index, char **paths,
			    const int64_t *weights)
{
	g_autoptr(GArray) totals = function_totals_new(index);

	for (guint f = 0; f < totals->len; f++) {
		const struct function_totals *entry =
			&g_array_index(totals, struct function_totals, f);
		const char *name = function_name(index, entry->function);
		int64_t own = 0, total = 0;
		for (int i = 0; i < STACKS; i++) {
			own += g_str_has_suffix(paths[i], name) ? weights[i] : 0;
			total += strstr(paths[i], name) ? weights[i] : 0;
		}
		cr_assert_eq(entry->own.usage.live_bytes, own, "of %s", name);
		cr_assert_eq(entry->total.usage.live_bytes, total, "of %s", name);
	}
	cr_assert_geq(totals->len, 3);
}

Test(call_tree, tree_and_function_totals_equal_sums_over_paths)
{
	for (guint32 seed = 0; seed < 20; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		AUTO(snapshot_unref) struct snapshot *snapshot = snapshot_new();
		struct process_snapshot *process = build_process(snapshot, 1, "svc");
		g_auto(GStrv) paths = g_new0(char *, STACKS + 1);
		int64_t weights[STACKS];
		bool folds_a = seed % 2;

		for (int i = 0; i < STACKS; i++) {
			GString *path = g_string_new(NULL);
			g_autofree char *frames = random_stack(random, path);
			weights[i] = g_rand_int_range(random, -3, 10);
			build_stack(process, frames, held(1, weights[i]));
			if (folds_a)
				g_string_replace(path, "a", "", 0);
			paths[i] =
				g_string_free(path->len ? path : g_string_assign(path, "a"), FALSE);
		}

		AUTO(function_index_free)
		struct function_index *index = function_index_new(process);
		for (guint id = 0; id < index->functions->len; id++)
			function_at(index, id)->folded =
				folds_a && *function_name(index, id) == 'a';
		check_tree(index, paths, weights);
		check_functions(index, paths, weights);
	}
}
