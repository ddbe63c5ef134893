#include "collect/gate/gating.h"

#include <errno.h>

#include "base/log.h"
#include "collect/deferral.h"
#include "collect/stale_gates.h"
#include "gate/gates.h"
#include "gate/pacing.h"

#define MAX_SWEEPS 1000

GArray *gating_modules(const GArray *ranges)
{
	GArray *modules = ARRAY_OF(struct gate_module);

	FOR_EACH(const struct code_range, code, ranges) {
		struct gate_module module = { code_first_probe(code) ? code->module->plan : NULL,
					      code_pymalloc(code) ? code->module->pymalloc : NULL,
					      code->module->file.path,
					      code->start,
					      code->end,
					      code->file_offset };
		if (module.plan || module.pymalloc)
			g_array_append_val(modules, module);
	}
	return modules;
}

static struct gate_settings settings_for(const struct probed_process *probed)
{
	const struct coverage *coverage = probed->parts->coverage;
	return (struct gate_settings){
		.sample_bytes = coverage->sample_bytes,
		.min_size_bytes = coverage->min_size_bytes,
		.max_size_bytes = coverage->max_size_bytes,
		/* A forked child must not sample in step with its parent. */
		.seed = hw_mix(probed->parts->ebpf->sample_seed + probed->slot),
		.session = g_random_int_range(1, G_MAXINT32),
		.pace = coverage_is_paced(coverage) ? PACE_FIRST : (struct hw_pace){ 0 },
	};
}

static void show_pause(const struct probed_process *probed, const char *purpose)
{
	if (g_getenv("HEAPWATCH_DEBUG") && gates_pause_ns(probed->state))
		log_notice("held process %u for %.2f ms to %s the gate", probed->pid,
			   (double)gates_pause_ns(probed->state) / 1e6, purpose);
}

/* The gate's touches of its tables are not the program's. */
static void hide_tables(void *context, struct span tables)
{
	const struct probed_process *probed = context;
	volatile struct hw_faults *faults = &probed->parts->ebpf->faults[probed->slot];
	faults->own_start = tables.start;
	faults->own_end = tables.end;
}

/* The kernel reported each while its file was empty, and stacks are unwound by what is in that. */
static void announce_gates(struct probed_process *probed)
{
	g_autoptr(GArray) ranges = modules_scan(probed->parts->modules, probed->process);
	if (probed_image_is_running(probed))
		probed->on_code(probed, ranges);
}

/* It is no failure if the process is about to call exec, or has just done so. The next program's
 * allocators are reported when they are mapped. */
static int install(struct probed_process *probed, struct error *err)
{
	if (!probed->state) {
		struct gate_settings settings = settings_for(probed);
		struct gates *gates;
		int rc = gates_new(probed->process, &settings, err, &gates);
		if (rc < 0)
			return rc == -EXDEV && probed->parts->follows_forks ? 0 : rc;
		gates_on_tables(gates, hide_tables, probed);
		probed->state = gates;
		probed->shared->gate_session = settings.session;
	}

	g_autoptr(GArray) ranges = modules_scan(probed->parts->modules, probed->process);
	g_autoptr(GArray) modules = gating_modules(ranges);
	if (!probed_image_is_running(probed))
		return 0;
	ebpf_set_restored(probed->parts->ebpf, probed->pid, false);
	int rc = gates_install(probed->state, modules, err);
	show_pause(probed, "install");
	if (rc == 0)
		announce_gates(probed);
	if (rc == -EINPROGRESS)
		rc = deferral_begin(probed, err);
	return rc == -ESTALE || !probed_image_is_running(probed) ? 0 : rc;
}

static int find_site(struct probed_process *probed, const struct code_range *code,
		     struct error *err G_GNUC_UNUSED, struct probe_site *out)
{
	const struct gate *gate = probed->state ? gates_find(probed->state, code->start) : NULL;

	if (gate)
		*out = (struct probe_site){
			gate->fd, &out->trap, 1, gate->address + gate->trap_offset,
			.trap = { .file_offset = gate->trap_offset, .site.call = HW_CALL_GATE }
		};
	return 0;
}

static bool leads_to_site(const struct probed_process *probed, uint64_t mapping_start)
{
	return probed->state && gates_find(probed->state, mapping_start);
}

static bool is_bypassed(const struct probed_process *probed)
{
	return probed->state && gates_are_bypassed(probed->state);
}

static bool sees_pymalloc(const struct probed_process *probed)
{
	return probed->state && gates_are_wrapping(probed->state);
}

static bool has_lost_pymalloc(const struct probed_process *probed, bool *misses_frees)
{
	if (!probed->state || !gates_need_wrapping(probed->state))
		return false;
	*misses_frees = gates_have_seen_objects(probed->state);
	return true;
}

static int regain_pymalloc(const struct probed_process *probed, struct error *err)
{
	AUTO(gates_unlock) int lock = gates_lock(probed->process, err);
	return lock < 0 ? lock : gates_wrap_again(probed->state, err);
}

static bool read_pace(const struct probed_process *probed, struct hw_pace *out, uint64_t *room)
{
	if (!probed->state)
		return false;
	*room = MIN(*room, gates_sample_room(probed->state));
	return gates_read_pace(probed->state, out);
}

static void set_pace(const struct probed_process *probed, struct hw_pace was, struct hw_pace next)
{
	gates_set_pace(probed->state, was, next);
}

static void discount(const struct probed_process *probed, struct process_status *status)
{
	if (!probed->state)
		return;
	struct gate_memory_use own = gates_memory_use(probed->state);
	status->rss_bytes -= MIN(status->rss_bytes, own.resident_bytes);
	status->anon_bytes -= MIN(status->anon_bytes, own.resident_bytes + own.swapped_bytes);
}

static int remove_inherited(uint32_t pid, struct error *err)
{
	AUTO(process_unref) struct process *process = NULL;
	if (process_open(pid, err, &process) < 0)
		return 0;
	AUTO(gates_unlock) int lock = gates_lock(process, err);
	int rc = lock < 0 ? lock : stale_gates_remove(process, err);
	/* It has ended, or is about to call exec. */
	return rc == -ESRCH || rc == -EXDEV ? 0 : rc;
}

static void warn_of_idle_gate(const struct probed_process *probed, uint32_t pid,
			      const struct error *err)
{
	if (pid == probed->pid)
		probed_notice(probed,
			      "keeps an idle gate until heapwatch next attaches to it, because %s",
			      err->text);
	else
		probed_notice(probed, "may leave an idle gate in its child %u, because %s", pid,
			      err->text);
}

/* False if one of them forked before its turn, and so may have passed the gate on. */
static bool sweep_family(const struct probed_process *probed)
{
	struct ebpf *ebpf = probed->parts->ebpf;
	uint64_t forks = probed->shared->unrestored_forks;
	g_autoptr(GArray) pids = ebpf_unrestored(ebpf, probed->slot);

	FOR_EACH(const uint32_t, pid, pids) {
		struct error err;
		if (remove_inherited(*pid, &err) < 0)
			warn_of_idle_gate(probed, *pid, &err);
		ebpf_set_restored(ebpf, *pid, true);
	}
	return probed->shared->unrestored_forks == forks;
}

/* Also from the descendants that inherited them and are not watched themselves. */
static void remove_gates(struct probed_process *probed)
{
	struct error err;
	if (probed->state) {
		if (gates_remove(probed->state, &err) < 0)
			warn_of_idle_gate(probed, probed->pid, &err);
		hide_tables(probed, (struct span){ 0 });
		show_pause(probed, "remove");
		g_clear_pointer(&probed->state, gates_free);
	}

	/* A child that was refused a gate of its own still has its parent's. */
	if (probed->is_named || probed->attachments->len)
		ebpf_set_restored(probed->parts->ebpf, probed->pid, true);
	for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
		if (sweep_family(probed))
			return;
	}
	probed_notice(probed, "may leave an idle gate in a descendant, because they keep forking "
			      "and exiting before they can be stopped");
}

/* A process's `state` is its struct gates, or NULL. */
const struct collector gate_collector = {
	.prepare = install,
	.find_site = find_site,
	.leads_to_site = leads_to_site,
	.is_bypassed = is_bypassed,
	.sees_pymalloc = sees_pymalloc,
	.has_lost_pymalloc = has_lost_pymalloc,
	.regain_pymalloc = regain_pymalloc,
	.read_pace = read_pace,
	.set_pace = set_pace,
	.discount = discount,
	.before_detach = remove_gates,
};
