/* collect/attachments.h: the links on each of a target's allocators: placing them safely, and
 * seeing whether they still hold. collect/probing.h decides when. */
#pragma once
#include "collect/links.h"
#include "engine/control/target.h"
#include "unwind/code_map.h"

struct attachment {
	const struct module *module;
	uint64_t first_probe_address; /* 0 while the present image does not map it */
	enum link_kind kind;
	GPtrArray *links;
	const struct gate *gate; /* under --inject, what the links are on */
};

/* 0 if the range holds no probe. */
uint64_t first_probe_address(const struct code_range *code);
bool attachments_file_is_mapped(const struct target *target, const struct module *module,
				uint64_t probe_address);

struct attachment *attachments_find(const struct target *target, const struct code_range *code);
int attachments_add(struct target *target, const struct code_range *code, uint32_t epoch,
		    struct error *err);
void attachments_close(const struct target *target, GPtrArray *attachments); /* empties the array */

void attachment_note_mapped(struct target *target, struct attachment *attachment,
			    const struct code_range *code);
bool attachment_has_lost_breakpoint(const struct target *target, struct attachment *attachment);
bool attachment_has_lost_anchor(const struct target *target, const struct attachment *attachment);

/* Takes the breakpoints out of all the target's children that are not watched themselves. */
void attachments_clear_children(struct target *target, uint32_t one_child);
