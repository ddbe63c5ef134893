#include "sim.h"

#include <math.h>

#define HEAP_START (1ULL << 32)
#define LARGE_BYTES (128 << 10)

struct hole {
	uint64_t start;
	uint64_t end;
};

struct sim *sim_new(struct coverage coverage, enum sim_allocator allocator, uint32_t seed)
{
	struct sim *sim = g_new(struct sim, 1);
	*sim = (struct sim){
		.rig = rig_new(coverage),
		.random = g_rand_new_with_seed(seed),
		.coverage = coverage,
		.allocator = allocator,
		.top = HEAP_START,
		.classes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		.holes = g_array_new(FALSE, FALSE, sizeof(struct hole)),
		.next_large = 1ULL << 44,
	};
	rig_name_sites(sim->rig, 32);
	return sim;
}

void sim_destroy(struct sim *sim)
{
	rig_destroy(sim->rig);
	g_rand_free(sim->random);
	g_hash_table_unref(sim->classes);
	g_array_unref(sim->holes);
	g_free(sim);
}

uint64_t sim_usable_bytes(const struct sim *sim, uint64_t size_bytes)
{
	uint64_t grain = sim->allocator == SIM_FIRST_FIT
				 ? 16
				 : MAX(16, 1ULL << g_bit_storage(size_bytes) >> 3);
	return (size_bytes / grain + 1) * grain;
}

static GArray *class_of(struct sim *sim, uint64_t bytes)
{
	GArray *list = g_hash_table_lookup(sim->classes, GSIZE_TO_POINTER(bytes));
	if (!list) {
		list = g_array_new(FALSE, FALSE, sizeof(uint64_t));
		g_hash_table_insert(sim->classes, GSIZE_TO_POINTER(bytes), list);
	}
	return list;
}

static uint64_t reuse(struct sim *sim, uint64_t bytes)
{
	if (sim->allocator == SIM_SIZE_CLASSES) {
		GArray *list = class_of(sim, bytes);
		uint64_t address = list->len ? g_array_index(list, uint64_t, list->len - 1) : 0;
		g_array_set_size(list, list->len - (address != 0));
		return address;
	}
	for (guint i = 0; i < sim->holes->len; i++) {
		struct hole *hole = &g_array_index(sim->holes, struct hole, i);
		uint64_t address = hole->start;
		if (hole->end - address < bytes)
			continue;
		hole->start += bytes;
		if (hole->start == hole->end)
			g_array_remove_index(sim->holes, i);
		return address;
	}
	return 0;
}

static void add_hole(GArray *holes, struct hole new)
{
	guint i = 0;
	while (i < holes->len && g_array_index(holes, struct hole, i).end < new.start)
		i++;
	while (i < holes->len && g_array_index(holes, struct hole, i).start <= new.end) {
		new.start = MIN(new.start, g_array_index(holes, struct hole, i).start);
		new.end = MAX(new.end, g_array_index(holes, struct hole, i).end);
		g_array_remove_index(holes, i);
	}
	g_array_insert_val(holes, i, new);
}

static struct sim_block obtain(struct sim *sim, enum event_kind kind, uint64_t size_bytes,
			       uint64_t site)
{
	struct sim_block block = { .size_bytes = size_bytes, .tracked = sim->attached };

	if (size_bytes >= LARGE_BYTES) {
		block.address = sim->next_large += 1ULL << 32;
		sim->large_bytes += size_bytes;
	} else if (!(block.address = reuse(sim, sim_usable_bytes(sim, size_bytes)))) {
		block.address = sim->top;
		sim->top += sim_usable_bytes(sim, size_bytes);
	}
	if (coverage_is_sampled(&sim->coverage))
		block.tracked &= g_rand_double(sim->random) >
				 exp(-(double)size_bytes / (double)sim->coverage.sample_bytes);
	if (block.tracked)
		rig_block(sim->rig, kind, block.address, size_bytes, site);
	return block;
}

static void give_back(struct sim *sim, enum event_kind kind, struct sim_block *block)
{
	if (!block->address)
		return;
	if (block->tracked || (sim->attached && !coverage_is_sampled(&sim->coverage)))
		rig_block(sim->rig, kind, block->address, 0, 0);

	uint64_t bytes = sim_usable_bytes(sim, block->size_bytes);
	if (block->size_bytes >= LARGE_BYTES)
		sim->large_bytes -= block->size_bytes;
	else if (sim->allocator == SIM_SIZE_CLASSES)
		g_array_append_val(class_of(sim, bytes), block->address);
	else
		add_hole(sim->holes, (struct hole){ block->address, block->address + bytes });
	block->address = 0;
}

struct sim_block sim_alloc(struct sim *sim, uint64_t size_bytes, uint64_t site)
{
	return obtain(sim, EVENT_ALLOC, size_bytes, site);
}

void sim_free(struct sim *sim, struct sim_block *block)
{
	give_back(sim, EVENT_FREE, block);
}

void sim_realloc(struct sim *sim, struct sim_block *block, uint64_t size_bytes, uint64_t site)
{
	enum event_kind kind = block->address ? EVENT_RESIZED : EVENT_ALLOC;
	give_back(sim, EVENT_RELEASE, block);
	*block = obtain(sim, kind, size_bytes, site);
}

void sim_tick(struct sim *sim)
{
	rig_tick(sim->rig, sim->top - HEAP_START + sim->large_bytes);
}
