#include "collect/uprobes/stray_breakpoints.h"

#include <fcntl.h>

#include "base/page.h"
#include "machine/breakpoint.h"
#include "memory/mem_file.h"
#include "memory/pagemap.h"
#include "modules/moved_code.h"

/* So many bytes on each side of a breakpoint show that it is in a copy of the code. */
#define CONTEXT_BYTES 24
/* A hook overwrites at least a jump, and copies whole instructions. */
#define MIN_HOOKED_BYTES 5
#define MAX_HOOKED_BYTES 32
#define JUMP_BACK_BYTES 16
#define MARGIN_BYTES 64

#define PAGES_PER_READ 256

/* Some of a process's memory, with a margin on each side that is zero where none could be read. */
struct excerpt {
	const uint8_t *bytes;
	uint64_t address;
	bool is_executable;
};

static bool restore(const struct probed_code *code, const struct probe *probe, int memory,
		    uint64_t address)
{
	struct bytes own = bytes_slice(code->bytes, probe->file_offset, 1);
	return own.data && memory_write(memory, address, own.data, 1);
}

bool stray_breakpoints_mend_in_place(const struct probed_code *code, int memory)
{
	bool all = true;

	for (size_t i = 0; i < code->probe_count; i++) {
		const struct probe *probe = &code->probes[i];
		uint64_t address = code->base + probe->file_offset;
		/* Where a hook's jump has that byte, the one after it is the jump's too. */
		uint8_t bytes[4];
		if (memory_read(memory, address, bytes, sizeof(bytes)) &&
		    bytes[0] == BREAKPOINT_BYTE &&
		    probed_code_match(code, probe->file_offset, bytes, sizeof(bytes)) ==
			    sizeof(bytes))
			all &= restore(code, probe, memory, address);
	}
	return all;
}

static bool is_in_whole_copy(const struct probed_code *code, const struct probe *probe,
			     const uint8_t *breakpoint)
{
	size_t length = 2 * CONTEXT_BYTES + 1;
	return probed_code_match(code, probe->file_offset - CONTEXT_BYTES,
				 breakpoint - CONTEXT_BYTES, length) == length;
}

/* Whether a jump to `target` follows, by its distance or by its address, however it is encoded. */
static bool jumps_to(struct excerpt jump, uint64_t target)
{
	for (size_t i = 1; i + sizeof(uint32_t) <= JUMP_BACK_BYTES; i++) {
		uint32_t word;
		memcpy(&word, jump.bytes + i, sizeof(word));
		if (word == (uint32_t)target ||
		    word == (uint32_t)(target - (jump.address + i + sizeof(word))))
			return true;
	}
	return false;
}

static bool is_in_trampoline(const struct probed_code *code, const struct probe *probe,
			     struct excerpt breakpoint)
{
	uint64_t depth = probe->file_offset - probe->entry_file_offset;
	if (depth >= MAX_HOOKED_BYTES)
		return false;

	const uint8_t *start = breakpoint.bytes - depth;
	size_t copied = probed_code_match(code, probe->entry_file_offset, start, MAX_HOOKED_BYTES);
	for (size_t length = MAX(MIN_HOOKED_BYTES, depth + 1); length <= copied; length++) {
		/* In data, a few bytes can match by chance. */
		if (breakpoint.is_executable ||
		    jumps_to((struct excerpt){ start + length, breakpoint.address - depth + length,
					       false },
			     code->base + probe->entry_file_offset + length))
			return true;
	}
	return false;
}

struct copy_search {
	const struct probed_code *code;
	int memory;
	int pagemap;
	uint64_t bytes_left;
	uint8_t *buffer;
	/* The pairs of bytes that come before a probe's breakpoint, and after one. */
	bool *before, *after;
};

static unsigned pair_at(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

static void note_pair(bool *pairs, const struct probed_code *code, uint64_t file_offset)
{
	struct bytes own = bytes_slice(code->bytes, file_offset, 2);
	if (!own.data)
		return;

	/* One of the two may be another breakpoint. */
	pairs[pair_at(own.data)] = true;
	pairs[pair_at((uint8_t[]){ BREAKPOINT_BYTE, own.data[1] })] = true;
	pairs[pair_at((uint8_t[]){ own.data[0], BREAKPOINT_BYTE })] = true;
}

static void mend_excerpt(const struct copy_search *search, struct excerpt excerpt, size_t length)
{
	const struct probed_code *code = search->code;
	const uint8_t *end = excerpt.bytes + length;

	for (const uint8_t *at = excerpt.bytes; (at = memchr(at, BREAKPOINT_BYTE, end - at));
	     at++) {
		struct excerpt here = { at, excerpt.address + (at - excerpt.bytes),
					excerpt.is_executable };
		if (!search->before[pair_at(at - 2)] && !search->after[pair_at(at + 1)])
			continue;

		for (size_t i = 0; i < code->probe_count; i++) {
			const struct probe *probe = &code->probes[i];
			if (is_in_whole_copy(code, probe, at) ||
			    is_in_trampoline(code, probe, here)) {
				restore(code, probe, search->memory, here.address);
				break;
			}
		}
	}
}

static void mend_pages(const struct copy_search *search, const struct map_entry *entry,
		       uint64_t start, size_t length)
{
	uint8_t *bytes = search->buffer + MARGIN_BYTES;
	if (!memory_read(search->memory, start, bytes, length))
		return;

	if (start == entry->start ||
	    !memory_read(search->memory, start - MARGIN_BYTES, search->buffer, MARGIN_BYTES))
		memset(search->buffer, 0, MARGIN_BYTES);
	if (start + length == entry->end ||
	    !memory_read(search->memory, start + length, bytes + length, MARGIN_BYTES))
		memset(bytes + length, 0, MARGIN_BYTES);
	mend_excerpt(search, (struct excerpt){ bytes, start, entry->is_executable }, length);
}

static void spend(struct copy_search *search, uint64_t bytes)
{
	search->bytes_left -= MIN(search->bytes_left, bytes);
}

static void mend_mapping(struct copy_search *search, const struct map_entry *entry)
{
	for (uint64_t start = entry->start; start < entry->end && search->bytes_left;
	     start += PAGES_PER_READ * page_bytes()) {
		uint64_t flags[PAGES_PER_READ];
		size_t pages = MIN(PAGES_PER_READ, (entry->end - start) / page_bytes());
		if (!pagemap_read(search->pagemap, start, pages, flags))
			return;
		spend(search, page_bytes());

		for (size_t first = 0, next = 0; first < pages; first = ++next) {
			while (next < pages && flags[next] & PAGEMAP_EXISTS)
				next++;
			if (next > first)
				mend_pages(search, entry, start + first * page_bytes(),
					   (next - first) * page_bytes());
			spend(search, (next - first) * page_bytes());
		}
	}
}

/* A device's memory must not be read, and a file's own code has the kernel's breakpoints. */
static bool may_hold_copy(const struct map_entry *entry)
{
	return moved_code_may_be_in(entry) ? entry->is_writable || entry->is_executable
					   : entry->is_writable && !entry->is_shared &&
						     !g_str_has_prefix(entry->path, "/dev/");
}

static int compare_sizes(const void *left, const void *right)
{
	const struct map_entry *a = left, *b = right;
	return COMPARE(a->end - a->start, b->end - b->start);
}

void stray_breakpoints_mend_copies(const struct probed_code *code, struct process *process,
				   int memory, uint64_t max_bytes)
{
	AUTO(close) int pagemap = process_open_file(process, "pagemap", O_RDONLY);
	g_autofree uint8_t *buffer = g_malloc(PAGES_PER_READ * page_bytes() + 2ULL * MARGIN_BYTES);
	g_autoptr(GArray) maps = maps_read(process);
	g_autofree bool *before = g_new0(bool, UINT16_MAX + 1);
	g_autofree bool *after = g_new0(bool, UINT16_MAX + 1);
	struct copy_search search = { code, memory, pagemap, max_bytes, buffer, before, after };

	for (size_t i = 0; i < code->probe_count; i++) {
		note_pair(before, code, code->probes[i].file_offset - 2);
		note_pair(after, code, code->probes[i].file_offset + 1);
	}
	g_array_sort(maps, compare_sizes);
	FOR_EACH(const struct map_entry, entry, maps) {
		if (may_hold_copy(entry))
			mend_mapping(&search, entry);
	}
}
