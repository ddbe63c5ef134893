/* symbols/elf_notes.h: the notes of a program, a library or a core. */
#pragma once
#include "symbols/file_view.h"

struct elf_note {
	uint32_t type;
	struct bytes name; /* with its zero */
	struct bytes contents;
};

/* Takes the next note off `rest`. False at the end, or where one is cut. */
bool elf_note_next(struct bytes *rest, struct elf_note *note);
bool elf_note_is_named(const struct elf_note *note, const char *name);

struct bytes elf_notes_build_id(struct bytes notes); /* part of them, or empty */
