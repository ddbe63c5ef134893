#include "gate/patch.h"

#include <string.h>

#include "memory/mem_file.h"

static const struct gate_patch *patch_at(const GArray *patches, guint index)
{
	return &g_array_index(patches, struct gate_patch, index);
}

/* Of the bytes that are the patch's own. */
static size_t first_changed(const struct gate_patch *patch)
{
	return patch->is_site && patch->jump[0] == patch->original[0];
}

/* A tracer may have changed a site's first byte. */
static bool matches(const struct gate_patch *patch, const uint8_t *bytes)
{
	size_t first = patch->is_site != 0;
	return memcmp(bytes + first, patch->jump + first, patch->length - first) == 0;
}

static bool read_if_applied(const struct gate_patch *patch, int memory, uint8_t *now)
{
	return memory_read(memory, patch->address, now, patch->length) && matches(patch, now);
}

static bool write_from(size_t first, const struct gate_patch *patch, const uint8_t *bytes,
		       int memory)
{
	return memory_write(memory, patch->address + first, bytes + first, patch->length - first);
}

bool patches_apply(const GArray *patches, int memory)
{
	for (guint i = 0; i < patches->len; i++) {
		const struct gate_patch *patch = patch_at(patches, i);
		if (!write_from(first_changed(patch), patch, patch->jump, memory))
			return false;
	}
	return true;
}

static bool is_on_an_island(const GArray *patches, const GArray *pcs)
{
	for (guint i = 0; i < patches->len; i++) {
		for (guint k = 0; k < pcs->len && !patch_at(patches, i)->is_site; k++) {
			if (g_array_index(pcs, uint64_t, k) == patch_at(patches, i)->address)
				return true;
		}
	}
	return false;
}

bool patches_undo(const GArray *patches, int memory, const GArray *pcs)
{
	bool keeps_islands = is_on_an_island(patches, pcs), all = true;

	for (guint i = patches->len; i-- > 0;) {
		const struct gate_patch *patch = patch_at(patches, i);
		uint8_t now[GATE_PATCH_BYTES];
		if ((!patch->is_site && (keeps_islands || !all)) ||
		    !read_if_applied(patch, memory, now))
			continue;
		size_t first = now[0] == patch->jump[0] ? first_changed(patch) : 1;
		all &= write_from(first, patch, patch->original, memory);
	}
	return all;
}

bool patches_are_applied(const GArray *patches, int memory)
{
	for (guint i = 0; i < patches->len; i++) {
		if (patch_at(patches, i)->is_site)
			return read_if_applied(patch_at(patches, i), memory,
					       (uint8_t[GATE_PATCH_BYTES]){ 0 });
	}
	return false;
}

bool patches_have_islands(const GArray *patches)
{
	for (guint i = 0; i < patches->len; i++) {
		if (!patch_at(patches, i)->is_site)
			return true;
	}
	return false;
}

bool patches_are_bypassed(const GArray *patches, int memory)
{
	for (guint i = 0; i < patches->len; i++) {
		const struct gate_patch *patch = patch_at(patches, i);
		uint8_t now[GATE_PATCH_BYTES];
		if (patch->is_site && read_if_applied(patch, memory, now) &&
		    now[0] != patch->jump[0])
			return true;
	}
	return false;
}

void patches_hide(const GArray *patches, uint64_t address, uint8_t *bytes, size_t length)
{
	for (guint i = 0; i < patches->len; i++) {
		const struct gate_patch *patch = patch_at(patches, i);
		uint64_t at = patch->address - address;
		if (at >= length || at + patch->length > length || !matches(patch, bytes + at))
			continue;
		size_t first = bytes[at] != patch->jump[0];
		memcpy(bytes + at + first, patch->original + first, patch->length - first);
	}
}
