/* symbols/code_paths.h: follows the ways through machine code whose functions' bounds are not
 * known.
 *
 * The danger is a call that never returns, since what follows it is unrelated code. So a path stops
 * at a call whose callee has no way back. Where that cannot be told, it notes the stack's
 * alignment: a function calls with its sp a multiple of 16 below its CFA, which a path that has run
 * into the next function misses by 8. */
#pragma once
#include "symbols/elf_file.h"
#include "symbols/frame_state.h"

struct code_path {
	uint64_t address; /* of the next instruction */
	struct frame_state state;
	uint8_t call_phases; /* bit N: a doubtful call had its sp at 8 * N, modulo 16 */
};

enum path_step {
	PATH_GOES_ON,
	PATH_RETURNS, /* or jumps through a linker's slot, which comes to the same */
	PATH_JUMPS_AWAY,
	PATH_CALLS,
	PATH_STOPS,
};

/* Is shown each instruction before it runs. True ends the search. */
typedef bool path_visitor(void *context, const struct code_path *path, enum path_step step,
			  uint64_t next);

/* Tries the paths with the fewest doubtful calls first. True if the visitor ended it. The budget is
 * of instructions, and may be shared between searches. */
bool code_paths_search(const struct elf_file *elf, uint64_t start, int *budget, path_visitor *visit,
		       void *context);

/* Whether the path's calls were aligned, if the CFA is that far above the first sp. */
bool code_path_is_aligned(const struct code_path *path, int64_t cfa_offset);
