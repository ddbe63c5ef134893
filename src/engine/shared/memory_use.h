/* engine/shared/memory_use.h: what an engine holds against --max-memory.
 *
 * The profiles' share also pays for each process and for what is kept of it once it has ended, so
 * a process is taken on only while that share has room. */
#pragma once
#include "base/allowance.h"
#include "base/error.h"
#include "collect/memory_shares.h"
#include "symbols/module_file.h"

struct engine;
struct image;
struct target;

struct memory_use {
	struct memory_shares shares;
	struct allowance profiles;	      /* the drain's */
	_Atomic uint64_t profiles_used_bytes; /* a copy of its count, for the other threads */
	struct symbol_memory symbols;
	struct quota kept_copies;
};

void memory_use_init(struct memory_use *use, uint64_t max_memory_bytes, bool is_sampled);

/* Adds to the profiles' count, or takes from it. Any thread but the drain may call it. */
void memory_use_charge(struct engine *engine, int64_t bytes);

/* For the control thread. A descendant leaves room for the processes that are watched to grow. */
int memory_use_admit(struct engine *engine, bool is_descendant, struct error *err);

/* What a process takes while it is watched, and each program that it runs until that is forgotten.
 */
int64_t memory_use_of_target(const struct engine *engine);
int64_t memory_use_of_image(const struct image *image);

/* For whoever takes snapshots. In between, symbols also have what the profiles are far from
 * needing, and afterwards as much is unloaded as that calls for. */
void memory_use_begin_naming(struct engine *engine);
void memory_use_end_naming(struct engine *engine);

/* What neither profiles nor symbols hold now. */
uint64_t memory_use_spare_bytes(struct engine *engine);
