#include "core/notes.h"

#include <limits.h>
#include <signal.h>
#include <sys/procfs.h>

#include "base/page.h"
#include "core/segments.h"
#include "machine/thread.h"
#include "symbols/byte_reader.h"
#include "symbols/elf_notes.h"

#define WORD_BYTES sizeof(uint64_t)

static void clear_thread(void *thread)
{
	g_bytes_unref(((struct held_thread *)thread)->vector_registers);
}

static void add_thread(struct core_notes *notes, struct bytes contents)
{
	struct elf_prstatus status;

	if (!bytes_copy(contents, 0, &status, sizeof(status)))
		return;

	struct held_thread thread = { .tid = status.pr_pid,
				      .vector_registers = g_bytes_new(NULL, 0) };
	_Static_assert(sizeof(thread.registers) == sizeof(status.pr_reg), "they are the same");
	memcpy(&thread.registers, status.pr_reg, sizeof(thread.registers));
	/* The thread that took the signal comes first. */
	if (!notes->threads->len && status.pr_cursig > 0 && status.pr_cursig < NSIG)
		notes->signal = status.pr_cursig;
	g_array_append_val(notes->threads, thread);
}

/* They follow their thread's status. The larger of the two kinds begins with the smaller. */
static void set_vectors(struct core_notes *notes, struct bytes contents)
{
	if (!notes->threads->len)
		return;

	GBytes **vectors =
		&g_array_index(notes->threads, struct held_thread, notes->threads->len - 1)
			 .vector_registers;
	if (contents.size > g_bytes_get_size(*vectors)) {
		g_bytes_unref(*vectors);
		*vectors = g_bytes_new(contents.data, contents.size);
	}
}

static void set_identity(struct core_notes *notes, struct bytes contents)
{
	struct elf_prpsinfo info;

	if (notes->comm || !bytes_copy(contents, 0, &info, sizeof(info)))
		return;
	notes->pid = MAX(info.pr_pid, 0);
	notes->ppid = MAX(info.pr_ppid, 0);
	notes->comm = g_strndup(info.pr_fname, sizeof(info.pr_fname));
	notes->arguments = g_strchomp(g_strndup(info.pr_psargs, sizeof(info.pr_psargs)));
}

/* A count and the unit of the offsets, three words for each mapping, and then all the paths. */
static void add_mappings(GArray *mappings, struct bytes contents)
{
	struct byte_reader reader = { contents, false };
	uint64_t count = read_fixed(&reader, WORD_BYTES), unit = read_fixed(&reader, WORD_BYTES);
	struct bytes paths = bytes_from(reader.rest, MIN(count, contents.size) * 3 * WORD_BYTES);
	uint64_t previous_end = 0;

	for (uint64_t i = 0; i < count && paths.size; i++) {
		struct core_mapping mapping = { .path = (const char *)paths.data };
		size_t length = strnlen(mapping.path, paths.size);

		mapping.start = read_fixed(&reader, WORD_BYTES);
		mapping.end = read_fixed(&reader, WORD_BYTES);
		mapping.file_offset = read_fixed(&reader, WORD_BYTES) * unit;
		if (length == paths.size)
			return;
		paths = bytes_from(paths, length + 1);
		if (mapping.start < previous_end || mapping.end <= mapping.start ||
		    mapping.end > CORE_ADDRESS_LIMIT ||
		    (mapping.start | mapping.end) % page_bytes() || length > PATH_MAX)
			continue;
		previous_end = mapping.end;
		g_array_append_val(mappings, mapping);
	}
}

struct core_notes *core_notes_read(struct bytes all)
{
	struct core_notes *notes = NEW(struct core_notes, .mappings = ARRAY_OF(struct core_mapping),
				       .threads = ARRAY_OF(struct held_thread));

	g_array_set_clear_func(notes->threads, clear_thread);
	for (struct elf_note note; elf_note_next(&all, &note);) {
		if (!elf_note_is_named(&note, "CORE") && !elf_note_is_named(&note, "LINUX"))
			continue;
		if (note.type == NT_PRSTATUS)
			add_thread(notes, note.contents);
		else if (note.type == NT_PRFPREG || note.type == ALL_VECTOR_REGISTERS)
			set_vectors(notes, note.contents);
		else if (note.type == NT_PRPSINFO)
			set_identity(notes, note.contents);
		else if (note.type == NT_FILE && !notes->mappings->len)
			add_mappings(notes->mappings, note.contents);
		else if (note.type == NT_AUXV)
			notes->auxv = note.contents;
	}
	return notes;
}

void core_notes_free(struct core_notes *notes)
{
	g_array_unref(notes->mappings);
	g_array_unref(notes->threads);
	g_free(notes->comm);
	g_free(notes->arguments);
	g_free(notes);
}

uint64_t core_notes_auxv(const struct core_notes *notes, uint64_t key)
{
	uint64_t entry[2];

	for (size_t at = 0; bytes_copy(notes->auxv, at, entry, sizeof(entry));
	     at += sizeof(entry)) {
		if (entry[0] == key)
			return entry[1];
	}
	return 0;
}
