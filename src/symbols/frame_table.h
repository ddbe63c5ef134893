/* symbols/frame_table.h: finding the entry for an address in .eh_frame or .debug_frame. */
#pragma once
#include "symbols/elf_file.h"

/* A frame description entry, with what it takes from its common entry. */
struct frame_entry {
	uint64_t start;
	uint64_t size;
	uint64_t code_alignment;
	int64_t data_alignment;
	bool is_signal_frame;
	struct bytes initial_instructions;
	struct bytes instructions;
};

struct frame_table;

/* Both borrow the file. A file without the section gives an empty table. */
struct frame_table *frame_table_open_eh(const struct elf_file *elf);
struct frame_table *frame_table_open_debug(const struct elf_file *elf);
void frame_table_close(struct frame_table *table); /* accepts NULL */

bool frame_table_find(const struct frame_table *table, uint64_t address, struct frame_entry *out);
