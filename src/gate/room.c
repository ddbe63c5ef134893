#include "gate/room.h"

#include <elf.h>

#include "base/page.h"
#include "gate/layout.h"
#include "memory/maps.h"
#include "memory/mem_file.h"

#define LOWEST_ADDRESS 0x10000
#define REACH_BYTES (2ULL << 30)
/* The kernel leaves the stack at least this, whatever its limit, and a random amount more. */
#define STACK_GAP_BYTES (128ULL << 20)
#define TRIES_PER_GAP 3
#define WANTED_CAVES 3

static uint64_t start_of(const char *maps, const char *line_end)
{
	const char *line = g_strrstr(maps, line_end);
	while (line && line > maps && line[-1] != '\n')
		line--;
	return line ? g_ascii_strtoull(line, NULL, 16) : 0;
}

void room_read(struct process *process, struct room *out)
{
	g_autofree char *text = process_read_file(process, "maps", NULL) ?: g_strdup("");
	*out = (struct room){ maps_parse(text), start_of(text, "  [stack]\n"),
			      start_of(text, "  [vdso]\n") };
}

void room_clear(struct room *room)
{
	g_clear_pointer(&room->maps, g_array_unref);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static int compare_distances(const void *left, const void *right, void *near)
{
	uint64_t a = distance(*(const uint64_t *)left, *(uint64_t *)near);
	uint64_t b = distance(*(const uint64_t *)right, *(uint64_t *)near);
	return (a > b) - (a < b);
}

/* The heap grows from the bottom of its gap, and the stack from the top of its own. */
GArray *room_for_gate(const struct room *room, uint64_t near)
{
	GArray *addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	uint64_t bottom = LOWEST_ADDRESS;

	for (guint i = 0; i < room->maps->len; i++) {
		const struct map_entry *above = &g_array_index(room->maps, struct map_entry, i);
		bool is_stack = above->start == room->stack_start;

		for (uint64_t try = 0; try < TRIES_PER_GAP; try++) {
			uint64_t used = (try + 1) * GATE_CODE_BYTES;
			uint64_t address =
				is_stack ? bottom + used - GATE_CODE_BYTES : above->start - used;
			if (bottom + used + (is_stack ? STACK_GAP_BYTES : 0) <= above->start &&
			    distance(address, near) < REACH_BYTES)
				g_array_append_val(addresses, address);
		}
		bottom = MAX(bottom, above->end);
	}
	g_array_sort_with_data(addresses, compare_distances, &near);
	return addresses;
}

void room_take(struct room *room, uint64_t address)
{
	struct map_entry taken = { .start = address, .end = address + GATE_CODE_BYTES };
	guint at = 0;

	while (at < room->maps->len &&
	       g_array_index(room->maps, struct map_entry, at).start < address)
		at++;
	g_array_insert_val(room->maps, at, taken);
}

/* Whether nothing of the ELF image at `base` in `fd` is loaded from `offset` to its page's end,
 * except as part of a segment that has a mapping of its own. */
static bool is_past_code(int fd, uint64_t base, uint64_t offset, bool whole_image)
{
	Elf64_Ehdr file;
	bool ends_in_page = false;
	if (!memory_read(fd, base, &file, sizeof(file)) ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	if (whole_image)
		return file.e_shoff + (uint64_t)file.e_shnum * sizeof(Elf64_Shdr) <= offset;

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

GArray *room_for_script(const struct room *room, struct process *process, int memory)
{
	GArray *caves = g_array_new(FALSE, FALSE, sizeof(struct cave));

	for (guint i = 0; i < room->maps->len && caves->len < WANTED_CAVES; i++) {
		const struct map_entry *entry = &g_array_index(room->maps, struct map_entry, i);
		AUTO(close)
		int file = entry->is_code ? maps_open_file(process, entry->start, entry->end) : -1;
		struct cave cave = { .address = entry->end - CAVE_BYTES };
		uint64_t offset = cave.address - entry->start + entry->file_offset;

		if (file >= 0 && is_past_code(file, 0, offset, false) &&
		    pread(file, cave.original, CAVE_BYTES, (off_t)offset) >= 0)
			g_array_append_val(caves, cave);
	}

	/* A static program has one file, whose last page may be full. The vDSO ends in zeros. */
	for (guint i = 0; i < room->maps->len && caves->len < WANTED_CAVES; i++) {
		const struct map_entry *entry = &g_array_index(room->maps, struct map_entry, i);
		struct cave cave = { .address = entry->end - CAVE_BYTES };
		if (entry->start == room->vdso_start &&
		    is_past_code(memory, entry->start, cave.address - entry->start, true))
			g_array_append_val(caves, cave);
	}
	return caves;
}
