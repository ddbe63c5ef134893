#include "gate/survey.h"

#include <fcntl.h>

#include "gate/memory.h"
#include "proc/maps.h"

static void free_gate(void *data)
{
	struct found_gate *gate = data;
	auto_close(&gate->fd);
	g_bytes_unref(gate->bytes);
	g_array_unref(gate->patches);
	g_free(gate);
}

static bool is_mapped_anonymously(const struct room *room, uint64_t start, uint64_t end)
{
	for (guint i = 0; i < room->maps->len && start < end; i++) {
		const struct map_entry *entry = &g_array_index(room->maps, struct map_entry, i);
		if (entry->start <= start && start < entry->end && !entry->inode)
			start = entry->end;
	}
	return start >= end;
}

/* NULL unless it is whole: heapwatch may have been killed before it wrote the file. */
static struct found_gate *read_gate(struct process *process, const struct room *room,
				    const struct map_entry *entry)
{
	AUTO(close) int fd = maps_open_file(process, entry->start, entry->end);
	g_autofree uint8_t *bytes = g_malloc0(GATE_CODE_BYTES);
	ssize_t length = pread(fd, bytes, GATE_CODE_BYTES, 0);
	struct gate_header header;
	memcpy(&header, bytes, sizeof(header));

	if (header.magic != GATE_MAGIC ||
	    header.patches + header.patch_count * sizeof(struct gate_patch) != (size_t)length ||
	    !is_mapped_anonymously(room, header.tables, header.tables + sizeof(struct gate_tables)))
		return NULL;

	struct found_gate *gate = g_new(struct found_gate, 1);
	*gate = (struct found_gate){ entry->start, MOVE_FD(fd), g_bytes_new(bytes, length), header,
				     g_array_new(FALSE, FALSE, sizeof(struct gate_patch)) };
	g_array_append_vals(gate->patches, bytes + header.patches, header.patch_count);
	return gate;
}

/* A forked child shares its parent's file, so each session locks a byte of its own. */
static struct flock lock_of(uint32_t session, short type)
{
	return (struct flock){ .l_type = type, .l_start = session, .l_len = 1 };
}

bool gate_claim(int fd, uint32_t session)
{
	struct flock lock = lock_of(session, F_RDLCK);
	return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

static bool is_claimed(int fd, uint32_t session)
{
	struct flock lock = lock_of(session, F_WRLCK);
	return fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

void gate_survey(struct process *process, int memory, const struct room *room,
		 struct survey_of_gates *out)
{
	*out = (struct survey_of_gates){ .gates = g_ptr_array_new_with_free_func(free_gate) };

	for (guint i = 0; i < room->maps->len; i++) {
		const struct map_entry *entry = &g_array_index(room->maps, struct map_entry, i);
		struct found_gate *gate =
			entry->is_code && !strcmp(entry->path, "/memfd:" GATE_NAME)
				? read_gate(process, room, entry)
				: NULL;
		if (!gate)
			continue;

		struct gate_settings settings;
		g_ptr_array_add(out->gates, gate);
		out->tables = gate->header.tables;
		if (memory_read(memory, out->tables, &settings, sizeof(settings)) &&
		    settings.session && is_claimed(gate->fd, settings.session))
			out->session = settings.session;
	}
}

void gate_survey_clear(struct survey_of_gates *survey)
{
	g_clear_pointer(&survey->gates, g_ptr_array_unref);
}

static bool read_jump(const struct gate_patch *patch, int memory, uint8_t *now)
{
	size_t same = 0, breakpoints = 0;
	if (!memory_read(memory, patch->address, now, GATE_JUMP_BYTES))
		return false;

	for (size_t i = 0; i < GATE_JUMP_BYTES; i++) {
		same += now[i] == patch->jump[i];
		breakpoints += now[i] == GATE_BREAKPOINT;
	}
	return same + breakpoints == GATE_JUMP_BYTES && same > breakpoints;
}

bool gate_patch_is_applied(const struct gate_patch *patch, int memory)
{
	uint8_t now[GATE_JUMP_BYTES];
	return read_jump(patch, memory, now);
}

bool gate_patches_undo(const GArray *patches, int memory)
{
	bool all = true;

	for (guint i = 0; i < patches->len; i++) {
		const struct gate_patch *patch = &g_array_index(patches, struct gate_patch, i);
		uint8_t bytes[GATE_JUMP_BYTES];
		if (!read_jump(patch, memory, bytes))
			continue;
		for (size_t at = 0; at < sizeof(bytes); at++)
			bytes[at] = bytes[at] == GATE_BREAKPOINT ? GATE_BREAKPOINT
								 : patch->original[at];
		all &= memory_write(memory, patch->address, bytes, sizeof(bytes));
	}
	return all;
}
