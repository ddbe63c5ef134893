#include "collect/gate/gating.h"

#include <errno.h>

#include "base/log.h"
#include "collect/gate/deferral.h"
#include "modules/modules.h"

#define MAX_SWEEPS 1000

GArray *gating_modules(const GArray *ranges)
{
	GArray *modules = g_array_new(FALSE, FALSE, sizeof(struct gate_module));

	for (guint i = 0; i < ranges->len; i++) {
		const struct code_range *code = &g_array_index(ranges, struct code_range, i);
		const struct plan *plan = code->module->plan;
		struct gate_module module = { plan, code->module->file.path, code->start, code->end,
					      code->file_offset };
		if (plan && plan->probe_count &&
		    plan->probes[0].file_offset - code->file_offset < code->end - code->start)
			g_array_append_val(modules, module);
	}
	return modules;
}

static struct gate_settings settings_for(const struct target *target)
{
	const struct coverage *coverage = &target->engine->options->coverage;
	return (struct gate_settings){
		.sample_bytes = coverage->sample_bytes,
		.min_size_bytes = coverage->min_size_bytes,
		.max_size_bytes = coverage->max_size_bytes,
		/* A forked child must not sample in step with its parent. */
		.seed = hw_mix(target->engine->ebpf->sample_seed + target->slot),
		.session = g_random_int_range(1, G_MAXINT32),
	};
}

static void show_pause(const struct target *target, const char *purpose)
{
	if (g_getenv("HEAPWATCH_DEBUG") && gates_pause_ns(target->gates))
		log_notice("held process %u for %.2f ms to %s the gate", target->image->pid,
			   (double)gates_pause_ns(target->gates) / 1e6, purpose);
}

int gating_install(struct target *target, struct error *err)
{
	if (!target->gates) {
		struct gate_settings settings = settings_for(target);
		int rc = gates_new(target->process, &settings, err, &target->gates);
		if (rc < 0)
			return rc == -EXDEV && target->engine->options->follow_forks ? 0 : rc;
		target->shared->gate_session = settings.session;
	}

	g_autoptr(GArray) ranges = modules_scan(target->engine->modules, target->process);
	g_autoptr(GArray) modules = gating_modules(ranges);
	if (target->shared->image != target->image->number)
		return 0;
	ebpf_set_restored(target->engine->ebpf, target->image->pid, false);
	int rc = gates_install(target->gates, modules, err);
	show_pause(target, "install");
	if (rc == -EINPROGRESS)
		rc = deferral_begin(target, err);
	return rc == -ESTALE || target->shared->image != target->image->number ? 0 : rc;
}

const struct gate *gating_find(const struct target *target, const struct code_range *code)
{
	return target->gates ? gates_find(target->gates, code->start) : NULL;
}

bool gating_may_be_in(struct process *process, const struct code_range *code)
{
	const struct plan *plan = code->module->plan;

	for (size_t i = 0; i < plan->redirect_count; i++) {
		const struct redirect_step *site = redirect_site(&plan->redirects[i]);
		uint64_t address = code->start + site->file_offset - code->file_offset;
		uint8_t now[sizeof(site->bytes)];
		if (process_read_memory(process, address, now, site->length) &&
		    memcmp(now + 1, site->bytes + 1, site->length - 1) != 0)
			return true;
	}
	return false;
}

void gating_verify(struct target *target)
{
	if (!target->gates || !gates_are_bypassed(target->gates))
		return;
	TARGET_WARN(target, WARNING_GATE_BYPASSED);
	target_doubt_blocks(target);
}

void gating_discount(const struct target *target, struct process_status *status)
{
	if (!target->gates)
		return;
	struct gate_memory_use own = gates_memory_use(target->gates);
	status->rss_bytes -= MIN(status->rss_bytes, own.resident_bytes);
	status->anon_bytes -= MIN(status->anon_bytes, own.resident_bytes + own.swapped_bytes);
}

int gating_remove_stale(struct process *process, struct error *err)
{
	AUTO(gates_free) struct gates *gates = NULL;
	return gates_new(process, &(struct gate_settings){ 0 }, err, &gates)
		       ?: gates_remove_stale(gates, err);
}

static int remove_inherited(uint32_t pid, struct error *err)
{
	AUTO(process_unref) struct process *process = NULL;
	if (process_open(pid, err, &process) < 0)
		return 0;
	AUTO(gates_unlock) int lock = gates_lock(process, err);
	int rc = lock < 0 ? lock : gating_remove_stale(process, err);
	/* It has ended, or is about to call exec. */
	return rc == -ESRCH || rc == -EXDEV ? 0 : rc;
}

static void warn_of_idle_gate(const struct target *target, uint32_t pid, const struct error *err)
{
	if (pid == target->image->pid)
		target_notice(target,
			      "keeps an idle gate until heapwatch next attaches to it, because %s",
			      err->text);
	else
		target_notice(target, "may leave an idle gate in its child %u, because %s", pid,
			      err->text);
}

/* False if one of them forked before its turn, and so may have passed the gate on. */
static bool sweep_family(const struct target *target)
{
	struct ebpf *ebpf = target->engine->ebpf;
	uint64_t forks = target->shared->unrestored_forks;
	g_autoptr(GArray) heirs = ebpf_unrestored(ebpf, target->slot);

	for (guint i = 0; i < heirs->len; i++) {
		uint32_t pid = g_array_index(heirs, uint32_t, i);
		struct error err;
		if (remove_inherited(pid, &err) < 0)
			warn_of_idle_gate(target, pid, &err);
		ebpf_set_restored(ebpf, pid, true);
	}
	return target->shared->unrestored_forks == forks;
}

void gating_remove(struct target *target)
{
	struct error err;
	if (target->gates) {
		if (gates_remove(target->gates, &err) < 0)
			warn_of_idle_gate(target, target->image->pid, &err);
		show_pause(target, "remove");
		g_clear_pointer(&target->gates, gates_free);
	}

	/* A child that was refused a gate of its own still has its parent's. */
	if (target->is_named || target->attachments->len)
		ebpf_set_restored(target->engine->ebpf, target->image->pid, true);
	for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
		if (sweep_family(target))
			return;
	}
	target_notice(target, "may leave an idle gate in a descendant, because they keep forking "
			      "and exiting before they can be stopped");
}
