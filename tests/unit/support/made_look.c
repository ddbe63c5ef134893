#include "support/made_look.h"

#include "base/clock.h"
#include "support/snapshot_builder.h"

#define MIB(count) ((int64_t)(count) << 20)

struct look *made_look(struct process_snapshot *process)
{
	struct look *look = look_new();

	look->depth = LOOK_HOLDERS;
	look->blocks = look->bytes = 0;
	if (process) {
		look_unref(process->look);
		process->look = look;
	}
	return look;
}

uint32_t made_type(struct look *look, const char *name)
{
	for (uint32_t i = 0; i < look->types->len; i++) {
		if (g_str_equal(look_type(look, i)->name, name))
			return i;
	}
	struct type_stats type = {
		.name = look_keep_name(look, name),
		.unreachable_blocks = look->is_judged ? 0 : NOT_MEASURED,
		.unreachable_bytes = look->is_judged ? 0 : NOT_MEASURED,
		.growth = UNKNOWN_GROWTH,
	};
	return g_array_append_val(look->types, type)->len - 1;
}

uint32_t made_holder(struct look *look, const char *name)
{
	for (uint32_t i = 0; i < look->holders->len; i++) {
		if (g_str_equal(look_holder(look, i)->name, name))
			return i;
	}
	struct holder_stats holder = { .name = look_keep_name(look, name),
				       .root = ROOT_GLOBAL,
				       .module = BUILT_MODULE,
				       .growth = UNKNOWN_GROWTH };
	return g_array_append_val(look->holders, holder)->len - 1;
}

struct holding *made_holding(struct look *look, const char *type, const char *holder,
			     int64_t blocks, int64_t bytes)
{
	struct holding holding = {
		.type = made_type(look, type),
		.holder = holder ? made_holder(look, holder) : NO_HOLDER,
		.blocks = blocks,
		.bytes = bytes,
		.older_blocks = NOT_MEASURED,
		.older_bytes = NOT_MEASURED,
		.growth = UNKNOWN_GROWTH,
		.probable_node = NO_NODE,
	};

	look->blocks += blocks;
	look->bytes += bytes;
	look_type(look, holding.type)->blocks += blocks;
	look_type(look, holding.type)->bytes += bytes;
	if (holder) {
		look_holder(look, holding.holder)->retained_blocks += blocks;
		look_holder(look, holding.holder)->retained_bytes += bytes;
	}
	return look_holding(look, g_array_append_val(look->holdings, holding)->len - 1);
}

uint32_t made_branch(struct look *look, const char *holder, uint32_t parent, const char *type,
		     int64_t blocks, int64_t bytes)
{
	struct branch branch = {
		parent, made_holder(look, holder), made_type(look, type), blocks, bytes, bytes
	};

	for (uint32_t i = parent; i != NO_BRANCH; i = look_branch(look, i)->parent)
		look_branch(look, i)->retained_bytes += bytes;
	return g_array_append_val(look->branches, branch)->len - 1;
}

/* A steady holding, which is also a branch. */
static uint32_t hold(struct look *look, const char *holder, uint32_t parent, const char *type,
		     enum type_kind kind, int64_t blocks, int64_t bytes)
{
	const struct growth steady = { 0, 0, { VERDICT_STEADY, 0 } };
	struct holding *holding = made_holding(look, type, holder, blocks, bytes);

	holding->older_blocks = blocks;
	holding->older_bytes = bytes;
	holding->growth = steady;
	look_type(look, holding->type)->kind = kind;
	look_type(look, holding->type)->growth = steady;
	look_holder(look, holding->holder)->growth = steady;
	return made_branch(look, holder, parent, type, blocks, bytes);
}

static void add_orders(struct look *look)
{
	uint32_t map =
		hold(look, "g_orders", NO_BRANCH, "std::map node", TYPE_CONTAINER, 600000, MIB(32));
	uint32_t events = hold(look, "g_orders", map, "OrderEvent", TYPE_CLASS, 600000, MIB(238));

	hold(look, "g_orders", events, "std::string", TYPE_CONTAINER, 1000, MIB(1));
}

static void add_strays(struct look *look)
{
	hold(look, "thread worker", NO_BRANCH, "4,096-byte blocks", TYPE_SIZE, 2304, MIB(9));
	hold(look, "thread worker", NO_BRANCH, "text", TYPE_TEXT, 50000, MIB(4));
	hold(look, "(unreachable)", NO_BRANCH, "Orphan", TYPE_CLASS, 150000, MIB(146));

	struct holder_stats *holder = look_holder(look, made_holder(look, "thread worker"));
	holder->root = ROOT_THREAD;
	holder->module = NULL;
	holder = look_holder(look, made_holder(look, "(unreachable)"));
	holder->root = ROOT_NONE;
	holder->module = NULL;

	struct type_stats *orphan = look_type(look, made_type(look, "Orphan"));
	orphan->unreachable_blocks = orphan->blocks;
	orphan->unreachable_bytes = orphan->bytes;
}

static void add_audit(struct look *look, struct process_snapshot *process)
{
	const struct growth growing = { 1200, MIB(1) / 2, { VERDICT_GROWING, MIB(31) } };
	struct stack_stats *stack =
		build_stack(process, "add_audit@orders.cc:18 < main", held(1200, MIB(1) / 2));
	uint32_t vector =
		hold(look, "g_audit", NO_BRANCH, "std::vector", TYPE_CONTAINER, 1, MIB(16));

	hold(look, "g_audit", vector, "std::string", TYPE_CONTAINER, 600000, MIB(535));

	struct holding *strings = look_holding(look, look->holdings->len - 1);
	stack->trend = growing.trend;
	strings->probable_node = stack->node;
	strings->older_blocks -= growing.grown_blocks;
	strings->older_bytes -= growing.grown_bytes;
	strings->growth = look->growth = growing;
	look_holder(look, strings->holder)->growth = growing;
	look_type(look, strings->type)->growth = growing;
	look_type(look, strings->type)->peeks[0] = "user 17 changed order 4711";
}

static void add_arena(struct look *look, int64_t threads, struct resident resident)
{
	struct arena_stats arena = { "glibc", look->arenas->len, threads, NOT_MEASURED, resident };
	g_array_append_val(look->arenas, arena);
}

static void add_account(struct look *look)
{
	look->rss_bytes = MIB(1444);
	look->rss_trend = (struct trend){ VERDICT_GROWING, MIB(33) };
	look->resident = (struct resident){
		.heap_in_use_bytes = MIB(981),
		.heap_free_bytes = MIB(440),
		.allocator_bytes = MIB(12),
		.stack_bytes = MIB(1),
		.mapped_bytes = MIB(2),
		.data_bytes = MIB(1),
		.file_bytes = MIB(7),
		.returnable_bytes = MIB(410),
	};
	add_arena(look, 1,
		  (struct resident){ MIB(900), MIB(40), MIB(11), .returnable_bytes = MIB(20) });
	add_arena(look, 3,
		  (struct resident){ MIB(81), MIB(400), MIB(1), .returnable_bytes = MIB(390) });
	look->cgroup = (struct cgroup_usage){
		.usage_bytes = MIB(1845),
		.working_set_bytes = MIB(1600),
		.own_anon_bytes = MIB(1437),
		.other_anon_bytes = MIB(100),
		.page_cache_bytes = MIB(300),
		.kernel_bytes = MIB(8),
	};
}

struct look *made_sample_look(struct process_snapshot *process)
{
	struct look *look = made_look(process);

	look->time_ns = 59 * NS_PER_S;
	look->took_ns = look->held_ns = NS_PER_S / 2;
	look->stopped = look->is_judged = true;
	look->looks = 12;
	add_account(look);
	add_orders(look);
	add_strays(look);
	add_audit(look, process);
	look_sort(look);
	process->memory.rss_bytes = look->rss_bytes;
	return look;
}
