#include "gate/code.h"

#include <errno.h>

#include "gate/stub.h"
#include "symbols/file_view.h"

#define STUB_ALIGNMENT 64
#define JUMP 0xe9
#define SHORT_JUMP 0xeb
#define JUMP_IF_NO_OVERFLOW 0x81 /* after 0x0f */

static const uint8_t inside[] = {
#include "gate_inside.inc"
};

static void align(struct emitter *out)
{
	do
		EMIT(out, 0xf4); /* hlt */
	while (out->bytes->len % STUB_ALIGNMENT);
}

/* Makes the step these bytes, and then the distance to `target` in `distance_bytes`. */
static void add_patch(struct stub_writer *writer, const struct redirect_step *step, bool is_site,
		      struct bytes start, size_t distance_bytes, uint64_t target, GArray *patches)
{
	struct gate_patch patch = { .address = writer->file_address + step->file_offset,
				    .length = start.size + distance_bytes,
				    .is_site = is_site };
	int64_t distance = (int64_t)(target - patch.address - patch.length);

	writer->out.out_of_reach |= distance != (int32_t)distance;
	memcpy(patch.original, step->bytes, patch.length);
	memcpy(patch.jump, start.data, start.size);
	memcpy(patch.jump + start.size, &distance, distance_bytes);
	g_array_append_val(patches, patch);
}

/* Returns where the site must lead. */
static uint64_t add_islands(struct stub_writer *writer, const struct redirect *function,
			    uint64_t stub, GArray *patches)
{
	uint64_t target = stub;

	for (unsigned i = function->island_count; i-- > 0;) {
		const struct redirect_step *island = &function->islands[i];
		uint8_t opcode = island->length == REDIRECT_JUMP_BYTES ? JUMP : SHORT_JUMP;
		add_patch(writer, island, false, (struct bytes){ &opcode, 1 }, island->length - 1,
			  target, patches);
		target = writer->file_address + island->file_offset;
	}
	return target;
}

static void add_site(struct stub_writer *writer, const struct redirect *function, uint64_t target,
		     GArray *patches)
{
	static const uint8_t jump = JUMP;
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
	add_patch(writer, site, true, start, function->island_count ? 1 : sizeof(int32_t), target,
		  patches);
}

static bool is_mapped(const struct gate_module *module, const struct redirect_step *steps,
		      size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t address = gate_module_address(module, steps[i].file_offset);
		if (address < module->start || address + steps[i].length > module->end)
			return false;
	}
	return true;
}

static int emit_stubs(struct stub_writer *writer, const struct gate_module *module,
		      struct error *err, GArray *patches)
{
	const struct plan *plan = module->plan;
	struct emitter *out = &writer->out;

	for (size_t i = 0; i < plan->redirect_count; i++) {
		const struct redirect *function = &plan->redirects[i];
		const char *why = NULL;

		align(out);
		uint64_t target = emit_address(out);
		if (function->form == REDIRECT_SLOT)
			emit_64(out, target + sizeof(uint64_t));

		if (!is_mapped(module, function->steps, function->step_count) ||
		    !is_mapped(module, function->islands, function->island_count))
			why = "it is not mapped with the rest of the allocator";
		else if (function->call == HW_CALL_NEW && !writer->springboard)
			why = "no unwind table offers a way for its exceptions to pass the gate";
		else if (!stub_emit(writer, function))
			why = "its first instructions cannot be copied";
		if (why)
			return error_set(err, -ENOTSUP, REDIRECT_FAILURE, function->function,
					 module->path, why);
		add_site(writer, function, add_islands(writer, function, target, patches), patches);
	}
	return 0;
}

int gate_code_new(const struct gate_design *design, uint64_t address, uint64_t tables,
		  struct error *err, struct gate_code **out)
{
	const struct gate_module *module = design->module, *lender = design->lender;
	if (module->plan->redirect_failure)
		return error_set(err, -ENOTSUP, "%s", module->plan->redirect_failure);

	AUTO(gate_code_free) struct gate_code *code = g_new(struct gate_code, 1);
	*code = (struct gate_code){ g_byte_array_new(),
				    g_array_new(FALSE, FALSE, sizeof(struct gate_patch)) };
	struct stub_writer writer = { .out = { code->bytes, address, false },
				      .file_address = gate_module_address(module, 0) };
	if (lender) {
		writer.springboard = &lender->plan->springboard;
		writer.springboard_address =
			gate_module_address(lender, writer.springboard->file_offset);
	}
	struct gate_header *header = &writer.header;
	g_byte_array_append(code->bytes, inside, sizeof(inside));
	memcpy(header, inside, sizeof(*header));
	header->thread_source = design->thread_source;

	int rc = emit_stubs(&writer, module, err, code->patches);
	if (rc < 0)
		return rc;

	align(&writer.out);
	header->magic = GATE_MAGIC;
	header->patches = code->bytes->len;
	header->patch_count = code->patches->len;
	header->tables = tables;
	header->counters = tables + offsetof(struct gate_tables, counters);
	header->filter = tables + offsetof(struct gate_tables, filter);
	memcpy(code->bytes->data, header, sizeof(*header));
	g_byte_array_append(code->bytes, (const uint8_t *)code->patches->data,
			    code->patches->len * sizeof(struct gate_patch));

	if (code->bytes->len > GATE_CODE_BYTES)
		return error_set(err, -ENOTSUP,
				 "%s has too many allocator functions for the gate; leave out "
				 "--inject",
				 module->path);
	if (writer.out.out_of_reach)
		return error_set(err, -ERANGE, GATE_NO_ROOM, module->path);
	*out = MOVE(code);
	return 0;
}

void gate_code_free(struct gate_code *code)
{
	g_byte_array_unref(code->bytes);
	g_array_unref(code->patches);
	g_free(code);
}
