/* runtimes/hotspot/methods.h: a Java method's name, file and lines, from the JVM's record of it. */
#pragma once
#include "runtimes/hotspot/layout.h"
#include "symbols/symbol_list.h"

#define NO_BYTECODE UINT32_MAX

struct java_place {
	uint64_t method;
	uint32_t bytecode; /* an index into the method's, or NO_BYTECODE */
};

/* The place of an interpreted frame, which gives only the low 16 bits of the bytecode's address. */
struct java_place hotspot_interpreted_place(const struct hotspot_layout *layout, uint64_t method,
					    uint16_t low_bits);

/* It differs once another method has taken the address. 0 if it cannot be read. */
uint64_t hotspot_method_identity(const struct hotspot_layout *layout, uint64_t method);

/* As symbol_list_add, but also 0 if the method cannot be read. */
uint32_t hotspot_name_place(const struct hotspot_layout *layout, struct java_place place,
			    struct symbol_list *list);
