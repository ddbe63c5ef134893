#include <criterion/criterion.h>

#include "look/graphs.h"
#include "look/ownership.h"

/* Roots are letters: a to c are globals, t is a thread and m a direct mapping. */
static const char letters[] = "abctm";

struct test_root {
	char letter;
	uint32_t edge;
};

/* `expected` has the roots of each block, with + for more, and a * if it is an entry. */
static void expect_owners(struct graph graph, const struct test_root *pointers,
			  const char *expected)
{
	static const enum root_kind kinds[] = { ROOT_GLOBAL, ROOT_GLOBAL, ROOT_GLOBAL, ROOT_THREAD,
						ROOT_UNTRACKED };
	g_autoptr(GArray) roots = ARRAY_OF(struct named_root);
	g_autoptr(GString) found = g_string_new(NULL);

	for (size_t i = 0; letters[i]; i++) {
		struct named_root root = { kinds[i], .blocks = ARRAY_OF(uint32_t) };
		for (const struct test_root *pointer = pointers; pointer->letter; pointer++) {
			if (pointer->letter == letters[i])
				g_array_append_val(root.blocks, pointer->edge);
		}
		g_array_append_val(roots, root);
	}

	struct ownership ownership = ownership_find(&graph, roots);
	g_autofree uint8_t *is_entry = ownership_prune(&ownership, &graph, roots);
	for (uint32_t i = 0; i < graph.count; i++) {
		struct root_set set = g_array_index(ownership.sets, struct root_set,
						    ownership_set_of(&ownership, i));
		g_string_append_c(found, set.first == NO_NAMED_ROOT ? '-' : letters[set.first]);
		if (set.second != NO_NAMED_ROOT)
			g_string_append_c(found, letters[set.second]);
		g_string_append_printf(found, "%s%s ", set.has_more ? "+" : "",
				       bit_is_set(is_entry, i) ? "*" : "");
	}
	cr_expect_str_eq(found->str, expected);
	ownership_clear(&ownership);
	graph_clear(&graph);
	FOR_EACH(struct named_root, root, roots)
		g_array_unref(root->blocks);
}

#define GRAPH(count, ...)                                                                          \
	graph_of(count, (struct test_edge[]){ __VA_ARGS__ },                                       \
		 sizeof((struct test_edge[]){ __VA_ARGS__ }) / sizeof(struct test_edge))
#define ROOTS(...) ((struct test_root[]){ __VA_ARGS__, { 0 } })

Test(ownership, what_several_globals_lead_to_is_theirs_together)
{
	expect_owners(GRAPH(6, { 0, 2 }, { 1, 2 }, { 2, 3 }, { 3, 4 }, { 4, 5 }),
		      ROOTS({ 'a', 0 }, { 'b', 1 }, { 'c', 4 }), "a* b* ab* ab ab+* ab+ ");
}

Test(ownership, a_thread_that_points_into_a_globals_ring_does_not_share_it)
{
	expect_owners(GRAPH(4, { 0, 1 }, { 1, 2 }, { 2, 0 }, { 3, 1 }),
		      ROOTS({ 'a', 0 }, { 't', 2 }, { 't', 3 }, { 'm', 3 }), "a* a a t* ");
}

Test(ownership, a_weak_pointer_holds_only_what_no_strong_one_does)
{
	expect_owners(GRAPH(5, { 0, 1 | WEAK_EDGE }, { 0, 2 | WEAK_EDGE }, { 2, 3 }, { 3, 1 }),
		      ROOTS({ 'a', 0 }, { 'm', 1 }, { 't', 3 | WEAK_EDGE }, { 't', 4 | WEAK_EDGE }),
		      "a* m* a a t* ");
}

Test(ownership, lost_blocks_begin_where_nothing_points_and_take_no_share)
{
	expect_owners(GRAPH(4, { 2, 1 }, { 1, 0 }, { 1, 3 | WEAK_EDGE }), ROOTS({ 'a', 0 }),
		      "a* - -* - ");
}
