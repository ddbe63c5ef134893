#include "collect/attachments.h"

#include <errno.h>
#include <fcntl.h>

#include "collect/gate/gating.h"
#include "collect/guards.h"
#include "collect/uprobes/probed_code.h"
#include "memory/maps.h"

/* A library can be unloaded and loaded again between a look at the maps and one at its code. So
 * something is wrong with it only if that is seen so many times in a row. */
#define LOOKS 16

void attachments_close(const struct target *target, GPtrArray *attachments)
{
	for (guint i = 0; i < attachments->len; i++) {
		g_autofree struct attachment *attachment = attachments->pdata[i];
		links_close(target->engine->ebpf->closer, attachment->links);
		g_ptr_array_unref(attachment->links);
	}
	g_ptr_array_set_size(attachments, 0);
}

/* Probes serve every mapping of a file. A gate serves one, and dlmopen makes more. */
struct attachment *attachments_find(const struct target *target, const struct code_range *code)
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

uint64_t first_probe_address(const struct code_range *code)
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

bool attachments_file_is_mapped(const struct target *target, const struct module *module,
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
	struct ebpf *ebpf = target->engine->ebpf;
	AUTO(probed_code_free)
	struct probed_code *probed = probed_code_new(code->module, code->start - code->file_offset);
	struct hw_guard guard = probed_code_guard(probed);

	/* First, so that a move is either seen by the check or halted. */
	guards_add(ebpf, target->image->pid, &guard);
	for (int look = 0;; look++) {
		if (!gating_may_be_in(target->process, code) &&
		    !check_unpatched(target, code, err) && !check_pages(target, probed, err))
			return 0;
		if (!attachments_file_is_mapped(target, code->module, first_probe_address(code))) {
			guards_remove(ebpf, target->image->pid, guard.base);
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

void attachment_note_mapped(struct target *target, struct attachment *attachment,
			    const struct code_range *code)
{
	struct image *image = target->image;

	attachment->first_probe_address = first_probe_address(code);
	if (code->module->plan->is_libc)
		image->libc = code->module;
	if (!image->allocator || (image->allocator->plan->is_libc && !code->module->plan->is_libc))
		image->allocator = code->module;
	for (guint i = 0; i < code->module->plan->warnings->len; i++)
		target_add_warning(target, warning_at(code->module->plan->warnings, i));
}

int attachments_add(struct target *target, const struct code_range *code, uint32_t epoch,
		    struct error *err)
{
	const struct ebpf *ebpf = target->engine->ebpf;
	const struct gate *gate = gating_find(target, code);
	int rc = target_injects(target) ? 0 : make_way_for_probes(target, code, err);
	if (!gate && target->deferral)
		attachment_note_mapped(target, &(struct attachment){ 0 }, code);
	if (rc < 0 || (target_injects(target) && !gate))
		return rc;

	uint32_t tid = process_live_tid(target->process);
	struct link_request request = request_for(
		code->module, tid == target->image->pid ? ebpf->link_kind : LINK_PERF, tid);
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

	rc = links_open(ebpf->bpf, &request, attachment->links);
	if (rc == 0) {
		attachment_note_mapped(target, attachment, code);
		return 0;
	}
	/* With only some of its probes, an allocator would seem to leak. */
	links_close(ebpf->closer, attachment->links);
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
	if (!attachments_file_is_mapped(target, attachment->module,
					attachment->first_probe_address))
		attachment->first_probe_address = 0;
	return attachment->first_probe_address && target->shared->image == target->image->number;
}

bool attachment_has_lost_breakpoint(const struct target *target, struct attachment *attachment)
{
	for (int look = 0; look < LOOKS; look++) {
		if (!lacks_breakpoint(target, attachment))
			return false;
	}
	return true;
}

bool attachment_has_lost_anchor(const struct target *target, const struct attachment *attachment)
{
	uint32_t tid = attachment->kind == LINK_PERF ? process_live_tid(target->process) : 0;
	return tid && tid != (uint32_t)g_atomic_int_get(&target->image->anchor_tid);
}

/* Closing any link on a probe makes the kernel remove its breakpoint from every process that no
 * other link wants. A perf link's are removed at their first hit anyway, and a child's gate samples
 * nothing. */
void attachments_clear_children(struct target *target, uint32_t one_child)
{
	const struct ebpf *ebpf = target->engine->ebpf;
	g_autoptr(GPtrArray) links = g_ptr_array_new();

	for (guint i = 0; i < target->attachments->len; i++) {
		const struct attachment *attachment = target->attachments->pdata[i];
		struct link_request request =
			request_for(attachment->module, attachment->kind, one_child);
		if (attachment->kind != LINK_PERF && !attachment->gate)
			links_open(ebpf->bpf, &request, links);
	}
	links_close(ebpf->closer, links);
}
