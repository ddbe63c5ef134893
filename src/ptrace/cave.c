#include "ptrace/cave.h"

#include <elf.h>

#include "base/page.h"
#include "memory/maps.h"
#include "memory/mem_file.h"

#define WANTED_CAVES 3

static bool read_header(int fd, uint64_t offset, Elf64_Ehdr *header)
{
	return memory_read(fd, offset, header, sizeof(*header)) &&
	       memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64;
}

/* Whether nothing of the ELF file is loaded from `offset` to its page's end, except as part of a
 * segment that has a mapping of its own. */
static bool is_past_code(int fd, uint64_t offset)
{
	Elf64_Ehdr file;
	bool ends_in_page = false;
	if (!read_header(fd, 0, &file))
		return false;

	for (unsigned i = 0; i < file.e_phnum; i++) {
		Elf64_Phdr segment;
		if (!memory_read(fd, file.e_phoff + i * sizeof(segment), &segment, sizeof(segment)))
			return false;
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		uint64_t end = segment.p_offset + segment.p_memsz;
		if (segment.p_offset < offset + CAVE_BYTES && end > offset)
			return false;
		ends_in_page |= end / page_bytes() == offset / page_bytes();
	}
	return ends_in_page;
}

GArray *caves_find(struct process *process, int memory, const GArray *maps)
{
	GArray *caves = ARRAY_OF(struct cave);

	FOR_EACH(const struct map_entry, entry, maps) {
		if (!entry->is_code || caves->len == WANTED_CAVES)
			continue;
		AUTO(close) int file = maps_open_file(process, entry->start, entry->end);
		struct cave cave = { .address = entry->end - CAVE_BYTES };
		uint64_t offset = cave.address - entry->start + entry->file_offset;

		if (file >= 0 && is_past_code(file, offset) &&
		    pread(file, cave.original, CAVE_BYTES, (off_t)offset) >= 0)
			g_array_append_val(caves, cave);
	}

	/* A static program has one file, whose last page may be full. The vDSO ends in zeros. */
	FOR_EACH(const struct map_entry, entry, maps) {
		struct cave cave = { .address = entry->end - CAVE_BYTES };
		Elf64_Ehdr vdso;

		if (entry->is_vdso && caves->len < WANTED_CAVES &&
		    read_header(memory, entry->start, &vdso) &&
		    vdso.e_shoff + vdso.e_shnum * sizeof(Elf64_Shdr) <= cave.address - entry->start)
			g_array_append_val(caves, cave);
	}
	return caves;
}
