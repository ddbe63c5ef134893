/* symbols/frame_table.h: the one reader of .eh_frame, .eh_frame_hdr and .debug_frame. */
#pragma once
#include "base/span.h"
#include "symbols/elf_file.h"

/* A frame description entry, with what it takes from its common entry. */
struct frame_entry {
	uint64_t start;
	uint64_t size;
	uint64_t code_alignment;
	int64_t data_alignment;
	bool is_signal_frame;
	bool is_plain; /* no signal frame, exception handlers or unusual return address column */
	struct bytes initial_instructions;
	struct bytes instructions;
};

struct frame_section {
	struct bytes bytes;
	uint64_t address;
	bool is_eh;
};

struct frame_section frame_section_eh(const struct elf_file *elf); /* empty if there is none */

/* Reads the entry at *offset and moves past it. False at the end. A common entry or a damaged one
 * has size 0. */
bool frame_section_next(const struct frame_section *section, uint64_t *offset,
			struct frame_entry *out);

/* .eh_frame_hdr, which lists where the functions start even in a stripped file. */
struct frame_header {
	struct bytes rows; /* empty if the file has none that we can read */
	uint64_t address;
	uint64_t section_address; /* of .eh_frame */
};

struct frame_header frame_header_of(const struct elf_file *elf);

/* From the last start at or below the address, or 0, to the next, or UINT64_MAX. */
struct span frame_header_around(const struct frame_header *header, uint64_t address);

/* Finds entries by address. */
struct frame_table;

/* Both borrow the file. A file without the section gives an empty table. */
struct frame_table *frame_table_open_eh(const struct elf_file *elf);
struct frame_table *frame_table_open_debug(const struct elf_file *elf);
void frame_table_close(struct frame_table *table); /* accepts NULL */

bool frame_table_find(const struct frame_table *table, uint64_t address, struct frame_entry *out);
