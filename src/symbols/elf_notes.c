#include "symbols/elf_notes.h"

#include <elf.h>
#include <sys/param.h>

#define NOTE_ALIGNMENT 4

bool elf_note_next(struct bytes *rest, struct elf_note *note)
{
	Elf64_Nhdr header;

	if (!bytes_copy(*rest, 0, &header, sizeof(header)) || !header.n_namesz)
		return false;

	uint64_t offset = sizeof(header) + roundup((uint64_t)header.n_namesz, NOTE_ALIGNMENT);
	*note = (struct elf_note){ header.n_type,
				   bytes_slice(*rest, sizeof(header), header.n_namesz),
				   bytes_slice(*rest, offset, header.n_descsz) };
	*rest = bytes_from(*rest, offset + roundup((uint64_t)header.n_descsz, NOTE_ALIGNMENT));
	return note->name.size && note->contents.size == header.n_descsz;
}

bool elf_note_is_named(const struct elf_note *note, const char *name)
{
	return note->name.size == strlen(name) + 1 &&
	       memcmp(note->name.data, name, note->name.size) == 0;
}

struct bytes elf_notes_build_id(struct bytes notes)
{
	for (struct elf_note note; elf_note_next(&notes, &note);) {
		if (note.type == NT_GNU_BUILD_ID && elf_note_is_named(&note, ELF_NOTE_GNU))
			return note.contents;
	}
	return (struct bytes){ 0 };
}
