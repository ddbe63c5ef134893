#include "symbols/cfi.h"

#include <glib.h>

#include "symbols/debug_file.h"
#include "symbols/debug_section.h"
#include "symbols/frame_rule.h"

struct cfi {
	struct module_file file;
	struct elf_file *elf; /* NULL if unreadable */
	struct frame_table *eh_frame;
	/* Most modules never need these, so they wait for the first gap in .eh_frame. */
	struct elf_file *debug_file;
	struct frame_table *debug_frame;
};

struct cfi *cfi_open(const struct module_file *file)
{
	struct elf_file *elf = elf_file_open(file);
	return NEW(struct cfi, *file, elf, .eh_frame = elf ? frame_table_open_eh(elf) : NULL);
}

void cfi_close(struct cfi *cfi)
{
	if (!cfi)
		return;
	frame_table_close(cfi->debug_frame);
	frame_table_close(cfi->eh_frame);
	elf_file_close(cfi->debug_file);
	elf_file_close(cfi->elf);
	g_free(cfi);
}

static const struct frame_table *debug_frame(struct cfi *cfi)
{
	if (cfi->debug_frame)
		return cfi->debug_frame;

	if (!debug_section_exists(cfi->elf, "frame"))
		cfi->debug_file = debug_file_open(&cfi->file, cfi->elf);
	cfi->debug_frame = frame_table_open_debug(cfi->debug_file ? cfi->debug_file : cfi->elf);
	return cfi->debug_frame;
}

struct hw_rule cfi_rule(struct cfi *cfi, uint64_t file_offset)
{
	uint64_t address;
	if (!cfi->elf || !elf_file_address_of(cfi->elf, file_offset, &address))
		return (struct hw_rule){ .kind = HW_RULE_FRAME_POINTER };

	struct frame_entry entry;
	if (frame_table_find(cfi->eh_frame, address, &entry))
		return frame_rule_at(&entry, address);

	/* Recognised code comes first: musl generates .debug_frame for its assembly by script,
	 * which takes these stubs for ordinary functions. */
	struct hw_rule rule = bare_code_rule(cfi->elf, address);
	if (rule.kind == HW_RULE_FRAME_POINTER &&
	    frame_table_find(debug_frame(cfi), address, &entry))
		return frame_rule_at(&entry, address);
	return rule;
}
