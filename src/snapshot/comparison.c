/* Both sides are restated over one stack tree, and then subtracted like two moments of a run. */
#include "snapshot/comparison.h"

#include "base/compiler_suffix.h"
#include "snapshot/difference.h"
#include "snapshot/figures.h"
#include "snapshot/leaks.h"
#include "snapshot/look.h"
#include "snapshot/name_pool.h"

#define NO_PATH 0

/* A path is a list of frames' keys, from the outermost in. Equal paths have equal numbers. */
struct matching {
	GHashTable *shared_builds;
	GHashTable *keys;  /* text -> number, from 1 */
	GHashTable *paths; /* caller's path << 32 | key -> number, from 1 */
	bool by_function;  /* each run has code that the other lacks, so it may have been rebuilt */

	struct process_snapshot *tree; /* the nodes and locations that both sides end up with */
	GHashTable *shown;	       /* path -> its node in the tree, plus 1 */
	GHashTable *modules;	       /* a side's -> the tree's */
};

struct side {
	const struct process_snapshot *process;
	uint32_t *paths;     /* by node */
	uint32_t *nodes;     /* by node: its copy in the tree, plus 1, or 0 */
	uint32_t *locations; /* likewise */
};

static GHashTable *builds_of(const struct process_snapshot *process, GHashTable *among)
{
	GHashTable *builds = g_hash_table_new(g_str_hash, g_str_equal);

	for (guint i = 0; i < process->locations->len; i++) {
		const char *id = process_location(process, i)->module->build_id;
		if (id && (!among || g_hash_table_contains(among, id)))
			g_hash_table_add(builds, (void *)id);
	}
	return builds;
}

static bool has_other_code(const struct process_snapshot *process, GHashTable *builds)
{
	for (guint i = 0; i < process->locations->len; i++) {
		const struct location *location = process_location(process, i);
		const char *id = location->module->build_id;
		if (!location_is_interpreted(location) &&
		    (!id || !g_hash_table_contains(builds, id)))
			return true;
	}
	return false;
}

static guint hash_step(const void *step)
{
	return GPOINTER_TO_SIZE(step) * 0x9e3779b97f4a7c15ULL >> 32;
}

/* `release` is for a key that the table has already. */
static uint32_t number_of(GHashTable *numbers, void *key, GDestroyNotify release)
{
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key));
	if (!number) {
		number = g_hash_table_size(numbers) + 1;
		g_hash_table_insert(numbers, key, GUINT_TO_POINTER(number));
	} else if (release) {
		release(key);
	}
	return number;
}

/* Without what a compiler adds to the name of a specialised copy. */
static char *function_key(const char *function)
{
	const char *clone = strstr(function, " [clone ");
	size_t length = clone ? (size_t)(clone - function) : strlen(function);

	return g_strndup(function, length_without_compiler_suffixes(function, length));
}

/* Outermost first. An inlined function has a key of its own, as the next build may call it. */
static void add_keys(struct matching *matching, const struct location *location, GArray *keys)
{
	const struct code_module *module = location->module;
	bool is_shared = module->build_id &&
			 (!matching->by_function ||
			  g_hash_table_contains(matching->shared_builds, module->build_id));

	if (location_is_interpreted(location)) {
		const struct symbol *symbol = location->symbols;
		char *text = g_strdup_printf("%s\n%s:%u", symbol->function ?: "",
					     symbol->file ?: "", symbol->line);
		uint32_t key = number_of(matching->keys, text, g_free);
		g_array_append_val(keys, key);
		return;
	}
	for (uint32_t i = is_shared ? 1 : location->symbol_count; i-- > 0;) {
		const char *function = is_shared ? NULL : location->symbols[i].function;
		const char *file = strrchr(module->path, '/') ?: module->path;
		char *text = function ? function_key(function)
				      : g_strdup_printf("%s+%" G_GINT64_MODIFIER "x",
							is_shared ? module->build_id : file,
							location->offset);
		uint32_t key = number_of(matching->keys, text, g_free);
		g_array_append_val(keys, key);
	}
}

static struct side side_new(struct matching *matching, const struct process_snapshot *process)
{
	guint location_count = process->locations->len;
	struct side side = { process, g_new0(uint32_t, process->nodes->len + 1),
			     g_new0(uint32_t, process->nodes->len + 1),
			     g_new0(uint32_t, location_count + 1) };
	g_autoptr(GArray) keys = ARRAY_OF(uint32_t);
	g_autofree guint *first_key = g_new0(guint, location_count + 1);

	for (guint i = 0; i < location_count; i++) {
		add_keys(matching, process_location(process, i), keys);
		first_key[i + 1] = keys->len;
	}
	for (guint i = 0; i < process->nodes->len; i++) {
		const struct stack_node *node = process_node(process, i);
		uint32_t path = node->caller == NO_NODE ? NO_PATH : side.paths[node->caller];
		for (guint k = first_key[node->location]; k < first_key[node->location + 1]; k++) {
			uint64_t step = (uint64_t)path << 32 | g_array_index(keys, uint32_t, k);
			path = number_of(matching->paths, GSIZE_TO_POINTER(step), NULL);
		}
		side.paths[i] = path;
	}
	return side;
}

static uint32_t copy_location(struct matching *matching, const struct side *side, uint32_t index)
{
	struct process_snapshot *tree = matching->tree;

	if (!side->locations[index]) {
		struct location location = *process_location(side->process, index);
		if (!g_hash_table_contains(matching->modules, location.module))
			g_hash_table_insert(
				matching->modules, (void *)location.module,
				(void *)name_pool_add_module(tree->names, location.module));
		location.module = g_hash_table_lookup(matching->modules, location.module);
		g_ptr_array_add(tree->locations,
				(void *)name_pool_add_location(tree->names, &location));
		side->locations[index] = tree->locations->len;
	}
	return side->locations[index] - 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a stack */
static uint32_t copy_node(struct matching *matching, const struct side *side, uint32_t index)
{
	if (index == NO_NODE)
		return NO_NODE;
	if (!side->nodes[index]) {
		const struct stack_node *node = process_node(side->process, index);
		struct stack_node copy = { copy_node(matching, side, node->caller),
					   copy_location(matching, side, node->location) };
		g_array_append_val(matching->tree->nodes, copy);
		side->nodes[index] = matching->tree->nodes->len;
	}
	return side->nodes[index] - 1;
}

/* A path is shown with the frames of the first stack that has it. */
static uint32_t shown_node(struct matching *matching, const struct side *side, uint32_t node)
{
	if (node == NO_NODE)
		return NO_NODE;

	void *path = GUINT_TO_POINTER(side->paths[node]);
	if (!g_hash_table_contains(matching->shown, path))
		g_hash_table_insert(matching->shown, path,
				    GUINT_TO_POINTER(copy_node(matching, side, node) + 1));
	return GPOINTER_TO_UINT(g_hash_table_lookup(matching->shown, path)) - 1;
}

static void add_stack(struct stack_stats *sum, const struct stack_stats *stack)
{
	usage_add(&sum->usage, &stack->usage);
	figures_add(stack_figures, sum, stack);
	if (sum->trend.verdict == stack->trend.verdict)
		sum->trend.bytes_per_hour =
			figure_add(sum->trend.bytes_per_hour, stack->trend.bytes_per_hour);
	else
		sum->trend = UNKNOWN_TREND;
}

static int largest_first(const void *left, const void *right)
{
	const struct usage *a = &((const struct stack_stats *)left)->usage;
	const struct usage *b = &((const struct stack_stats *)right)->usage;

	return COMPARE(b->live_bytes, a->live_bytes) ?: COMPARE(b->alloc_bytes, a->alloc_bytes);
}

static uint32_t row_of(GHashTable *rows, uint32_t node, enum stack_end end)
{
	return number_of(rows, GSIZE_TO_POINTER(stack_key(node, end)), NULL) - 1;
}

static void restate_stacks(struct matching *matching, const struct side *side, GArray *out)
{
	g_autoptr(GArray) stacks = g_array_copy(side->process->stacks);
	g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);

	g_array_sort(stacks, largest_first);
	FOR_EACH(struct stack_stats, stack, stacks) {
		stack->node = shown_node(matching, side, stack->node);
		uint32_t row = row_of(rows, stack->node, stack->end);
		if (row == out->len)
			g_array_append_val(out, *stack);
		else
			add_stack(&g_array_index(out, struct stack_stats, row), stack);
	}
}

static void restate_mappings(struct matching *matching, const struct side *side, GArray *out)
{
	g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < side->process->mappings->len; i++) {
		struct mapping_stats mapping = *process_mapping(side->process, i);
		mapping.node = shown_node(matching, side, mapping.node);
		uint32_t row = row_of(rows, mapping.node, mapping.end);
		if (row == out->len) {
			g_array_append_val(out, mapping);
			continue;
		}
		struct mapping_stats *sum = &g_array_index(out, struct mapping_stats, row);
		figures_add(mapping_figures, sum, &mapping);
		sum->trend = UNKNOWN_TREND;
		sum->only_reserves = false;
	}
}

static void restate_touches(struct matching *matching, const struct side *side, GArray *out)
{
	g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < side->process->touches->len; i++) {
		struct touch_stats touch = *process_touch(side->process, i);
		touch.node = shown_node(matching, side, touch.node);
		uint32_t row = row_of(rows, touch.node, touch.end);
		if (row == out->len) {
			g_array_append_val(out, touch);
			continue;
		}
		struct touch_stats *sum = &g_array_index(out, struct touch_stats, row);
		figures_add(touch_figures, sum, &touch);
		sum->trend = UNKNOWN_TREND;
	}
}

static struct look *restate_look(struct matching *matching, const struct side *side)
{
	struct look *look = look_copy(side->process->look);

	FOR_EACH(struct holding, holding, look->holdings)
		holding->probable_node = shown_node(matching, side, holding->probable_node);
	return look;
}

static void forget_calls(struct process_snapshot *process)
{
	process->coverage = (struct coverage){ NOT_COLLECTED, .max_size_bytes = UINT64_MAX };
	process->has_touches = false;
	process->trend = UNKNOWN_TREND;
	process->filter.hidden_mapped_bytes = process->filter.hidden_shared_bytes = 0;
	process->memory.pinned_page_bytes = NOT_MEASURED;
	figures_reset(usage_figures, &process->totals);
	figures_reset(total_figures, process);
	figures_reset(quality_figures, process);
	memset(process->size_classes, 0, sizeof(process->size_classes));
	g_array_set_size(process->threads, 0);
}

/* Calls can be compared only if both sides have them. */
static struct process_snapshot *restate(struct matching *matching,
					const struct process_snapshot *process, bool with_calls)
{
	struct side side = side_new(matching, process);
	struct process_snapshot *restated = process_snapshot_derive(process);

	g_clear_pointer(&restated->leaks, leak_scan_unref);
	process_snapshot_share_frames(restated, matching->tree);
	if (with_calls) {
		restate_stacks(matching, &side, restated->stacks);
		restate_mappings(matching, &side, restated->mappings);
		restate_touches(matching, &side, restated->touches);
	} else {
		forget_calls(restated);
	}
	if (process->look) {
		look_unref(restated->look);
		restated->look = restate_look(matching, &side);
	}
	g_free(side.paths);
	g_free(side.nodes);
	g_free(side.locations);
	return restated;
}

/* Gives each base thread the id of a thread with its name, or else 0, the row for the others. */
static void pair_threads(GArray *threads, GArray *base)
{
	g_autofree bool *paired = g_new0(bool, threads->len + 1);
	bool lacks_some = false;

	FOR_EACH(struct thread_stats, before, base) {
		before->tid = 0;
		for (guint k = 0; k < threads->len && !before->tid; k++) {
			const struct thread_stats *thread =
				&g_array_index(threads, struct thread_stats, k);
			if (!paired[k] &&
			    strncmp(thread->name, before->name, sizeof(thread->name)) == 0) {
				paired[k] = true;
				before->tid = thread->tid;
			}
		}
		lacks_some |= !before->tid;
	}
	FOR_EACH(const struct thread_stats, thread, threads)
		lacks_some &= thread->tid != 0;
	if (lacks_some)
		g_array_set_size(threads, threads->len + 1);
}

static bool cover_the_same(const struct process_snapshot *a, const struct process_snapshot *b)
{
	return a->coverage.min_size_bytes == b->coverage.min_size_bytes &&
	       a->coverage.max_size_bytes == b->coverage.max_size_bytes &&
	       a->coverage.older_than_ns == b->coverage.older_than_ns &&
	       a->coverage.from_start == b->coverage.from_start &&
	       g_strcmp0(a->filter.focus, b->filter.focus) == 0 &&
	       g_strcmp0(a->filter.ignore, b->filter.ignore) == 0;
}

/* A difference is no more exact than either side. */
static void add_caveats_of_base(struct process_snapshot *now, const struct process_snapshot *base)
{
	FOR_EACH(const struct warning, warning, base->warnings)
		WARN(now->warnings, WARNING_IN_BASE, .names = { warning->text });
	now->quality.dropped_allocs += base->quality.dropped_allocs;
	now->quality.dropped_frees += base->quality.dropped_frees;
	now->quality.dropped_mappings += base->quality.dropped_mappings;
	if (!cover_the_same(now, base))
		WARN(now->warnings, WARNING_OTHER_COVERAGE);
	if (now->process_count != base->process_count)
		WARN(now->warnings, WARNING_OTHER_PROCESS_COUNT,
		     .numbers = { now->process_count, base->process_count });
	if (!coverage_is_sampled(&now->coverage)) {
		now->coverage.collection = base->coverage.collection;
		now->coverage.sample_bytes = base->coverage.sample_bytes;
		now->coverage.max_sample_bytes = base->coverage.max_sample_bytes;
	}
}

static struct process_snapshot *compare(const struct process_snapshot *now,
					const struct process_snapshot *base)
{
	g_autoptr(GHashTable) builds = builds_of(now, NULL);
	g_autoptr(GHashTable) shared_builds = builds_of(base, builds);
	g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) paths = g_hash_table_new(hash_step, NULL);
	g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) modules = g_hash_table_new(NULL, NULL);
	AUTO(process_snapshot_unref) struct process_snapshot *tree = process_snapshot_new();
	bool with_calls = coverage_has_calls(&now->coverage) && coverage_has_calls(&base->coverage);
	bool by_function =
		has_other_code(now, shared_builds) && has_other_code(base, shared_builds);
	struct matching matching = {
		shared_builds, keys, paths, by_function, tree, shown, modules
	};

	tree->names = name_pool_new();
	AUTO(process_snapshot_unref)
	struct process_snapshot *later = restate(&matching, now, with_calls);
	AUTO(process_snapshot_unref)
	struct process_snapshot *earlier = restate(&matching, base, with_calls);
	pair_threads(later->threads, earlier->threads);
	add_caveats_of_base(later, earlier);
	if (!with_calls && coverage_has_calls(&now->coverage))
		WARN(later->warnings, WARNING_OTHER_COVERAGE, .numbers = { true });
	if (by_function && now->stacks->len && base->stacks->len)
		WARN(later->warnings, WARNING_OTHER_BUILD);
	if (now->look && base->look && now->comm && base->comm &&
	    !g_str_equal(now->comm, base->comm))
		WARN(later->warnings, WARNING_OTHER_PROGRAM, .names = { base->comm, now->comm });
	later->is_comparison = true;

	struct process_snapshot *change = process_since(later, earlier);
	change->since_ns = 0;
	return change;
}

/* Stands in for a process that only the other run has. */
static struct process_snapshot *absent(const struct process_snapshot *other)
{
	struct process_snapshot *nothing = process_snapshot_new();

	nothing->pid = other->pid;
	nothing->process_count = other->process_count;
	nothing->comm = g_strdup(other->comm);
	nothing->cmdline = g_strdupv(other->cmdline);
	nothing->allocator = g_strdup(other->allocator);
	nothing->coverage = other->coverage;
	nothing->filter = (struct stack_filter){ g_strdup(other->filter.focus),
						 g_strdup(other->filter.ignore), 0, 0 };
	nothing->end = other->end;
	figures_reset(usage_figures, &nothing->totals);
	return nothing;
}

static struct look *empty_look(enum look_depth depth)
{
	struct look *look = look_new();

	look->depth = depth;
	look->blocks = look->bytes = 0;
	return look;
}

static struct process_snapshot *compare_alone(const struct process_snapshot *process, bool is_base)
{
	AUTO(process_snapshot_unref) struct process_snapshot *nothing = absent(process);
	if (!is_base && process->look)
		nothing->look = empty_look(process->look->depth);

	struct process_snapshot *change =
		is_base ? compare(nothing, process) : compare(process, nothing);

	WARN(change->warnings, is_base ? WARNING_ONLY_IN_BASE : WARNING_NOT_IN_BASE);
	return change;
}

const struct process_snapshot *snapshot_partner(const struct snapshot *now, size_t index,
						const struct snapshot *base)
{
	const char *name = snapshot_process(now, index)->comm;
	size_t earlier = 0;

	if (now->processes->len == 1 && base->processes->len == 1)
		return snapshot_process(base, 0);
	for (size_t i = 0; i < index; i++)
		earlier += g_strcmp0(snapshot_process(now, i)->comm, name) == 0;
	for (guint i = 0; i < base->processes->len; i++) {
		if (g_strcmp0(snapshot_process(base, i)->comm, name) == 0 && earlier-- == 0)
			return snapshot_process(base, i);
	}
	return NULL;
}

struct snapshot *snapshot_compare(const struct snapshot *now, const struct snapshot *base)
{
	struct snapshot *changes = snapshot_new();
	g_autoptr(GPtrArray) unpaired = g_ptr_array_new();

	changes->wall_time_ns = now->wall_time_ns;
	g_ptr_array_extend(unpaired, base->processes, NULL, NULL);
	for (guint i = 0; i < now->processes->len; i++) {
		const struct process_snapshot *process = snapshot_process(now, i);
		const struct process_snapshot *before = snapshot_partner(now, i, base);
		g_ptr_array_remove(unpaired, (void *)before);
		g_ptr_array_add(changes->processes,
				before ? compare(process, before) : compare_alone(process, false));
	}
	for (guint k = 0; k < unpaired->len; k++)
		g_ptr_array_add(changes->processes, compare_alone(unpaired->pdata[k], true));
	return changes;
}
