#include "leaks/pointees.h"

#include "base/page.h"
#include "leaks/bookkeeping.h"
#include "leaks/words.h"

#define ELEMENT_BYTES 8 /* before an array that counts from 1 */

/* Of a tracked block, the size that was asked for is known. */
static struct span extent_of(const struct pointee_rules *rules, uint32_t block)
{
	const struct listed_block *tracked = nodes_tracked(rules->nodes, block);
	struct span span = block_span(&rules->blocks->blocks[block]);
	return tracked && tracked->address == span.start ? listed_span(tracked) : span;
}

void pointees_find_empty_arrays(struct pointee_rules *rules, struct memory_view *memory)
{
	for (uint32_t i = 0; i < rules->blocks->count; i++) {
		struct span block = block_span(&rules->blocks->blocks[i]);
		uint64_t count;

		if (block.end - block.start != sizeof(count))
			continue;
		memcpy(&count, memory_view_ahead(memory, block.start, sizeof(count)),
		       sizeof(count));
		if (count)
			continue;
		if (!rules->empty_arrays)
			rules->empty_arrays = g_malloc0(rules->blocks->count / 8 + 1);
		rules->empty_arrays[i / 8] |= 1 << i % 8;
	}
}

static bool ends_empty_array(const struct pointee_rules *rules, uint32_t block, uint64_t pointer)
{
	return pointee_may_be_empty_array(rules, block) &&
	       block_span(&rules->blocks->blocks[block]).end == pointer;
}

/* A block's usable size may reach to the end of its mapping, and another may begin right there. */
static bool begins_other_memory(const struct pointee_rules *rules, uint64_t address)
{
	return address % page_bytes() == 0 && spans_find(rules->heap_areas, address - 1) &&
	       !spans_find(rules->heap_areas, address) && spans_find(rules->regions, address);
}

/* Whether a pointer to a block's end is more likely to be one to what follows. */
static bool is_end_ambiguous(const struct pointee_rules *rules, const struct listed_block *tracked,
			     uint64_t end)
{
	return tracked ? bookkeeping_may_adjoin(tracked, rules->nodes)
		       : begins_other_memory(rules, end);
}

/* How far before a block a pointer to it may be. While a block is resized, the only pointer to it
 * may be the allocator's, to its header; but then the block is not listed as tracked. */
static uint64_t margin_of(const struct pointee_rules *rules, uint32_t block, enum word_form form,
			  bool is_taken)
{
	if (nodes_tracked(rules->nodes, block))
		return ELEMENT_BYTES;
	return form == WORD_OF_THREAD ? BLOCK_MARGIN_BYTES : is_taken ? 0 : ELEMENT_BYTES;
}

unsigned pointees_of(const struct pointee_rules *rules, uint64_t pointer, uint32_t next,
		     enum word_form form, uint32_t edges[MOST_POINTEES])
{
	const struct block_table *table = rules->blocks;
	uint32_t after =
		next + (next < table->count && block_address(&table->blocks[next]) <= pointer);
	struct span before = after ? extent_of(rules, after - 1) : (struct span){ 0 };
	const struct listed_block *tracked = after ? nodes_tracked(rules->nodes, after - 1) : NULL;
	bool is_inside = pointer < before.end, is_at_start = pointer == before.start;
	unsigned count = 0;

	/* Any small number looks like a low address, so there it has to be the block's very own. */
	if (form == WORD_UNALIGNED) {
		edges[0] = (after - 1) | WEAK_EDGE;
		return is_inside && (is_at_start || pointer >= HIGH_ADDRESS);
	}

	if (is_inside)
		edges[count++] = (after - 1) | (is_at_start ? 0 : INNER_EDGE);
	else if (after && pointer == before.end &&
		 (after > next || !is_end_ambiguous(rules, tracked, pointer)))
		edges[count++] = (after - 1) | WEAK_EDGE;
	if (ends_empty_array(rules, next - 1, pointer))
		edges[count++] = (next - 1) | WEAK_EDGE;

	if (after == table->count || is_at_start)
		return count;
	bool is_claimed = tracked && pointer <= before.end && nodes_tracked(rules->nodes, after);
	if (!is_claimed && block_address(&table->blocks[after]) - pointer <=
				   margin_of(rules, after, form, is_inside))
		edges[count++] = after | WEAK_EDGE;
	return count;
}
