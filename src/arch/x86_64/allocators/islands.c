#include "allocators/islands.h"

#include <string.h>

#include "allocators/flow_graph.h"
#include "base/page.h"
#include "machine/breakpoint.h"

#define REACH_BYTES (REDIRECT_MAX_ISLANDS * 128)
#define MAX_BACK_BYTES (16 << 10) /* to a place where an instruction is known to start */
#define MAX_PADDING_BYTES 64

/* Where the padding that starts at the address ends. */
static uint64_t skip_unused(const struct redirect_source *source, uint64_t start)
{
	uint64_t at = start;

	while (at - start < MAX_PADDING_BYTES && !code_starts_function(source->code, at)) {
		struct instruction insn = code_decode(source->code, at);
		if (!insn.is_padding ||
		    flow_graph_overlaps(source->graph, (struct span){ at, at + insn.length }, NULL))
			break;
		at += insn.length;
	}
	return at;
}

static bool overlaps(const struct redirect_step *step, uint64_t file_offset, uint64_t length)
{
	return file_offset < step->file_offset + step->length &&
	       step->file_offset < file_offset + length;
}

static bool is_free(const struct redirect_source *source, struct span span, const GArray *redirects)
{
	uint64_t file_offset, length = span.end - span.start;
	if (span.start / page_bytes() != (span.end - 1) / page_bytes() ||
	    !elf_file_offset_of(source->elf, span.start, &file_offset))
		return false;

	FOR_EACH(const struct redirect, other, redirects) {
		bool is_used = overlaps(redirect_site(other), file_offset, length);
		for (unsigned k = 0; k < other->island_count; k++)
			is_used |= overlaps(&other->islands[k], file_offset, length);
		if (is_used)
			return false;
	}
	return true;
}

bool islands_follow_return(const struct redirect_source *source, uint64_t address,
			   const GArray *redirects)
{
	struct span covered = { address, address + REDIRECT_JUMP_BYTES };
	return skip_unused(source, address + 1) >= covered.end &&
	       is_free(source, covered, redirects);
}

/* Appends, as struct span, the bytes of the padding that no probe can be placed on. */
static void split_padding(const struct redirect_source *source, struct span padding, GArray *spans)
{
	for (uint64_t at = padding.start; at < padding.end;) {
		const uint8_t *bytes = elf_file_bytes_at(source->elf, at).data;
		struct span span = { at + (*bytes != BREAKPOINT_BYTE),
				     at + (code_decode(source->code, at).length ?: 1) };
		while (*bytes == BREAKPOINT_BYTE && span.end < padding.end &&
		       bytes[span.end - at] == BREAKPOINT_BYTE)
			span.end++;
		g_array_append_val(spans, span);
		at = span.end;
	}
}

static bool starts_instruction(const struct redirect_source *source, uint64_t address)
{
	return flow_graph_find(source->graph, address) ||
	       code_starts_function(source->code, address);
}

/* Within a function that the graph does not show, a jump might lead to padding. */
static GArray *find_padding(const struct redirect_source *source, uint64_t around)
{
	GArray *spans = ARRAY_OF(struct span);
	uint64_t first = around - MIN(around, REACH_BYTES), at = first;

	while (at && first - at < MAX_BACK_BYTES && !starts_instruction(source, at))
		at--;
	for (bool in_step = false; at < around + REACH_BYTES && flow_graph_spend(source->graph);) {
		in_step |= starts_instruction(source, at);
		struct instruction insn =
			in_step ? code_decode(source->code, at) : (struct instruction){ 0 };
		const struct node *node = flow_graph_find(source->graph, at);
		in_step = insn.length;
		at += insn.length ?: 1;
		if (insn.flow != FLOW_JUMP && insn.flow != FLOW_RETURN && (!node || node->next))
			continue;

		struct span padding = { at, skip_unused(source, at) };
		if (in_step && (node || code_starts_function(source->code, padding.end)))
			split_padding(source, padding, spans);
		at = padding.end;
	}
	return spans;
}

struct island_route {
	const struct redirect_source *source;
	const GArray *spans, *redirects;
	struct redirect *out;
};

/* Completes the route with exactly `left` more islands. Shorter routes were tried first, so none is
 * used twice. */
static bool extend(const struct island_route *route, uint64_t from, unsigned left)
{
	unsigned length = left == 1 ? REDIRECT_JUMP_BYTES : REDIRECT_SHORT_JUMP_BYTES;
	struct redirect_step *island = &route->out->islands[route->out->island_count - left];

	for (guint i = 0; i < route->spans->len && flow_graph_spend(route->source->graph); i++) {
		struct span room = g_array_index(route->spans, struct span, i);
		struct span used = { room.end - length, room.end };
		int64_t distance = (int64_t)(used.start - from);
		if (room.end - room.start < length || distance != (int8_t)distance ||
		    !is_free(route->source, used, route->redirects) ||
		    (left > 1 && !extend(route, used.end, left - 1)))
			continue;

		island->length = length;
		memcpy(island->bytes, elf_file_bytes_at(route->source->elf, used.start).data,
		       length);
		return elf_file_offset_of(route->source->elf, used.start, &island->file_offset);
	}
	return false;
}

bool islands_find(const struct redirect_source *source, uint64_t from, const GArray *redirects,
		  struct redirect *out)
{
	g_autoptr(GArray) spans = find_padding(source, from);
	struct island_route route = { source, spans, redirects, out };

	for (out->island_count = 1; out->island_count <= REDIRECT_MAX_ISLANDS;
	     out->island_count++) {
		if (extend(&route, from, out->island_count))
			return true;
	}
	out->island_count = 0;
	return false;
}
