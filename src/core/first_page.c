#include "core/first_page.h"

#include <glib.h>

#include "base/page.h"
#include "symbols/elf_notes.h"

static struct bytes program_headers(struct bytes page)
{
	Elf64_Ehdr header;

	if (!bytes_copy(page, 0, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return (struct bytes){ 0 };
	return bytes_slice(page, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
}

bool first_page_is_elf(struct bytes page)
{
	return program_headers(page).size;
}

struct bytes first_page_build_id(struct bytes page)
{
	struct bytes headers = program_headers(page);
	Elf64_Phdr segment;

	for (size_t at = 0; bytes_copy(headers, at, &segment, sizeof(segment));
	     at += sizeof(segment)) {
		struct bytes notes = bytes_slice(page, segment.p_offset, segment.p_filesz);
		struct bytes id =
			segment.p_type == PT_NOTE ? elf_notes_build_id(notes) : (struct bytes){ 0 };
		if (id.size)
			return id;
	}
	return (struct bytes){ 0 };
}

struct bytes first_page_identity(struct bytes page)
{
	struct bytes build_id = first_page_build_id(page);
	return build_id.size ? build_id : program_headers(page);
}

uint32_t first_page_flags_at(struct bytes page, uint64_t distance)
{
	struct bytes headers = program_headers(page);
	uint64_t base = UINT64_MAX;
	uint32_t flags = 0;
	Elf64_Phdr segment;

	/* Of two segments that share a page, the later is mapped over the earlier. */
	for (size_t at = 0; bytes_copy(headers, at, &segment, sizeof(segment));
	     at += sizeof(segment)) {
		uint64_t start = segment.p_vaddr - segment.p_vaddr % page_bytes();
		if (segment.p_type != PT_LOAD)
			continue;
		base = MIN(base, start);
		if (distance >= start - base && distance < segment.p_vaddr + segment.p_memsz - base)
			flags = segment.p_flags;
	}
	return flags;
}
