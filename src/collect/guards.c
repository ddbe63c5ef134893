#include "collect/guards.h"

#include <bpf/bpf.h>

#include "heapwatch.skel.h"

struct hw_guards guards_of(const struct capture *capture, uint32_t pid)
{
	struct hw_guards guards = { 0 };
	bpf_map_lookup_elem(bpf_map__fd(capture->bpf->maps.guards), &pid, &guards);
	return guards;
}

/* `guard` takes the place of the one at that base, or else of an unused one. */
static void replace(struct capture *capture, uint32_t pid, const struct hw_guard *guard)
{
	struct hw_guards guards = guards_of(capture, pid);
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
	bpf_map_update_elem(bpf_map__fd(capture->bpf->maps.guards), &pid, &guards, BPF_ANY);
}

void guards_add(struct capture *capture, uint32_t pid, const struct hw_guard *guard)
{
	int files = bpf_map__fd(capture->bpf->maps.probed_files);
	struct hw_content_id any;

	/* A service meets new files for ever. One that is still in use returns with its next user.
	 */
	if (bpf_map_update_elem(files, &guard->file, &guard->pages, BPF_ANY) < 0 &&
	    bpf_map_get_next_key(files, NULL, &any) == 0 && bpf_map_delete_elem(files, &any) == 0)
		bpf_map_update_elem(files, &guard->file, &guard->pages, BPF_ANY);
	replace(capture, pid, guard);
}

void guards_remove(struct capture *capture, uint32_t pid, uint64_t base)
{
	replace(capture, pid, &(struct hw_guard){ .base = base });
}

void guards_remove_all(struct capture *capture, uint32_t pid)
{
	bpf_map_delete_elem(bpf_map__fd(capture->bpf->maps.guards), &pid);
}

GArray *guards_take_halts(struct capture *capture)
{
	GArray *halts = g_array_new(FALSE, FALSE, sizeof(struct halt));
	uint64_t count = __atomic_load_n(&capture->bpf->bss->halt_count, __ATOMIC_ACQUIRE);
	if (count == capture->halts_taken)
		return halts;
	capture->halts_taken = count;

	int halted = bpf_map__fd(capture->bpf->maps.halted);
	struct halt halt;
	for (uint32_t *last = NULL; bpf_map_get_next_key(halted, last, &halt.pid) == 0;
	     last = &halt.pid) {
		if (bpf_map_lookup_elem(halted, &halt.pid, &halt.tid) == 0)
			g_array_append_val(halts, halt);
	}
	return halts;
}

void guards_release(struct capture *capture, uint32_t pid)
{
	bpf_map_delete_elem(bpf_map__fd(capture->bpf->maps.halted), &pid);
}

void guards_end(struct capture *capture)
{
	bpf_link__destroy(MOVE(capture->bpf->links.on_syscall_entry));
	bpf_link__destroy(MOVE(capture->bpf->links.on_syscall_exit));
}
