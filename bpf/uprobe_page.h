/* uprobe_page.h: sees through the page that the kernel maps into a probed process. It begins with
 * the trampoline that another tracer's return probes put in place of return addresses. The rest has
 * copies of the instructions that are being stepped. The global functions are verified once. */
#pragma once
#include "state.h"

/* The kernel's MAX_URETPROBE_DEPTH. */
#define MAX_PROBED_RETURNS 64

/* 0 if the process has no such page. */
static __always_inline __u64 trampoline_address(void)
{
	return bpf_get_current_task_btf()->mm->uprobes_state.xol_area->vaddr;
}

struct return_search {
	__u64 slot;
	const struct return_instance *next;
	__u64 found;
};

static long try_return(__u32 step __attribute__((unused)), struct return_search *search)
{
	const struct return_instance *probed = search->next;
	if (!probed)
		return 1;
	if (BPF_CORE_READ(probed, stack) == search->slot) {
		search->found = BPF_CORE_READ(probed, orig_ret_vaddr);
		return 1;
	}
	search->next = BPF_CORE_READ(probed, next);
	return 0;
}

/* The return address, given the word in its slot. 0 if only another thread knows it. */
__noinline __u64 return_address_in(__u64 slot, __u64 word)
{
	if (word != trampoline_address())
		return word;

	struct task_struct *task = bpf_get_current_task_btf();
	struct return_search search = { slot, BPF_CORE_READ(task, utask, return_instances), 0 };
	bpf_loop(MAX_PROBED_RETURNS, try_return, &search, 0);
	return search.found;
}

/* The place in the program that the pc of a frame at `sp` stands for, or 0 if that is not known. */
__noinline __u64 program_pc(__u64 pc, __u64 sp)
{
	__u64 page = trampoline_address();
	if (!page || pc + 1 - page > page_bytes)
		return pc;
	if (pc + 1 == page)
		return (return_address_in(sp - 8, page) ?: 1) - 1;

	struct task_struct *task = bpf_get_current_task_btf();
	return BPF_CORE_READ(task, utask, active_uprobe) ? BPF_CORE_READ(task, utask, vaddr) : 0;
}

struct chunk_mender {
	struct hw_chunk_record *chunk;
	__u64 trampoline;
};

static long mend_word(__u32 index, struct chunk_mender *mender)
{
	__u64 *word = &mender->chunk->words[index % (HW_CHUNK_BYTES / 8)];
	if (*word == mender->trampoline)
		*word = return_address_in(mender->chunk->address + 8ULL * index, *word);
	return 0;
}

/* Puts the real return addresses into a copy of the stack. */
__noinline int mend_chunk(struct hw_chunk_record *chunk)
{
	struct chunk_mender mender = { chunk, trampoline_address() };
	if (chunk && mender.trampoline)
		bpf_loop(HW_CHUNK_BYTES / 8, mend_word, &mender, 0);
	return 0;
}
