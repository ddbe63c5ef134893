#include "collect/uprobes/halts.h"

#include <fcntl.h>

#include "collect/probing.h"
#include "collect/uprobes/stray_breakpoints.h"
#include "proc/fields.h"

#define MAX_SEARCHED_BYTES (1ULL << 30)
/* Programs move their code as they start, so a large one is past that. */
#define MAX_STARTING_BYTES (256ULL << 20)

static struct probed_pages mend(const struct probed_code *code, struct process *process,
				bool is_watched)
{
	AUTO(close) int memory = process_open_file(process, "mem", O_RDWR);
	struct probed_pages pages = probed_code_pages(code, process);
	if (pages.state == PAGES_OWN)
		return pages;

	bool is_mended = stray_breakpoints_mend_in_place(code, memory);
	if (pages.state == PAGES_UNSETTLED)
		stray_breakpoints_mend_copies(code, process, memory, MAX_SEARCHED_BYTES);
	else if (is_watched || !is_mended)
		probed_code_map_back(code, process);
	return probed_code_pages(code, process);
}

/* The caller's own copy of what a guard is for, or NULL if no such file is open. */
static struct probed_code *guarded_code(struct modules *modules, const struct hw_guard *guard)
{
	const struct module *module = modules_lock_allocator(modules, guard->file);
	struct probed_code *code = module ? probed_code_new(module, guard->base) : NULL;

	modules_unlock(modules);
	return code;
}

void halts_mend(const struct collection_parts *parts, struct process *process,
		struct probed_process *probed)
{
	uint32_t pid = process_pid(process);
	struct hw_guards guards = guards_of(parts->ebpf, pid);
	g_autofree char *failure = NULL;
	bool is_settled = true;

	for (struct hw_guard *guard = guards.each; guard < guards.each + HW_MAX_GUARDS; guard++) {
		AUTO(probed_code_free)
		struct probed_code *code =
			guard->pages.end ? guarded_code(parts->modules, guard) : NULL;
		if (!code)
			continue;

		struct probed_pages pages = mend(code, process, probed);
		is_settled &= pages.state == PAGES_OWN;
		if (pages.state != PAGES_OWN && !probed)
			guards_remove(parts->ebpf, pid, guard->base);
		if (pages.state != PAGES_OWN && pages.can_run && !failure)
			failure = g_strdup_printf(
				"the process has moved the allocator's code in %s to other memory, "
				"or made it writable, where the kernel places no probe",
				code->path);
	}

	/* Code that cannot run misses no call, and halts the process again before it can. */
	if (probed && failure)
		probing_withdraw(probed, failure);
	else if (probed && is_settled)
		probing_restore(probed);
}

/* Only a program's own code is moved in steps, and searching every process would slow the end. */
void halts_mend_at_detach(struct probed_process *probed)
{
	g_autofree char *stat = process_read_file(probed->process, "stat", NULL);
	struct hw_guards guards = guards_of(probed->parts->ebpf, probed->pid);
	struct process_status status;
	if (!stat || !process_status(probed->process, &status) ||
	    status.anon_bytes > MAX_STARTING_BYTES)
		return;

	for (struct hw_guard *guard = guards.each; guard < guards.each + HW_MAX_GUARDS; guard++) {
		if (!guard->pages.end ||
		    guard->base + guard->pages.end <= fields_of_stat(stat, STAT_START_CODE) ||
		    guard->base + guard->pages.start >= fields_of_stat(stat, STAT_END_CODE))
			continue;

		AUTO(probed_code_free)
		struct probed_code *code = guarded_code(probed->parts->modules, guard);
		AUTO(close) int memory = process_open_file(probed->process, "mem", O_RDWR);
		if (code)
			stray_breakpoints_mend_copies(code, probed->process, memory,
						      MAX_STARTING_BYTES);
	}
}
