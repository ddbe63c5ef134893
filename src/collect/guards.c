#include "collect/guards.h"

#include <bpf/bpf.h>

#include "heapwatch.skel.h"

struct hw_guards guards_of(const struct ebpf *ebpf, uint32_t pid)
{
	struct hw_guards guards = { 0 };
	bpf_map_lookup_elem(bpf_map__fd(ebpf->bpf->maps.guards), &pid, &guards);
	return guards;
}

/* `guard` takes the place of the one at that base, or else of an unused one. */
static void replace(struct ebpf *ebpf, uint32_t pid, const struct hw_guard *guard)
{
	struct hw_guards guards = guards_of(ebpf, pid);
	struct hw_guard *place = NULL;

	for (struct hw_guard *one = guards.each; one < guards.each + HW_MAX_GUARDS; one++) {
		if (one->pages.end ? one->base == guard->base : !place)
			place = one;
		if (one->pages.end && place == one)
			break;
	}
	if (!place)
		return;
	*place = *guard;
	bpf_map_update_elem(bpf_map__fd(ebpf->bpf->maps.guards), &pid, &guards, BPF_ANY);
}

void guards_add(struct ebpf *ebpf, uint32_t pid, const struct hw_guard *guard)
{
	int files = bpf_map__fd(ebpf->bpf->maps.probed_files);
	struct hw_content_id any;

	/* A service meets new files for ever. One still in use returns with its next user. */
	if (bpf_map_update_elem(files, &guard->file, &guard->pages, BPF_ANY) < 0 &&
	    bpf_map_get_next_key(files, NULL, &any) == 0 && bpf_map_delete_elem(files, &any) == 0)
		bpf_map_update_elem(files, &guard->file, &guard->pages, BPF_ANY);
	replace(ebpf, pid, guard);
}

void guards_remove(struct ebpf *ebpf, uint32_t pid, uint64_t base)
{
	replace(ebpf, pid, &(struct hw_guard){ .base = base });
}

void guards_remove_all(struct ebpf *ebpf, uint32_t pid)
{
	bpf_map_delete_elem(bpf_map__fd(ebpf->bpf->maps.guards), &pid);
}

GArray *guards_take_halts(struct ebpf *ebpf)
{
	GArray *halts = ARRAY_OF(struct halt);
	uint64_t count = __atomic_load_n(&ebpf->bpf->bss->halt_count, __ATOMIC_ACQUIRE);
	if (count == ebpf->halts_taken)
		return halts;
	ebpf->halts_taken = count;

	int halted = bpf_map__fd(ebpf->bpf->maps.halted);
	struct halt halt;
	for (uint32_t *last = NULL; bpf_map_get_next_key(halted, last, &halt.pid) == 0;
	     last = &halt.pid) {
		if (bpf_map_lookup_elem(halted, &halt.pid, &halt.tid) == 0)
			g_array_append_val(halts, halt);
	}
	return halts;
}

void guards_release(struct ebpf *ebpf, uint32_t pid)
{
	bpf_map_delete_elem(bpf_map__fd(ebpf->bpf->maps.halted), &pid);
}

void guards_end(struct ebpf *ebpf)
{
	bpf_link__destroy(MOVE(ebpf->bpf->links.on_syscall_entry));
	bpf_link__destroy(MOVE(ebpf->bpf->links.on_syscall_exit));
}
