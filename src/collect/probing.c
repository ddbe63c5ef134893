#include "collect/probing.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/units.h"
#include "collect/attachments.h"
#include "collect/gate/deferral.h"
#include "collect/gate/gating.h"
#include "collect/uprobes/halts.h"
#include "engine/resolver/resolver.h"
#include "modules/modules.h"
#include "ptrace/exit_tracer.h"

/* Never 0, which a slot has while its first probes are being placed. */
static uint32_t new_epoch(struct ebpf *ebpf, uint32_t slot)
{
	uint8_t *last = &ebpf->last_epochs[slot];
	return *last = *last % UINT8_MAX + 1;
}

void probing_detach(struct target *target)
{
	deferral_end(MOVE(target->deferral));
	if (target_injects(target))
		gating_remove(target);
	attachments_close(target, target->attachments);
	halts_mend_before_detach(target);
}

static bool is_withdrawn(const struct target *target)
{
	return !target->shared->epoch;
}

static int check_plans(const GArray *ranges, struct error *err)
{
	for (guint i = 0; i < ranges->len; i++) {
		const struct module *module = g_array_index(ranges, struct code_range, i).module;
		if (module->plan_failure)
			return error_set(err, -ENOTSUP, "%s", module->plan_failure);
	}
	return 0;
}

int probing_attach(struct target *target, struct error *err)
{
	struct engine *engine = target->engine;
	g_autoptr(GArray) ranges = modules_scan(engine->modules, target->process);
	if (target->shared->image == target->image->number)
		resolver_add_code(engine->resolver, target->image, ranges);

	/* The old probes work until the epoch changes, and the new ones from then on. */
	g_autoptr(GPtrArray) old = target->attachments;
	target->attachments = g_ptr_array_new();
	uint32_t epoch = new_epoch(engine->ebpf, target->slot);
	AUTO(gates_unlock) int lock = gates_lock(target->process, err);
	int rc = lock < 0 ? lock : check_plans(ranges, err);
	if (rc == 0 && target_injects(target))
		rc = gating_install(target, err);

	for (guint i = 0; i < ranges->len && rc == 0; i++) {
		const struct code_range *code = &g_array_index(ranges, struct code_range, i);
		if (first_probe_address(code) && !attachments_find(target, code))
			rc = attachments_add(target, code, epoch, err);
	}
	target->shared->epoch = epoch;
	target->seen_live_ns = clock_now_ns();
	attachments_close(target, old);
	return rc;
}

int probing_explain_absence(struct target *target, struct error *err)
{
	const struct engine_options *options = target->engine->options;
	const struct process_snapshot *facts = target->image->facts;
	AUTO(close) int executable = process_open_file(target->process, "exe", O_RDONLY);
	AUTO(close) int root = process_open_root(target->process);
	unsigned char ident[EI_NIDENT] = { 0 };

	if (target->deferral)
		return 0;
	if (pread(executable, ident, sizeof(ident), 0) < 0 && process_has_ended(target->process))
		return error_set(err, -ESRCH, "process %u exited while heapwatch was attaching",
				 facts->pid);
	if (ident[EI_CLASS] == ELFCLASS32)
		return error_set(err, -ENOTSUP,
				 "%s (%u) is a 32-bit program, and heapwatch profiles only 64-bit "
				 "ones; use a 64-bit build, or heaptrack",
				 facts->comm, facts->pid);
	if (options->allocator_file)
		return error_set(err, -ENOENT,
				 "%s (%u) does not map %s; give --allocator one of the files in "
				 "/proc/%u/maps",
				 facts->comm, facts->pid, options->allocator_file, facts->pid);

	const char *why = plan_explain_absence(
		&(struct module_file){ executable, root, "", &options->debug });
	return error_set(
		err, -ENOENT, "no supported allocator in %s (%u): %s", facts->comm, facts->pid,
		why ? why
		    : "none of its files defines malloc; if its allocator has other names, "
		      "give --allocator FILE:PREFIX");
}

static void warn_of_gap(struct target *target, uint64_t since_ns, enum gap_cause cause)
{
	TARGET_WARN(target, WARNING_GAP, .numbers = { clock_now_ns() - since_ns, cause });
}

static void warn_of_failure(struct target *target, const struct error *err)
{
	if (err->code == -ESRCH)
		return;
	TARGET_WARN(target, WARNING_PARTLY_PROBED, .names = { err->text });
	target_notice(target, "is no longer fully profiled: %s", err->text);
}

static void tell_of_probes(const struct target *target, const struct attachment *attachment)
{
	if (attachment->first_probe_address)
		target_notice(target, "now has probes in %s", attachment->module->file.path);
}

static void withdraw(struct target *target, const char *cause)
{
	if (is_withdrawn(target))
		return;
	target->shared->epoch = 0;
	target->seen_live_ns = clock_now_ns();
	attachments_close(target, target->attachments);
	target_doubt_blocks(target);
	TARGET_WARN(target, WARNING_WITHDRAWN, .names = { cause });
	target_notice(target, "is no longer profiled: %s", cause);
}

/* The allocator that failed may be the one that frees the others' blocks. */
static void fail_to_attach(struct target *target, const struct error *err)
{
	if (target_injects(target) || err->code == -ESRCH)
		warn_of_failure(target, err);
	else
		withdraw(target, err->text);
}

static void attach_again(struct target *target, uint64_t blind_since_ns, enum gap_cause cause)
{
	struct error err;
	warnings_remove(target->image->facts->warnings, WARNING_WITHDRAWN);
	if (probing_attach(target, &err) < 0)
		fail_to_attach(target, &err);
	if (is_withdrawn(target))
		return;

	warn_of_gap(target, blind_since_ns, cause);
	target_doubt_blocks(target);
	for (guint i = 0; i < target->attachments->len; i++)
		tell_of_probes(target, target->attachments->pdata[i]);
}

void probing_withdraw(struct target *target, const char *path)
{
	g_autofree char *cause =
		g_strdup_printf("the process has moved the allocator's code in %s to other memory, "
				"or made it writable, where the kernel places no probe",
				path);
	withdraw(target, cause);
}

void probing_restore(struct target *target)
{
	struct error err;

	if (is_withdrawn(target))
		attach_again(target, target->seen_live_ns, AFTER_CODE_CHANGE);
	else if (probing_attach(target, &err) < 0)
		fail_to_attach(target, &err);
}

void probing_add(struct target *target, const struct code_range *code)
{
	struct error err;
	if (code->module->plan_failure) {
		error_set(&err, -ENOTSUP, "%s", code->module->plan_failure);
		warn_of_failure(target, &err);
		return;
	}
	if (!first_probe_address(code) || is_withdrawn(target) || target->deferral)
		return;

	/* The kernel puts probes that it already has into each new mapping of the file. */
	struct attachment *attachment = attachments_find(target, code);
	if (attachment && attachment->gate) {
		if (!gating_find(target, code) &&
		    attachments_file_is_mapped(target, code->module, first_probe_address(code)))
			attach_again(target, code->time_ns, AFTER_RELOAD);
		return;
	}
	if (attachment) {
		bool is_news = attachment->first_probe_address != first_probe_address(code);
		if (attachment->links->len && is_news) {
			attachment_note_mapped(target, attachment, code);
			tell_of_probes(target, attachment);
		}
		return;
	}

	AUTO(gates_unlock) int lock = gates_lock(target->process, &err);
	if (lock < 0 || (target_injects(target) && gating_install(target, &err) < 0) ||
	    attachments_add(target, code, target->shared->epoch, &err) < 0) {
		if (err.code == -EFAULT) {
			fail_to_attach(target, &err);
			return;
		}
		warn_of_failure(target, &err);
	}
	if (!exit_tracer_is_loading(target->image->pid))
		TARGET_WARN(target, WARNING_GAP, { clock_now_ns() - code->time_ns, AFTER_LOAD },
			    { code->module->file.path });
	attachment = attachments_find(target, code);
	if (attachment)
		tell_of_probes(target, attachment);
}

void probing_after_exec(struct target *target)
{
	struct image *image = target->image;
	uint32_t anchor = g_atomic_int_get(&image->previous->anchor_tid);

	g_atomic_int_set(&image->anchor_tid, anchor);
	if (target_injects(target)) {
		/* The gates went with the old program. Each new allocator will be news. */
		probing_detach(target);
		if (!image->exec.reported)
			attach_again(target, image->start_ns, AFTER_EXEC);
		return;
	}
	for (guint i = 0; i < target->attachments->len; i++)
		((struct attachment *)target->attachments->pdata[i])->first_probe_address = 0;

	if (image->exec.by_other_thread || !image->exec.reported || anchor != image->pid ||
	    is_withdrawn(target))
		attach_again(target, image->start_ns, AFTER_EXEC);
}

void probing_after_wake(struct target *target, uint64_t time_ns)
{
	struct deferral *deferral = MOVE(target->deferral);
	struct error err;

	if (probing_attach(target, &err) < 0) {
		warn_of_failure(target, &err);
		if (!target->attachments->len)
			target->image->allocator = NULL;
	}
	if (!deferral_end(deferral)) {
		warn_of_gap(target, time_ns, AFTER_WAKE);
		target_doubt_blocks(target);
	}
}

void probing_after_anchor_exit(struct target *target, uint64_t time_ns)
{
	for (guint i = 0; i < target->attachments->len; i++) {
		if (((struct attachment *)target->attachments->pdata[i])->kind == LINK_PERF) {
			attach_again(target, time_ns, AFTER_ANCHOR_EXIT);
			return;
		}
	}
}

/* Once the main thread has left, anyone's detach from the same file takes a multi link's
 * breakpoints out as well, and nothing reports that. */
void probing_verify(struct target *target)
{
	gating_verify(target);
	if (is_withdrawn(target))
		return;
	for (guint i = 0; i < target->attachments->len; i++) {
		if (attachment_has_lost_breakpoint(target, target->attachments->pdata[i])) {
			attach_again(target, target->seen_live_ns, AFTER_REMOVAL);
			return;
		}
	}
	target->seen_live_ns = clock_now_ns();
}

void probing_verify_at_end(struct target *target)
{
	gating_verify(target);
	for (guint i = 0; i < target->attachments->len; i++) {
		struct attachment *attachment = target->attachments->pdata[i];
		bool lost_anchor = attachment_has_lost_anchor(target, attachment);
		if (lost_anchor || attachment_has_lost_breakpoint(target, attachment)) {
			warn_of_gap(target, target->seen_live_ns,
				    lost_anchor ? AFTER_ANCHOR_EXIT : AFTER_REMOVAL);
			target_doubt_blocks(target);
			return;
		}
	}
}
