/* collect/attachments.h: the links on each of a process's allocators: opening them where the
 * collector says, and seeing whether they still hold. */
#pragma once
#include "collect/collector.h"

struct attachment {
	const struct module *module;
	uint64_t mapping_start;
	uint64_t first_probe_address; /* the module's; 0 while the present image does not map it */
	uint64_t own_address;	      /* see struct probe_site */
	enum link_kind kind;
	GPtrArray *links;
};

struct attachment *attachments_find(const struct probed_process *probed,
				    const struct code_range *code);

/* Adds none if the collector has no site for the code now. */
int attachments_add(struct probed_process *probed, const struct code_range *code, uint32_t epoch,
		    struct error *err);
void attachments_close(const struct probed_process *probed, GPtrArray *all); /* empties it */

bool attachment_has_lost_breakpoint(const struct probed_process *probed,
				    struct attachment *attachment);
bool attachment_has_lost_anchor(const struct probed_process *probed,
				const struct attachment *attachment);

/* Takes the breakpoints out of all the process's children that are not watched themselves. */
void attachments_clear_children(const struct probed_process *probed, uint32_t one_child);
