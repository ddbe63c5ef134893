#include "look/ownership.h"

#include "heap/large_array.h"

#define MOST_SETS 200000
#define UNREACHED 0 /* as a set, a stage and a label */
#define COUNTLESS 1
#define FIRST_SINGLE 2

_Static_assert(2 * ROOT_CLASSES < 1 << (32 - STAGE_SHIFT), "a label has room for every stage");

struct labelling {
	const struct graph *graph;
	struct ownership found;
	GHashTable *by_members; /* the sets of several roots */
	uint32_t last_union[3]; /* two sets, and what they gave */
	uint32_t *pending;
	size_t pending_count;
	size_t pending_room;
	uint32_t unreached;
	unsigned stage;
};

static unsigned stage_of_class(enum root_class class, bool is_weak)
{
	return 1 + class + (is_weak ? ROOT_CLASSES : 0);
}

/* In which an edge from a block of that stage is followed. */
static unsigned stage_of_edge(unsigned stage, uint32_t edge)
{
	bool waits = edge & WEAK_EDGE && stage != UNREACHED && stage <= ROOT_CLASSES;
	return waits ? stage + ROOT_CLASSES : stage;
}

static void add_member(struct root_set *set, uint32_t root)
{
	if (root == NO_NAMED_ROOT || root == set->first || root == set->second)
		return;
	if (set->second != NO_NAMED_ROOT) {
		set->has_more = true;
	} else {
		set->second = MAX(set->first, root);
		set->first = MIN(set->first, root);
	}
}

/* A set changes at most three times, so a block is visited at most four. */
static uint32_t unite(struct labelling *labelling, uint32_t had, uint32_t more)
{
	GArray *sets = labelling->found.sets;
	uint32_t *last = labelling->last_union;
	struct root_set set = g_array_index(sets, struct root_set, had);

	if (had == more || set.has_more)
		return had;
	if (last[0] == had && last[1] == more)
		return last[2];

	const struct root_set other = g_array_index(sets, struct root_set, more);
	add_member(&set, other.first);
	add_member(&set, other.second);
	set.has_more |= other.has_more;

	void *key = GSIZE_TO_POINTER((uint64_t)set.first << 33 | (uint64_t)set.second << 1 |
				     set.has_more);
	uint32_t united = GPOINTER_TO_UINT(g_hash_table_lookup(labelling->by_members, key));
	if (!united && g_hash_table_size(labelling->by_members) == MOST_SETS) {
		united = COUNTLESS;
	} else if (!united) {
		united = g_array_append_val(sets, set)->len - 1;
		g_hash_table_insert(labelling->by_members, key, GUINT_TO_POINTER(united));
	}
	memcpy(last, (uint32_t[]){ had, more, united }, sizeof(labelling->last_union));
	return united;
}

static void offer(struct labelling *labelling, uint32_t block, uint32_t set)
{
	uint32_t had = labelling->found.labels[block];

	if (had != UNREACHED) {
		if (had >> STAGE_SHIFT != labelling->stage)
			return;
		set = unite(labelling, ownership_set_of(&labelling->found, block), set);
	}
	uint32_t label = labelling->stage << STAGE_SHIFT | set;
	if (label == had)
		return;
	labelling->unreached -= had == UNREACHED;
	labelling->found.labels[block] = label;
	if (labelling->pending_count == labelling->pending_room) {
		labelling->pending_room = 2 * labelling->pending_room + 1024;
		labelling->pending = g_renew(uint32_t, labelling->pending, labelling->pending_room);
	}
	labelling->pending[labelling->pending_count++] = block;
	__builtin_prefetch(&labelling->graph->first_edge[block]);
}

static void follow_edges(struct labelling *labelling, uint32_t block)
{
	const struct graph *graph = labelling->graph;
	unsigned stage = labelling->found.labels[block] >> STAGE_SHIFT;
	uint32_t set = ownership_set_of(&labelling->found, block);

	for (uint32_t e = graph->first_edge[block]; e < graph->first_edge[block + 1]; e++) {
		if (stage_of_edge(stage, graph->edges[e]) == labelling->stage)
			offer(labelling, edge_block(graph->edges[e]), set);
	}
}

/* A batch at a time, so that its cache misses overlap. */
static void spread(struct labelling *labelling)
{
	const struct graph *graph = labelling->graph;
	uint32_t batch[32];

	while (labelling->pending_count) {
		size_t count = MIN(labelling->pending_count, G_N_ELEMENTS(batch));
		labelling->pending_count -= count;
		for (size_t i = 0; i < count; i++) {
			batch[i] = labelling->pending[labelling->pending_count + i];
			if (graph->first_edge[graph->count])
				__builtin_prefetch(&graph->edges[graph->first_edge[batch[i]]]);
		}
		for (size_t i = 0; count > 2 && i < count; i++) {
			uint32_t first = graph->first_edge[batch[i]];
			for (uint32_t e = first;
			     e < MIN(graph->first_edge[batch[i] + 1], first + 4); e++)
				__builtin_prefetch(
					&labelling->found.labels[edge_block(graph->edges[e])]);
		}
		for (size_t i = 0; i < count; i++)
			follow_edges(labelling, batch[i]);
	}
}

static void run_stage(struct labelling *labelling, const GArray *roots, enum root_class class,
		      bool is_weak)
{
	bool has_roots = false;

	labelling->stage = stage_of_class(class, is_weak);
	for (guint i = 0; i < roots->len; i++) {
		const struct named_root *root = &g_array_index(roots, struct named_root, i);
		if (root_class_of(root) != class)
			continue;
		has_roots = true;
		FOR_EACH(const uint32_t, edge, root->blocks) {
			if ((bool)(*edge & WEAK_EDGE) == is_weak)
				offer(labelling, edge_block(*edge), FIRST_SINGLE + i);
		}
		spread(labelling);
	}
	for (uint32_t block = 0; is_weak && has_roots && block < labelling->graph->count; block++) {
		if (labelling->found.labels[block] >> STAGE_SHIFT == stage_of_class(class, false)) {
			follow_edges(labelling, block);
			spread(labelling);
		}
	}
}

struct ownership ownership_find(const struct graph *graph, const GArray *roots)
{
	g_autoptr(GHashTable) by_members = g_hash_table_new(NULL, NULL);
	struct labelling labelling = {
		graph,
		{ ARRAY_OF(struct root_set), LARGE_ARRAY(uint32_t, graph->count + 1) },
		by_members,
		.unreached = graph->count,
	};

	for (uint32_t i = 0; i < FIRST_SINGLE + roots->len; i++) {
		struct root_set set = { i < FIRST_SINGLE ? NO_NAMED_ROOT : i - FIRST_SINGLE,
					NO_NAMED_ROOT, i == COUNTLESS };
		g_array_append_val(labelling.found.sets, set);
	}
	for (unsigned i = 0; i < 2 * ROOT_CLASSES && labelling.unreached; i++)
		run_stage(&labelling, roots, i % ROOT_CLASSES, i >= ROOT_CLASSES);
	g_free(labelling.pending);
	return labelling.found;
}

void ownership_clear(struct ownership *ownership)
{
	g_clear_pointer(&ownership->sets, g_array_unref);
	g_clear_pointer(&ownership->labels, g_free);
}

uint8_t *ownership_prune(const struct ownership *ownership, struct graph *graph,
			 const GArray *roots)
{
	const uint32_t *labels = ownership->labels;
	const size_t bytes = graph->count / 8 + 1;
	uint8_t *is_entry = g_malloc0(bytes);
	g_autofree uint8_t *is_led_to = g_malloc0(bytes);
	uint32_t kept = 0;

	FOR_EACH(const struct named_root, root, roots) {
		FOR_EACH(const uint32_t, edge, root->blocks) {
			uint32_t to = edge_block(*edge);
			if (labels[to] >> STAGE_SHIFT ==
			    stage_of_class(root_class_of(root), *edge & WEAK_EDGE))
				bit_set(is_entry, to);
		}
	}
	for (uint32_t from = 0, e = 0; from < graph->count; from++) {
		graph->first_edge[from] = kept;
		for (; e < graph->first_edge[from + 1]; e++) {
			uint32_t to = edge_block(graph->edges[e]);
			if (labels[to] >> STAGE_SHIFT !=
			    stage_of_edge(labels[from] >> STAGE_SHIFT, graph->edges[e]))
				continue;
			if (ownership_set_of(ownership, to) != ownership_set_of(ownership, from)) {
				bit_set(is_entry, to);
			} else if (to != from) {
				bit_set(is_led_to, to);
				graph->edges[kept++] = to;
			}
		}
	}
	graph->first_edge[graph->count] = kept;
	graph->edges = g_renew(uint32_t, graph->edges, kept);
	for (size_t i = 0; i < bytes; i++)
		is_entry[i] |= ~is_led_to[i];
	return is_entry;
}
