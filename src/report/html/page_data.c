#include "report/html/page_data.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/html/page_answer.h"
#include "report/html/page_figures.h"
#include "report/html/page_look.h"
#include "report/json_stream.h"
#include "report/ranking.h"
#include "report/text/caveats.h"
#include "report/text/short_name.h"
#include "report/text/summary.h"
#include "report/views/view_table.h"
#include "snapshot/figures.h"
#include "snapshot/leaks.h"

#define UNWRAPPED 100000 /* columns */
#define ROWS_ADVISED 10
#define MAX_GIST_WIDTH 40

static void put_printable(struct json_stream *json, const char *key, const char *untrusted)
{
	g_autofree char *text = untrusted ? text_printable(untrusted) : NULL;
	json_stream_string(json, key, text);
}

/* Takes the text, which may be NULL. */
static void put_styled(struct json_stream *json, const char *key, char *text)
{
	json_stream_string(json, key, text);
	g_free(text);
}

static char *advise_on_symbols(const struct listing *listing)
{
	g_autoptr(GPtrArray) modules = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; i < MIN(listing->rows->len, ROWS_ADVISED); i++)
		g_free(listing->view->title(listing, listing_row(listing, i), UNWRAPPED));
	labeler_collect_unnamed(listing->labeler, modules);
	return symbols_advice(modules);
}

static void write_facts(struct json_stream *json, const struct listing *listing)
{
	const struct process_snapshot *process = listing->process;
	g_autofree char *command = process->cmdline ? g_strjoinv(" ", process->cmdline) : NULL;

	json_stream_int(json, "pid", process->pid);
	put_styled(json, "name", summary_name(process));
	put_styled(json, "state", summary_state(process));
	put_printable(json, "command", command);
	put_styled(json, "advice", advise_on_symbols(listing));
	json_stream_int(json, "warningCount", process->warnings->len);
	json_stream_bool(json, "hasCalls", coverage_has_calls(&process->coverage));
	json_stream_bool(json, "isEstimate", process_has_estimates(process));
	json_stream_bool(json, "isDifference", process->is_difference);
	json_stream_bool(json, "isComparison", process->is_comparison);
	json_stream_bool(json, "isFiltered", process_is_filtered(process));
	json_stream_bool(json, "isLate", !process->coverage.from_start);
	json_stream_int(json, "sinceNs", (int64_t)process->since_ns);
	if (process->is_difference) {
		put_printable(json, "inputs", listing->request.options.input_names);
		put_printable(json, "base", listing->request.options.base_name);
	}
}

static void write_functions(struct json_stream *json, struct labeler *labeler)
{
	json_stream_open(json, "functions", '[');
	for (guint id = 0; id < labeler_functions(labeler)->functions->len; id++) {
		const struct label *label = label_of_function(labeler, id);
		json_stream_open(json, NULL, '{');
		json_stream_string(json, "name", label->name);
		if (label->symbol->function && strcmp(label->symbol->function, label->name) != 0)
			put_printable(json, "fullName", label->symbol->function);
		json_stream_string(json, "module",
				   label->precedence && label->library ? label->library
								       : label->module);
		if (label->folded && label->symbol->function)
			put_styled(json, "gist", short_name_gist(label->name, MAX_GIST_WIDTH));
		if (label->symbol->file)
			put_printable(json, "file", basename(label->symbol->file));
		if (!label->symbol->function)
			json_stream_bool(json, "isNameless", true);
		json_stream_close(json, '}');
	}
	json_stream_close(json, ']');
}

static void write_locations(struct json_stream *json, struct labeler *labeler)
{
	const struct function_index *index = labeler_functions(labeler);

	json_stream_open(json, "locations", '[');
	for (guint l = 0; l < index->process->locations->len; l++) {
		uint32_t count;
		const uint32_t *ids = function_ids(index, l, &count);
		json_stream_open(json, NULL, '[');
		for (uint32_t s = 0; s < count; s++) {
			const struct label *label = label_of_symbol(labeler, l, s);
			json_stream_open(json, NULL, '{');
			json_stream_int(json, "fn", ids[s]);
			json_stream_string(json, "source", label->source);
			json_stream_bool(json, "isWrapper", label->folded);
			json_stream_bool(json, "isInlined", label->symbol->inlined);
			if (label->precedence)
				json_stream_int(json, "precedence", label->precedence);
			if (label->library)
				json_stream_string(json, "library", label->library);
			json_stream_close(json, '}');
		}
		json_stream_close(json, ']');
	}
	json_stream_close(json, ']');
}

static void write_nodes(struct json_stream *json, const struct process_snapshot *process)
{
	json_stream_open(json, "nodes", '[');
	for (guint n = 0; n < process->nodes->len; n++) {
		const struct stack_node *node = process_node(process, n);
		json_stream_int(json, NULL, node->caller == NO_NODE ? 0 : n - node->caller);
		json_stream_int(json, NULL, node->location);
	}
	json_stream_close(json, ']');
}

static void write_timeline(struct json_stream *json, const GArray *timeline)
{
	json_stream_open(json, "timeline", '[');
	FOR_EACH(const struct timeline_point, point, timeline) {
		json_stream_open(json, NULL, '[');
		json_stream_int(json, NULL, (int64_t)point->time_ns);
		json_stream_int(json, NULL, point->live_bytes);
		json_stream_int(json, NULL, point->rss_bytes);
		json_stream_close(json, ']');
	}
	json_stream_close(json, ']');
}

static void write_process(struct json_stream *json, const struct snapshot *snapshot, size_t index,
			  const struct report_options *options)
{
	/* The page folds wrappers itself, so it needs to know them even if it starts unfolded. */
	struct listing_request request = { .options = *options, .process = index };
	const struct process_snapshot *process = snapshot_process(snapshot, index);
	bool shows_leaks = options->prefers_leaks && process_was_scanned(process);
	request.options.view = shows_leaks ? VIEW_LEAKS : VIEW_STACKS;
	request.options.full_stacks = false;

	AUTO(listing_free) struct listing *listing = listing_open(snapshot, &request);
	g_autoptr(GPtrArray) moments = report_moments(snapshot, index, options);
	AUTO(page_rows_free) struct page_rows *rows = page_rows_new(listing, moments);

	json_stream_open(json, NULL, '{');
	json_stream_string(json, "numberedBy", shows_leaks ? "leaked" : metric_name(options->sort));
	page_answer_write(json, rows, listing);
	write_facts(json, listing);
	write_functions(json, listing->labeler);
	write_locations(json, listing->labeler);
	page_rows_write(json, rows, listing);
	page_look_write(json, listing);
	write_nodes(json, listing->process);
	write_timeline(json, listing->process->timeline);
	page_figures_write(json, rows, moments);
	json_stream_close(json, '}');
}

void page_data_write(FILE *out, const struct snapshot *snapshot,
		     const struct report_options *options)
{
	struct json_stream json = json_stream_start(out);
	g_autoptr(GArray) ranks = rank_by_interest(snapshot, options->sort);

	json_stream_open(&json, NULL, '{');
	json_stream_string(&json, "version", HEAPWATCH_VERSION);
	json_stream_int(&json, "wallTimeMs", snapshot->wall_time_ns / (int64_t)NS_PER_MS);
	json_stream_bool(&json, "foldsWrappers", !options->full_stacks);
	json_stream_string(&json, "unknownCallers", UNKNOWN_CALLERS);
	put_styled(&json, "overview", ranks->len == 1 ? NULL : summary_of_all(snapshot));
	json_stream_open(&json, "processes", '[');
	for (guint i = 0; i < ranks->len; i++)
		write_process(&json, snapshot, rank_at(ranks, i)->index, options);
	json_stream_close(&json, ']');
	json_stream_close(&json, '}');
	json_stream_finish(&json);
}
