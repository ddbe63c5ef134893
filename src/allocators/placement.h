/* allocators/placement.h: the probes chosen so far, and the two ways of choosing more. */
#pragma once
#include "allocators/flow_graph.h"
#include "heapwatch/site.h"

#define MAX_PROBES 1024

struct placed_probe {
	const struct node *node;
	const struct allocator_entry *entry;
	struct hw_site site;
};

struct placement {
	struct flow_graph *graph;
	struct placed_probe probes[MAX_PROBES];
	size_t count; /* lowering it takes the latest ones back */
};

/* Whether the instruction can take a probe that is this far below the return address. */
bool placement_fits(const struct node *node, struct hw_site site, int64_t stack_bytes);

/* Adds a probe `stack_bytes` below the return address, and sets the site's stack_words and stepped.
 * False if the instruction cannot take it, or has one already that this cannot be merged with. */
bool placement_add(struct placement *placement, const struct node *node,
		   const struct allocator_entry *entry, struct hw_site site, int64_t stack_bytes);

/* Leaves one probe on each instruction. None can be taken back afterwards. */
void placement_merge(struct placement *placement);

enum entry_outcome {
	ENTRY_PROBED,
	ENTRY_FORWARDS,	  /* needs no probe */
	ENTRY_MAY_REPEAT, /* probed, but some of its frees pass a second probe */
	ENTRY_UNSEEN,	  /* as the catalog says */
	ENTRY_FAILED,
};

/* Places the probes that see a call's arguments. */
enum entry_outcome place_entry(struct placement *placement, const struct allocator_entry *entry);

/* Sets the `form` and `length` of an entry's site. */
void measure_entry(struct flow_graph *graph, const struct module_code *code,
		   struct placed_probe *probe);

/* Places the exits of every call but a free, so call it last. Adds to `incomplete` each entry with
 * a way out that has no probe. */
void place_exits(struct placement *placement, const struct allocator *allocator,
		 GPtrArray *incomplete);
