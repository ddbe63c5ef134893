#include "modules/moved_code.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/param.h>

#include "base/page.h"
#include "memory/mem_file.h"
#include "proc/auxv.h"

#define MAX_SEGMENTS 32
/* How far the rest of a file can be from its code: segments are aligned to a huge page at most. */
#define MAX_GAP_BYTES (4ULL << 20)
#define SAMPLE_BYTES 256

bool moved_code_may_be_in(const struct map_entry *entry)
{
	const char *path = entry->path;
	return !path || g_str_has_prefix(path, "/memfd:") || g_str_equal(path, "/anon_hugepage") ||
	       g_str_equal(path, "/dev/zero") || strstr(path, "/libhugetlbfs.tmp.");
}

struct code_query {
	struct process *process;
	const struct map_entry *entry;
	int file;
	Elf64_Ehdr header; /* with at most MAX_SEGMENTS as its e_phnum */
	Elf64_Phdr segments[MAX_SEGMENTS];
};

static bool read_headers(struct code_query *query)
{
	Elf64_Ehdr *header = &query->header;
	if (!memory_read(query->file, 0, header, sizeof(*header)) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64)
		return false;

	header->e_phnum = MIN(header->e_phnum, MAX_SEGMENTS);
	return memory_read(query->file, header->e_phoff, query->segments,
			   header->e_phnum * sizeof(Elf64_Phdr));
}

/* Mostly the same will do, because of breakpoints and patches. */
static bool has_same_bytes(struct process *process, int file, const struct moved_code *code)
{
	uint64_t middle = (code->end - code->start) / 2 & -page_bytes();
	uint8_t own[SAMPLE_BYTES], copy[SAMPLE_BYTES];
	size_t same = 0;
	bool is_blank = true;

	if (!memory_read(file, code->file_offset + middle, own, sizeof(own)) ||
	    !memory_read_once(process, code->start + middle, copy, sizeof(copy)))
		return false;
	for (size_t i = 0; i < sizeof(own); i++) {
		same += own[i] == copy[i];
		is_blank &= !copy[i];
	}
	return !is_blank && same >= sizeof(own) * 3 / 4;
}

/* `bias` is what the file's own addresses were moved by. */
static bool find_with_bias(const struct code_query *query, uint64_t bias, struct moved_code *out)
{
	for (size_t i = 0; i < query->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &query->segments[i];
		uint64_t address = bias + segment->p_vaddr;
		out->start = MAX(query->entry->start, address & -page_bytes());
		out->end =
			MIN(query->entry->end, roundup(address + segment->p_filesz, page_bytes()));
		out->file_offset = segment->p_offset + (out->start - address);
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    out->start < out->end && has_same_bytes(query->process, query->file, out))
			return true;
	}
	return false;
}

/* Segments can share a page of the file, so the neighbour is tried as each. */
static bool find_beside(struct process *process, const struct map_entry *entry,
			const struct map_entry *home, struct moved_code *out)
{
	AUTO(close) int file = maps_open_file(process, home->start, home->end);
	struct code_query query = { process, entry, .file = file };
	if (!read_headers(&query))
		return false;

	out->home = home;
	for (size_t i = 0; i < query.header.e_phnum; i++) {
		const Elf64_Phdr *segment = &query.segments[i];
		uint64_t own_address = home->file_offset + segment->p_vaddr - segment->p_offset;
		if (segment->p_type == PT_LOAD &&
		    find_with_bias(&query, home->start - own_address, out))
			return true;
	}
	return false;
}

/* libhugetlbfs moves every segment of the program. */
static bool find_in_program(struct process *process, const struct map_entry *entry,
			    struct moved_code *out)
{
	AUTO(close) int file = process_open_file(process, "exe", O_RDONLY);
	struct code_query query = { process, entry, .file = file };
	uint64_t start = auxv_find(process_live_tid(process), AT_ENTRY);

	out->home = NULL;
	return start && read_headers(&query) &&
	       find_with_bias(&query, start - query.header.e_entry, out);
}

/* The nearest file on that side, past other pieces of moved code. */
static const struct map_entry *neighbour(const GArray *maps, guint index, int step)
{
	const struct map_entry *last = &g_array_index(maps, struct map_entry, index);

	for (guint tries = 0; tries < 8 && (index += step) < maps->len; tries++) {
		const struct map_entry *next = &g_array_index(maps, struct map_entry, index);
		if ((step > 0 ? next->start - last->end : last->start - next->end) > MAX_GAP_BYTES)
			return NULL;
		if (!moved_code_may_be_in(next))
			return next;
		if (!next->is_executable)
			return NULL;
		last = next;
	}
	return NULL;
}

bool moved_code_find(struct process *process, const GArray *maps, guint index,
		     struct moved_code *out)
{
	const struct map_entry *entry = &g_array_index(maps, struct map_entry, index);
	if (!entry->is_executable || !moved_code_may_be_in(entry))
		return false;

	for (int step = -1; step <= 1; step += 2) {
		const struct map_entry *home = neighbour(maps, index, step);
		if (home && find_beside(process, entry, home, out))
			return true;
	}
	return entry->path && find_in_program(process, entry, out);
}
