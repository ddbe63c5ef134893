#include "report/text/look_growth.h"

#include "report/look_facts.h"
#include "report/ranking.h"
#include "report/text/amounts.h"
#include "report/text/look_findings.h"
#include "report/text/look_names.h"
#include "report/text/styled.h"
#include "snapshot/look_rows.h"

#define TELLING_SHARE 0.05 /* of a holder's gain */
#define NEARLY_ALL 0.9

static bool is_python(const struct look *look, const struct holding *holding)
{
	return look_type(look, holding->type)->kind == TYPE_PYTHON;
}

/* A class of the program's says more than str or dict. Built-in types have no capitals, and those
 * of an extension have their module in front. */
static bool is_telling(const struct look *look, const struct holding *holding, int64_t whole)
{
	const char *name = look_type(look, holding->type)->name;

	return strpbrk(name, G_CSET_A_2_Z) && !strchr(name, '.') &&
	       bounded_share(holding->growth.grown_bytes, whole) >= TELLING_SHARE;
}

/* One Python object is several blocks of as many types, so its holder is told of once. Returns for
 * each holder that gains Python objects the holding that stands for it, and NULL for the others. */
static const struct holding **find_leaders(const struct look *look)
{
	const struct holding **leaders = g_new0(const struct holding *, look->holders->len + 1);

	FOR_EACH(const struct holding, holding, look->holdings) {
		if (!look_is_held(look, holding->holder) || !is_python(look, holding) ||
		    holding->growth.grown_bytes <= 0)
			continue;

		const struct holding **leader = &leaders[holding->holder];
		int64_t whole = look_holder(look, holding->holder)->growth.grown_bytes;
		if (!*leader ||
		    (COMPARE(is_telling(look, holding, whole), is_telling(look, *leader, whole))
			     ?: COMPARE(holding->growth.grown_bytes,
					(*leader)->growth.grown_bytes)) > 0)
			*leader = holding;
	}
	return leaders;
}

static void append_holding(GString *text, const struct look *look, const struct holding *holding)
{
	g_autofree char *type = name_of_type(look, holding->type, FINDING_NAME_WIDTH);
	g_autofree char *holder = name_of_holder(look, holding->holder, FINDING_NAME_WIDTH);

	g_string_append_printf(text, BOLD "%s" PLAIN, type);
	if (look_is_held(look, holding->holder) && is_python(look, holding) &&
	    bounded_share(holding->growth.grown_bytes,
			  look_holder(look, holding->holder)->growth.grown_bytes) < NEARLY_ALL)
		g_string_append(text, " and more");
	if (look_is_held(look, holding->holder))
		g_string_append_printf(text, " held by " BOLD "%s" PLAIN, holder);
	else if (holding->holder != NO_HOLDER)
		g_string_append(text,
				look->is_judged ? " held by nothing" : " with no pointer found");
}

/* While the heap changes, one look can give some blocks another type or holder than the last. */
static bool has_only_moved(const struct look *look, const struct holding *holding)
{
	int64_t least = holding->growth.grown_bytes / 2;

	return look_type(look, holding->type)->growth.grown_bytes < least ||
	       (holding->holder != NO_HOLDER &&
		look_holder(look, holding->holder)->growth.grown_bytes < least);
}

/* A verdict outweighs a mere change, so if any holding has one, only such are ranked. */
static GArray *rank_gains(const struct process_snapshot *process, bool *are_rates)
{
	GArray *rates = ranks_new(0), *gains = ranks_new(0);
	const struct look *look = process->look;
	g_autofree const struct holding **leaders = find_leaders(look);

	for (uint32_t index = 0; index < look->holdings->len; index++) {
		const struct holding *holding = look_holding(look, index);
		const struct holding *leader =
			holding->holder == NO_HOLDER ? NULL : leaders[holding->holder];
		if (leader && leader != holding)
			continue;

		const struct growth *growth =
			leader ? &look_holder(look, holding->holder)->growth : &holding->growth;
		int64_t gain = growth_weight(process, growth);
		int64_t rate = process->is_difference ? 0 : trend_growth(growth->trend);
		if (gain > 0 &&
		    (rate > 0 || process->is_difference || !has_only_moved(look, holding)))
			ranks_add(rate > 0 ? rates : gains, index, rate > 0 ? rate : gain, 0, 0);
	}
	*are_rates = rates->len;
	g_array_unref(*are_rates ? gains : rates);
	return ranks_sort(*are_rates ? rates : gains);
}

static void append_growth_label(GString *text, const struct process_snapshot *process,
				bool are_rates)
{
	const struct look *look = process->look;
	const char *scope = is_look_alone(process) ? "" : " in the whole heap";

	if (are_rates)
		g_string_append_printf(text, ALERT "Growing%s:" PLAIN, scope);
	else if (process->is_difference)
		g_string_append_printf(text, CAUTION "Grown%s:" PLAIN, scope);
	else
		g_string_append_printf(text, CAUTION "Grown in %s%s:" PLAIN,
				       units_time(look_span_ns(look)).text, scope);
}

/* The first gain that nothing is known to hold, or NULL. It is the likeliest to be a leak. */
static const struct rank *first_unheld(const struct look *look, const GArray *gains)
{
	FOR_EACH(const struct rank, gain, gains) {
		uint32_t holder = look_holding(look, gain->index)->holder;
		if (holder != NO_HOLDER && !look_is_held(look, holder))
			return gain;
	}
	return NULL;
}

static char *list_gains(const struct process_snapshot *process, const GArray *gains, bool are_rates,
			guint most)
{
	struct units_text (*amount)(int64_t) = are_rates ? amount_rate : amount_change;
	GString *text = g_string_new(NULL);
	const struct rank *lost = most > 1 ? first_unheld(process->look, gains) : NULL;
	int64_t rest = 0;
	guint named = 0;

	append_growth_label(text, process, are_rates);
	FOR_EACH(const struct rank, gain, gains) {
		bool is_kept_for_lost = lost && gain < lost && named + 1 == most;
		if (gain != lost &&
		    (named >= most || is_kept_for_lost ||
		     bounded_share(gain->by[0], rank_at(gains, 0)->by[0]) < MINOR_SHARE)) {
			rest = bounded_sum(rest, gain->by[0]);
			continue;
		}
		g_string_append(text, named++ ? "; " : " ");
		append_holding(text, process->look, look_holding(process->look, gain->index));
		g_string_append_printf(text, ", %s", amount(gain->by[0]).text);
	}
	if (named < gains->len)
		g_string_append_printf(text, "; %s more, %s", units_count(gains->len - named).text,
				       amount(rest).text);
	return g_string_free(g_string_append_c(text, '.'), FALSE);
}

/* For growth that is spread over holders, or moves between them. Some type must be growing. */
static char *list_growing_types(const struct process_snapshot *process)
{
	const struct look *look = process->look;
	g_autoptr(GArray) gains = ranks_new(0);

	for (guint i = 0; i < look->types->len; i++) {
		int64_t gain = growth_amount(process, &look_type(look, i)->growth);
		if (gain > 0)
			ranks_add(gains, i, gain, 0, 0);
	}

	const struct rank *most = rank_at(ranks_sort(gains), 0);
	g_autofree char *name = name_of_type(look, most->index, FINDING_NAME_WIDTH);
	GString *text = g_string_new(NULL);
	append_growth_label(text, process, !process->is_difference);
	g_string_append_printf(
		text, " " BOLD "%s" PLAIN ", %s", name,
		(process->is_difference ? amount_change : amount_rate)(most->by[0]).text);
	if (gains->len > 1)
		g_string_append_printf(text, "; %u more in --view types", gains->len - 1);
	return g_string_free(g_string_append_c(text, '.'), FALSE);
}

/* Whether a type grows by more than twice as much as the holdings whose growth is known. */
static bool types_outgrow_holdings(const struct process_snapshot *process)
{
	int64_t of_holdings = 0, of_type = 0;

	FOR_EACH(const struct holding, holding, process->look->holdings)
		of_holdings =
			bounded_sum(of_holdings, MAX(growth_amount(process, &holding->growth), 0));
	FOR_EACH(const struct type_stats, type, process->look->types)
		of_type = MAX(of_type, growth_amount(process, &type->growth));
	return of_type / 2 > of_holdings;
}

char *look_finding_growth(const struct process_snapshot *process, bool needs_verdict, int width)
{
	bool are_rates;
	g_autoptr(GArray) gains = rank_gains(process, &are_rates);

	if (types_outgrow_holdings(process))
		return list_growing_types(process);
	if (!gains->len || (needs_verdict && !are_rates))
		return NULL;
	for (guint most = MAX_TYPES_NAMED;; most--) {
		g_autofree char *text = list_gains(process, gains, are_rates, most);
		if (most == 1 || styled_width(text) <= width)
			return MOVE(text);
	}
}

static bool has_unjudged_gain(const struct look *look)
{
	FOR_EACH(const struct holding, holding, look->holdings) {
		if (holding->growth.trend.verdict == VERDICT_UNKNOWN &&
		    holding->growth.grown_bytes > 0 && !has_only_moved(look, holding))
			return true;
	}
	return false;
}

static bool compares_types(const struct look *look)
{
	FOR_EACH(const struct type_stats, type, look->types) {
		if (type->growth.grown_bytes != NOT_MEASURED)
			return true;
	}
	return !look->types->len;
}

char *look_finding_no_growth(const struct process_snapshot *process)
{
	const struct look *look = process->look;
	int64_t heap_rate = look_growth_bytes_per_hour(process);
	int64_t memory_rate = trend_growth(process_rss_trend(process));
	bool has_types = look_has_rows(look);

	if (process->is_difference &&
	    (!look_has_growth(look) || !has_types || !compares_types(look)))
		return g_strdup("These looks cannot tell which types have grown.");
	if (process->is_difference && look->growth.grown_bytes > 0)
		return g_strdup_printf("The heap has grown, %s, though no one type stands out.",
				       amount_change(look->growth.grown_bytes).text);
	if (process->is_difference)
		return g_strdup("No type has grown.");
	if (heap_rate > 0)
		return g_strdup_printf(
			ALERT "The heap is growing, %s%s", amount_rate(heap_rate).text,
			has_types ? "," PLAIN " though no one type stands out." : "." PLAIN);
	if (memory_rate > 0)
		return g_strdup_printf(ALERT "Memory is growing, %s%s",
				       amount_rate(memory_rate).text,
				       look->growth.trend.verdict == VERDICT_UNKNOWN
					       ? "." PLAIN
					       : "," PLAIN " but the heap in use is not.");
	if (look->looks < 2)
		return g_strdup("One look cannot tell what grows.");
	if (look->depth == LOOK_PAGES)
		return g_strdup("With no blocks, the looks cannot tell what grows.");
	if (look->growth.trend.verdict != VERDICT_UNKNOWN && has_unjudged_gain(look))
		return g_strdup("No type is seen to grow, but some have risen too little to tell.");
	if (look->growth.trend.verdict != VERDICT_UNKNOWN)
		return g_strdup(has_types ? CALM "No type is growing." PLAIN
					  : CALM "The heap is not growing." PLAIN);
	return g_strdup_printf("The heap has changed by %s, and it is too early for a trend.",
			       amount_change(look->growth.grown_bytes).text);
}
