/* symbols/frame_state.h: what a run of instructions does to sp, bp and bx, in terms of the values
 * that they had where the run began. */
#pragma once
#include "machine/decoder.h"

enum frame_register {
	FRAME_SP,
	FRAME_BP,
	FRAME_BX,
	FRAME_REGISTERS,
};

/* A register's first value plus an offset, or the word that was at that address. */
struct frame_value {
	bool is_known;
	bool is_loaded;
	enum frame_register base;
	int64_t offset;
};

struct frame_state {
	struct frame_value values[FRAME_REGISTERS];
	/* The first store of each that is still on the stack. After a tail call, the value is one
	 * that the run has loaded. */
	struct frame_save {
		struct frame_value place, value;
	} saves[FRAME_REGISTERS];
};

struct frame_state frame_state_first(void);

/* A call counts as one that has returned. */
void frame_state_apply(struct frame_state *state, const struct decoded *instruction);

bool frame_state_is_unchanged(const struct frame_state *state, enum frame_register which);

static inline bool frame_value_is_from(struct frame_value value, enum frame_register base)
{
	return value.is_known && !value.is_loaded && value.base == base;
}
