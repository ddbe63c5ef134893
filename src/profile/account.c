#include "profile/account.h"

#include "snapshot/figure_table.h"

#define PROMPT_NS 200000
#define LATE_OVER_LEAD 4

static bool is_step(uint64_t size_bytes, uint64_t largest_bytes)
{
	return size_bytes > largest_bytes + largest_bytes / 5;
}

static struct alloc_marks marks_at(const struct account *account, float time_ns)
{
	struct alloc_marks marks = account->in_marks;

	if (time_ns <= marks.last_ns)
		return marks;
	unsigned doublings =
		series_shift((uint64_t)time_ns) - series_shift((uint64_t)marks.last_ns);
	float allocs = (float)account->allocs;
	if (doublings)
		return (struct alloc_marks){ time_ns,
					     { allocs, doublings > 1 ? allocs : marks.allocs[0] } };
	marks.last_ns = time_ns;
	return marks;
}

struct allocs_since account_allocs_lately(const struct account *account, uint64_t now_ns)
{
	struct alloc_marks marks = marks_at(account, (float)now_ns);
	unsigned shift = series_shift((uint64_t)marks.last_ns);
	uint64_t since_ns = shift > series_shift(0) + 1 ? (SERIES_INTERVALS / 4ULL) << shift : 0;

	return (struct allocs_since){ since_ns, MAX((double)account->allocs - marks.allocs[1], 0) };
}

void account_count_refill(struct account *account, uint64_t born_ns, uint64_t freed_ns,
			  bool has_its_address)
{
	uint64_t waited_ns = time_between(freed_ns, born_ns);
	uint64_t lead_ns = time_between(account->held.changed_ns, freed_ns);

	if (waited_ns <= MAX(PROMPT_NS, lead_ns))
		account->refills.prompt++;
	else if (has_its_address && waited_ns > LATE_OVER_LEAD * lead_ns)
		account->refills.late++;
}

void account_count_alloc(struct account *account, uint64_t size_bytes, struct weight weight,
			 uint64_t time_ns, bool resized)
{
	if (is_step(size_bytes, account->max_size_bytes)) {
		struct size_steps *steps = &account->steps;
		/* A first block that comes of a resize had a forerunner. */
		steps->count += resized && steps->count == 0 ? 2 : 1;
		steps->previous_ns = account->allocs ? steps->last_ns : (float)time_ns;
		steps->last_ns = (float)time_ns;
		steps->outgrown_bytes = (float)account->max_size_bytes;
	}
	account->steps.resizes |= resized;
	account->in_marks = marks_at(account, (float)time_ns);
	if (account->allocs == 0 || size_bytes < account->min_size_bytes)
		account->min_size_bytes = size_bytes;
	account->max_size_bytes = MAX(account->max_size_bytes, size_bytes);
	account->allocs += weight.blocks;
	account->alloc_bytes += weight.bytes;
}

void account_count_death(struct account *account, const struct block *block, int64_t weight,
			 const struct death *death)
{
	struct deaths *deaths = &account->deaths;
	uint64_t lifetime_ns = time_between(block->born_ns, death->time_ns);
	bool has_cpu = death->cpu != NO_CPU;

	if (deaths->count) {
		deaths->overlaps += block->born_ns < deaths->last_ns;
		deaths->same_alloc_cpu += block->cpu == deaths->last_alloc_cpu;
		deaths->same_free_cpu += has_cpu && death->cpu == deaths->last_free_cpu;
	} else {
		deaths->first_born_ns = block->born_ns;
		deaths->first_alloc_cpu = block->cpu;
		deaths->first_free_cpu = death->cpu;
	}
	if (deaths->count == 0 || lifetime_ns < deaths->min_lifetime_ns)
		deaths->min_lifetime_ns = lifetime_ns;
	deaths->max_lifetime_ns = MAX(deaths->max_lifetime_ns, lifetime_ns);
	deaths->total_lifetime_ns += (double)(int64_t)lifetime_ns * (double)weight;
	deaths->count += weight;
	deaths->temporary += death->temporary;
	deaths->migrated_cpu += has_cpu && death->cpu != block->cpu ? weight : 0;
	deaths->last_ns = death->time_ns;
	deaths->last_alloc_cpu = block->cpu;
	deaths->last_free_cpu = death->cpu;
}

/* As if all of `later` had been freed after all of `sum`. */
static void append_deaths(struct deaths *sum, const struct deaths *later)
{
	sum->min_lifetime_ns = MIN(sum->min_lifetime_ns, later->min_lifetime_ns);
	sum->max_lifetime_ns = MAX(sum->max_lifetime_ns, later->max_lifetime_ns);
	sum->total_lifetime_ns += later->total_lifetime_ns;
	sum->count += later->count;
	sum->temporary += later->temporary;
	sum->migrated_cpu += later->migrated_cpu;
	sum->overlaps += later->overlaps + (later->first_born_ns < sum->last_ns);
	sum->same_alloc_cpu +=
		later->same_alloc_cpu + (later->first_alloc_cpu == sum->last_alloc_cpu);
	sum->same_free_cpu += later->same_free_cpu + (later->first_free_cpu != NO_CPU &&
						      later->first_free_cpu == sum->last_free_cpu);
	sum->last_ns = later->last_ns;
	sum->last_alloc_cpu = later->last_alloc_cpu;
	sum->last_free_cpu = later->last_free_cpu;
}

static void add_deaths(struct deaths *sum, const struct deaths *other)
{
	if (other->count == 0)
		return;

	if (sum->count == 0) {
		*sum = *other;
	} else if (other->last_ns >= sum->last_ns) {
		append_deaths(sum, other);
	} else {
		struct deaths later = *sum;
		*sum = *other;
		append_deaths(sum, &later);
	}
}

static struct size_steps join_steps(const struct account *smaller, const struct account *larger)
{
	if (!is_step(larger->max_size_bytes, smaller->max_size_bytes))
		return smaller->steps.count >= larger->steps.count ? smaller->steps : larger->steps;

	struct size_steps steps = larger->steps;
	if (smaller->steps.count && smaller->steps.last_ns <= steps.previous_ns) {
		if (steps.previous_ns == steps.last_ns) {
			steps.previous_ns = smaller->steps.last_ns;
			steps.outgrown_bytes = (float)smaller->max_size_bytes;
		}
		steps.count = MAX(steps.count, smaller->steps.count + 1);
	}
	return steps;
}

void account_add(struct account *sum, const struct account *other, uint32_t peak_number)
{
	sum->peak_bytes = account_peak(sum, peak_number) + account_peak(other, peak_number);
	sum->peak_number = peak_number;
	series_add(&sum->held, &other->held);
	add_deaths(&sum->deaths, &other->deaths);
	sum->intervals.weight += other->intervals.weight;
	sum->intervals.sum += other->intervals.sum;
	sum->exposure = MAX(sum->exposure, other->exposure);
	if (other->allocs == 0)
		return;

	bool resizes = sum->steps.resizes || other->steps.resizes;
	sum->steps = sum->max_size_bytes <= other->max_size_bytes ? join_steps(sum, other)
								  : join_steps(other, sum);
	sum->steps.resizes = resizes;
	if (sum->allocs == 0 || other->min_size_bytes < sum->min_size_bytes)
		sum->min_size_bytes = other->min_size_bytes;
	sum->max_size_bytes = MAX(sum->max_size_bytes, other->max_size_bytes);
	float last_ns = MAX(sum->in_marks.last_ns, other->in_marks.last_ns);
	struct alloc_marks own = marks_at(sum, last_ns), more = marks_at(other, last_ns);
	sum->in_marks = (struct alloc_marks){
		last_ns, { own.allocs[0] + more.allocs[0], own.allocs[1] + more.allocs[1] }
	};
	sum->allocs += other->allocs;
	sum->frees += other->frees;
	sum->alloc_bytes += other->alloc_bytes;
	sum->refills.prompt += other->refills.prompt;
	sum->refills.late += other->refills.late;
	sum->passed_area += other->passed_area;
}

void account_report(const struct account *account, const struct coverage *coverage,
		    uint32_t peak_number, struct stack_stats *stats)
{
	const struct deaths *deaths = &account->deaths;
	bool any = deaths->count > 0;

	stats->usage = (struct usage){
		.allocs = account->allocs,
		.frees = account->frees,
		.alloc_bytes = account->alloc_bytes,
		.peak_bytes = account_peak(account, peak_number),
		.temporary = deaths->temporary,
	};
	stats->min_size_bytes = (int64_t)account->min_size_bytes;
	stats->max_size_bytes = (int64_t)account->max_size_bytes;
	stats->min_lifetime_ns = any ? (int64_t)deaths->min_lifetime_ns : NOT_MEASURED;
	stats->max_lifetime_ns = any ? (int64_t)deaths->max_lifetime_ns : NOT_MEASURED;
	stats->mean_lifetime_ns =
		any ? llround(deaths->total_lifetime_ns / (double)deaths->count) : NOT_MEASURED;
	stats->migrated_cpu = deaths->migrated_cpu;
	stats->lifetime_overlaps = deaths->overlaps;
	stats->same_alloc_cpu = deaths->same_alloc_cpu;
	stats->same_free_cpu = deaths->same_free_cpu;
	stats->blocks_in_per_hour = stats->blocks_out_per_hour = stats->wait_ns = NOT_MEASURED;
	stats->doubt = DOUBT_NONE;
	figures_limit_to(usage_figures, &stats->usage, coverage);
	figures_limit_to(stack_figures, stats, coverage);
}
