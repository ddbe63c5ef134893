/* allocators/values.h: which registers are sure to hold a call's arguments as it goes on. */
#pragma once
#include "allocators/catalog.h"
#include "allocators/flow_graph.h"

enum value {
	VALUE_SIZE,
	VALUE_COUNT,
	VALUE_POINTER,
	VALUE_HEAP,
	VALUE_SETTLED, /* a result that needs no report: NULL, or one that a callee reported */
	VALUE_KINDS,
};

struct register_values {
	uint32_t holders[VALUE_KINDS]; /* registers, as bits */
	bool pointer_tested;	       /* the flags say whether the pointer is NULL */
};

struct register_values values_on_entry(const struct entry_point *point);
void values_apply(struct register_values *values, const struct instruction *insn);

/* Keeps what holds in both. Returns whether that changed `values`. */
bool values_merge(struct register_values *values, const struct register_values *other);

bool values_hold(const struct register_values *values, enum value value, uint8_t number);
/* HW_NO_REGISTER if there is none. */
uint8_t values_holder(const struct register_values *values, enum value value);

/* Whether `node` is a branch that goes this way only when the pointer is NULL. */
bool values_null_when(const struct register_values *values, const struct node *node, bool taken);
