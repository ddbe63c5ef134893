#include "collect/attachments.h"

#include <errno.h>

#include "machine/breakpoint.h"
#include "memory/mem_file.h"

void attachments_close(const struct probed_process *probed, GPtrArray *all)
{
	FOR_EACH_POINTER(struct attachment, attachment, all) {
		links_close(probed->parts->ebpf->closer, attachment->links);
		g_ptr_array_unref(attachment->links);
		g_free(attachment);
	}
	g_ptr_array_set_size(all, 0);
}

/* With dlmopen, a file has several mappings. */
struct attachment *attachments_find(const struct probed_process *probed,
				    const struct code_range *code)
{
	FOR_EACH_POINTER(struct attachment, attachment, probed->attachments) {
		if (attachment->module == code->module &&
		    (probed->parts->collector->probes_the_file ||
		     attachment->mapping_start == code->start))
			return attachment;
	}
	return NULL;
}

int attachments_add(struct probed_process *probed, const struct code_range *code, uint32_t epoch,
		    struct error *err)
{
	struct ebpf *ebpf = probed->parts->ebpf;
	struct probe_site site = { 0 };
	int rc = probed->parts->collector->find_site(probed, code, err, &site);
	if (rc < 0 || !site.probes)
		return rc;

	uint32_t tid = process_live_tid(probed->process);
	struct link_request request = { .kind = tid == probed->pid ? ebpf->link_kind : LINK_PERF,
					.file_fd = site.file_fd,
					.probes = site.probes,
					.probe_count = site.probe_count,
					.libc = code->module->plan && code->module->plan->is_libc,
					.tid = tid,
					.slot = probed->slot,
					.epoch = epoch };
	ebpf->anchor_tids[probed->slot] = tid;

	struct attachment *attachment = NEW(struct attachment, code->module, code->start, 0,
					    site.own_address, request.kind, g_ptr_array_new());
	g_ptr_array_add(probed->attachments, attachment);

	rc = ebpf_open_links(ebpf, &request, attachment->links);
	if (rc == 0) {
		attachment->first_probe_address = code_first_probe(code);
		return 0;
	}
	/* With only some of its probes, an allocator would seem to leak. */
	links_close(ebpf->closer, attachment->links);
	if (rc == -ESRCH)
		return error_set(err, rc, "process %u exited while heapwatch was attaching",
				 probed->pid);
	/* The kernel keeps one probe for each place in a file, and one semaphore for each probe. */
	if (rc == -EINVAL)
		return error_set(err, rc,
				 "the kernel cannot probe %s: another tracer has a probe with a "
				 "semaphore (USDT) on one of the same instructions, as `dmesg` "
				 "will show; end that tracer, or use --inject",
				 code->module->file.path);
	return error_set(err, rc,
			 "the kernel cannot probe %s: %s; `heapwatch doctor -p %u` may say why",
			 code->module->file.path, g_strerror(-rc), probed->pid);
}

static bool lacks_breakpoint(const struct probed_process *probed, struct attachment *attachment)
{
	const struct collector *collector = probed->parts->collector;
	uint64_t address = attachment->own_address ?: attachment->first_probe_address;
	uint8_t byte;
	if (!attachment->first_probe_address ||
	    !memory_read_once(probed->process, address, &byte, 1) ||
	    (byte == BREAKPOINT_BYTE &&
	     (!collector->leads_to_site ||
	      collector->leads_to_site(probed, attachment->mapping_start))))
		return false;
	if (!modules_have_probe_at(probed->parts->modules, probed->process, attachment->module,
				   attachment->first_probe_address))
		attachment->first_probe_address = 0;
	return attachment->first_probe_address && probed_image_is_running(probed);
}

bool attachment_has_lost_breakpoint(const struct probed_process *probed,
				    struct attachment *attachment)
{
	for (int look = 0; look < PROBE_LOOKS; look++) {
		if (!lacks_breakpoint(probed, attachment))
			return false;
	}
	return true;
}

bool attachment_has_lost_anchor(const struct probed_process *probed,
				const struct attachment *attachment)
{
	uint32_t tid = attachment->kind == LINK_PERF ? process_live_tid(probed->process) : 0;
	return tid && tid != probed->parts->ebpf->anchor_tids[probed->slot];
}

/* Closing any link on a probe makes the kernel remove its breakpoint from every process that no
 * other link wants. A perf link's are removed at their first hit anyway, and a child's gate samples
 * nothing. */
void attachments_clear_children(const struct probed_process *probed, uint32_t one_child)
{
	const struct ebpf *ebpf = probed->parts->ebpf;
	g_autoptr(GPtrArray) links = g_ptr_array_new();

	FOR_EACH_POINTER(const struct attachment, attachment, probed->attachments) {
		const struct plan *plan = attachment->module->plan;
		if (!plan)
			continue;
		struct link_request request = { .kind = attachment->kind,
						.file_fd = attachment->module->file.fd,
						.probes = plan->probes,
						.probe_count = plan->probe_count,
						.libc = plan->is_libc,
						.tid = one_child,
						.slot = HW_MAX_TARGETS };
		if (attachment->kind != LINK_PERF && probed->parts->collector->probes_the_file)
			links_open(ebpf->bpf, &request, links);
	}
	links_close(ebpf->closer, links);
}
