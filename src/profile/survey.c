/* The steps of a survey. It is of one moment however long it takes, because an entry or a block
 * that is about to change is counted first. */
#include "heapwatch/pace.h"
#include "profile/survey_state.h"
#include "profile/sweep.h"

#define BLOCKS_PER_STEP 16384
#define STACKS_PER_STEP 2048
#define ITEMS_PER_STEP 65536

static void fill_row(struct survey *survey, uint32_t row, const struct stack_entry *entry)
{
	const struct account *account = &entry->account;
	const struct coverage *coverage = &survey->process->coverage;
	struct stack_stats *stats =
		&g_array_index(survey->process->stacks, struct stack_stats, row);

	survey->row_of[row] = account->allocs ? row : NO_ROW;
	if (!account->allocs)
		return;

	stats->node = entry->node;
	stats->end = entry->end;
	account_report(account, coverage, survey->peak_number, stats);
	survey->evidences[row] = evidence_of_account(
		account, entry->doubted ? &survey->doubted_window : &survey->window, coverage);
	if (coverage_is_paced(coverage))
		evidence_add_silence(&survey->evidences[row], account, &survey->window,
				     survey->exposure);

	struct account *whole = &survey->whole;
	whole->allocs += account->allocs;
	whole->frees += account->frees;
	whole->in_marks.last_ns = MAX(whole->in_marks.last_ns, account->in_marks.last_ns);
	whole->deaths.max_lifetime_ns =
		MAX(whole->deaths.max_lifetime_ns, account->deaths.max_lifetime_ns);
	whole->alloc_bytes += account->alloc_bytes;
	whole->passed_area += account->passed_area;
	whole->deaths.last_ns = MAX(whole->deaths.last_ns, account->deaths.last_ns);
}

static void copy_entry(void *context, uint32_t index)
{
	struct survey *survey = context;
	struct stack_table *stacks = &survey->profile->stacks;
	struct stack_entry *entry = stack_table_at(stacks, index);
	const struct stack_extra *extra = stack_table_extra(stacks, index);
	bool maps = extra && extra->mapped && !entry->in_allocator;
	const struct stack_extra *remains =
		extra && survey->shows_remains ? extra : &(struct stack_extra){ 0 };

	entry->survey_parity = stacks->survey_parity;
	if (extra && extra->touched)
		touch_rows_add(survey->touches, entry, extra->touched, survey->shows_remains);
	/* Even adding nothing faults the page in now, and not with thousands in one later step. */
	live_count_add(&survey->counts[index], &remains->left);

	if (entry->state == STACK_UNUSED) {
		survey->row_of[index] = NO_ROW;
	} else if (entry->state == STACK_FORWARDING) {
		bool named = stack_table_at(stacks, entry->next)->node != NO_NODE;
		survey->row_of[index] = named ? entry->next : survey->entry_count;
	} else if (entry->state == STACK_NAMED && entry->node != NO_NODE) {
		fill_row(survey, index, entry);
		if (maps)
			mapping_rows_add(survey->mappings, entry->node, entry->end, extra->mapped,
					 remains->left_mapped);
	} else {
		survey->row_of[index] = survey->entry_count;
		survey->unnamed.doubted |= entry->doubted;
		account_add(&survey->unnamed.account, &entry->account, survey->peak_number);
		if (maps) {
			mapped_account_add(&survey->unnamed_mapped, extra->mapped);
			range_count_add(&survey->unnamed_left_mapped, remains->left_mapped);
		}
	}
}

/* A program that exits frees what it held, which says nothing about how it ran. */
static uint64_t time_before_clean_up(const struct profile *profile, uint64_t end_ns)
{
	uint64_t until_ns = end_ns - end_ns / 20;
	const struct clean_up_mark *mark = &profile->before_clean_up;

	if (profile->at_end.live_bytes < mark->bytes / 2 && mark->time_ns >= end_ns / 10 * 6)
		return MIN(until_ns, mark->time_ns);
	return until_ns;
}

static void freeze_mappings(struct survey *survey, struct trend_window window)
{
	const struct profile *profile = survey->profile;
	struct memory_slopes slopes = {
		series_per_hour(&profile->anon, &window) -
			MAX(series_per_hour(&profile->held, &window), 0),
		series_per_hour(&profile->shared, &window),
	};
	survey->mappings =
		mapping_rows_new(survey->process->mappings, window, profile->outflows, slopes);
}

static GPtrArray *counts_before_clean_up(const struct profile *profile,
					 const struct trend_window *window)
{
	GPtrArray *counts = g_ptr_array_new_with_free_func((GDestroyNotify)kind_count_unref);
	bool has_exited = profile_has_ended(profile) && !profile->has_survivor;

	FOR_EACH_POINTER(struct kind_count, count, profile->kinds.counts) {
		if (!has_exited || count->time_ns <= window_end_ns(window))
			g_ptr_array_add(counts, kind_count_ref(count));
	}
	return counts;
}

/* A batch that went just before the window counts too, since the next may be due. */
static double unknown_frees_per_hour(const struct profile *profile,
				     const struct trend_window *window)
{
	struct curve curve = series_curve(&profile->vacancies, window);

	if (!coverage_is_whole(&profile->coverage) || curve.count < 2)
		return NAN;

	unsigned last = curve.count - 1;
	double mean = (curve.levels[last] - curve.levels[0]) / (curve.hours[last] - curve.hours[0]);
	double late = curve_slope(&curve, curve.first).per_hour;
	return MAX(late > mean / 2 ? late : mean, 0);
}

static void freeze_trends(struct survey *survey)
{
	const struct profile *profile = survey->profile;
	uint64_t now_ns = survey->now_ns;
	bool ticked = profile->ticked.anon_bytes != NOT_MEASURED;
	struct trend_window window = window_choose_around(
		now_ns, profile_has_ended(profile) ? time_before_clean_up(profile, now_ns) : now_ns,
		profile->pauses ? *profile->pauses : (struct pauses){ 0 });

	survey->window = window;
	survey->doubted_window = window_after(window, profile->doubted_ns);
	freeze_mappings(survey, window_after(window, profile->mappings_doubted_ns));
	survey->whole.held = profile->held;
	survey->knows_births = profile->process_count == 1;
	survey->evidence = (struct process_evidence){
		.coverage = &survey->process->coverage,
		.window = window,
		.counts = counts_before_clean_up(profile, &window),
		.unknown_frees_per_hour = unknown_frees_per_hour(profile, &window),
		.anon = ticked ? verdict_of_memory(&profile->anon, &window)
			       : (struct judgement){ 0 },
	};
	survey->process->trend_window_ns =
		window.first < window.end ? now_ns - window_start_ns(&window) : now_ns / 2;
	if (ticked) {
		struct memory *memory = &survey->process->memory;
		memory->anon_trend = trend_of(survey->evidence.anon);
		memory->rss_trend = trend_of(verdict_of_memory(&profile->rss, &window));
	}
	if (profile->has_shared)
		survey->process->memory.shared_trend =
			trend_of(verdict_of_memory(&profile->shared, &window));
}

static void freeze_totals(struct survey *survey)
{
	const struct profile *profile = survey->profile;
	struct process_snapshot *process = survey->process;
	struct timeline_point now = { survey->now_ns, profile->held.level,
				      profile->ticked.rss_bytes };

	survey->exposure = exposure_at(&profile->exposure, survey->now_ns);
	process->pid = profile->first_pid;
	process->process_count = MAX(profile->process_count, 1);
	process->duration_ns = survey->now_ns;
	process->reallocs = profile->reallocs;
	process->quality = profile->quality;
	process->memory.rss_bytes = profile->ticked.rss_bytes;
	process->memory.anon_bytes = profile->ticked.anon_bytes;
	process->memory.anon_at_attach_bytes = profile->ticked.first_anon_bytes;
	if (profile->has_shared) {
		process->memory.shared_bytes = profile->ticked.shared_bytes;
		process->memory.unmapped_memfd_bytes = profile->ticked.unmapped_memfd_bytes;
	}
	for (size_t i = 0; i < SIZE_CLASSES; i++)
		process->size_classes[i].allocs = profile->class_allocs[i];
	threads_report(&profile->threads, process->threads);
	timeline_report(&profile->timeline, profile_has_ended(profile) ? profile->at_end : now,
			process->timeline);
	survey->shows_remains = profile->running_count == 0 || profile->has_survivor;
	if (survey->shows_remains)
		survey->census = profile->left;
	survey->peak_number = profile->stacks.peak_number;
}

static void add_process(void *pid G_GNUC_UNUSED, void *value, void *context)
{
	struct process_state *process = value;
	struct survey *survey = context;

	census_begin(&process->survey_taker, &survey->process->coverage, survey->now_ns,
		     survey->profile->allowance, &survey->census);
	g_ptr_array_add(survey->profile->survey.uncounted, g_rc_box_acquire(process));
	for (struct thread_entry *each = NULL; (each = table_next(&process->threads, each));) {
		struct resize *resize = &each->thread->resize;
		if (resize->address && resize->tracked)
			profile_count_for_survey(survey->profile, process, &resize->block);
	}
}

static void drop_process(void *data)
{
	struct process_state *process = data;
	census_end(&process->survey_taker);
	process_state_unref(process);
}

/* Replaces an empty array by one with this much room, none of it touched yet. */
static void reserve(GArray **array, uint32_t length)
{
	guint item_bytes = g_array_get_element_size(*array);
	g_array_unref(*array);
	*array = g_array_sized_new(FALSE, FALSE, item_bytes, length);
}

static void allocate_rows(struct survey *survey)
{
	size_t rows = survey->entry_count + 1;

	reserve(&survey->process->stacks, rows);
	g_array_set_size(survey->process->stacks, rows);
	survey->row_of = g_new0(uint32_t, rows);
	survey->counts = survey->profile->survey.counts = g_new0(struct live_count, rows);
	survey->evidences = g_new0(struct stack_evidence, rows);
}

static void freeze(struct survey *survey)
{
	struct profile *profile = survey->profile;
	struct stack_table *stacks = &profile->stacks;

	survey->frozen = true;
	survey->now_ns = profile_has_ended(profile) ? profile->at_end.time_ns
						    : MAX(survey->now_ns, profile->latest_ns);
	freeze_totals(survey);
	freeze_trends(survey);
	survey->touches = touch_rows_begin(profile, survey->window);

	survey->entry_count = stacks->entries.length;
	survey->node_count = stacks->tree.nodes.length;
	survey->frame_count = stacks->tree.frames.length;
	allocate_rows(survey);
	g_hash_table_foreach(profile->processes, add_process, survey);
	reserve(&survey->process->nodes, survey->node_count);
	reserve(&survey->frames, survey->frame_count);

	stacks->survey_parity = !stacks->survey_parity;
	stacks->before_change = copy_entry;
	stacks->survey = survey;
}

/* Losses may keep coming, so a survey waits only for those that were known when it began. */
static bool can_freeze(const struct survey *survey)
{
	return survey->profile->sweeps_done >= survey->sweeps_awaited &&
	       !sweep_has_ended_process(survey->profile);
}

static struct coverage coverage_so_far(const struct profile *profile)
{
	struct coverage coverage = profile->coverage;
	if (!coverage_is_paced(&coverage))
		return coverage;

	/* Only samples raise the interval, so they show how far it rose, unless some went unseen.
	 */
	if (!coverage_limits_sizes(&coverage) && !profile->quality.dropped_allocs)
		coverage.max_sample_bytes = 1ULL << MAX(profile->coarsest_shift, HW_FINEST_SHIFT);
	coverage.sample_bytes = interval_mean_or(profile->intervals, coverage.max_sample_bytes);
	return coverage;
}

struct survey *survey_begin(struct profile *profile, uint64_t now_ns)
{
	g_assert(!profile->survey.link);
	profile_flush(profile);

	struct survey *survey =
		NEW(struct survey, profile, .now_ns = profile_time(profile, now_ns),
		    .process = process_snapshot_new(), .frames = ARRAY_OF(struct frame),
		    .unnamed = { .node = NO_NODE, .end = STACK_BROKEN });
	profile->survey.link = &survey->profile;
	profile->survey.uncounted = g_ptr_array_new_with_free_func(drop_process);
	survey->sweeps_awaited = profile->sweeps_done + profile->sweeps.length;
	survey->process->coverage = coverage_so_far(profile);
	if (can_freeze(survey))
		freeze(survey);
	return survey;
}

static struct process_state *last_uncounted(const struct profile *profile)
{
	return profile->survey.uncounted->pdata[profile->survey.uncounted->len - 1];
}

static bool visit_block(void *block, void *profile)
{
	profile_touch_block(profile, last_uncounted(profile), block);
	return true;
}

static void count_blocks(struct profile *profile, struct table_cursor *cursor)
{
	GPtrArray *uncounted = profile->survey.uncounted;

	for (size_t visited = 0; visited < BLOCKS_PER_STEP && uncounted->len; visited++) {
		visited +=
			table_walk(&last_uncounted(profile)->blocks, cursor, visit_block, profile);
		if (cursor->done) {
			g_ptr_array_remove_index(uncounted, uncounted->len - 1);
			*cursor = (struct table_cursor){ 0 };
		}
	}
}

static void copy_entries(struct survey *survey)
{
	uint32_t end = MIN(survey->entry_count, survey->entries_copied + STACKS_PER_STEP);
	while (survey->entries_copied < end)
		stack_table_touch(&survey->profile->stacks, survey->entries_copied++);
}

static void copy_items(GArray *out, const struct slab *slab, uint32_t count)
{
	uint32_t end = MIN(count, out->len + ITEMS_PER_STEP);
	while (out->len < end)
		g_array_append_vals(out, slab_at(slab, out->len),
				    MIN(SLAB_CHUNK_ITEMS, end - out->len));
}

static void conclude(struct survey *survey)
{
	fill_row(survey, survey->entry_count, &survey->unnamed);
	if (survey->unnamed_mapped.space.allocs)
		mapping_rows_add(survey->mappings, NO_NODE, STACK_BROKEN, &survey->unnamed_mapped,
				 survey->unnamed_left_mapped);
	mapping_rows_settle(survey->mappings);
	survey->evidence.whole = evidence_of_account(&survey->whole, &survey->doubted_window,
						     &survey->process->coverage);
	profile_detach_survey(survey->profile);
}

bool survey_step(struct survey *survey)
{
	struct profile *profile = survey->profile;
	if (!profile)
		return true;

	if (!survey->frozen) {
		sweep_advance(profile, BLOCKS_PER_STEP);
		if (can_freeze(survey))
			freeze(survey);
	} else if (survey->entries_copied < survey->entry_count) {
		copy_entries(survey);
	} else if (profile->survey.uncounted->len) {
		count_blocks(profile, &survey->cursor);
	} else if (survey->process->nodes->len < survey->node_count) {
		copy_items(survey->process->nodes, &profile->stacks.tree.nodes, survey->node_count);
	} else if (survey->frames->len < survey->frame_count) {
		copy_items(survey->frames, &profile->stacks.tree.frames, survey->frame_count);
	} else {
		conclude(survey);
		survey->complete = true;
	}
	return survey->complete;
}
