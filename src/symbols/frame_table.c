#include "symbols/frame_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <glib.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/page.h"
#include "machine/abi.h"
#include "symbols/address_map.h"
#include "symbols/byte_reader.h"
#include "symbols/debug_section.h"

/* These bound the work of one lookup. */
#define MAX_CIE_BYTES 1024
#define MAX_FDE_BYTES (1U << 20)

#define READ_AHEAD_BYTES (16U << 20)
#define FORMAT_MASK 0x0f
#define INCOMPLETE "stacks may be incomplete in %s: "

/* A row of .eh_frame_hdr. Both fields are relative to that section's address. */
struct header_row {
	int32_t code;
	int32_t entry;
};

struct frame_table {
	struct frame_section section;
	struct debug_section debug_frame; /* owns the section's bytes, unless it is .eh_frame */
	struct frame_header header;
	struct address_map *index; /* to section offsets, when the header has no rows */
	struct claim claim;
};

struct augmentation {
	uint8_t pointer_encoding;
	bool has_data;
	bool is_signal_frame;
};

static uint64_t read_formatted(struct byte_reader *reader, uint8_t encoding)
{
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return read_fixed(reader, 8);
	case DW_EH_PE_udata4:
		return read_fixed(reader, 4);
	case DW_EH_PE_sdata4:
		return (int32_t)read_fixed(reader, 4);
	default:
		reader->failed = true;
		return 0;
	}
}

static uint64_t read_pointer(struct byte_reader *reader, uint8_t encoding, uint64_t own_address)
{
	uint64_t value = read_formatted(reader, encoding);
	uint8_t base = encoding & ~FORMAT_MASK;

	reader->failed |= base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel;
	return base == DW_EH_PE_pcrel ? own_address + value : value;
}

static struct bytes bytes_between(const uint8_t *start, const uint8_t *end)
{
	return start < end ? (struct bytes){ start, end - start } : (struct bytes){ 0 };
}

static bool read_raw(const struct frame_section *section, uint64_t offset, size_t max_bytes,
		     Dwarf_Off *next, Dwarf_CFI_Entry *raw)
{
	static const unsigned char ident[EI_NIDENT] = {
		[EI_CLASS] = ELFCLASS64,
		[EI_DATA] = ELFDATA2LSB,
	};
	struct bytes all = section->bytes;
	if (offset >= all.size)
		return false;

	Elf_Data data = { .d_buf = (void *)all.data, .d_size = MIN(all.size, offset + max_bytes) };
	return dwarf_next_cfi(ident, &data, section->is_eh, offset, next, raw) == 0;
}

static bool read_augmentation(const Dwarf_CIE *cie, struct augmentation *out)
{
	struct byte_reader data = {
		.rest = bytes_between(cie->augmentation_data, cie->initial_instructions_end),
	};
	for (const char *letter = cie->augmentation; *letter && !data.failed; letter++) {
		if (*letter == 'z')
			out->has_data = true;
		else if (*letter == 'S')
			out->is_signal_frame = true;
		else if (*letter == 'R')
			out->pointer_encoding = read_fixed(&data, 1);
		else if (*letter == 'L')
			read_fixed(&data, 1);
		else if (*letter == 'P')
			read_formatted(&data, read_fixed(&data, 1));
		else
			return false;
	}
	return !data.failed;
}

static bool decode_entry(const struct frame_section *section, const Dwarf_CFI_Entry *raw,
			 struct frame_entry *out)
{
	Dwarf_CFI_Entry common;
	Dwarf_Off next;
	struct augmentation augmentation = { .pointer_encoding = DW_EH_PE_absptr };
	if (dwarf_cfi_cie_p(raw) ||
	    !read_raw(section, raw->fde.CIE_pointer, MAX_CIE_BYTES, &next, &common) ||
	    !dwarf_cfi_cie_p(&common) || !read_augmentation(&common.cie, &augmentation))
		return false;

	struct byte_reader reader = { .rest = bytes_between(raw->fde.start, raw->fde.end) };
	uint64_t address = section->address + (raw->fde.start - section->bytes.data);
	uint64_t start = read_pointer(&reader, augmentation.pointer_encoding, address);
	uint64_t size = read_formatted(&reader, augmentation.pointer_encoding);
	if (augmentation.has_data)
		read_bytes(&reader, read_uleb(&reader));

	*out = (struct frame_entry){
		.start = start,
		.size = size,
		.code_alignment = common.cie.code_alignment_factor,
		.data_alignment = common.cie.data_alignment_factor,
		.is_signal_frame = augmentation.is_signal_frame,
		.is_plain = strcmp(common.cie.augmentation, "zR") == 0 &&
			    common.cie.return_address_register == DWARF_RETURN_ADDRESS,
		.initial_instructions = bytes_between(common.cie.initial_instructions,
						      common.cie.initial_instructions_end),
		.instructions = reader.rest,
	};
	return !reader.failed;
}

bool frame_section_next(const struct frame_section *section, uint64_t *offset,
			struct frame_entry *out)
{
	Dwarf_CFI_Entry raw;
	Dwarf_Off next;
	if (!read_raw(section, *offset, MAX_FDE_BYTES, &next, &raw))
		return false;

	if (!decode_entry(section, &raw, out))
		*out = (struct frame_entry){ 0 };
	*offset = next;
	return true;
}

struct frame_section frame_section_eh(const struct elf_file *elf)
{
	const Elf64_Shdr *section = elf_file_section(elf, ".eh_frame");
	return (struct frame_section){ elf_file_section_bytes(elf, section),
				       section ? section->sh_addr : 0, .is_eh = true };
}

struct frame_header frame_header_of(const struct elf_file *elf)
{
	const Elf64_Phdr *segment = elf_file_segment(elf, PT_GNU_EH_FRAME);
	if (!segment)
		return (struct frame_header){ 0 };

	struct byte_reader reader = { .rest = elf_file_bytes_at(elf, segment->p_vaddr) };
	uint8_t version = read_fixed(&reader, 1);
	uint8_t pointer_encoding = read_fixed(&reader, 1);
	uint8_t count_encoding = read_fixed(&reader, 1);
	uint8_t row_encoding = read_fixed(&reader, 1);
	uint64_t section_address = read_pointer(&reader, pointer_encoding, segment->p_vaddr + 4);
	uint64_t count = read_formatted(&reader, count_encoding);
	struct bytes rows = read_bytes(&reader, count * sizeof(struct header_row));
	if (reader.failed || version != 1 || row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return (struct frame_header){ 0 };
	return (struct frame_header){ rows, segment->p_vaddr, section_address };
}

/* Also sets *offset to the entry of the function at the span's start, if there is one. */
static struct span search_header(const struct frame_header *header, uint64_t address,
				 uint64_t *offset)
{
	struct span around = { 0, UINT64_MAX };

	for (size_t low = 0, high = header->rows.size / sizeof(struct header_row); low < high;) {
		size_t middle = low + (high - low) / 2;
		struct header_row row;
		memcpy(&row, header->rows.data + middle * sizeof(row), sizeof(row));
		if (header->address + row.code <= address) {
			around.start = header->address + row.code;
			*offset = header->address + row.entry - header->section_address;
			low = middle + 1;
		} else {
			around.end = header->address + row.code;
			high = middle;
		}
	}
	return around;
}

struct span frame_header_around(const struct frame_header *header, uint64_t address)
{
	return search_header(header, address, &(uint64_t){ 0 });
}

/* An index that is cut short is right as far as it goes. */
static void build_index(struct frame_table *table, const struct elf_file *elf)
{
	struct frame_entry entry;
	uint64_t entries = 0;

	table->index = address_map_new();
	for (uint64_t offset = 0, next = 0;
	     offset < ADDRESS_UNMAPPED && frame_section_next(&table->section, &next, &entry) &&
	     claim_grow(&table->claim, RANGE_PEAK_BYTES);
	     offset = next) {
		entries++;
		/* The linker leaves the entries of discarded functions at address 0. */
		if (entry.start != 0)
			address_map_add(table->index, entry.start, entry.start + entry.size,
					offset);
	}
	address_map_seal(table->index);
	claim_shrink(&table->claim, entries * (RANGE_PEAK_BYTES - RANGE_KEPT_BYTES));
	if (table->claim.was_refused)
		log_notice(INCOMPLETE "its call frame information does not fit in memory; %s",
			   elf->module.path, RAISE_MEMORY_CAP);
}

/* Lookups jump about, and while one waits for the disk the target fills the ring with copies of
 * its stack. */
static void read_ahead(struct bytes part)
{
	if (!part.data)
		return;

	size_t lead = (uintptr_t)part.data % page_bytes();
	madvise((void *)(part.data - lead), lead + MIN(part.size, READ_AHEAD_BYTES), MADV_WILLNEED);
}

struct frame_table *frame_table_open_eh(const struct elf_file *elf)
{
	struct frame_table *table = NEW(struct frame_table, .header = frame_header_of(elf),
					.claim.quota = module_file_quota(&elf->module));
	if (!table->header.rows.data) {
		table->section = frame_section_eh(elf);
		build_index(table, elf);
		return table;
	}

	uint64_t address = table->header.section_address;
	table->section = (struct frame_section){ elf_file_bytes_at(elf, address), address, true };
	read_ahead(table->header.rows);
	read_ahead(table->section.bytes);
	return table;
}

struct frame_table *frame_table_open_debug(const struct elf_file *elf)
{
	struct frame_table *table =
		NEW(struct frame_table, .claim.quota = module_file_quota(&elf->module));
	struct error err;

	if (claim_grow(&table->claim, debug_section_cost_bytes(elf, "frame")) &&
	    debug_section_read(elf, "frame", &err, &table->debug_frame) < 0) {
		log_notice(INCOMPLETE "%s", elf->module.path, err.text);
		claim_release(&table->claim);
	}
	table->section.bytes = table->debug_frame.bytes;
	build_index(table, elf);
	return table;
}

void frame_table_close(struct frame_table *table)
{
	if (!table)
		return;
	address_map_free(table->index);
	debug_section_close(&table->debug_frame);
	claim_release(&table->claim);
	g_free(table);
}

bool frame_table_find(const struct frame_table *table, uint64_t address, struct frame_entry *out)
{
	uint64_t offset = UINT64_MAX;

	if (table->index)
		offset = address_map_find(table->index, address);
	else
		search_header(&table->header, address, &offset);
	return frame_section_next(&table->section, &offset, out) &&
	       address - out->start < out->size;
}
