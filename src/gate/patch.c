#include "gate/patch.h"

#include "memory/mem_file.h"

static bool read_if_applied(const struct gate_patch *patch, int memory, uint8_t *now)
{
	return memory_read(memory, patch->address, now, patch->length) && patch_is_in(patch, now);
}

static bool write_from(size_t first, const struct gate_patch *patch, const uint8_t *bytes,
		       int memory)
{
	return memory_write(memory, patch->address + first, bytes + first, patch->length - first);
}

bool patches_apply(const GArray *patches, int memory)
{
	FOR_EACH(const struct gate_patch, patch, patches) {
		if (!write_from(patch_kept_bytes(patch), patch, patch->jump, memory))
			return false;
	}
	return true;
}

static bool is_on_an_island(const GArray *patches, const GArray *pcs)
{
	FOR_EACH(const struct gate_patch, patch, patches) {
		for (guint i = 0; pcs && i < pcs->len && !patch->is_site; i++) {
			if (g_array_index(pcs, uint64_t, i) == patch->address)
				return true;
		}
	}
	return false;
}

bool patches_undo(const GArray *patches, int memory, const GArray *pcs)
{
	bool keeps_islands = is_on_an_island(patches, pcs), all = true;

	for (guint i = patches->len; i-- > 0;) {
		const struct gate_patch *patch = &g_array_index(patches, struct gate_patch, i);
		uint8_t now[GATE_PATCH_BYTES];
		if ((!patch->is_site && (keeps_islands || !all)) ||
		    !read_if_applied(patch, memory, now))
			continue;
		size_t first = patch_probed_bytes(patch, now) ?: patch_kept_bytes(patch);
		all &= write_from(first, patch, patch->original, memory);
	}
	return all;
}

bool patches_are_applied(const GArray *patches, int memory)
{
	FOR_EACH(const struct gate_patch, patch, patches) {
		if (patch->is_site)
			return read_if_applied(patch, memory, (uint8_t[GATE_PATCH_BYTES]){ 0 });
	}
	return false;
}

bool patches_have_islands(const GArray *patches)
{
	FOR_EACH(const struct gate_patch, patch, patches) {
		if (!patch->is_site)
			return true;
	}
	return false;
}

bool patches_are_bypassed(const GArray *patches, int memory)
{
	FOR_EACH(const struct gate_patch, patch, patches) {
		uint8_t now[GATE_PATCH_BYTES];
		if (patch->is_site && read_if_applied(patch, memory, now) &&
		    patch_probed_bytes(patch, now))
			return true;
	}
	return false;
}

void patches_hide(const GArray *patches, uint64_t address, uint8_t *bytes, size_t length)
{
	FOR_EACH(const struct gate_patch, patch, patches) {
		uint64_t at = patch->address - address;
		if (at >= length || at + patch->length > length || !patch_is_in(patch, bytes + at))
			continue;
		size_t first = patch_probed_bytes(patch, bytes + at);
		memcpy(bytes + at + first, patch->original + first, patch->length - first);
	}
}
