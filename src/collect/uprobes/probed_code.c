#include "collect/uprobes/probed_code.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/page.h"
#include "machine/breakpoint.h"
#include "machine/thread.h"
#include "memory/mem_file.h"
#include "memory/spans.h"
#include "modules/moved_code.h"
#include "proc/root.h"
#include "ptrace/remote_calls.h"

#define HOLD_TIMEOUT_NS (2 * NS_PER_S)

struct probed_code *probed_code_new(const struct module *module, uint64_t base)
{
	const struct plan *plan = module->plan;
	return NEW(struct probed_code, .base = base, .file = module->key.id,
		   .path = g_strdup(module->file.path), .bytes = file_view_open(module->file.fd),
		   .probes = g_memdup2(plan->probes, plan->probe_count * sizeof(*plan->probes)),
		   .probe_count = plan->probe_count);
}

void probed_code_free(struct probed_code *code)
{
	file_view_close(code->bytes);
	g_free(code->probes);
	g_free(code->path);
	g_free(code);
}

struct hw_guard probed_code_guard(const struct probed_code *code)
{
	struct hw_probed_pages pages = { .start = UINT64_MAX };

	for (size_t i = 0; i < code->probe_count; i++) {
		uint64_t page = code->probes[i].file_offset / page_bytes();
		pages.start = MIN(pages.start, page * page_bytes());
		pages.end = MAX(pages.end, (page + 1) * page_bytes());
		pages.bits |= 1ULL << page % 64;
	}
	struct hw_content_id content = { code->file.size_bytes, code->file.modified_ns };
	return (struct hw_guard){ content, pages, code->base };
}

static bool has_probe_at(const struct probed_code *code, uint64_t file_offset)
{
	for (size_t i = 0; i < code->probe_count; i++) {
		if (code->probes[i].file_offset == file_offset)
			return true;
	}
	return false;
}

size_t probed_code_match(const struct probed_code *code, uint64_t file_offset, const uint8_t *bytes,
			 size_t length)
{
	struct bytes own = bytes_from(code->bytes, file_offset);
	size_t same = 0;

	while (same < MIN(length, own.size) &&
	       (bytes[same] == own.data[same] ||
		(bytes[same] == BREAKPOINT_BYTE && has_probe_at(code, file_offset + same))))
		same++;
	return same;
}

static enum page_state state_of(const struct probed_code *code, const struct map_entry *entry)
{
	if (!entry || entry->is_writable || !entry->is_executable)
		return PAGES_UNSETTLED;
	return entry->inode == code->file.inode || !moved_code_may_be_in(entry) ? PAGES_OWN
										: PAGES_COPIED;
}

struct probed_pages probed_code_pages(const struct probed_code *code, struct process *process)
{
	g_autoptr(GArray) maps = maps_read(process);
	struct probed_pages pages = { PAGES_OWN, false };

	for (size_t i = 0; i < code->probe_count; i++) {
		const struct map_entry *entry =
			spans_find(maps, code->base + code->probes[i].file_offset);
		pages.state = MAX(pages.state, state_of(code, entry));
		pages.can_run |= entry && entry->is_executable;
	}
	return pages;
}

/* Any tracer's breakpoints may differ, and nothing else. */
static bool is_unchanged(const struct probed_code *code, int memory, uint64_t start, size_t length)
{
	struct bytes own = bytes_from(code->bytes, start - code->base);
	g_autofree uint8_t *copy = g_malloc(length);
	if (own.size + page_bytes() <= length || !memory_read(memory, start, copy, length))
		return false;

	for (size_t i = 0; i < MIN(length, own.size); i++) {
		if (copy[i] != own.data[i] && copy[i] != BREAKPOINT_BYTE)
			return false;
	}
	return true;
}

/* A path by which the process can open the file, or NULL. */
static const char *path_for(const struct probed_code *code, struct process *process)
{
	AUTO(close) int root = process_open_root(process);
	AUTO(close) int by_path = root_open(root, code->path);
	AUTO(close) int program = process_open_file(process, "exe", O_RDONLY);

	if (file_has_content(by_path, &code->file))
		return code->path;
	return file_has_content(program, &code->file) ? "/proc/self/exe" : NULL;
}

struct mapper {
	const struct probed_code *code;
	struct remote_caller *caller;
	int memory;
	uint64_t path_address;
};

static int map_page(const struct mapper *mapper, uint64_t address, uint64_t bytes)
{
	uint64_t start = address & -bytes;
	struct remote_script script = { {
		{ REMOTE_CALL(openat, (uint32_t)AT_FDCWD, mapper->path_address,
			      O_RDONLY | O_CLOEXEC) },
		{ REMOTE_CALL(mmap, start, bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
			      REMOTE_FIRST_RESULT, start - mapper->code->base) },
		{ REMOTE_CALL(close, REMOTE_FIRST_RESULT) },
	} };
	struct error unused;

	if (!is_unchanged(mapper->code, mapper->memory, start, bytes))
		return -EBUSY;
	return remote_run(mapper->caller, &script, &unused, &(int64_t){ 0 });
}

static void map_pages(const struct mapper *mapper, struct process *process)
{
	const struct probed_code *code = mapper->code;
	g_autoptr(GArray) maps = maps_read(process);

	for (size_t i = 0; i < code->probe_count; i++) {
		uint64_t address = code->base + code->probes[i].file_offset;
		if (state_of(code, spans_find(maps, address)) != PAGES_COPIED)
			continue;

		/* A page of hugetlbfs cannot be split. */
		int rc = map_page(mapper, address, page_bytes());
		if ((rc == -EINVAL ? map_page(mapper, address, huge_page_bytes()) : rc) < 0)
			return;
		g_array_unref(maps);
		maps = maps_read(process);
	}
}

void probed_code_map_back(const struct probed_code *code, struct process *process)
{
	const char *path = path_for(code, process);
	AUTO(close) int memory = process_open_file(process, "mem", O_RDWR);
	AUTO(hold_end) struct hold *hold = NULL;
	struct error unused;
	AUTO(remote_caller_free) struct remote_caller *caller = NULL;
	g_autoptr(GArray) maps = maps_read(process);
	g_autoptr(GArray) caves = caves_find(process, memory, maps);

	if (!path || hold_begin(process, HOLD_TIMEOUT_NS, &unused, &hold) < 0 ||
	    remote_caller_new(process, hold, memory, caves, &unused, &caller) < 0)
		return;

	/* The path goes where a signal's frame would, and what was there is put back. */
	size_t length = strlen(path) + 1;
	uint64_t address =
		registers_stack_pointer(&hold_thread(hold, 0)->registers) - RED_ZONE_BYTES - length;
	g_autofree void *before = g_malloc(length);
	if (!memory_read(memory, address, before, length) ||
	    !memory_write(memory, address, path, length))
		return;
	map_pages(&(struct mapper){ code, caller, memory, address }, process);
	memory_write(memory, address, before, length);
}
