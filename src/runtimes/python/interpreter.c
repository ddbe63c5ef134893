#include "runtimes/python/interpreter.h"

#include "allocators/instruction.h"
#include "base/collections.h"
#include "symbols/frame_table.h"

#define MAX_LOOP_BYTES (1 << 20)

/* A compiler moves a function's rare paths to a part that has no name once it is stripped. Only
 * that part is reached from the function by a conditional branch. */
static struct span cold_part(const struct elf_file *elf, struct span function)
{
	struct frame_header header = frame_header_of(elf);

	for (uint64_t address = function.start; address < function.end;) {
		struct instruction next =
			instruction_decode(elf_file_bytes_at(elf, address), address);
		if (next.flow == FLOW_BRANCH &&
		    (next.target < function.start || next.target >= function.end)) {
			struct span part = frame_header_around(&header, next.target);
			return part.start && part.end != UINT64_MAX ? part : (struct span){ 0 };
		}
		address += MAX(next.length, 1);
	}
	return (struct span){ 0 };
}

static struct span in_file(const struct elf_file *elf, struct span addresses)
{
	uint64_t offset;

	if (!addresses.start || !elf_file_offset_of(elf, addresses.start, &offset))
		return (struct span){ 0 };
	return (struct span){ offset, offset + addresses.end - addresses.start };
}

struct python_interpreter *python_interpreter_new(const struct module_file *file)
{
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	struct python_build build;
	if (!python_build_of(elf, &build))
		return NULL;

	g_autofree char *name = g_path_get_basename(file->path);
	uint64_t bytes = 0, start = python_symbol(elf, "_PyEval_EvalFrameDefault", &bytes);
	struct span loop = { start, start + MIN(bytes, MAX_LOOP_BYTES) };

	/* Later versions mark each call of the loop on the stack, whichever part it is in. */
	bool needs_cold_part = !build.refusal && build.minor <= 10;
	return NEW(struct python_interpreter, build, strstr(name, "python") != NULL,
		   python_symbol(elf, "malloc", NULL) != 0,
		   { in_file(elf, loop),
		     in_file(elf, needs_cold_part ? cold_part(elf, loop) : (struct span){ 0 }) });
}

bool python_interpreter_is_loop(const struct python_interpreter *interpreter, uint64_t file_offset)
{
	for (size_t i = 0; i < G_N_ELEMENTS(interpreter->loop); i++) {
		if (file_offset >= interpreter->loop[i].start &&
		    file_offset < interpreter->loop[i].end)
			return true;
	}
	return false;
}
