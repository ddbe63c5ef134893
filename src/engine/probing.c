#include "engine/probing.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/units.h"
#include "capture/guards.h"
#include "engine/deferral.h"
#include "engine/gating.h"
#include "engine/halts.h"
#include "engine/probed_code.h"
#include "engine/resolver.h"
#include "proc/escort.h"
#include "proc/maps.h"

#define ANCHOR_EXITED "the thread that the probes were attached through exited"
#define PROBES_REMOVED "the kernel removed the probes"
#define WITHDRAWN "Allocations and frees are no longer seen"

/* A library can be unloaded and loaded again between a look at the maps and one at its code. So
 * something is wrong with it only if that is seen so many times in a row. */
#define LOOKS 16

struct attachment {
	const struct module *module;
	uint64_t first_probe_address; /* 0 while the present image does not map it */
	enum link_kind kind;
	GPtrArray *links;
	const struct gate *gate; /* under --inject, what the links are on */
};

static bool injects(const struct target *target)
{
	return target->engine->options->coverage.mode == MODE_INJECT;
}

/* Never 0, which a slot has while its first probes are being placed. */
static uint32_t new_epoch(struct capture *capture, uint32_t slot)
{
	uint8_t *last = &capture->last_epochs[slot];
	return *last = *last % UINT8_MAX + 1;
}

static void close_all(const struct target *target, GPtrArray *attachments)
{
	for (guint i = 0; i < attachments->len; i++) {
		g_autofree struct attachment *attachment = attachments->pdata[i];
		links_close(target->engine->capture->closer, attachment->links);
		g_ptr_array_unref(attachment->links);
	}
	g_ptr_array_set_size(attachments, 0);
}

void probing_detach(struct target *target)
{
	deferral_end(MOVE(target->deferral));
	if (injects(target))
		gating_remove(target);
	close_all(target, target->attachments);
	halts_mend_before_detach(target);
}

static bool is_withdrawn(const struct target *target)
{
	return !target->shared->epoch;
}

/* Probes serve every mapping of a file. A gate serves one, and dlmopen makes more. */
static struct attachment *find_attachment(const struct target *target,
					  const struct code_range *code)
{
	for (guint i = 0; i < target->attachments->len; i++) {
		struct attachment *attachment = target->attachments->pdata[i];
		if (attachment->module == code->module &&
		    (!attachment->gate || attachment->gate->module_start == code->start))
			return attachment;
	}
	return NULL;
}

/* 0 if the range does not hold that part of the file. */
static uint64_t address_in(const struct code_range *code, uint64_t file_offset)
{
	uint64_t within = file_offset - code->file_offset;
	return within < code->end - code->start ? code->start + within : 0;
}

static uint64_t first_probe_address(const struct code_range *code)
{
	const struct plan *plan = code->module->plan;
	return plan && plan->probe_count ? address_in(code, plan->probes[0].file_offset) : 0;
}

/* A breakpoint written into someone else's patch would wreck it. Other breakpoints are fine. */
static int check_unpatched(const struct target *target, const struct code_range *code,
			   struct error *err)
{
	const struct plan *plan = code->module->plan;
	AUTO(close) int memory = process_open_file(target->process, "mem", O_RDONLY);

	for (const struct probe *probe = plan->probes; probe < plan->probes + plan->probe_count;
	     probe++) {
		uint8_t bytes[PROBE_CHECKED_BYTES];
		ssize_t got = pread(memory, bytes, sizeof(bytes),
				    (off_t)address_in(code, probe->entry_file_offset));
		for (ssize_t i = 0; i < got; i++) {
			if (bytes[i] != probe->entry_bytes[i] && bytes[i] != GATE_BREAKPOINT)
				return error_set(
					err, -EBUSY,
					"%s in %s has been patched in process %u's memory, so "
					"a probe there could crash it; remove the tool that "
					"hooks it, or restart the process without",
					probe->function, code->module->file.path,
					target->image->pid);
		}
	}
	return 0;
}

static int check_pages(const struct target *target, const struct probed_code *probed,
		       struct error *err)
{
	g_autoptr(GArray) maps = maps_read(target->process);
	if (probed_code_pages(probed, maps).state == PAGES_OWN)
		return 0;
	return error_set(
		err, -EFAULT,
		"process %u has moved the allocator's code in %s to other memory, or made it "
		"writable, where the kernel places no probe; use --inject, or start the "
		"program under heapwatch",
		target->image->pid, probed->path);
}

static bool is_mapped(const struct target *target, const struct module *module,
		      uint64_t probe_address)
{
	g_autoptr(GArray) ranges = modules_scan(target->engine->modules, target->process);

	for (guint i = 0; i < ranges->len; i++) {
		const struct code_range *code = &g_array_index(ranges, struct code_range, i);
		if (code->module == module && first_probe_address(code) == probe_address)
			return true;
	}
	return false;
}

/* A file that has been unloaded passes, so that its probes are there for its next time. */
static int make_way_for_probes(const struct target *target, const struct code_range *code,
			       struct error *err)
{
	struct capture *capture = target->engine->capture;
	AUTO(probed_code_free)
	struct probed_code *probed = probed_code_new(code->module, code->start - code->file_offset);
	struct hw_guard guard = probed_code_guard(probed);

	/* First, so that a move is either seen by the check or halted. */
	guards_add(capture, target->image->pid, &guard);
	for (int look = 0;; look++) {
		if (!gating_may_be_in(target->process, code) &&
		    !check_unpatched(target, code, err) && !check_pages(target, probed, err))
			return 0;
		if (!is_mapped(target, code->module, first_probe_address(code))) {
			guards_remove(capture, target->image->pid, guard.base);
			return 0;
		}
		/* The patch may be a gate whose heapwatch was killed. */
		if (look == LOOKS)
			return gating_remove_stale(target->process, err)
				       ?: check_unpatched(target, code, err)
				       ?: check_pages(target, probed, err);
	}
}

static struct link_request request_for(const struct module *module, enum link_kind kind,
				       uint32_t tid)
{
	return (struct link_request){ .kind = kind,
				      .file_fd = module->file.fd,
				      .probes = module->plan->probes,
				      .probe_count = module->plan->probe_count,
				      .libc = module->plan->is_libc,
				      .tid = tid,
				      .slot = HW_MAX_TARGETS };
}

static void note_mapped(struct target *target, struct attachment *attachment,
			const struct code_range *code)
{
	struct image *image = target->image;

	attachment->first_probe_address = first_probe_address(code);
	if (code->module->plan->is_libc)
		image->libc = code->module;
	if (!image->allocator || (image->allocator->plan->is_libc && !code->module->plan->is_libc))
		image->allocator = code->module;
	for (char **warning = code->module->plan->warnings; warning && *warning; warning++)
		target_warn(target, "%s", *warning);
}

static int attach_module(struct target *target, const struct code_range *code, uint32_t epoch,
			 struct error *err)
{
	const struct capture *capture = target->engine->capture;
	const struct gate *gate = gating_find(target, code);
	int rc = injects(target) ? 0 : make_way_for_probes(target, code, err);
	if (!gate && target->deferral)
		note_mapped(target, &(struct attachment){ 0 }, code);
	if (rc < 0 || (injects(target) && !gate))
		return rc;

	uint32_t tid = process_live_tid(target->process);
	struct link_request request = request_for(
		code->module, tid == target->image->pid ? capture->link_kind : LINK_PERF, tid);
	request.slot = target->slot;
	request.epoch = epoch;
	struct probe trap = { .file_offset = gate ? gate->trap_offset : 0,
			      .site.call = HW_CALL_GATE };
	if (gate) {
		request.file_fd = gate->fd;
		request.probes = &trap;
		request.probe_count = 1;
	}
	g_atomic_int_set(&target->image->anchor_tid, tid);

	struct attachment *attachment = g_new(struct attachment, 1);
	*attachment = (struct attachment){ code->module, 0, request.kind, g_ptr_array_new(), gate };
	g_ptr_array_add(target->attachments, attachment);

	rc = links_open(capture->bpf, &request, attachment->links);
	if (rc == 0) {
		note_mapped(target, attachment, code);
		return 0;
	}
	/* With only some of its probes, an allocator would seem to leak. */
	links_close(capture->closer, attachment->links);
	if (rc == -ESRCH)
		return error_set(err, rc, "process %u exited while heapwatch was attaching",
				 target->image->pid);
	/* The kernel keeps one probe for each place in a file, and one semaphore for each probe. */
	if (rc == -EINVAL)
		return error_set(
			err, rc,
			"the kernel cannot probe %s: another tracer has a probe with a "
			"semaphore (USDT) on one of the same instructions, as `dmesg` will "
			"show; end that tracer, or use --inject",
			code->module->file.path);
	return error_set(err, rc,
			 "the kernel cannot probe %s: %s; `heapwatch doctor -p %u` may say why",
			 code->module->file.path, g_strerror(-rc), target->image->pid);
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
	uint32_t epoch = new_epoch(engine->capture, target->slot);
	AUTO(gates_unlock) int lock = gates_lock(target->process, err);
	int rc = lock < 0 ? lock : check_plans(ranges, err);
	if (rc == 0 && injects(target))
		rc = gating_install(target, err);

	for (guint i = 0; i < ranges->len && rc == 0; i++) {
		const struct code_range *code = &g_array_index(ranges, struct code_range, i);
		if (first_probe_address(code) && !find_attachment(target, code))
			rc = attach_module(target, code, epoch, err);
	}
	target->shared->epoch = epoch;
	target->seen_live_ns = clock_now_ns();
	close_all(target, old);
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

static void warn_of_gap(struct target *target, uint64_t since_ns, const char *cause)
{
	target_warn(target, "Allocations were not seen for %s after %s.",
		    units_time(clock_now_ns() - since_ns).text, cause);
}

static void warn_of_failure(struct target *target, const struct error *err)
{
	if (err->code == -ESRCH)
		return;
	target_warn(target, "Some allocations are not seen: %s.", err->text);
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
	close_all(target, target->attachments);
	target_doubt_blocks(target);
	target_warn(target, WITHDRAWN ": %s.", cause);
	target_notice(target, "is no longer profiled: %s", cause);
}

static void forget_withdrawal(const struct target *target)
{
	GPtrArray *warnings = target->image->facts->warnings;

	for (guint i = warnings->len; i-- > 0;) {
		if (g_str_has_prefix(warnings->pdata[i], WITHDRAWN))
			g_ptr_array_remove_index(warnings, i);
	}
}

/* The allocator that failed may be the one that frees the others' blocks. */
static void fail_to_attach(struct target *target, const struct error *err)
{
	if (injects(target) || err->code == -ESRCH)
		warn_of_failure(target, err);
	else
		withdraw(target, err->text);
}

static void attach_again(struct target *target, uint64_t blind_since_ns, const char *cause)
{
	struct error err;
	forget_withdrawal(target);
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
		attach_again(target, target->seen_live_ns, "the allocator's code was changed");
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
	struct attachment *attachment = find_attachment(target, code);
	if (attachment && attachment->gate) {
		if (!gating_find(target, code) &&
		    is_mapped(target, code->module, first_probe_address(code)))
			attach_again(target, code->time_ns, "an allocator was loaded again");
		return;
	}
	if (attachment) {
		bool is_news = attachment->first_probe_address != first_probe_address(code);
		if (attachment->links->len && is_news) {
			note_mapped(target, attachment, code);
			tell_of_probes(target, attachment);
		}
		return;
	}

	AUTO(gates_unlock) int lock = gates_lock(target->process, &err);
	if (lock < 0 || (injects(target) && gating_install(target, &err) < 0) ||
	    attach_module(target, code, target->shared->epoch, &err) < 0) {
		if (err.code == -EFAULT) {
			fail_to_attach(target, &err);
			return;
		}
		warn_of_failure(target, &err);
	}
	g_autofree char *cause = g_strdup_printf("%s was loaded", code->module->file.path);
	if (!escort_is_loading(target->image->pid))
		warn_of_gap(target, code->time_ns, cause);
	attachment = find_attachment(target, code);
	if (attachment)
		tell_of_probes(target, attachment);
}

void probing_after_exec(struct target *target)
{
	struct image *image = target->image;
	uint32_t anchor = g_atomic_int_get(&image->previous->anchor_tid);

	g_atomic_int_set(&image->anchor_tid, anchor);
	if (injects(target)) {
		/* The gates went with the old program. Each new allocator will be news. */
		probing_detach(target);
		if (!image->exec.reported)
			attach_again(target, image->start_ns, "the exec");
		return;
	}
	for (guint i = 0; i < target->attachments->len; i++)
		((struct attachment *)target->attachments->pdata[i])->first_probe_address = 0;

	if (image->exec.by_other_thread || !image->exec.reported || anchor != image->pid ||
	    is_withdrawn(target))
		attach_again(target, image->start_ns, "the exec");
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
		warn_of_gap(target, time_ns, "a thread woke");
		target_doubt_blocks(target);
	}
}

void probing_after_anchor_exit(struct target *target, uint64_t time_ns)
{
	for (guint i = 0; i < target->attachments->len; i++) {
		if (((struct attachment *)target->attachments->pdata[i])->kind == LINK_PERF) {
			attach_again(target, time_ns, ANCHOR_EXITED);
			return;
		}
	}
}

static bool lacks_breakpoint(const struct target *target, struct attachment *attachment)
{
	const struct gate *gate = attachment->gate;
	uint64_t address =
		gate ? gate->address + gate->trap_offset : attachment->first_probe_address;
	uint8_t byte;
	if (!attachment->first_probe_address ||
	    !process_read_memory(target->process, address, &byte, 1) ||
	    (byte == GATE_BREAKPOINT && (!gate || gates_find(target->gates, gate->module_start))))
		return false;
	if (!is_mapped(target, attachment->module, attachment->first_probe_address))
		attachment->first_probe_address = 0;
	return attachment->first_probe_address && target->shared->image == target->image->number;
}

static bool has_lost_breakpoint(const struct target *target, struct attachment *attachment)
{
	for (int look = 0; look < LOOKS; look++) {
		if (!lacks_breakpoint(target, attachment))
			return false;
	}
	return true;
}

static bool has_lost_anchor(const struct target *target, const struct attachment *attachment)
{
	uint32_t tid = attachment->kind == LINK_PERF ? process_live_tid(target->process) : 0;
	return tid && tid != (uint32_t)g_atomic_int_get(&target->image->anchor_tid);
}

/* Once the main thread has left, anyone's detach from the same file takes a multi link's
 * breakpoints out as well, and nothing reports that. */
void probing_verify(struct target *target)
{
	gating_verify(target);
	if (is_withdrawn(target))
		return;
	for (guint i = 0; i < target->attachments->len; i++) {
		if (has_lost_breakpoint(target, target->attachments->pdata[i])) {
			attach_again(target, target->seen_live_ns, PROBES_REMOVED);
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
		bool lost_anchor = has_lost_anchor(target, attachment);
		if (lost_anchor || has_lost_breakpoint(target, attachment)) {
			warn_of_gap(target, target->seen_live_ns,
				    lost_anchor ? ANCHOR_EXITED : PROBES_REMOVED);
			target_doubt_blocks(target);
			return;
		}
	}
}

/* Closing any link on a probe makes the kernel remove its breakpoint from every process that no
 * other link wants. A perf link's are removed at their first hit anyway, and a child's gate samples
 * nothing. */
void probing_clear_children(struct target *target, uint32_t one_child)
{
	const struct capture *capture = target->engine->capture;
	g_autoptr(GPtrArray) links = g_ptr_array_new();

	for (guint i = 0; i < target->attachments->len; i++) {
		const struct attachment *attachment = target->attachments->pdata[i];
		struct link_request request =
			request_for(attachment->module, attachment->kind, one_child);
		if (attachment->kind != LINK_PERF && !attachment->gate)
			links_open(capture->bpf, &request, links);
	}
	links_close(capture->closer, links);
}
