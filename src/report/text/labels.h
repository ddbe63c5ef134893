/* report/text/labels.h: how frames are shown in text: short, printable, and folded if they are
 * wrappers. Labels are made when first asked for, so a labeler belongs to one thread at a time. */
#pragma once
#include "report/options.h"
#include "report/text/frame_role.h"
#include "snapshot/functions.h"

struct label {
	const char *name;   /* the function's short name, or module+offset */
	const char *source; /* "svc.cpp:9", or NULL */
	const char *module; /* without its folder */
	const struct location *location;
	const struct symbol *symbol;
	bool folded;
	/* The next three are 0 unless the process runs scripts. */
	enum precedence precedence;
	const char *library; /* as in struct frame_role, but printable */
	bool is_engine;
	bool can_title; /* it is not folded, and its precedence counts: no --full-stacks */
};

struct labeler;

/* Both arguments must outlive it. */
struct labeler *labeler_new(const struct process_snapshot *process,
			    const struct report_options *options);
void labeler_free(struct labeler *labeler);
DEFINE_AUTO(struct labeler, labeler_free)

const struct label *label_of_symbol(struct labeler *labeler, uint32_t location, uint32_t symbol);

/* The labeler's own index, in which the functions are folded as their labels are. */
const struct function_index *labeler_functions(struct labeler *labeler);

/* For NO_FUNCTION, this and label_of_stack give a label with no location or symbol. */
const struct label *label_of_function(struct labeler *labeler, uint32_t function);

/* The frame that titles a stack: the script's frame that leads it, or else its first that is not
 * folded, or else its very first. */
const struct label *label_of_stack(struct labeler *labeler, uint32_t node);

/* If that frame has no name, the nearest that has one; else NULL. */
const struct label *label_of_named_caller(struct labeler *labeler, uint32_t node);

/* const struct label *, for every frame, the allocator's caller first. */
GPtrArray *labels_of_stack(struct labeler *labeler, uint32_t node);
guint labels_title_position(const GPtrArray *labels); /* of label_of_stack; 0 if there are none */
guint labels_lead_position(const GPtrArray *labels);  /* the same, even under --full-stacks */

/* The node of the script's frame that titles a stack, or NO_NODE if none does. */
uint32_t labeler_script_node(struct labeler *labeler, uint32_t node);

/* The name, fitted to the width. Whatever shows a name gets it here, so that
 * the advice on symbols covers just the frames that the reader sees. */
char *label_show(struct labeler *labeler, const struct label *label, int width);

/* Adds the module of each nameless frame shown so far to a set of strings that it owns. */
void labeler_collect_unnamed(const struct labeler *labeler, GPtrArray *modules);

/* How to get names for those modules, or NULL if there is nothing to be done. */
char *symbols_advice(const GPtrArray *modules);
