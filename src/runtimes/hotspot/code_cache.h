/* runtimes/hotspot/code_cache.h: what is at an address among the code that a JVM has generated. */
#pragma once
#include "runtimes/hotspot/methods.h"

#define MOST_JAVA_PLACES 64

struct java_code {
	enum {
		JAVA_ELSEWHERE, /* not the JVM's, or it cannot be read */
		JAVA_INTERPRETER,
		JAVA_CALL_STUB, /* through which native code calls Java */
		JAVA_STUB,
		JAVA_NATIVE_WRAPPER,
		JAVA_COMPILED,
	} kind;
	uint64_t blob;	      /* for the last three, as is the next */
	uint32_t frame_bytes; /* with the return address; 0 if it has no fixed size */
	uint64_t identity;    /* it differs once other code has taken the address */
};

/* In both, `pc` is a return address less one. */
struct java_code hotspot_code_at(const struct hotspot_layout *layout, uint64_t pc);

/* The method of a wrapper or of compiled code, after those inlined into it, innermost first.
 * Returns how many: 0 where the JVM itself does not expect to find the frame. */
unsigned hotspot_places_at(const struct hotspot_layout *layout, const struct java_code *code,
			   uint64_t pc, struct java_place places[MOST_JAVA_PLACES]);
