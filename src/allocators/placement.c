#include "allocators/placement.h"

bool placement_add(struct placement *placement, const struct node *node, const struct entry *entry,
		   struct hw_site site, int64_t stack_bytes)
{
	site.stack_words = stack_bytes / WORD_BYTES;
	site.stepped = node->insn.cost == PROBE_STEPPED;
	if (site.stack_words * WORD_BYTES != stack_bytes || node->insn.cost == PROBE_REFUSED ||
	    placement->count == MAX_PROBES)
		return false;

	for (size_t i = 0; i < placement->count; i++) {
		if (placement->probes[i].node == node)
			return false;
	}
	placement->probes[placement->count++] = (struct placed){ node, entry, site };
	return true;
}
