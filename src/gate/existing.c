#include "gate/existing.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/page.h"
#include "gate/file.h"
#include "gate/jump.h"
#include "memory/maps.h"
#include "memory/mem_file.h"
#include "memory/spans.h"

static void free_gate(void *data)
{
	struct existing_gate *gate = data;
	auto_close(&gate->fd);
	g_bytes_unref(gate->bytes);
	g_array_unref(gate->patches);
	g_free(gate);
}

static bool is_wiped_on_fork(struct process *process, uint64_t address)
{
	g_autofree char *text = process_read_file(process, "smaps", NULL);
	g_autoptr(GArray) maps = maps_parse(text);
	const struct map_entry *entry = spans_find(maps, address);

	return entry && entry->is_wiped_on_fork;
}

/* The program may have unmapped them and put its own data there. Their flags keep the kernel from
 * merging them with anything but other tables, so the bounds mostly tell. Beside those of another
 * version, which have another size, only the flags do, and they are slow to read. */
static bool has_tables_at(struct process *process, const GArray *maps, uint64_t start)
{
	uint64_t bytes = roundup(sizeof(struct gate_tables), page_bytes());
	const struct map_entry *entry = spans_find(maps, start);

	if (!entry || entry->inode || entry->end - start < bytes)
		return false;
	return ((start - entry->start) % bytes == 0 && (entry->end - start) % bytes == 0) ||
	       is_wiped_on_fork(process, start);
}

/* NULL unless it is whole: heapwatch may have been killed before it wrote the file. */
static struct existing_gate *read_gate(struct process *process, const GArray *maps,
				       const struct map_entry *entry)
{
	AUTO(close) int fd = gate_file_open(process, entry->start, false);
	g_autofree uint8_t *bytes = g_malloc0(GATE_CODE_BYTES);
	ssize_t length = pread(fd, bytes, GATE_CODE_BYTES, 0);
	struct gate_header header;
	memcpy(&header, bytes, sizeof(header));

	if (header.magic != GATE_MAGIC || entry->file_offset ||
	    header.patches + header.patch_count * sizeof(struct gate_patch) != (size_t)length ||
	    !has_tables_at(process, maps, header.tables))
		return NULL;
	g_autoptr(GArray) patches = ARRAY_OF(struct gate_patch);
	g_array_append_vals(patches, bytes + header.patches, header.patch_count);
	FOR_EACH(const struct gate_patch, patch, patches) {
		if (!patch_is_valid(patch))
			return NULL;
	}

	struct gate_wrapping wrapping = { 0 };
	if (header.wrapping && header.wrapping + sizeof(wrapping) <= (size_t)length)
		memcpy(&wrapping, bytes + header.wrapping, sizeof(wrapping));

	return NEW(struct existing_gate, entry->start, MOVE_FD(fd), g_bytes_new(bytes, length),
		   header.tables, MOVE(patches), wrapping);
}

/* A forked child shares its parent's file, so each session locks a byte of its own. */
bool gate_claim(int fd, uint32_t session)
{
	struct flock lock = { .l_type = F_RDLCK, .l_start = session, .l_len = 1 };
	return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

static bool is_claimed(int fd, uint32_t session)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = session, .l_len = 1 };
	return fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

struct existing_gates existing_gates_find(struct process *process, int memory, const GArray *maps)
{
	struct existing_gates found = { .gates = g_ptr_array_new_with_free_func(free_gate) };

	FOR_EACH(const struct map_entry, entry, maps) {
		bool is_named = entry->is_code && !strcmp(entry->path, "/memfd:" GATE_NAME);
		struct existing_gate *gate = is_named ? read_gate(process, maps, entry) : NULL;
		if (!gate)
			continue;

		struct gate_settings settings;
		g_ptr_array_add(found.gates, gate);
		found.tables = gate->tables;
		if (memory_read(memory, found.tables, &settings, sizeof(settings)) &&
		    settings.session && is_claimed(gate->fd, settings.session))
			found.session = settings.session;
	}
	return found;
}
