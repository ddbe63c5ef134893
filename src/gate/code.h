/* gate/code.h: the bytes of one gate, for the address that it will have. */
#pragma once
#include "allocators/plan.h"
#include "gate/jump.h"
#include "gate/layout.h"
#include "runtimes/python/pymalloc.h"

#define GATE_NO_ROOM                                                                               \
	"there is no room for the gate within " JUMP_REACH_TEXT " of %s; leave out --inject"

/* An allocator's code, as a process has it mapped. */
struct gate_module {
	const struct plan *plan; /* either of these may be NULL */
	const struct pymalloc *pymalloc;
	const char *path;
	uint64_t start, end, file_offset;
};

static inline uint64_t gate_module_address(const struct gate_module *module, uint64_t file_offset)
{
	return module->start + file_offset - module->file_offset;
}

struct gate_design {
	const struct gate_module *module;
	const struct gate_module *lender; /* has the springboard; may be NULL if nothing throws */
	enum gate_thread_source thread_source;
};

struct gate_code {
	GByteArray *bytes;
	GArray *patches; /* struct gate_patch */
	uint32_t trap_offset;
	struct gate_wrapping wrapping; /* zeros if there is none */
};

/* Fails with -ERANGE if another `address` might do, and otherwise with -ENOTSUP. */
int gate_code_new(const struct gate_design *design, uint64_t address, uint64_t tables,
		  struct error *err, struct gate_code **out);
void gate_code_free(struct gate_code *code);
DEFINE_AUTO(struct gate_code, gate_code_free)
