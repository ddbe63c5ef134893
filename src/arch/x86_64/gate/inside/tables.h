/* The gate's tables, as its own code sees them. They may turn to zeros at any instruction. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "gate/layout.h"

extern const struct gate_header gate_header __attribute__((visibility("hidden")));

static volatile struct gate_tables *tables(void)
{
	return (struct gate_tables *)gate_header.tables;
}
