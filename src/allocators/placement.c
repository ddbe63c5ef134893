#include "allocators/placement.h"

static bool is_plain_exit(struct hw_site site)
{
	return site.call == HW_CALL_EXIT && site.form == HW_RESULT_SUM && !site.size;
}

static bool stores_and_succeeds(struct hw_site site)
{
	return site.call == HW_CALL_EXIT && site.form == HW_RESULT_STORE &&
	       site.pointer == HW_NO_REGISTER;
}

static bool are_alike(struct hw_site a, struct hw_site b)
{
	return a.call == b.call && a.form == b.form && a.size == b.size && a.count == b.count &&
	       a.pointer == b.pointer;
}

/* An instruction takes one probe. False if no site says all that these two do. */
static bool merge_sites(struct hw_site first, struct hw_site later, struct hw_site *out)
{
	bool gives_block = first.call == HW_CALL_ALLOC || first.call == HW_CALL_NEW;
	bool is_entry = first.call != HW_CALL_FREE && first.call != HW_CALL_EXIT &&
			first.call != HW_CALL_LEAVE;
	bool is_other_way = first.condition == HW_OPPOSITE(later.condition);
	if (hw_site_words(first) != hw_site_words(later))
		return false;

	*out = first;
	if (gives_block && is_plain_exit(later) && later.pointer != HW_NO_REGISTER) {
		out->pointer = later.pointer;
		out->condition = later.condition;
	} else if (is_entry && later.call == HW_CALL_LEAVE) {
		out->leaves = true;
		out->condition = later.condition;
	} else if (is_other_way && are_alike(first, later)) {
		out->condition = HW_ALWAYS;
	} else if (is_other_way && stores_and_succeeds(first) && is_plain_exit(later)) {
		out->form = HW_RESULT_EITHER;
		out->pointer = later.pointer;
	} else {
		return is_other_way && is_plain_exit(first) && stores_and_succeeds(later) &&
		       merge_sites(later, first, out);
	}
	return true;
}

static bool set_depth(struct hw_site *site, int64_t stack_bytes)
{
	site->stack_words = stack_bytes / WORD_BYTES;
	if (site->call == HW_CALL_EXIT)
		site->length = stack_bytes / WORD_BYTES / HW_LOW_WORDS;
	return (int64_t)hw_site_words(*site) * WORD_BYTES == stack_bytes;
}

bool placement_fits(const struct node *node, struct hw_site site, int64_t stack_bytes)
{
	return set_depth(&site, stack_bytes) && node->insn.cost != PROBE_REFUSED;
}

bool placement_add(struct placement *placement, const struct node *node,
		   const struct allocator_entry *entry, struct hw_site site, int64_t stack_bytes)
{
	set_depth(&site, stack_bytes);
	site.stepped = node->insn.cost == PROBE_STEPPED;
	if (!placement_fits(node, site, stack_bytes) || placement->count == MAX_PROBES)
		return false;

	unsigned sharers = 0;
	for (size_t i = 0; i < placement->count; i++) {
		struct hw_site merged;
		if (placement->probes[i].node == node &&
		    (sharers++ || site.call == HW_CALL_FREE ||
		     !merge_sites(placement->probes[i].site, site, &merged)))
			return false;
	}
	placement->probes[placement->count++] = (struct placed_probe){ node, entry, site };
	return true;
}

void placement_merge(struct placement *placement)
{
	struct placed_probe *probes = placement->probes;
	size_t kept = 0;

	for (size_t i = 0; i < placement->count; i++) {
		size_t first = 0;
		while (first < kept && probes[first].node != probes[i].node)
			first++;
		if (first < kept)
			merge_sites(probes[first].site, probes[i].site, &probes[first].site);
		else
			probes[kept++] = probes[i];
	}
	placement->count = kept;
}
