/* allocators/redirect.h: where --inject can lead an allocator's function to the gate, and how it
 * can see the result of one that throws.
 *
 * A patch changes one instruction, but never its first byte. That is the only byte that a uprobe
 * writes, when it is placed and when it is removed, and meanwhile the kernel runs the file's
 * instruction. So no tracer can break a patch, and no thread can be halfway through one.
 *
 * Few instructions can become a jump in that way, so the site may lie some way into the function,
 * or there may be one on each of its branches. The gate can undo what comes before a site. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "heapwatch/site.h"
#include "machine/abi.h"

#define REDIRECT_MAX_STEPS 32
#define REDIRECT_MAX_ISLANDS 4
#define REDIRECT_JUMP_BYTES 5
#define REDIRECT_SHORT_JUMP_BYTES 2
#define REDIRECT_FAILURE "cannot redirect %s in %s to the gate: %s; leave out --inject"

enum redirect_form {
	REDIRECT_NONE,
	REDIRECT_PREFIXED, /* the first byte is a prefix, which a jump ignores */
	REDIRECT_RETARGET, /* a jump, a call or the taken way of a branch gets a new distance */
	REDIRECT_SLOT,	   /* a jump or call through a fixed address reads one in the gate */
	REDIRECT_FORCED,   /* a branch gets a condition that is known to hold */
	REDIRECT_ISLAND,   /* a short jump or branch leads to jumps in padding */
	REDIRECT_RETURN,   /* a jump covers a `ret` and padding; a tracer may undo that */
};

struct redirect_step {
	uint64_t file_offset;
	uint8_t length;
	bool is_taken; /* the next step is where this one jumps to */
	uint8_t bytes[MAX_INSTRUCTION_BYTES];
};

/* Sets one register. */
struct redirect_undo {
	enum {
		UNDO_POP,
		UNDO_ONE,
		UNDO_SUM,  /* to another plus the offset */
		UNDO_LOAD, /* to the word at that address */
	} kind : 8;
	uint8_t to, from;
	int32_t offset;
};

/* One site. Each call passes exactly one of its function's, unless it has no block to show. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of the work */
struct redirect {
	const char *function;
	enum hw_call call;
	uint8_t size, count, pointer; /* which argument each is, from 1; 0 for none */
	uint8_t heap;		      /* the argument that names one */
	uint8_t detail; /* its enum hw_heap_call, or else its allocator's enum hw_heaps */
	bool nests;	/* it may allocate through another redirected function */

	enum redirect_form form;
	struct redirect_step islands[REDIRECT_MAX_ISLANDS]; /* each leads to the next */
	uint8_t island_count;

	/* From the function's entry to the site, which is the last. */
	struct redirect_step steps[REDIRECT_MAX_STEPS];
	uint8_t step_count;

	/* From the registers at the site to those at the entry. */
	struct redirect_undo undo[REDIRECT_MAX_STEPS];
	uint8_t undo_count;

	/* The fast path runs just before this step, so after the undoing if it is 0. The flags are
	 * unused there, and the following are registers. */
	uint8_t resume;
	uint8_t size_in, count_in, pointer_in;
	uint8_t scratch[2];
	bool must_save[2];
};

static inline const struct redirect_step *redirect_site(const struct redirect *redirect)
{
	return &redirect->steps[redirect->step_count - 1];
}

/* A `ret` in the file that an unwinder, meeting it as a return address, takes for a frame of
 * `frame_bytes` with nothing to restore. A return to it goes on to the first word of that frame,
 * and an exception skips the frame. So code with no unwind tables can call what throws. */
struct springboard {
	uint64_t file_offset;
	uint8_t frame_bytes; /* 24 to 104, or 0 if there is none */
	bool uses_bp;	     /* bp must point to its saved value, in the frame's last word */
};

struct module_code;
struct elf_file;
struct flow_graph;

/* The module in which sites are sought. */
struct redirect_source {
	struct flow_graph *graph;
	const struct module_code *code;
	const struct elf_file *elf;
	bool needs_tls; /* as redirect_needs_tls says */
};

/* Whether it has a size that a stub can count down, or a block that it can look up. A function
 * that copies a string has no `size`. */
static inline bool redirect_has_fast_path(const struct redirect *redirect)
{
	return !hw_call_is_about_heaps(redirect->call) &&
	       (redirect->size || redirect->call == HW_CALL_FREE);
}
