#include "heap/walk.h"

#include "walkers/glibc/glibc.h"
#include "walkers/jemalloc/jemalloc.h"
#include "walkers/mimalloc/mimalloc.h"
#include "walkers/pymalloc/pymalloc.h"
#include "walkers/tcmalloc/tcmalloc.h"

/* glibc's is last, because it searches what the others leave for chunks that are on no list. */
static const struct {
	const char *allocator; /* as allocators/catalog.c names it, if it is there */
	walker *walk;
} walkers[] = {
	{ "jemalloc", jemalloc_walk }, { "tcmalloc", tcmalloc_walk }, { "mimalloc", mimalloc_walk },
	{ "pymalloc", pymalloc_walk }, { "glibc", glibc_walk },
};

struct checker {
	struct heap_sink sink;
	struct walk_sink *next;
	const char *unannounced; /* the allocator, until it has told of something */
	GTree *areas;		 /* each end by its start; those that touch are mostly one */
	struct span rest;	 /* of the current area */
};

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE((uintptr_t)a, (uintptr_t)b);
}

static struct heap_sink *announced(struct checker *checker)
{
	if (checker->unannounced)
		checker->next->allocator(checker->next, MOVE(checker->unannounced));
	return &checker->next->sink;
}

static bool claim(GTree *areas, struct span area)
{
	GTreeNode *after = g_tree_upper_bound(areas, GSIZE_TO_POINTER(area.start));
	GTreeNode *before = after ? g_tree_node_previous(after) : g_tree_node_last(areas);
	uint64_t before_end = before ? (uintptr_t)g_tree_node_value(before) : 0;

	if (area.start >= area.end || area.end > ADDRESS_LIMIT || before_end > area.start ||
	    (after && (uintptr_t)g_tree_node_key(after) < area.end))
		return false;
	g_tree_insert(areas,
		      before && before_end == area.start ? g_tree_node_key(before)
							 : GSIZE_TO_POINTER(area.start),
		      GSIZE_TO_POINTER(area.end));
	return true;
}

static void pass_arena(struct heap_sink *sink, struct arena_facts arena)
{
	struct heap_sink *next = announced((struct checker *)sink);
	next->arena(next, arena);
}

static void check_area(struct heap_sink *sink, struct span area, uint32_t arena)
{
	struct checker *checker = (struct checker *)sink;

	checker->rest = claim(checker->areas, area) ? area : (struct span){ 0 };
	if (checker->rest.end) {
		struct heap_sink *next = announced(checker);
		next->area(next, area, arena);
	}
}

static void check_piece(struct heap_sink *sink, enum piece_kind kind, struct span piece)
{
	struct checker *checker = (struct checker *)sink;

	if (piece.start < checker->rest.start || piece.end > checker->rest.end ||
	    piece.start >= piece.end)
		return;
	checker->rest.start = piece.end;
	checker->next->sink.piece(&checker->next->sink, kind, piece);
}

static gboolean append_area(void *start, void *end, void *spans)
{
	g_array_append_val(spans, ((struct span){ (uintptr_t)start, (uintptr_t)end }));
	return FALSE;
}

GArray *heap_walk(struct memory_view *memory, struct walk_sink *sink)
{
	g_autoptr(GTree) areas = g_tree_new(compare_addresses);
	struct checker checker = { { pass_arena, check_area, check_piece }, sink, .areas = areas };
	GArray *claimed = ARRAY_OF(struct span);

	for (size_t i = 0; i < G_N_ELEMENTS(walkers); i++) {
		checker.unannounced = walkers[i].allocator;
		checker.rest = (struct span){ 0 };
		if (!walkers[i].walk(memory, claimed, &checker.sink))
			continue;
		g_array_set_size(claimed, 0);
		g_tree_foreach(areas, append_area, claimed);
		spans_join(claimed);
	}
	return claimed;
}
