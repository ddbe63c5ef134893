/* Everything about the selected stack. */
#include "base/text.h"
#include "report/text/amounts.h"
#include "report/text/leak_text.h"
#include "report/views/answer_text.h"
#include "report/views/stack_text.h"
#include "report/views/stacks.h"
#include "report/views/touches.h"
#include "snapshot/figures.h"
#include "top/parts.h"

#define MAX_WRAPPERS_SHOWN 3

static void add_trend(GPtrArray *lines, int width, const struct process_snapshot *process,
		      struct trend trend)
{
	if (trend.verdict == VERDICT_UNKNOWN)
		lines_add_fact(lines, width, "Trend", "too early to tell");
	else
		lines_add_fact(lines, width, "Trend", "%s%s" PLAIN ", %s over the last %s",
			       trend.verdict == VERDICT_GROWING ? ALERT : "",
			       verdict_name(trend.verdict), amount_rate(trend.bytes_per_hour).text,
			       units_time(process->trend_window_ns).text);
}

static void add_doubt(GPtrArray *lines, int width, const struct stack_stats *stack)
{
	if (stack->wait_ns > 0)
		lines_add_fact(lines, width, "Trend", "unknown: %s; wait about %s",
			       doubt_phrase(stack->doubt),
			       amount_wait((uint64_t)stack->wait_ns).text);
	else
		lines_add_fact(lines, width, "Trend", "unknown: %s", doubt_phrase(stack->doubt));
}

static void add_usage(GPtrArray *lines, int width, const struct process_snapshot *process,
		      const struct stack_stats *stack)
{
	const struct usage *usage = &stack->usage;
	g_autoptr(GString) live = g_string_new(NULL);

	g_string_printf(live, BOLD "%s" PLAIN, amount_bytes(process, usage->live_bytes).text);
	if (process_shows_errors(process) && stack->live_bytes_error != NOT_MEASURED)
		g_string_append_printf(live, " +-%s", units_size(stack->live_bytes_error).text);
	g_string_append_printf(live, " in %s block%s",
			       amount_count(process, usage->live_blocks).text,
			       plural(usage->live_blocks));
	if (stack->oldest_live_ns != NOT_MEASURED)
		g_string_append_printf(live, ", the oldest %s old",
				       units_time(stack->oldest_live_ns).text);
	lines_add_fact(lines, width, "Live", "%s; %s at the peak", live->str,
		       amount_bytes(process, usage->peak_bytes).text);
	if (stack->trend.verdict == VERDICT_UNKNOWN)
		add_doubt(lines, width, stack);
	else
		add_trend(lines, width, process, stack->trend);
	if (*amount_flow(process, stack).text)
		lines_add_fact(lines, width, "Blocks", "%s", amount_flow(process, stack).text);
	lines_add_fact(lines, width, "Allocated", "%s in %s call%s; %s freed, %s temporary",
		       amount_bytes(process, usage->alloc_bytes).text,
		       amount_count(process, usage->allocs).text, plural(usage->allocs),
		       amount_count(process, usage->frees).text,
		       amount_count(process, usage->temporary).text);
}

static void add_sizes_and_lifetimes(GPtrArray *lines, int width,
				    const struct process_snapshot *process,
				    const struct stack_stats *stack)
{
	if (stack->min_size_bytes != NOT_MEASURED && stack->min_size_bytes == stack->max_size_bytes)
		lines_add_fact(lines, width, "Sizes", "all %s",
			       units_size(stack->min_size_bytes).text);
	else if (stack->min_size_bytes != NOT_MEASURED && stack->usage.allocs)
		lines_add_fact(lines, width, "Sizes", "%s to %s, %s on average",
			       units_size(stack->min_size_bytes).text,
			       units_size(stack->max_size_bytes).text,
			       units_size(stack->usage.alloc_bytes / stack->usage.allocs).text);
	if (stack->mean_lifetime_ns != NOT_MEASURED)
		lines_add_fact(lines, width, "Lifetimes", "%s to %s, %s on average",
			       units_time(stack->min_lifetime_ns).text,
			       units_time(stack->max_lifetime_ns).text,
			       units_time(stack->mean_lifetime_ns).text);
	if (stack->migrated_cpu != NOT_MEASURED && stack->usage.frees)
		lines_add_fact(lines, width, "Frees",
			       "%s on another CPU; %s overlapped the block freed before",
			       amount_count(process, stack->migrated_cpu).text,
			       amount_count(process, stack->lifetime_overlaps).text);
}

/* The path's end says the most, so its start is what goes. */
static char *place_of(const struct label *label, int width)
{
	const struct symbol *symbol = label->symbol;
	g_autofree char *place = symbol->file ? g_strdup_printf(symbol->line ? "%s:%u" : "%s",
								symbol->file, symbol->line)
					      : g_strdup(label->location->module->path);
	g_autofree char *printable = text_printable(place);
	const char *tail = printable;

	while (styled_width(tail) + (tail > printable ? 3 : 0) > width && *tail &&
	       strchr(tail + 1, '/'))
		tail = strchr(tail + 1, '/');
	return g_strconcat(tail > printable ? "..." : "", tail, NULL);
}

static void add_frame(GPtrArray *lines, int width, int name_width, struct labeler *labeler,
		      const struct label *label, const char *start)
{
	const char *inlined = label->symbol->inlined ? " inlined" : "";
	g_autofree char *name = label_show(labeler, label, name_width);
	GString *line = g_string_append(g_string_new(start), name);

	styled_pad(line, styled_width(start) + name_width + 2);
	g_autofree char *place =
		place_of(label, width - styled_width(line->str) - (int)strlen(inlined));
	g_string_append_printf(line, "%s%s" DIM "%s",
			       label->source && !label->folded ? ACCENT : DIM, place, inlined);
	g_ptr_array_add(lines, g_string_free(line, FALSE));
}

static void add_frames(GPtrArray *lines, int width, struct labeler *labeler, uint32_t node)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(labeler, node);
	guint position = labels_title_position(labels);
	int name_width = 0;

	/* Rust's containers alone would fill the screen. */
	guint wrappers = 0;
	while (wrappers < position && ((const struct label *)labels->pdata[wrappers])->folded)
		wrappers++;
	guint first = wrappers > MAX_WRAPPERS_SHOWN ? wrappers - 1 : 0;
	if (first)
		lines_add(lines, DIM "    %u frames of wrappers; f shows them", first);

	for (guint i = first; i < labels->len; i++)
		name_width = MAX(name_width,
				 styled_width(((const struct label *)labels->pdata[i])->name));
	for (guint i = first; i < labels->len; i++) {
		const struct label *label = labels->pdata[i];
		const char *style = label->folded ? DIM : PLAIN;
		g_autofree char *start =
			g_strdup_printf(DIM "%3u %s", i, i == position ? BOLD : style);
		add_frame(lines, width, MIN(name_width, width / 2), labeler, label, start);
	}
}

static void add_advice(GPtrArray *lines, int width, struct labeler *labeler, uint32_t node)
{
	g_autoptr(GPtrArray) modules = g_ptr_array_new_with_free_func(g_free);
	const struct label *label = label_of_stack(labeler, node);

	if (label->symbol && label->symbol->function) {
		g_autofree char *whole = text_printable(label->symbol->function);
		if (strcmp(whole, label->name))
			lines_add_fact(lines, width, "Full name", "%s", whole);
	}
	labeler_collect_unnamed(labeler, modules);
	lines_add_paragraph(lines, symbols_advice(modules), width);
}

void page_stack_fill(GPtrArray *lines, const struct screen *screen, int width)
{
	const struct listing *listing = screen_listing(screen);
	const struct row *row = screen_selected(screen);

	if (!row || !listing->view->has_stacks ||
	    row != listing_find(listing, screen->selection.key)) {
		lines_add(lines, "This stack is no longer in the list.");
		return;
	}

	g_ptr_array_add(lines, stack_title(listing, row, width));
	if (listing_stacks_in_row(listing, row) > 1)
		lines_add_fact(lines, width, "Stacks",
			       "%s, added up. Sizes, lifetimes and frames are those of the "
			       "largest; f lists each.",
			       units_count(listing_stacks_in_row(listing, row)).text);
	if (listing_is(listing, VIEW_MAPPINGS)) {
		const struct mapping_stats *mapping = process_mapping(listing->process, row->index);
		lines_add_fact(
			lines, width, "Mapped", BOLD "%s" PLAIN " in %s %s range%s, %s resident",
			amount_mapped(listing->process, mapping->live_bytes).text,
			units_count(mapping->count).text, mapping_kind_name(mapping->kind),
			plural(mapping->count),
			mapping->resident_bytes == NOT_MEASURED
				? "not known how much"
				: amount_mapped(listing->process, mapping->resident_bytes).text);
		add_trend(lines, width, listing->process, mapping->trend);
	} else if (listing_is(listing, VIEW_TOUCHES)) {
		struct touch_stats figures = touches_figures_at(listing, row->index);
		const struct touch_stats *touch = &figures;
		lines_add_fact(lines, width, "Touched",
			       BOLD "%s" PLAIN " still resident, of %s that it touched first",
			       amount_mapped(listing->process, touch->resident_bytes).text,
			       amount_mapped(listing->process, touch->touched_bytes).text);
		add_trend(lines, width, listing->process, touch->trend);
	} else {
		const struct stack_stats *stack = process_stack(listing->process, row->index);
		g_autofree char *leaks =
			leak_text_of_stack(listing->labeler, listing->process, row->index);
		add_usage(lines, width, listing->process, stacks_figures_of(listing, row));
		add_sizes_and_lifetimes(lines, width, listing->process, stack);
		if (leaks)
			lines_add_fact(lines, width, "Scan", "%s", leaks);
	}
	lines_add(lines, "%s", "");
	add_frames(lines, width, listing->labeler, row->node);
	if (stack_end_remark(listing, row))
		lines_add(lines, CAUTION "    %s", stack_end_remark(listing, row));
	lines_add(lines, "%s", "");
	add_advice(lines, width, listing->labeler, row->node);
}
