/* Reads just enough of .eh_frame to find a springboard (see redirect.h): a `ret` that ends the
 * plainest of epilogues, in a function with no handlers and no saved register but the frame
 * pointer. */
#include <dwarf.h>
#include <string.h>

#include "allocators/redirect.h"
#include "symbols/elf_file.h"

#define RET 0xc3
#define DWARF_RBP 6
#define LEAST_FRAME_BYTES 24
#define OPERAND_MASK 0x3f

struct description {
	uint32_t length, to_common;
	int32_t to_function;
	uint32_t function_bytes;
	uint8_t augmentation_bytes;
} __attribute__((packed));

/* No personality routine, the usual encodings, and a return address on top of the stack. */
static bool is_plain(struct bytes common)
{
	static const uint8_t plain[] = { 0x14, 0,    0,	   0, 0,    0,	  0, 0, 1,    'z', 'R', 0,
					 1,    0x78, 0x10, 1, 0x1b, 0x0c, 7, 8, 0x90, 1,   0,	0 };
	return common.size >= sizeof(plain) && memcmp(common.data, plain, sizeof(plain)) == 0;
}

struct row {
	uint64_t address;
	uint32_t cfa_offset;
	bool saves_bp, based_on_bp;
};

static struct springboard springboard_at(const struct elf_file *elf, const struct row *row)
{
	struct bytes code = elf_file_bytes_at(elf, row->address);
	struct springboard found = { .uses_bp = row->based_on_bp };
	if (!code.size || code.data[0] != RET ||
	    !elf_file_offset_of(elf, row->address, &found.file_offset))
		return found;

	if (row->based_on_bp && row->saves_bp && row->cfa_offset == 16)
		found.frame_bytes = LEAST_FRAME_BYTES;
	if (!row->based_on_bp && !row->saves_bp && row->cfa_offset > LEAST_FRAME_BYTES &&
	    row->cfa_offset % 16 == 0)
		found.frame_bytes = row->cfa_offset - 8;
	return found;
}

/* Gives up at any instruction that it does not know, and at operands of more than a byte. */
static struct springboard search_rows(const struct elf_file *elf, struct bytes program,
				      uint64_t start, uint64_t end)
{
	struct row row = { .address = start, .cfa_offset = 8 };

	for (size_t at = 0; at + 1 < program.size;) {
		uint8_t op = program.data[at++], operand = program.data[at];
		uint32_t advance = 0;

		if ((op & ~OPERAND_MASK) == DW_CFA_advance_loc)
			advance = op & OPERAND_MASK;
		else if (op == DW_CFA_advance_loc1)
			advance = operand;
		else if (op == DW_CFA_def_cfa_offset && operand < 0x80)
			row.cfa_offset = operand;
		else if (op == DW_CFA_def_cfa_register && operand == DWARF_RBP)
			row.based_on_bp = true;
		else if (op == DW_CFA_offset + DWARF_RBP && operand == 2)
			row.saves_bp = true;
		else if (op != DW_CFA_remember_state)
			break;
		at += (op & ~OPERAND_MASK) != DW_CFA_advance_loc && op != DW_CFA_remember_state;

		/* An unwinder looks up the byte before a return address, so this row applies. */
		row.address += advance;
		struct springboard found = springboard_at(elf, &row);
		if (advance && row.address < end && found.frame_bytes)
			return found;
	}
	return (struct springboard){ 0 };
}

struct springboard springboard_find(const struct elf_file *elf)
{
	const Elf64_Shdr *section = elf_file_section(elf, ".eh_frame");
	struct bytes frames = elf_file_section_bytes(elf, section);
	struct springboard found = { 0 };
	struct description head;

	for (size_t at = 0; !found.frame_bytes && at + sizeof(head) <= frames.size;
	     at += sizeof(head.length) + head.length) {
		memcpy(&head, frames.data + at, sizeof(head));
		size_t common = at + sizeof(head.length) - head.to_common;
		if (!head.length)
			break;
		if (!head.to_common || head.augmentation_bytes ||
		    !is_plain(bytes_from(frames, common)))
			continue;

		uint64_t start = section->sh_addr + at + offsetof(struct description, to_function) +
				 head.to_function;
		struct bytes whole = bytes_slice(frames, at, sizeof(head.length) + head.length);
		found = search_rows(elf, bytes_from(whole, sizeof(head)), start,
				    start + head.function_bytes);
	}
	return found;
}
