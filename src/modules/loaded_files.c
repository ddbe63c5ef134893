#include "modules/loaded_files.h"

#include <sys/param.h>

#include "base/page.h"
#include "memory/live_memory.h"
#include "symbols/debug_file.h"

/* Each takes a descriptor while it is open. */
#define MOST_FILES 4096
/* Between two segments. A runtime may map a part of its own file again, anywhere. */
#define MOST_GAP_BYTES (256 << 20)

static void clear_file(void *data)
{
	struct loaded_file *file = data;

	symbol_table_free(file->variables);
	elf_file_close(file->symbol_files[2]);
	elf_file_close(file->symbol_files[1]);
	elf_file_close(file->elf);
	auto_close(&file->file.fd);
}

static bool maps_same_file(const struct map_entry *a, const struct map_entry *b)
{
	return a->inode == b->inode && g_strcmp0(a->path, b->path) == 0;
}

/* The region past those that the loader made of one file. `has_code` tells a module from data. */
static guint end_of_group(const GArray *regions, guint first, bool *has_code)
{
	const struct map_entry *all = (const void *)regions->data;
	guint end = first + 1;

	*has_code = all[first].is_code;
	for (guint i = end; i < regions->len; i++) {
		if (!all[i].is_file)
			continue;
		/* A small file's segments may all begin in its first page. */
		if (!maps_same_file(&all[i], &all[first]) ||
		    all[i].start - all[end - 1].end > MOST_GAP_BYTES ||
		    (!all[i].file_offset && !all[i].is_writable && all[end - 1].is_writable))
			break;
		*has_code |= all[i].is_code;
		end = i + 1;
	}
	return end;
}

/* False if the loader cannot have made these regions: they lack the file's first or last segment.
 */
static bool place(struct loaded_file *file, const struct map_entry *first)
{
	const Elf64_Phdr *lowest = elf_file_segment(file->elf, PT_LOAD);
	uint64_t stored_end = 0, end = 0;

	if (!lowest || first->file_offset != (lowest->p_offset & -page_bytes()))
		return false;
	file->bias = first->start - (lowest->p_vaddr & -page_bytes());
	FOR_EACH(const Elf64_Phdr, segment, file->elf->segments) {
		uint64_t start = file->bias + segment->p_vaddr;
		if (segment->p_type != PT_LOAD)
			continue;
		stored_end = MAX(stored_end, segment->p_filesz ? start + segment->p_filesz : 0);
		end = MAX(end, start + segment->p_memsz);
	}
	if (stored_end > file->span.end || end <= file->span.start)
		return false;
	file->span.end = MAX(roundup(end, page_bytes()), end);
	return true;
}

GArray *loaded_files_open(const struct memory_view *memory, const struct debug_search *search)
{
	const struct map_entry *regions = (const void *)memory->regions->data;
	GArray *files = ARRAY_OF(struct loaded_file);

	g_array_set_clear_func(files, clear_file);
	for (guint i = 0, end; i < memory->regions->len && files->len < MOST_FILES; i = end) {
		bool has_code = false;
		bool may_begin = regions[i].is_file && !regions[i].is_shared &&
				 !regions[i].is_device && !live_memory_is_gate(&regions[i]);
		end = may_begin ? end_of_group(memory->regions, i, &has_code) : i + 1;
		if (!has_code)
			continue;

		struct loaded_file file = {
			{ regions[i].start, regions[end - 1].end },
			.file = { memory_view_open_file(memory, &regions[i]), memory->root_fd,
				  regions[i].path, search },
		};
		file.elf = file.file.fd < 0 ? NULL : elf_file_open(&file.file);
		/* What is no ELF file is a JIT's code, or the like. */
		if (file.file.fd >= 0 && (!file.elf || !place(&file, &regions[i]))) {
			clear_file(&file);
			continue;
		}
		if (files->len) {
			struct span *last =
				&g_array_index(files, struct loaded_file, files->len - 1).span;
			last->end = MIN(last->end, file.span.start);
		}
		g_array_append_val(files, file);
	}
	return files;
}

const char *loaded_file_variable(struct loaded_file *file, uint64_t address)
{
	if (!file->elf)
		return NULL;
	if (!file->variables) {
		struct claim terms = { .quota = module_file_quota(&file->file) };
		file->symbol_files[0] = file->elf;
		file->symbol_files[1] = debug_file_open(&file->file, file->elf);
		file->symbol_files[2] = debug_file_open_embedded(file->elf);
		file->variables =
			symbol_table_new(file->symbol_files, G_N_ELEMENTS(file->symbol_files),
					 elf_file_next_variable, &terms);
	}
	return symbol_table_find(file->variables, address - file->bias);
}

static bool read_in_page(const GArray *files, const struct memory_view *memory, uint64_t address,
			 void *bytes, size_t count)
{
	const struct loaded_file *file = loaded_files_find(files, address);

	if (!file || memory_view_has(memory, address))
		return file && memory_view_read(memory, address, bytes, count);
	if (!file->elf)
		return false;

	struct bytes rest = elf_file_bytes_at(file->elf, address - file->bias);
	memset(bytes, 0, count);
	if (rest.size)
		memcpy(bytes, rest.data, MIN(count, rest.size));
	return rest.size;
}

bool loaded_files_read(const GArray *files, const struct memory_view *memory, uint64_t address,
		       void *bytes, size_t count)
{
	for (size_t done = 0, part; done < count; done += part) {
		part = MIN(count - done, page_bytes() - (address + done) % page_bytes());
		if (!read_in_page(files, memory, address + done, (char *)bytes + done, part))
			return false;
	}
	return true;
}
