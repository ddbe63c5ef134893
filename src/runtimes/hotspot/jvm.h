/* runtimes/hotspot/jvm.h: unwind rules and names for the frames of one running HotSpot JVM.
 * A line of Java gets the same name whether it is interpreted, compiled or inlined. */
#pragma once
#include "heapwatch/rule.h"
#include "runtimes/hotspot/layout.h"
#include "symbols/symbol_list.h"

struct java_frame {
	uint64_t word;	   /* as a walk recorded it (hw_frame_word) */
	uint64_t identity; /* of the code or method that it was read from */
	struct hw_rule rule;
	uint32_t count;	    /* 0 for a stub, which is no part of the program */
	uint32_t symbols[]; /* numbers in the list, innermost first */
};

/* Copies the layout, and borrows the list. `quota` may be NULL. */
struct jvm *jvm_new(const struct hotspot_layout *layout, struct symbol_list *list,
		    struct quota *quota);
void jvm_free(struct jvm *jvm); /* accepts NULL */
DEFINE_AUTO(struct jvm, jvm_free)

/* NULL if the frame is not the JVM's, or cannot be read. Valid until the next call. */
const struct java_frame *jvm_frame(struct jvm *jvm, uint64_t word);

/* Reads a few of the known frames again, since the JVM reuses the addresses of code and classes. */
void jvm_check_some(struct jvm *jvm);

/* Whether a frame has been found replaced, or was forgotten, since the last call. */
bool jvm_take_change(struct jvm *jvm);
