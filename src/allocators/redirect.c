#include "allocators/redirect.h"

#include <string.h>

#include "base/page.h"

/* A jump to the entry's landing pad for indirect branches must still find one. */
static const struct node *past_landing_pad(const struct elf_file *elf, const struct node *node)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	struct bytes first = bytes_slice(elf_file_bytes_at(elf, node->address), 0, sizeof(endbr64));

	return first.data && memcmp(first.data, endbr64, sizeof(endbr64)) == 0 && node->next &&
			       node_is_private(node->next)
		       ? node->next
		       : node;
}

static bool is_unused(const struct graph *graph, const struct code *code, uint64_t from,
		      uint64_t to)
{
	for (uint64_t at = from; at < to;) {
		struct instruction insn = code_decode(code, at);
		if (!insn.is_padding || graph_find(graph, at) || code_starts_function(code, at))
			return false;
		at += insn.length;
	}
	return true;
}

/* Whether a jump can go at the node. Returns NULL, and the end of what it displaces, or why not. */
static const char *fit_jump(const struct graph *graph, const struct code *code,
			    const struct node *node, uint64_t *end)
{
	uint64_t start = node->address, covered = start + REDIRECT_JUMP_BYTES;

	for (; node->next && node->next->address < covered; node = node->next) {
		if (!node_is_private(node->next))
			return "other code jumps into its first five bytes";
	}
	for (uint64_t at = start + 1; at < covered; at++) {
		const struct node *inner = graph_find(graph, at);
		if (inner && (!node_is_private(inner) ||
			      ((const struct node *)inner->predecessors->data)->next != inner))
			return "other code jumps into its first five bytes";
	}
	*end = node->address + node->insn.length;
	if (!is_unused(graph, code, *end, covered))
		return "it is shorter than a jump, and other code follows at once";
	/* A write to one page is whole or nothing, even if heapwatch is killed during it. */
	if (start / PAGE_BYTES != (covered - 1) / PAGE_BYTES)
		return "its first five bytes lie in two pages";
	return NULL;
}

static bool may_keep(const struct node *first, const struct entry_point *point)
{
	const uint8_t needed[] = { point->size, point->count, point->pointer };

	for (size_t i = 0; i < G_N_ELEMENTS(needed); i++) {
		if (needed[i] &&
		    first->insn.written & REGISTER_BIT(machine.arguments[needed[i] - 1]))
			return false;
	}
	return first->insn.is_repeatable && first->insn.length <= REDIRECT_KEPT_BYTES &&
	       first->next && node_is_private(first->next);
}

const char *redirect_entry(const struct graph *graph, const struct code *code,
			   const struct elf_file *elf, const struct entry *entry,
			   struct redirect *out)
{
	const struct entry_point *point = entry->point;
	const struct node *first = past_landing_pad(elf, graph_entry(graph, entry));
	uint64_t start = first->address, end = 0;

	bool keeps = start == entry->address && may_keep(first, point) &&
		     !fit_jump(graph, code, first->next, &end);
	const char *why = keeps ? NULL : fit_jump(graph, code, first, &end);
	if (why)
		return why;

	*out = (struct redirect){ .call = point->call,
				  .size = point->size,
				  .count = point->count,
				  .pointer = point->pointer,
				  .kept_bytes = keeps ? first->insn.length : 0,
				  .kept_stack_growth = keeps ? first->insn.stack_growth : 0,
				  .moved_bytes = end - start };
	struct bytes bytes = bytes_slice(elf_file_bytes_at(elf, start), 0, redirect_length(out));
	if (!bytes.data || !elf_file_offset_of(elf, start, &out->file_offset))
		return "it lies at the very end of the file's code";
	memcpy(out->bytes, bytes.data, bytes.size);
	return NULL;
}
