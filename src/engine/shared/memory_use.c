#include "engine/shared/memory_use.h"

#include "engine/image.h"
#include "engine/parts.h"
#include "snapshot/snapshot_size.h"
#include "symbols/names.h"

/* Its links, descriptors and first thread in the kernel, its map of code, and its timeline at full
 * length, in the profile and in two snapshots. */
#define TARGET_BYTES (64 << 10)
/* Each probe is then an event of its own. */
#define PERF_LINKS_BYTES (96 << 10)

void memory_use_init(struct memory_use *use, uint64_t max_memory_bytes, bool is_sampled)
{
	use->shares = memory_shares_of(max_memory_bytes, is_sampled);
	use->profiles.limit_bytes = use->shares.profile_bytes;
	use->symbols.quota.limit_bytes = use->shares.symbol_bytes;
	use->kept_copies.limit_bytes = use->shares.kept_copy_bytes;
}

struct charge {
	struct memory_use *use;
	int64_t bytes;
};

static bool publish(void *argument)
{
	struct memory_use *use = argument;

	use->profiles_used_bytes = use->profiles.used_bytes;
	return true;
}

static bool apply_charge(void *argument)
{
	g_autofree struct charge *charge = argument;

	charge->use->profiles.used_bytes += charge->bytes;
	return publish(charge->use);
}

void memory_use_charge(struct engine *engine, int64_t bytes)
{
	struct charge charge = { &engine->memory, bytes };
	drain_post(engine->drain, apply_charge, g_memdup2(&charge, sizeof(charge)));
}

static uint64_t profiles_used_now(struct engine *engine)
{
	drain_call(engine->drain, publish, &engine->memory);
	return engine->memory.profiles_used_bytes;
}

int memory_use_admit(struct engine *engine, bool is_descendant, struct error *err)
{
	uint64_t most_bytes = engine->memory.shares.profile_bytes;
	if (is_descendant)
		most_bytes -= most_bytes / 4;

	/* Asking the drain would delay a child's probes, so an old count will do if it is low. */
	if (engine->memory.profiles_used_bytes < most_bytes ||
	    profiles_used_now(engine) < most_bytes)
		return 0;
	return error_set(err, -ENOBUFS,
			 "heapwatch has no memory left for another process; " RAISE_MEMORY_CAP);
}

int64_t memory_use_of_target(const struct engine *engine)
{
	return TARGET_BYTES + (engine->ebpf->link_kind == LINK_PERF ? PERF_LINKS_BYTES : 0);
}

/* Each snapshot begins with a copy of the facts. */
int64_t memory_use_of_image(const struct image *image)
{
	return (int64_t)(sizeof(*image) + sizeof(*image->entry) +
			 2 * process_snapshot_bytes(image->facts));
}

void memory_use_begin_naming(struct engine *engine)
{
	struct memory_use *use = &engine->memory;
	uint64_t used_bytes = profiles_used_now(engine);
	uint64_t unused_bytes =
		use->shares.profile_bytes - MIN(used_bytes, use->shares.profile_bytes);

	/* Histories and copies of stacks are small while the profiles are. */
	names_set_memory_limit(&use->symbols, use->shares.symbol_bytes + unused_bytes / 2 * 3);
}

void memory_use_end_naming(struct engine *engine)
{
	names_set_memory_limit(&engine->memory.symbols, engine->memory.shares.symbol_bytes);
}

uint64_t memory_use_spare_bytes(struct engine *engine)
{
	const struct memory_use *use = &engine->memory;
	uint64_t used_bytes = profiles_used_now(engine) + use->symbols.quota.used_bytes;

	return use->shares.working_bytes - MIN(used_bytes, use->shares.working_bytes);
}
