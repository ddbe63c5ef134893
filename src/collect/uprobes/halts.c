#include "collect/uprobes/halts.h"

#include <fcntl.h>

#include "base/clock.h"
#include "collect/guards.h"
#include "collect/probing.h"
#include "collect/uprobes/stray_breakpoints.h"
#include "memory/maps.h"
#include "proc/fields.h"

#define STOP_TIMEOUT_NS (2 * NS_PER_S)
#define POLL_US 200
#define MAX_SEARCHED_BYTES (1ULL << 30)
/* Programs move their code as they start, so a large one is past that. */
#define MAX_STARTING_BYTES (256ULL << 20)

/* Somebody else may let it go on first, so the wait is limited. */
static void wait_for_stop(const struct halt *halt)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/status", halt->pid, halt->tid);

	for (uint64_t end_ns = clock_now_ns() + STOP_TIMEOUT_NS; clock_now_ns() < end_ns;
	     g_usleep(POLL_US)) {
		g_autofree char *status = fields_read(AT_FDCWD, path, NULL);
		const char *state = status ? fields_find(status, "State:") : NULL;
		if (!state || strchr("TtZX", *state))
			return;
	}
}

static struct probed_pages pages_now(const struct probed_code *code, struct process *process)
{
	g_autoptr(GArray) maps = maps_read(process);
	return probed_code_pages(code, maps);
}

static struct probed_pages mend(const struct probed_code *code, struct process *process,
				bool is_watched)
{
	AUTO(close) int memory = process_open_file(process, "mem", O_RDWR);
	struct probed_pages pages = pages_now(code, process);
	if (pages.state == PAGES_OWN)
		return pages;

	bool is_mended = stray_breakpoints_mend_in_place(code, memory);
	if (pages.state == PAGES_UNSETTLED)
		stray_breakpoints_mend_copies(code, process, memory, MAX_SEARCHED_BYTES);
	else if (is_watched || !is_mended)
		probed_code_map_back(code, process);
	return pages_now(code, process);
}

static void look_after(struct roster *roster, struct process *process)
{
	struct engine *engine = roster->engine;
	uint32_t pid = process_pid(process);
	struct target *target = roster_find_pid(roster, pid);
	struct hw_guards guards = guards_of(engine->ebpf, pid);
	g_autofree char *unprobed = NULL;
	bool is_settled = true;

	for (const struct hw_guard *guard = guards.each; guard < guards.each + HW_MAX_GUARDS;
	     guard++) {
		AUTO(probed_code_free)
		struct probed_code *code =
			guard->pages.end ? modules_guarded(engine->modules, guard) : NULL;
		if (!code)
			continue;

		struct probed_pages pages = mend(code, process, target);
		is_settled &= pages.state == PAGES_OWN;
		if (pages.state != PAGES_OWN && !target)
			guards_remove(engine->ebpf, pid, guard->base);
		if (pages.state != PAGES_OWN && pages.can_run && !unprobed)
			unprobed = g_strdup(code->path);
	}

	/* Code that cannot run misses no call, and halts the process again before it can. */
	if (target && unprobed)
		probing_withdraw(target, unprobed);
	else if (target && is_settled)
		probing_restore(target);
}

void halts_serve(struct roster *roster)
{
	struct ebpf *ebpf = roster->engine->ebpf;
	g_autoptr(GArray) halts = guards_take_halts(ebpf);

	for (guint i = 0; i < halts->len; i++) {
		const struct halt *halt = &g_array_index(halts, struct halt, i);
		AUTO(process_unref) struct process *process = NULL;
		struct error unused;

		if (process_open(halt->pid, &unused, &process) == 0) {
			wait_for_stop(halt);
			look_after(roster, process);
		}
		guards_release(ebpf, halt->pid);
		if (process)
			process_continue(process);
	}
}

void halts_end(struct roster *roster)
{
	guards_end(roster->engine->ebpf);
	halts_serve(roster);
}

/* Only a program's own code is moved in steps, and searching every process would slow the end. */
void halts_mend_before_detach(const struct target *target)
{
	const struct image *image = target->image;
	g_autofree char *stat = process_read_file(target->process, "stat", NULL);
	struct hw_guards guards = guards_of(target->engine->ebpf, image->pid);
	struct process_status status;
	if (!stat || !process_status(target->process, &status) ||
	    status.anon_bytes > MAX_STARTING_BYTES)
		return;

	for (const struct hw_guard *guard = guards.each; guard < guards.each + HW_MAX_GUARDS;
	     guard++) {
		if (!guard->pages.end ||
		    guard->base + guard->pages.end <= fields_of_stat(stat, STAT_START_CODE) ||
		    guard->base + guard->pages.start >= fields_of_stat(stat, STAT_END_CODE))
			continue;

		AUTO(probed_code_free)
		struct probed_code *code = modules_guarded(target->engine->modules, guard);
		AUTO(close) int memory = process_open_file(target->process, "mem", O_RDWR);
		if (code)
			stray_breakpoints_mend_copies(code, target->process, memory,
						      MAX_STARTING_BYTES);
	}
}
