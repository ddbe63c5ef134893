/* Finds a springboard (see redirect.h): a `ret` that ends the plainest of epilogues, in a function
 * with no handlers and no saved register but the frame pointer. */
#include "allocators/place_redirects.h"
#include "machine/abi.h"
#include "symbols/frame_row.h"

#define RET 0xc3
#define LEAST_FRAME_BYTES 24
#define MOST_FRAME_BYTES 104

/* A function is run again from its start for each row, so these bound the work. */
#define MAX_ROWS 16
#define MAX_INITIAL_INSTRUCTION_BYTES 16

static bool is_saved_at(struct saved_register saved, int64_t offset)
{
	return saved.kind == SAVED_AT_CFA && (int64_t)saved.offset == offset;
}

/* 0 if a stub could not lay out such a frame. */
static uint8_t frame_bytes_of(const struct frame_row *row)
{
	uint64_t bytes = row->cfa_offset - 8;

	if (row->cfa_expression.data)
		return 0;
	if (row->cfa_register == DWARF_FRAME_POINTER)
		return bytes == 8 && is_saved_at(row->frame_pointer, -16) ? LEAST_FRAME_BYTES : 0;

	bool fits = bytes >= LEAST_FRAME_BYTES && bytes <= MOST_FRAME_BYTES && bytes % 16 == 8;
	bool is_bare = row->cfa_register == DWARF_STACK_POINTER &&
		       row->frame_pointer.kind == SAVED_UNCHANGED;
	return fits && is_bare ? bytes : 0;
}

/* Unwinders disagree about a return address that was moved and then restored. */
static bool is_plain(const struct frame_row *row)
{
	return !row->has_other_registers && is_saved_at(row->return_address, -8);
}

static struct springboard search_rows(const struct elf_file *elf, const struct frame_entry *entry)
{
	struct frame_row row = { .end = entry->start };

	for (int i = 0; i < MAX_ROWS && frame_row_at(entry, row.end, &row) && is_plain(&row) &&
			row.end - entry->start < entry->size;
	     i++) {
		/* An unwinder looks up the byte before a return address, so this row applies. */
		struct bytes code = elf_file_bytes_at(elf, row.end);
		struct springboard found = { .frame_bytes = frame_bytes_of(&row),
					     .uses_bp = row.cfa_register == DWARF_FRAME_POINTER };
		if (found.frame_bytes && code.size && code.data[0] == RET &&
		    elf_file_offset_of(elf, row.end, &found.file_offset))
			return found;
	}
	return (struct springboard){ 0 };
}

struct springboard springboard_find(const struct elf_file *elf)
{
	struct frame_section section = frame_section_eh(elf);
	struct springboard found = { 0 };
	struct frame_entry entry;

	for (uint64_t at = 0; !found.frame_bytes && frame_section_next(&section, &at, &entry);) {
		if (entry.size && entry.is_plain &&
		    entry.initial_instructions.size <= MAX_INITIAL_INSTRUCTION_BYTES)
			found = search_rows(elf, &entry);
	}
	return found;
}
