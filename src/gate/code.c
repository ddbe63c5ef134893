#include "gate/code.h"

#include <errno.h>

#include "gate/wrappers.h"
#include "gate/wrapping.h"

static const uint8_t inside[] = {
#include "gate_inside.inc"
};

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
		      struct error *err)
{
	const struct plan *plan = module->plan;

	for (size_t i = 0; plan && i < plan->redirect_count; i++) {
		const struct redirect *function = &plan->redirects[i];
		const char *why = NULL;

		emit_padding(&writer->out, STUB_ALIGNMENT);
		uint64_t stub = emit_address(&writer->out);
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
		jumps_add(writer, function, stub);
	}
	return 0;
}

static void emit_wrapping(struct stub_writer *writer, const struct gate_module *module,
			  struct gate_wrapping *wrapping)
{
	const struct pymalloc *pymalloc = module->pymalloc;

	*wrapping =
		wrapping_at(pymalloc, gate_module_address(module, pymalloc->malloc_file_offset));
	wrapping->code_start = module->start;
	wrapping->code_end = module->end;
	wrappers_emit(writer, pymalloc->has_one_gil, wrapping);

	emit_padding(&writer->out, STUB_ALIGNMENT);
	writer->header.wrapping = writer->out.bytes->len;
	g_byte_array_append(writer->out.bytes, (const uint8_t *)wrapping, sizeof(*wrapping));
}

int gate_code_new(const struct gate_design *design, uint64_t address, uint64_t tables,
		  struct error *err, struct gate_code **out)
{
	const struct gate_module *module = design->module, *lender = design->lender;
	if (module->plan && module->plan->redirect_failure)
		return error_set(err, -ENOTSUP, "%s", module->plan->redirect_failure);

	AUTO(gate_code_free)
	struct gate_code *code =
		NEW(struct gate_code, g_byte_array_new(), .patches = ARRAY_OF(struct gate_patch));
	struct stub_writer writer = { .out = { code->bytes, address, false },
				      .patches = code->patches,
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

	int rc = emit_stubs(&writer, module, err);
	if (rc < 0)
		return rc;
	if (module->pymalloc)
		emit_wrapping(&writer, module, &code->wrapping);

	emit_padding(&writer.out, STUB_ALIGNMENT);
	code->trap_offset = header->trap;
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
