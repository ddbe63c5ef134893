#include "allocators/place_redirects.h"

#include <string.h>

#include "allocators/islands.h"
#include "allocators/prologue.h"
#include "base/page.h"
#include "machine/registers.h"

#define MAX_SITES 8 /* in one function */
#define MAX_FUNCTION_BYTES (64 * 1024)
#define MAX_FAILURE_STEPS 16

struct site_search {
	struct prologue prologue;
	struct redirect blank;
	bool may_use_entry, may_use_padding;
	bool has_jump_table;
	const struct node *join; /* where an earlier branch comes back to the way, or NULL */
	GArray *redirects;
	guint first; /* of this function's */
};

static bool is_prefix(uint8_t byte)
{
	return (byte & 0xf0) == 0x40 || byte == 0x2e || byte == 0x3e || byte == 0x64 ||
	       byte == 0xf2 || byte == 0xf3;
}

static bool is_long_branch(const struct node *node, const uint8_t *bytes)
{
	return node->insn.flow == FLOW_BRANCH && bytes[0] == 0x0f;
}

static const uint8_t *bytes_of(const struct site_search *search, const struct node *node)
{
	return elf_file_bytes_at(search->prologue.source->elf, node->address).data;
}

/* The gate runs a copy of the site's instruction. */
static bool can_be_copied(const struct prologue_step *step)
{
	const struct instruction *insn = &step->node->insn;
	return insn->flow != FLOW_UNKNOWN && insn->flow != FLOW_TRAP &&
	       step->effects.read != UINT32_MAX &&
	       (insn->flow != FLOW_CALL || insn->target || insn->target_slot) &&
	       (insn->flow != FLOW_BRANCH || insn->taken_when != HW_ALWAYS);
}

static enum redirect_form long_form(const struct site_search *search)
{
	const struct prologue *prologue = &search->prologue;
	const struct node *node = prologue_last(prologue)->node;
	const uint8_t *bytes = bytes_of(search, node);
	int flags = prologue_flags_step(prologue);

	if (is_prefix(bytes[0]) && node->insn.length > REDIRECT_JUMP_BYTES)
		return REDIRECT_PREFIXED;
	if (bytes[0] == 0xe8 || bytes[0] == 0xe9)
		return REDIRECT_RETARGET;
	if (bytes[0] == 0xff && node->insn.target_slot)
		return REDIRECT_SLOT;
	if (is_long_branch(node, bytes) && flags >= 0 &&
	    prologue->steps[flags].effects.clears_overflow)
		return REDIRECT_FORCED;
	return REDIRECT_NONE;
}

static enum redirect_form padded_form(const struct site_search *search)
{
	const struct node *node = prologue_last(&search->prologue)->node;
	uint8_t first = bytes_of(search, node)[0];

	if (first == 0xeb || (is_prefix(first) && node->insn.length > REDIRECT_SHORT_JUMP_BYTES))
		return REDIRECT_ISLAND;
	return first == 0xc3 && islands_follow_return(search->prologue.source, node->address,
						      search->redirects)
		       ? REDIRECT_RETURN
		       : REDIRECT_NONE;
}

/* The form that redirects only the calls that take the branch. */
static enum redirect_form taken_form(const struct site_search *search)
{
	const struct node *branch = prologue_last(&search->prologue)->node;

	if (is_long_branch(branch, bytes_of(search, branch)))
		return REDIRECT_RETARGET;
	return branch->insn.length == REDIRECT_SHORT_JUMP_BYTES ? REDIRECT_ISLAND : REDIRECT_NONE;
}

/* Adds a site of that form at the last step, if it can. */
static bool add_site(struct site_search *search, enum redirect_form form)
{
	const struct prologue *prologue = &search->prologue;
	const struct node *node = prologue_last(prologue)->node;
	struct span span = { node->address, node->address + node->insn.length };
	struct redirect site = search->blank;
	site.form = form;

	if (!form || (prologue->count == 1 && !search->may_use_entry) ||
	    (form >= REDIRECT_ISLAND && !search->may_use_padding) ||
	    search->redirects->len - search->first == MAX_SITES ||
	    !can_be_copied(prologue_last(prologue)) ||
	    flow_graph_overlaps(prologue->source->graph, span, node))
		return false;
	/* A write to one page is whole or nothing, even if heapwatch is killed during it. */
	if (node->address % page_bytes() + REDIRECT_JUMP_BYTES >= page_bytes() ||
	    !prologue_describe(prologue, &site))
		return false;

	const uint8_t *bytes = bytes_of(search, node);
	uint64_t short_end = node->address + is_prefix(bytes[0]) + REDIRECT_SHORT_JUMP_BYTES;
	if (form == REDIRECT_ISLAND &&
	    !islands_find(prologue->source, short_end, search->redirects, &site))
		return false;
	if (form == REDIRECT_RETURN) {
		struct redirect_step *step = &site.steps[site.step_count - 1];
		step->length = REDIRECT_JUMP_BYTES;
		memcpy(step->bytes, bytes, step->length);
	}
	g_array_append_val(search->redirects, site);
	return true;
}

/* Whether the way returns at once, having stored nothing. Sets *is_null if it returns NULL. */
static bool returns_unchanged(const struct node *node, bool *is_null)
{
	for (int steps = 0; node && steps < MAX_FAILURE_STEPS; steps++) {
		enum flow flow = node->insn.flow;
		if (node->insn.stores || (flow != FLOW_NEXT && flow != FLOW_JUMP))
			return flow == FLOW_RETURN;
		if (node->insn.written & REGISTER_BIT(RESULT_REGISTER))
			*is_null = node->insn.zeroed == RESULT_REGISTER;
		node = node->next ?: node->target;
	}
	return false;
}

/* Whether a call that goes this way from the last step, a branch, has no block to show. */
static bool is_idle_way(const struct site_search *search, bool taken)
{
	const struct prologue *prologue = &search->prologue;
	const struct entry_point *point = prologue->entry->point;
	const struct node *branch = prologue_last(prologue)->node;
	uint8_t condition = taken ? branch->insn.taken_when : branch->insn.not_taken_when;
	bool is_null = false;
	bool returns = returns_unchanged(taken ? branch->target : branch->next, &is_null);

	switch (point->call) {
	case HW_CALL_FREE:
		return condition == HW_IF_ZERO && prologue_has_tested(prologue, point->pointer);
	case HW_CALL_HEAP_ORDER:
		return returns && condition == HW_IF_ZERO &&
		       prologue_has_tested(prologue, point->pointer);
	case HW_CALL_ALLOC_INTO:
		return returns;
	case HW_CALL_ALLOC: /* A negative size is too large for any allocator. */
		return (returns && is_null) ||
		       (!point->copies_string && !point->count && condition == HW_IF_NEGATIVE &&
			prologue_has_tested(prologue, point->size));
	default:
		return false;
	}
}

static bool cover(struct site_search *search, const struct node *node);

/* Whether only the latest optional steps, and the branch that skips them, lead to the node. */
static bool is_only_joined(const struct prologue *prologue, const struct node *node)
{
	guint ways = 0;

	for (unsigned i = prologue->count; i-- > 0;) {
		const struct node *from = prologue->steps[i].node;
		ways += (from->next == node) + (from->target == node);
		if (!prologue->steps[i].is_optional)
			break;
	}
	return !node->is_open && ways == g_slist_length(node->predecessors);
}

/* Covers one way on from the last step, with `join` as the search's join meanwhile. Code outside
 * the function is refused: it may be a nameless function that others call. */
static bool cover_way(struct site_search *search, bool taken, const struct node *join)
{
	const struct node *from = prologue_last(&search->prologue)->node;
	const struct node *to = taken ? from->target : from->next, *outer_join = search->join;

	if (!to || (taken && !entry_holds(search->prologue.entry, to->address)) ||
	    !(to == join ? is_only_joined(&search->prologue, to) : node_is_private(to)))
		return false;
	search->join = to == join ? NULL : join;
	bool done = cover(search, to);
	search->join = outer_join;
	return done;
}

static bool cover_both_ways(struct site_search *search)
{
	guint before = search->redirects->len;
	enum redirect_form form = taken_form(search);

	if (cover_way(search, false, search->join) &&
	    ((form == REDIRECT_RETARGET && add_site(search, form)) ||
	     cover_way(search, true, NULL) || add_site(search, form)))
		return true;
	g_array_set_size(search->redirects, before);
	return false;
}

static bool cover_branch(struct site_search *search)
{
	const struct node *target = prologue_last(&search->prologue)->node->target;

	if (target == search->join)
		return cover_way(search, false, target);
	for (int taken = 0; taken <= 1; taken++) {
		if (is_idle_way(search, taken))
			return cover_way(search, !taken, search->join);
	}
	/* A table may lead to either way, unknown to the graph. */
	return !search->has_jump_table &&
	       ((!search->join && !node_is_private(target) && cover_way(search, false, target)) ||
		cover_both_ways(search));
}

static unsigned count_islands(const struct site_search *search, guint from)
{
	unsigned count = 0;
	for (guint i = from; i < search->redirects->len; i++)
		count += g_array_index(search->redirects, struct redirect, i).island_count;
	return count;
}

static GArray *take_sites(struct site_search *search, guint from)
{
	GArray *sites = ARRAY_OF(struct redirect);
	for (guint i = from; i < search->redirects->len; i++)
		g_array_append_val(sites, g_array_index(search->redirects, struct redirect, i));
	g_array_set_size(search->redirects, from);
	return sites;
}

/* Adds sites so that every call that comes to the node passes one, or adds none. */
static bool cover(struct site_search *search, const struct node *node)
{
	guint before = search->redirects->len;
	if (!prologue_add(&search->prologue, node, search->join))
		return false;

	bool done = !search->join && add_site(search, long_form(search));
	if (!done && prologue_may_pass(&search->prologue))
		done = node->insn.flow == FLOW_BRANCH
			       ? cover_branch(search)
			       : cover_way(search, node->insn.flow == FLOW_JUMP, search->join);
	/* Padding is scarce, so one island here is better than several further on. */
	if (!search->join && (!done || count_islands(search, before) > 1)) {
		g_autoptr(GArray) further = take_sites(search, before);
		if (add_site(search, padded_form(search)))
			done = true;
		else if (done)
			g_array_append_vals(search->redirects, further->data, further->len);
	}
	search->prologue.count--;
	return done;
}

static bool has_jump_table(const struct redirect_source *source,
			   const struct allocator_entry *entry)
{
	for (uint64_t at = 0; at < MIN(entry->size, MAX_FUNCTION_BYTES);) {
		const struct node *node = flow_graph_find(source->graph, entry->address + at);
		if (!flow_graph_spend(source->graph) ||
		    (node && node->insn.flow == FLOW_JUMP && !node->insn.target &&
		     !node->insn.target_slot))
			return true;
		at += node && node->insn.length ? node->insn.length : 1;
	}
	return false;
}

const char *redirect_entry(const struct redirect_source *source,
			   const struct allocator_entry *entry, const char *name, bool nests,
			   GArray *redirects)
{
	const struct entry_point *point = entry->point;
	int detail =
		hw_call_is_about_heaps(point->call) ? (int)point->heap_call : (int)entry->heaps;
	struct site_search search = { .prologue = { .source = source, .entry = entry },
				      .blank = { .function = name,
						 .call = point->call,
						 .size = point->copies_string ? 0 : point->size,
						 .count = point->copies_string ? 0 : point->count,
						 .pointer = point->pointer,
						 .heap = point->heap,
						 .detail = detail,
						 .nests = nests },
				      .has_jump_table = has_jump_table(source, entry),
				      .redirects = redirects,
				      .first = redirects->len };

	/* Other tracers probe the entry, and calls would miss a site there meanwhile. */
	for (int try = 0; try < 4; try++) {
		search.may_use_padding = try % 2;
		search.may_use_entry = try / 2;
		if (cover(&search, flow_graph_entry(source->graph, entry)))
			return NULL;
	}
	return "none of its first instructions can safely become a jump, or other code jumps into "
	       "them";
}

bool redirect_needs_tls(const struct redirect_source *source, const struct detection *detection)
{
	if (detection->allocator == &catalog_custom || !strcmp(detection->allocator->name, "musl"))
		return false;

	/* A static program has its C library's name even if it brings its own malloc. */
	g_autoptr(GArray) spans = flow_graph_spans(source->graph);
	FOR_EACH(const struct span, span, spans) {
		for (uint64_t at = span->start; at < span->end;
		     at += code_decode(source->code, at).length ?: 1) {
			if (effects_decode(elf_file_bytes_at(source->elf, at)).uses_tls)
				return true;
		}
	}
	return false;
}
