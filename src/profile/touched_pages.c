#include "profile/touched_pages.h"

#include "base/page.h"
#include "base/span.h"

/* Past this many pages in one process, they are thinned. */
#define AMPLE_PAGES 4096

/* A lap checks every page again, and reads this many huge pages' places in each step. */
#define PLACES_PER_STEP 32
#define HURRIED_PLACES_PER_STEP 512
#define HURRYING_FALL_BYTES (1 << 20)

struct touched_page {
	uint64_t start;
	uint64_t end;
	uint64_t born_ns;
	int64_t bytes; /* that it stands for */
	uint32_t stack;
	uint16_t pages; /* 0 until it is checked; then 1, or what is left of its huge page */
	bool is_huge;
};
_Static_assert(sizeof(struct touched_page) <= 40, "it is charged as RANGE_COST_BYTES");

static struct touched_page *first_in(const struct process_state *process, uint64_t start,
				     uint64_t end)
{
	return span_tree_first(process->touched.pages, start, end);
}

static struct touch_account *account_of(struct profile *profile, const struct touched_page *page)
{
	return stack_table_edit_touched(&profile->stacks, page->stack);
}

static void hold(struct profile *profile, const struct touched_page *page, int64_t bytes,
		 uint64_t time_ns)
{
	series_change(&account_of(profile, page)->resident, bytes, time_ns);
	profile->touches.resident_bytes += bytes;
}

static void take_out(struct profile *profile, struct process_state *process,
		     struct touched_page *page)
{
	profile->allowance->used_bytes -= RANGE_COST_BYTES;
	stack_table_release(&profile->stacks, page->stack);
	g_tree_remove(process->touched.pages, page);
}

static void release(struct profile *profile, struct process_state *process,
		    struct touched_page *page, uint64_t time_ns)
{
	if (page->pages)
		hold(profile, page, -page->bytes, time_ns);
	take_out(profile, process, page);
}

/* Only what was touched by `born_by_ns`. */
static void release_range(struct profile *profile, struct process_state *process, struct span range,
			  uint64_t born_by_ns, uint64_t time_ns)
{
	for (struct touched_page *page; (page = first_in(process, range.start, range.end));) {
		range.start = page->end;
		if (page->born_ns <= born_by_ns)
			release(profile, process, page, time_ns);
	}
}

static struct span span_of(uint64_t address, uint64_t size_bytes)
{
	return (struct span){ address, address + MIN(size_bytes, UINT64_MAX - address) };
}

static void touch(struct profile *profile, struct process_state *process,
		  const struct block_event *sample, uint64_t time_ns)
{
	struct span place = span_of(sample->address, page_bytes());
	struct stack_use use = { process->pid, sample->stack_id, 0, time_ns };

	release_range(profile, process, place, UINT64_MAX, time_ns);
	process->touched.has_changed = true;
	if (!sample->size_bytes)
		return;

	uint32_t stack = allowance_is_spent(profile->allowance)
				 ? NO_STACK_ENTRY
				 : stack_table_find(&profile->stacks, &process->ids, &use);
	if (stack == NO_STACK_ENTRY) {
		profile->quality.hit_memory_limit = true;
		profile->touches.missed_ns = time_ns;
		return;
	}

	struct touched_page page = { place.start, place.end, time_ns, (int64_t)sample->size_bytes,
				     .stack = stack };
	account_of(profile, &page)->touched_bytes += page.bytes;
	profile->allowance->used_bytes += RANGE_COST_BYTES;
	stack_table_retain(&profile->stacks, stack);
	span_tree_insert(process->touched.pages, &page, sizeof(page));
}

/* The kernel moves the pages, so they do not fault again. */
static void remap(struct profile *profile, struct process_state *process,
		  const struct mapping_event *mapping, uint64_t time_ns)
{
	uint64_t began_ns = profile_time(profile, mapping->old_time_ns);
	struct span old = span_of(mapping->old_address, mapping->old_size_bytes);
	struct span kept = span_of(old.start, MIN(mapping->size_bytes, mapping->old_size_bytes));

	release_range(profile, process, (struct span){ kept.end, old.end }, began_ns, time_ns);
	if (mapping->address == old.start)
		return;

	release_range(profile, process, span_of(mapping->address, mapping->size_bytes), UINT64_MAX,
		      time_ns);
	for (struct touched_page *page; (page = first_in(process, kept.start, kept.end));) {
		struct touched_page moved = *page;
		kept.start = page->end;
		if (page->born_ns > began_ns)
			continue;
		moved.start += mapping->address - old.start;
		moved.end += mapping->address - old.start;
		g_tree_remove(process->touched.pages, page);
		span_tree_insert(process->touched.pages, &moved, sizeof(moved));
	}
}

/* A huge page has one fault. If it has other samples, the kernel has since put it together from
 * small pages, and each stands for no more than it did. */
static bool came_huge(const struct process_state *process, const struct touched_page *page)
{
	uint64_t start = page->start & -huge_page_bytes();
	return !first_in(process, start, page->start) &&
	       !first_in(process, page->end, start + huge_page_bytes());
}

static void take_check(struct profile *profile, struct process_state *process,
		       const struct page_check *check, uint64_t time_ns)
{
	struct touched_page *page = first_in(process, check->address, check->address + 1);
	if (!page || page->born_ns != check->born_ns)
		return;

	uint32_t pages = page->is_huge ? MIN(page->pages, check->pages_around) : check->exists;
	if (!pages) {
		release(profile, process, page, time_ns);
	} else if (!page->pages) {
		page->is_huge = check->is_huge && came_huge(process, page);
		page->pages = page->is_huge ? check->pages_around : 1;
		account_of(profile, page)->touched_bytes += page->bytes * (page->pages - 1);
		page->bytes *= page->pages;
		hold(profile, page, page->bytes, time_ns);
	} else if (pages < page->pages) {
		int64_t gone_bytes = page->bytes / page->pages * (page->pages - pages);
		hold(profile, page, -gone_bytes, time_ns);
		page->bytes -= gone_bytes;
		page->pages = pages;
	}
}

/* One of the two comes to stand for both, with a chance in proportion to its bytes. That leaves
 * their stack's level as it is, and unbiased whichever of them goes later. */
static void join(struct profile *profile, struct process_state *process, struct touched_page *one,
		 struct touched_page *other)
{
	int64_t bytes = one->bytes + other->bytes;
	bool keeps_one = (int64_t)(table_hash(one->born_ns ^ other->start ^ bytes) %
				   MAX(bytes, 1)) < one->bytes;

	(keeps_one ? one : other)->bytes = bytes;
	take_out(profile, process, keeps_one ? other : one);
}

/* Joins neighbours of one stack. At least half of all are light enough. */
static void thin(struct profile *profile, struct process_state *process)
{
	g_autoptr(GHashTable) single = g_hash_table_new(NULL, NULL); /* by stack */
	GTree *pages = process->touched.pages;
	int64_t light_bytes = 0;

	for (GTreeNode *node = g_tree_node_first(pages); node; node = g_tree_node_next(node))
		light_bytes += 2 * ((const struct touched_page *)g_tree_node_key(node))->bytes;
	light_bytes /= g_tree_nnodes(pages);

	struct touched_page *page;
	for (uint64_t at = 0; (page = first_in(process, at, UINT64_MAX));) {
		void *stack = GUINT_TO_POINTER(stack_table_follow(&profile->stacks, page->stack));
		void *earlier;
		at = page->end;
		if (!page->pages || page->bytes > light_bytes)
			continue;
		if (g_hash_table_steal_extended(single, stack, NULL, &earlier))
			join(profile, process, earlier, page);
		else
			g_hash_table_insert(single, stack, page);
	}
	process->touched.thinned_count = g_tree_nnodes(pages);
}

static void take_checks(struct profile *profile, struct process_state *process,
			const GArray *checks, uint64_t time_ns)
{
	process->touched.is_being_checked = false;
	FOR_EACH(const struct page_check, check, checks)
		take_check(profile, process, check, time_ns);

	/* With a great many stacks, few pages can be joined. */
	if (g_tree_nnodes(process->touched.pages) >
	    MAX(AMPLE_PAGES, process->touched.thinned_count / 8 * 9))
		thin(profile, process);
}

void touched_pages_apply(struct profile *profile, struct process_state *process,
			 const struct event *event)
{
	const struct mapping_event *mapping = &event->mapping;
	uint64_t time_ns = profile_time(profile, event->time_ns);

	if (event->kind == EVENT_TOUCH)
		touch(profile, process, &event->block, time_ns);
	else if (event->kind == EVENT_PAGES_CHECKED)
		take_checks(profile, process, event->checks, time_ns);
	else if (event->kind == EVENT_TOUCHES_MISSED)
		profile->touches.missed_ns = time_ns;
	else if (event->kind == EVENT_REMAP)
		remap(profile, process, mapping, time_ns);
	else if (event->kind == EVENT_UNMAP)
		release_range(profile, process, span_of(mapping->address, mapping->size_bytes),
			      time_ns, time_ns);
}

void touched_pages_tick(struct profile *profile, struct process_state *process,
			int64_t anon_change_bytes, uint64_t time_ns)
{
	struct series *older = &profile->touches.older;
	int64_t older_bytes = profile->memory.anon_bytes - profile->touches.resident_bytes;

	series_change(older, older_bytes - older->level, time_ns);
	process->touched.has_changed |= anon_change_bytes != 0;
	/* The lap that is under way may have passed the pages that went. */
	if (anon_change_bytes <= -HURRYING_FALL_BYTES)
		process->touched.hurried_laps = 2;
}

void touched_pages_leave(struct profile *profile, struct process_state *process, uint64_t time_ns)
{
	for (struct touched_page *page; (page = first_in(process, 0, UINT64_MAX));) {
		if (profile_keeps_remains(profile, process))
			account_of(profile, page)->left_bytes += page->bytes;
		release(profile, process, page, time_ns);
	}
}

/* Where this step of the lap ends. Each lap begins only if pages may have gone since the last. */
static uint64_t step_lap(struct process_state *process)
{
	struct touched_set *set = &process->touched;
	unsigned places = set->hurried_laps ? HURRIED_PLACES_PER_STEP : PLACES_PER_STEP;
	const struct touched_page *page;

	if (!set->lap_address)
		set->has_changed = false;
	while ((page = first_in(process, set->lap_address, UINT64_MAX)) && places--)
		set->lap_address = (page->start | (huge_page_bytes() - 1)) + 1;
	if (page)
		return set->lap_address;

	set->lap_address = 0;
	set->hurried_laps -= set->hurried_laps > 0;
	return UINT64_MAX;
}

GArray *touched_pages_to_check(struct process_state *process, bool all)
{
	if (!g_tree_nnodes(process->touched.pages))
		return NULL;

	struct touched_set *set = &process->touched;
	struct span lap = { 0, UINT64_MAX };
	if (!all) {
		if (set->is_being_checked || (!set->has_changed && !set->lap_address))
			return NULL;
		lap.start = set->lap_address;
		lap.end = step_lap(process);
	}

	GArray *checks = ARRAY_OF(struct page_check);
	for (GTreeNode *node = g_tree_node_first(set->pages); node; node = g_tree_node_next(node)) {
		const struct touched_page *page = g_tree_node_key(node);
		struct page_check check = { .address = page->start, .born_ns = page->born_ns };
		if (!page->pages || (page->start >= lap.start && page->start < lap.end))
			g_array_append_val(checks, check);
	}
	set->is_being_checked = true;
	return checks;
}
