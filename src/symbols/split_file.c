#include "symbols/split_file.h"

#include <dwarf.h>
#include <errno.h>

#include "symbols/byte_reader.h"

/* Its headers, and enough that a small quota also limits how many are mapped. */
#define OPEN_FILE_BYTES (16 << 10)
#define MOST_COLUMNS 16
#define MOST_PROBES 4096

static const char *const section_names[SPLIT_PARTS] = {
	"info.dwo", "abbrev.dwo", "str_offsets.dwo", "rnglists.dwo", "str.dwo", "cu_index",
};

struct split_file {
	struct elf_file *elf;
	struct debug_section sections[SPLIT_PARTS];
};

/* Version 2 is GNU's, for DWARF 4. */
struct package_index {
	uint16_t version;
	uint64_t columns;
	uint64_t slots;
	struct bytes ids;      /* by slot */
	struct bytes rows;     /* by slot; the first is 1 */
	struct bytes sections; /* by column */
	struct bytes offsets;  /* by row and column, as is the next */
	struct bytes sizes;
};

int split_file_open(struct elf_file *elf, struct claim *claim, struct error *err,
		    struct split_file **out)
{
	struct split_file *file = g_new0(struct split_file, 1);
	uint64_t bytes = OPEN_FILE_BYTES + (uint64_t)elf->sections->len * sizeof(Elf64_Shdr);

	file->elf = elf;
	for (size_t i = 0; i < SPLIT_PARTS; i++)
		bytes += debug_section_cost_bytes(elf, section_names[i]);
	int rc = claim_grow(claim, bytes) ? 0 : -ENOMEM;
	for (size_t i = 0; i < SPLIT_PARTS && rc == 0; i++)
		rc = debug_section_read(elf, section_names[i], err, &file->sections[i]);
	if (rc < 0)
		split_file_close(file);
	else
		*out = file;
	return rc;
}

void split_file_close(struct split_file *file)
{
	if (!file)
		return;
	for (size_t i = 0; i < SPLIT_PARTS; i++)
		debug_section_close(&file->sections[i]);
	elf_file_close(file->elf);
	g_free(file);
}

void split_file_drop_pages(const struct split_file *file)
{
	file_view_drop_pages(file->elf->contents);
}

static bool read_index(struct bytes section, struct package_index *index)
{
	struct byte_reader reader = { .rest = section };

	index->version = read_fixed(&reader, 4);
	index->columns = read_fixed(&reader, 4);
	uint64_t units = read_fixed(&reader, 4);
	index->slots = read_fixed(&reader, 4);
	if ((index->version != 2 && index->version != 5) || index->columns > MOST_COLUMNS)
		return false;

	index->ids = read_bytes(&reader, index->slots * 8);
	index->rows = read_bytes(&reader, index->slots * 4);
	index->sections = read_bytes(&reader, index->columns * 4);
	index->offsets = read_bytes(&reader, units * index->columns * 4);
	index->sizes = read_bytes(&reader, units * index->columns * 4);
	return !reader.failed;
}

/* 0 past the end. */
static uint64_t cell(struct bytes table, uint64_t place, size_t cell_bytes)
{
	uint64_t value = 0;

	bytes_copy(table, place * cell_bytes, &value, cell_bytes);
	return value;
}

/* 0 if there is none. The id's high half is the step of the search. */
static uint64_t row_of(const struct package_index *index, uint64_t unit_id)
{
	uint64_t mask = index->slots - 1;
	uint64_t slot = unit_id & mask;

	for (uint64_t i = 0; i < MIN(index->slots, MOST_PROBES); i++) {
		uint64_t row = cell(index->rows, slot, 4);
		if (!row || cell(index->ids, slot, 8) == unit_id)
			return row;
		slot = (slot + ((unit_id >> 32 & mask) | 1)) & mask;
	}
	return 0;
}

static enum split_part part_of_column(const struct package_index *index, uint64_t column)
{
	switch (cell(index->sections, column, 4)) {
	case DW_SECT_INFO:
		return SPLIT_ENTRIES;
	case DW_SECT_ABBREV:
		return SPLIT_ABBREVIATIONS;
	case DW_SECT_STR_OFFSETS:
		return SPLIT_STRING_OFFSETS;
	case DW_SECT_RNGLISTS: /* which in version 2 is the number of the macros */
		return index->version == 5 ? SPLIT_RANGE_LISTS : SPLIT_PARTS;
	default:
		return SPLIT_PARTS;
	}
}

bool split_file_find(const struct split_file *file, uint64_t unit_id,
		     struct bytes parts[SPLIT_PARTS])
{
	struct package_index index;

	for (size_t i = 0; i < SPLIT_PARTS; i++)
		parts[i] = file->sections[i].bytes;
	if (!parts[SPLIT_INDEX].size)
		return true;

	uint64_t row = read_index(parts[SPLIT_INDEX], &index) ? row_of(&index, unit_id) : 0;
	for (uint64_t column = 0; row && column < index.columns; column++) {
		enum split_part part = part_of_column(&index, column);
		uint64_t place = (row - 1) * index.columns + column;
		if (part != SPLIT_PARTS)
			parts[part] = bytes_slice(file->sections[part].bytes,
						  cell(index.offsets, place, 4),
						  cell(index.sizes, place, 4));
	}
	return row;
}
