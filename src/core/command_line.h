/* core/command_line.h: a core's notes have only the start of the command line, with no breaks
 * between its words. The stack has it all. Private to this folder. */
#pragma once
#include "core/notes.h"
#include "memory/memory_view.h"

/* Ends with NULL. From the notes, if the stack does not agree with them. */
char **core_command_line(const struct memory_view *memory, const struct core_notes *notes);
