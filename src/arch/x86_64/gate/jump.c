#include "gate/jump.h"

#include "symbols/file_view.h"

#define JUMP 0xe9
#define SHORT_JUMP 0xeb
#define JUMP_IF_NO_OVERFLOW 0x81 /* after 0x0f */

/* Makes the step these bytes, and then the distance to `target` in `distance_bytes`. */
static void add_patch(struct stub_writer *writer, const struct redirect_step *step, bool is_site,
		      struct bytes start, size_t distance_bytes, uint64_t target)
{
	struct gate_patch patch = { .address = writer->file_address + step->file_offset,
				    .length = start.size + distance_bytes,
				    .is_site = is_site };
	int64_t distance = (int64_t)(target - patch.address - patch.length);

	writer->out.out_of_reach |= distance != (int32_t)distance;
	memcpy(patch.original, step->bytes, patch.length);
	memcpy(patch.jump, start.data, start.size);
	memcpy(patch.jump + start.size, &distance, distance_bytes);
	g_array_append_val(writer->patches, patch);
}

/* Returns where the site must lead. */
static uint64_t add_islands(struct stub_writer *writer, const struct redirect *function,
			    uint64_t stub)
{
	uint64_t target = stub;

	for (unsigned i = function->island_count; i-- > 0;) {
		const struct redirect_step *island = &function->islands[i];
		uint8_t opcode = island->length == REDIRECT_JUMP_BYTES ? JUMP : SHORT_JUMP;
		add_patch(writer, island, false, (struct bytes){ &opcode, 1 }, island->length - 1,
			  target);
		target = writer->file_address + island->file_offset;
	}
	return target;
}

void jumps_add(struct stub_writer *writer, const struct redirect *function, uint64_t stub)
{
	static const uint8_t jump = JUMP;
	uint64_t target = add_islands(writer, function, stub);
	const struct redirect_step *site = redirect_site(function);
	uint8_t bytes[] = { site->bytes[0], site->bytes[1] };
	struct bytes start = { bytes, 2 };

	if (function->form == REDIRECT_PREFIXED)
		bytes[1] = JUMP;
	else if (function->form == REDIRECT_FORCED)
		bytes[1] = JUMP_IF_NO_OVERFLOW;
	else if (function->form == REDIRECT_RETARGET)
		start.size = site->length - sizeof(int32_t);
	else if (function->form == REDIRECT_RETURN)
		start = (struct bytes){ &jump, 1 };
	else if (function->form == REDIRECT_ISLAND && site->length > REDIRECT_SHORT_JUMP_BYTES)
		bytes[1] = SHORT_JUMP;
	else if (function->form == REDIRECT_ISLAND)
		start.size = 1;
	add_patch(writer, site, true, start, function->island_count ? 1 : sizeof(int32_t), target);
}
