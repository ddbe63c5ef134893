#include "collect/probing.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "collect/attachments.h"
#include "collect/deferral.h"
#include "collect/small_objects.h"
#include "gate/gates.h"
#include "proc/fields.h"
#include "proc/files.h"
#include "ptrace/exit_tracer.h"

#define STOP_TIMEOUT_NS (2 * NS_PER_S)
#define POLL_US 200

/* Never 0, which a slot has while its first probes are being placed. */
static uint32_t new_epoch(struct ebpf *ebpf, uint32_t slot)
{
	uint8_t *last = &ebpf->last_epochs[slot];
	return *last = *last % UINT8_MAX + 1;
}

static bool probes_the_file(const struct probed_process *probed)
{
	return probed->parts->collector->probes_the_file;
}

void probing_detach(struct probed_process *probed)
{
	const struct collector *collector = probed->parts->collector;

	deferral_end(MOVE(probed->deferral));
	if (collector->before_detach)
		collector->before_detach(probed);
	attachments_close(probed, probed->attachments);
	if (collector->after_detach)
		collector->after_detach(probed);
}

static bool is_withdrawn(const struct probed_process *probed)
{
	return !probed->shared->epoch;
}

static int check_plans(const GArray *ranges, struct error *err)
{
	FOR_EACH(const struct code_range, code, ranges) {
		if (code->module->plan_failure)
			return error_set(err, -ENOTSUP, "%s", code->module->plan_failure);
	}
	return 0;
}

static int prepare(struct probed_process *probed, struct error *err)
{
	const struct collector *collector = probed->parts->collector;
	return collector->prepare ? collector->prepare(probed, err) : 0;
}

static void note_allocator(const struct probed_process *probed, const struct module *module)
{
	struct probed_image *image = probed->image;

	if (module->plan->is_libc)
		image->libc = module;
	if (!image->allocator || (image->allocator->plan->is_libc && !module->plan->is_libc))
		image->allocator = module;
	FOR_EACH(const struct warning, warning, module->plan->warnings)
		probed_add_warning(probed, warning);
}

static int attach_allocator(struct probed_process *probed, const struct code_range *code,
			    uint32_t epoch, struct error *err)
{
	int rc = attachments_add(probed, code, epoch, err);

	if (rc == 0 && code_first_probe(code) &&
	    (probed->deferral || attachments_find(probed, code)))
		note_allocator(probed, code->module);
	return rc;
}

static bool wants_probes(const struct probed_process *probed, const struct code_range *code)
{
	return code_first_probe(code) ||
	       (code_pymalloc(code) && probed->parts->collector->regain_pymalloc);
}

/* Probes all that is mapped now, in place of any earlier probes. It is no failure to find none. */
static int attach(struct probed_process *probed, struct error *err)
{
	g_autoptr(GArray) ranges = modules_scan(probed->parts->modules, probed->process);
	if (probed_image_is_running(probed))
		probed->on_code(probed, ranges);

	/* The old probes work until the epoch changes, and the new ones from then on. */
	g_autoptr(GPtrArray) old = probed->attachments;
	probed->attachments = g_ptr_array_new();
	uint32_t epoch = new_epoch(probed->parts->ebpf, probed->slot);
	AUTO(gates_unlock) int lock = gates_lock(probed->process, err);
	int rc = lock < 0 ? lock : (check_plans(ranges, err) ?: prepare(probed, err));

	FOR_EACH(const struct code_range, code, ranges) {
		if (rc == 0 && wants_probes(probed, code) && !attachments_find(probed, code))
			rc = attach_allocator(probed, code, epoch, err);
		if (!probed->deferral)
			small_objects_note(probed, code);
	}
	small_objects_check(probed);
	probed->shared->epoch = epoch;
	probed->seen_live_ns = clock_now_ns();
	attachments_close(probed, old);
	return rc;
}

/* Fails if the run cannot do without an allocator. */
static int explain_absence(const struct probed_process *probed, struct error *err)
{
	const struct module_options *options = modules_options(probed->parts->modules);
	const struct process_snapshot *facts = probed->image->facts;
	AUTO(close) int executable = process_open_file(probed->process, "exe", O_RDONLY);
	AUTO(close) int root = process_open_root(probed->process);
	unsigned char ident[EI_NIDENT] = { 0 };

	if (pread(executable, ident, sizeof(ident), 0) < 0 && process_has_ended(probed->process))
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

	const char *why =
		plan_explain_absence(&(struct module_file){ executable, root, "", options->debug });
	if (!why)
		why = "none of its files defines malloc; if its allocator has other names, give "
		      "--allocator FILE:PREFIX";
	probed->image->no_allocator_cause = why;
	if (!probed->parts->needs_allocator)
		return 0;
	return error_set(err, -ENOENT, "no supported allocator in %s (%u): %s", facts->comm,
			 facts->pid, why);
}

static void report_gap(struct probed_process *probed, uint64_t since_ns, enum gap_cause cause)
{
	PROBED_WARN(probed, WARNING_GAP, .numbers = { clock_now_ns() - since_ns, cause });
	probed->on_blind_spell(probed);
}

static void warn_of_failure(struct probed_process *probed, const struct error *err)
{
	if (err->code == -ESRCH)
		return;
	PROBED_WARN(probed, WARNING_PARTLY_PROBED, .names = { err->text });
	probed_notice(probed, "is no longer fully profiled: %s", err->text);
}

static void tell_of_probes(const struct probed_process *probed, const struct attachment *attachment)
{
	if (attachment->first_probe_address)
		probed_notice(probed, "now has probes in %s", attachment->module->file.path);
}

void probing_withdraw(struct probed_process *probed, const char *cause)
{
	if (is_withdrawn(probed))
		return;
	probed->shared->epoch = 0;
	probed->seen_live_ns = clock_now_ns();
	attachments_close(probed, probed->attachments);
	probed->on_blind_spell(probed);
	PROBED_WARN(probed, WARNING_WITHDRAWN, .names = { cause });
	probed_notice(probed, "is no longer profiled: %s", cause);
}

/* The allocator that failed may be the one that frees the others' blocks. */
static void fail_to_attach(struct probed_process *probed, const struct error *err)
{
	if (!probes_the_file(probed) || err->code == -ESRCH)
		warn_of_failure(probed, err);
	else
		probing_withdraw(probed, err->text);
}

static void attach_again(struct probed_process *probed, uint64_t blind_since_ns,
			 enum gap_cause cause)
{
	struct error err;
	warnings_remove(probed->image->facts->warnings, WARNING_WITHDRAWN);
	if (attach(probed, &err) < 0)
		fail_to_attach(probed, &err);
	if (is_withdrawn(probed))
		return;

	report_gap(probed, blind_since_ns, cause);
	FOR_EACH_POINTER(const struct attachment, attachment, probed->attachments)
		tell_of_probes(probed, attachment);
}

void probing_restore(struct probed_process *probed)
{
	struct error err;

	if (is_withdrawn(probed))
		attach_again(probed, probed->seen_live_ns, AFTER_CODE_CHANGE);
	else if (attach(probed, &err) < 0)
		fail_to_attach(probed, &err);
}

static void add_allocator(struct probed_process *probed, const struct code_range *code)
{
	struct error err;
	if (code->module->plan_failure) {
		error_set(&err, -ENOTSUP, "%s", code->module->plan_failure);
		warn_of_failure(probed, &err);
		return;
	}
	if (!wants_probes(probed, code) || is_withdrawn(probed) || probed->deferral)
		return;

	/* The kernel puts probes that it already has into each new mapping of the file. */
	struct attachment *attachment = attachments_find(probed, code);
	if (attachment && !probes_the_file(probed)) {
		if (!probed->parts->collector->leads_to_site(probed, code->start) &&
		    modules_have_probe_at(probed->parts->modules, probed->process, code->module,
					  code_first_probe(code)))
			attach_again(probed, code->time_ns, AFTER_RELOAD);
		return;
	}
	if (attachment) {
		bool is_new = attachment->first_probe_address != code_first_probe(code);
		if (attachment->links->len && is_new) {
			attachment->first_probe_address = code_first_probe(code);
			note_allocator(probed, code->module);
			tell_of_probes(probed, attachment);
		}
		return;
	}

	AUTO(gates_unlock) int lock = gates_lock(probed->process, &err);
	if (lock < 0 || prepare(probed, &err) < 0 ||
	    attach_allocator(probed, code, probed->shared->epoch, &err) < 0) {
		if (err.code == -EFAULT) {
			fail_to_attach(probed, &err);
			return;
		}
		warn_of_failure(probed, &err);
	}
	if (!exit_tracer_is_loading(probed->pid))
		PROBED_WARN(probed, WARNING_GAP, { clock_now_ns() - code->time_ns, AFTER_LOAD },
			    { code->module->file.path });
	attachment = attachments_find(probed, code);
	if (attachment)
		tell_of_probes(probed, attachment);
}

void probing_add(struct probed_process *probed, const struct code_range *code)
{
	add_allocator(probed, code);
	if (!probed->deferral)
		small_objects_note(probed, code);
	small_objects_check(probed);
}

void probing_after_exec(struct probed_process *probed, const struct exec *exec)
{
	if (!probes_the_file(probed)) {
		/* The sites went with the old program. Each new allocator will be reported. */
		probing_detach(probed);
		if (!exec->reported)
			attach_again(probed, exec->time_ns, AFTER_EXEC);
		return;
	}
	FOR_EACH_POINTER(struct attachment, attachment, probed->attachments)
		attachment->first_probe_address = 0;

	if (exec->by_other_thread || !exec->reported ||
	    probed->parts->ebpf->anchor_tids[probed->slot] != probed->pid || is_withdrawn(probed))
		attach_again(probed, exec->time_ns, AFTER_EXEC);
}

static void after_wake(struct probed_process *probed, uint64_t time_ns)
{
	struct deferral *deferral = MOVE(probed->deferral);
	struct error err;

	if (attach(probed, &err) < 0) {
		warn_of_failure(probed, &err);
		if (!probed->attachments->len)
			probed->image->allocator = NULL;
	}
	if (!deferral_end(deferral))
		report_gap(probed, time_ns, AFTER_WAKE);
}

int probing_begin(struct probed_process *probed, struct error *err)
{
	probed->on_wake = after_wake;
	int rc = attach(probed, err);
	if (rc == 0 && probed->is_named && !probed->attachments->len && !probed->deferral)
		return explain_absence(probed, err);
	return rc;
}

void probing_after_anchor_exit(struct probed_process *probed, uint64_t time_ns)
{
	FOR_EACH_POINTER(const struct attachment, attachment, probed->attachments) {
		if (attachment->kind == LINK_PERF) {
			attach_again(probed, time_ns, AFTER_ANCHOR_EXIT);
			return;
		}
	}
}

static void check_for_bypass(struct probed_process *probed)
{
	const struct collector *collector = probed->parts->collector;

	if (collector->is_bypassed && collector->is_bypassed(probed)) {
		PROBED_WARN(probed, WARNING_GATE_BYPASSED);
		probed->on_blind_spell(probed);
	}
}

/* Python sets its allocators again when it is initialised for a second time. */
static void check_for_lost_pymalloc(struct probed_process *probed, bool goes_on)
{
	const struct collector *collector = probed->parts->collector;
	bool misses_frees = false;
	struct error unused; /* the notice about small objects stays until a try succeeds */

	if (!collector->has_lost_pymalloc || !collector->has_lost_pymalloc(probed, &misses_frees))
		return;
	probed->image->stays_unwrapped =
		!goes_on || collector->regain_pymalloc(probed, &unused) < 0;
	if (!probed->image->stays_unwrapped)
		PROBED_WARN(probed, WARNING_SMALL_OBJECTS_MISSED);
	if (misses_frees)
		probed->on_blind_spell(probed);
}

/* Once the main thread has left, anyone's detach from the same file takes a multi link's
 * breakpoints out as well, and nothing reports that. */
void probing_verify(struct probed_process *probed)
{
	check_for_bypass(probed);
	if (is_withdrawn(probed))
		return;
	check_for_lost_pymalloc(probed, true);
	small_objects_check(probed);
	FOR_EACH_POINTER(struct attachment, attachment, probed->attachments) {
		if (attachment_has_lost_breakpoint(probed, attachment)) {
			attach_again(probed, probed->seen_live_ns, AFTER_REMOVAL);
			return;
		}
	}
	probed->seen_live_ns = clock_now_ns();
}

void probing_verify_at_end(struct probed_process *probed)
{
	check_for_bypass(probed);
	check_for_lost_pymalloc(probed, false);
	small_objects_check(probed);
	FOR_EACH_POINTER(struct attachment, attachment, probed->attachments) {
		bool lost_anchor = attachment_has_lost_anchor(probed, attachment);
		if (lost_anchor || attachment_has_lost_breakpoint(probed, attachment)) {
			report_gap(probed, probed->seen_live_ns,
				   lost_anchor ? AFTER_ANCHOR_EXIT : AFTER_REMOVAL);
			return;
		}
	}
}

/* Somebody else may let it go on first, so the wait is limited. */
static void wait_for_stop(const struct halt *halt)
{
	for (uint64_t end_ns = clock_now_ns() + STOP_TIMEOUT_NS; clock_now_ns() < end_ns;
	     g_usleep(POLL_US)) {
		g_autofree char *status = proc_read(halt->pid, "task/%u/status", halt->tid);
		const char *state = status ? fields_find(status, "State:") : NULL;
		if (!state || strchr("TtZX", *state))
			return;
	}
}

void probing_serve_halt(const struct collection_parts *parts, const struct halt *halt,
			struct probed_process *probed)
{
	AUTO(process_unref) struct process *process = NULL;
	struct error unused;

	if (process_open(halt->pid, &unused, &process) == 0) {
		wait_for_stop(halt);
		if (parts->collector->mend_halted)
			parts->collector->mend_halted(parts, process, probed);
	}
	guards_release(parts->ebpf, halt->pid);
	if (process)
		process_continue(process);
}
