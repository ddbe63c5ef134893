#include "collect/stale_gates.h"

#include "gate/gates.h"
#include "memory/mem_file.h"

bool stale_gates_may_be_in(struct process *process, const struct code_range *code)
{
	const struct plan *plan = code->module->plan;

	for (size_t i = 0; i < plan->redirect_count; i++) {
		const struct redirect_step *site = redirect_site(&plan->redirects[i]);
		uint64_t address = code->start + site->file_offset - code->file_offset;
		uint8_t now[sizeof(site->bytes)];
		if (memory_read_once(process, address, now, site->length) &&
		    memcmp(now + 1, site->bytes + 1, site->length - 1) != 0)
			return true;
	}
	return false;
}

int stale_gates_remove(struct process *process, struct error *err)
{
	AUTO(gates_free) struct gates *gates = NULL;
	return gates_new(process, &(struct gate_settings){ 0 }, err, &gates)
		       ?: gates_remove_stale(gates, err);
}
