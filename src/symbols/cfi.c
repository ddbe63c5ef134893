#include "symbols/cfi.h"

#include <glib.h>

#include "symbols/debug_file.h"
#include "symbols/debug_section.h"
#include "symbols/frame_rule.h"
#include "symbols/go_rule.h"

#define MAX_DYNAMIC_BYTES 4096

struct cfi {
	struct module_file file;
	struct elf_file *elf; /* NULL if unreadable */
	struct frame_table *eh_frame;
	struct go_table go;
	/* Most modules never need these, so they wait for the first gap in .eh_frame. */
	struct elf_file *debug_file;
	struct frame_table *debug_frame;
};

struct cfi *cfi_open(const struct module_file *file)
{
	struct elf_file *elf = elf_file_open(file);
	return NEW(struct cfi, *file, elf, .eh_frame = elf ? frame_table_open_eh(elf) : NULL,
		   .go = go_table_of(elf));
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

static bool needs_libraries(const struct elf_file *elf)
{
	const Elf64_Phdr *segment = elf_file_segment(elf, PT_DYNAMIC);
	struct bytes entries = segment ? bytes_slice(elf->contents, segment->p_offset,
						     MIN(segment->p_filesz, MAX_DYNAMIC_BYTES))
				       : (struct bytes){ 0 };
	Elf64_Dyn entry;

	for (size_t at = 0; bytes_copy(entries, at, &entry, sizeof(entry)); at += sizeof(entry)) {
		if (entry.d_tag == DT_NEEDED)
			return true;
	}
	return false;
}

struct hw_rule cfi_rule(struct cfi *cfi, uint64_t file_offset)
{
	uint64_t address;
	if (!cfi->elf || !elf_file_address_of(cfi->elf, file_offset, &address))
		return (struct hw_rule){ .kind = HW_RULE_FRAME_POINTER };

	struct frame_entry entry;
	if (frame_table_find(cfi->eh_frame, address, &entry))
		return frame_rule_at(&entry, address);

	struct go_function function;
	if (go_table_find(&cfi->go, address, &function))
		return go_rule_at(&cfi->go, &function, address);

	/* Recognised code comes first: musl generates .debug_frame for its assembly by script,
	 * which takes these stubs for ordinary functions. */
	struct hw_rule rule = bare_code_rule(cfi->elf, address);
	if (rule.kind != HW_RULE_FRAME_POINTER)
		return rule;
	/* Go of an unknown version keeps frame pointers, and its .debug_frame would invent frames.
	 */
	if (!cfi->go.format && is_go_module(cfi->elf))
		return rule;
	if (frame_table_find(debug_frame(cfi), address, &entry))
		return frame_rule_at(&entry, address);
	/* Only in a C library or a static program can code_rule see which callees never return. */
	return needs_libraries(cfi->elf) ? rule : code_rule(cfi->elf, address);
}
