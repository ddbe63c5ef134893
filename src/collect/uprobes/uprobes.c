#include "collect/uprobes/uprobes.h"

#include <errno.h>
#include <fcntl.h>

#include "collect/stale_gates.h"
#include "collect/uprobes/halts.h"
#include "collect/uprobes/probed_code.h"
#include "machine/breakpoint.h"

/* A breakpoint written into someone else's patch would wreck it. Other breakpoints are fine. */
static int check_unpatched(const struct probed_process *probed, const struct code_range *code,
			   struct error *err)
{
	const struct plan *plan = code->module->plan;
	AUTO(close) int memory = process_open_file(probed->process, "mem", O_RDONLY);

	for (const struct probe *probe = plan->probes; probe < plan->probes + plan->probe_count;
	     probe++) {
		uint8_t bytes[PROBE_CHECKED_BYTES];
		ssize_t got = pread(memory, bytes, sizeof(bytes),
				    (off_t)code_address_of(code, probe->entry_file_offset));
		for (ssize_t i = 0; i < got; i++) {
			if (bytes[i] != probe->entry_bytes[i] && bytes[i] != BREAKPOINT_BYTE)
				return error_set(
					err, -EBUSY,
					"%s in %s has been patched in process %u's memory, so "
					"a probe there could crash it; remove the tool that "
					"hooks it, or restart the process without",
					probe->function, code->module->file.path, probed->pid);
		}
	}
	return 0;
}

static int check_pages(const struct probed_process *probed, const struct probed_code *copy,
		       struct error *err)
{
	if (probed_code_pages(copy, probed->process).state == PAGES_OWN)
		return 0;
	return error_set(err, -EFAULT,
			 "process %u has moved the allocator's code in %s to other memory, or made "
			 "it writable, where the kernel places no probe; use --inject, or start "
			 "the program under heapwatch",
			 probed->pid, copy->path);
}

/* A file that has been unloaded passes, so that its probes are there for its next time. */
static int make_way_for_probes(const struct probed_process *probed, const struct code_range *code,
			       struct error *err)
{
	struct ebpf *ebpf = probed->parts->ebpf;
	AUTO(probed_code_free)
	struct probed_code *copy = probed_code_new(code->module, code->start - code->file_offset);
	struct hw_guard guard = probed_code_guard(copy);

	/* First, so that a move is either seen by the check or halted. */
	guards_add(ebpf, probed->pid, &guard);
	for (int look = 0;; look++) {
		if (!stale_gates_may_be_in(probed->process, code) &&
		    !check_unpatched(probed, code, err) && !check_pages(probed, copy, err))
			return 0;
		if (!modules_have_probe_at(probed->parts->modules, probed->process, code->module,
					   code_first_probe(code))) {
			guards_remove(ebpf, probed->pid, guard.base);
			return 0;
		}
		/* The patch may be a gate whose heapwatch was killed. */
		if (look == PROBE_LOOKS)
			return stale_gates_remove(probed->process, err)
				       ?: check_unpatched(probed, code, err)
				       ?: check_pages(probed, copy, err);
	}
}

static int find_site(struct probed_process *probed, const struct code_range *code,
		     struct error *err, struct probe_site *out)
{
	const struct module *module = code->module;

	*out = (struct probe_site){ module->file.fd, module->plan->probes,
				    .probe_count = module->plan->probe_count };
	return make_way_for_probes(probed, code, err);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): a gate's lowers it */
static bool read_pace(const struct probed_process *probed, struct hw_pace *out,
		      uint64_t *room G_GNUC_UNUSED)
{
	*out = probed->shared->pace;
	return true;
}

static void set_pace(const struct probed_process *probed, struct hw_pace was G_GNUC_UNUSED,
		     struct hw_pace next)
{
	probed->shared->pace = next;
}

const struct collector uprobes_collector = {
	.probes_the_file = true,
	.find_site = find_site,
	.read_pace = read_pace,
	.set_pace = set_pace,
	.after_detach = halts_mend_at_detach,
	.mend_halted = halts_mend,
};
